/// Turns ACP's updates into events, and keeps what a reply is made of.
struct Transcript {
    var refused: Set<String> = []
    private var text = ""
    private var thoughts = ""
    private var calls: [ToolCall] = []

    mutating func add(_ update: JSON, sessionID: String) -> Event {
        switch (update["sessionUpdate"].string ?? "", update["content"].blockText) {
        case ("agent_message_chunk", let chunk?):
            text += chunk
            return .text(chunk)
        case ("agent_thought_chunk", let chunk?):
            thoughts += chunk
            return .thought(chunk)
        case ("tool_call", _): return .toolCall(updateCall(update, sessionID: sessionID))
        case ("tool_call_update", _): return .toolUpdate(updateCall(update, sessionID: sessionID))
        case (let kind, _): return .other(kind: kind, update: update)
        }
    }

    mutating func updateCall(_ fields: JSON, sessionID: String) -> ToolCall {
        let id = fields["toolCallId"].string ?? ""
        let index = calls.lastIndex { $0.id == id } ?? calls.endIndex
        if index == calls.endIndex { calls.append(ToolCall(id: id, sessionID: sessionID)) }
        calls[index].apply(fields)
        return calls[index]
    }

    func reply(_ response: JSON) throws -> Reply<JSON?> {
        guard let stopReason = response["stopReason"].string else {
            throw MiniMeError.protocolViolation("the agent answered a prompt with no stopReason")
        }
        let extras = response["_meta"]["mm"]
        return Reply(
            text: text, thoughts: thoughts, toolCalls: calls, refused: calls.filter { refused.contains($0.id) },
            stopReason: StopReason(rawValue: stopReason), reason: extras["reason"].string,
            usage: Usage(in: extras), output: extras.object?["output"])
    }

    /// The messages in a replayed conversation. Chunks in a row from one side are one message.
    static func history(_ updates: [JSON]) -> [Message] {
        let roles: [JSON: Message.Role] = ["user_message_chunk": .user, "agent_message_chunk": .agent]
        var messages: [Message] = []
        for (previous, update) in zip([.null] + updates, updates) {
            guard let role = roles[update["sessionUpdate"]] else { continue }
            if ["sessionUpdate", "messageId"].contains(where: { previous[$0] != update[$0] }) {
                messages.append(Message(role: role, text: ""))
            }
            messages[messages.count - 1].text += update["content"].blockText ?? ""
        }
        return messages
    }
}

extension ToolCall {
    /// An update holds only the fields that changed.
    fileprivate mutating func apply(_ fields: JSON) {
        title = fields["title"].string ?? title
        name = fields["name"].string ?? (name.isEmpty ? title : name)
        kind = fields["kind"].string ?? kind
        arguments = fields["rawInput"].nonNull ?? arguments
        status = fields["status"].string.map(Status.init) ?? status
        content = fields["content"].array ?? content
        locations = (try? fields["locations"].nonNull?.decode()) ?? locations
        agents = fields["_meta"]["mm"]["agents"].array?.compactMap(\.string) ?? agents
        parentID = fields["_meta"]["mm"]["parentToolCallId"].string ?? parentID
    }
}

extension JSON {
    /// The text of a content block, if it is of that type.
    var blockText: String? { self["type"] == "text" ? self["text"].string : nil }
}
