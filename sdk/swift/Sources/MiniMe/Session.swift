import Foundation

/// One saved conversation. Its prompts run in the order given. Dropping it closes it.
public final class Session: Promptable, Identifiable {
    public let id: String
    /// What had been said when ``Agent/loadSession(_:_:cwd:onPermission:)`` opened it; otherwise empty.
    public let history: [Message]

    private let agent: Agent
    private let route: Route

    init(_ route: Route, of agent: Agent, history: [Message] = []) {
        id = route.id
        self.history = history
        self.agent = agent
        self.route = route
    }

    deinit { route.close() }

    public func stream<Output>(_ request: TurnRequest<Output>) -> Turn<Output> {
        Turn(request, owner: self, connection: agent.connection, schedule: route.enqueue)
    }

    /// Adds a message to the running turn. Returns false, having added nothing, if none is running.
    public func steer(_ prompt: Prompt) async throws -> Bool {
        try route.checkOpen()
        try agent.connection.require([.steering] + prompt.features)
        let params: JSON = [
            "sessionId": .string(id),
            "prompt": .array(prompt.blocks),
            "_meta": ["steering": ["idleBehavior": "promptRequired"]],
        ]
        return try await agent.connection.request("_session/steering", params)["outcome"] == "injected"
    }

    /// Cancels the running turn and those queued behind it.
    public func cancel() {
        route.cancel()
    }

    /// Cancels its turns and frees the session, which stays saved.
    public func close() async throws {
        try await route.close().value
    }
}

/// Something that was said in a conversation.
public struct Message: Hashable, Sendable {
    public enum Role: String, Sendable {
        case user, agent
    }

    public let role: Role
    public internal(set) var text: String
}

/// An entry of ``Agent/listSessions(cwd:)``.
public struct SavedSession: Hashable, Identifiable, Sendable {
    public let id: String
    public let cwd: String
    public let title: String?
    public let updatedAt: Date?

    init(_ entry: JSON) throws {
        guard let id = entry["sessionId"].string, let cwd = entry["cwd"].string else {
            throw MiniMeError.protocolViolation("the agent listed a session with no sessionId or cwd")
        }
        (self.id, self.cwd) = (id, cwd)
        title = entry["title"].string
        updatedAt = entry["updatedAt"].string.flatMap(Date.init(iso8601:))
    }
}
