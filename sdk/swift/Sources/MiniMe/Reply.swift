/// What a turn gave. `Output` is the type of its typed answer, or `Void`.
public struct Reply<Output: Sendable>: Sendable {
    public let text: String
    public let thoughts: String
    /// Every call, those of called agents included, in the order in which they began.
    public let toolCalls: [ToolCall]
    /// The calls that the handler refused, or that were refused for want of one.
    public let refused: [ToolCall]
    public let stopReason: StopReason
    /// Which limit or hook stopped the turn.
    public let reason: String?
    /// Nil if the agent doesn't report it.
    public let usage: Usage?
    public let output: Output

    func with<Other>(output: Other) -> Reply<Other> {
        Reply<Other>(
            text: text, thoughts: thoughts, toolCalls: toolCalls, refused: refused, stopReason: stopReason,
            reason: reason, usage: usage, output: output)
    }
}

/// Why a turn ended. Other agents can give reasons that are not listed here.
public struct StopReason: RawRepresentable, Hashable, Sendable, CustomStringConvertible {
    public let rawValue: String
    public init(rawValue: String) { self.rawValue = rawValue }
    public var description: String { rawValue }

    public static let endTurn = Self(rawValue: "end_turn")
    public static let cancelled = Self(rawValue: "cancelled")
    /// The model's `maxTokens` or the limit on tokens was reached.
    public static let maxTokens = Self(rawValue: "max_tokens")
    /// The limit on steps or on time was reached.
    public static let maxTurnRequests = Self(rawValue: "max_turn_requests")
    /// A hook blocked the prompt or halted the turn, or the model declined.
    public static let refusal = Self(rawValue: "refusal")
}

/// The tokens of one turn, called agents included.
public struct Usage: Codable, Hashable, Sendable {
    public let inputTokens: Int
    public let outputTokens: Int
    public let cachedTokens: Int
    public let totalTokens: Int
}

extension Usage {
    /// From the `mm` member of a response's `_meta`, or of an error's `data`.
    init?(in extras: JSON) {
        guard let usage: Usage = try? extras["usage"].nonNull?.decode() else { return nil }
        self = usage
    }
}

/// One thing that happened in a turn.
public enum Event: Hashable, Sendable {
    case text(String)
    case thought(String)
    case toolCall(ToolCall)
    case toolUpdate(ToolCall)
    /// Any other update, as it came. `kind` is its `sessionUpdate`.
    case other(kind: String, update: JSON)
}

/// A tool call as it stood at one moment.
public struct ToolCall: Hashable, Identifiable, Sendable {
    public let id: String
    public let sessionID: String
    /// The tool's name; with an agent that gives none, the title.
    public internal(set) var name = ""
    public internal(set) var title = ""
    /// ACP's category, such as `read` or `execute`.
    public internal(set) var kind = "other"
    public internal(set) var arguments = JSON.null
    public internal(set) var status = Status.pending
    /// The whole result, diffs included, in ACP's form.
    public internal(set) var content: [JSON] = []
    public internal(set) var locations: [Location] = []
    /// The called agents through which this call was made, outermost first.
    public internal(set) var agents: [String] = []
    public internal(set) var parentID: String?

    /// The text of the result.
    public var output: String { content.compactMap { $0["content"].blockText }.joined(separator: "\n") }

    public struct Status: RawRepresentable, Hashable, Sendable {
        public let rawValue: String
        public init(rawValue: String) { self.rawValue = rawValue }

        public static let pending = Self(rawValue: "pending")
        public static let inProgress = Self(rawValue: "in_progress")
        public static let completed = Self(rawValue: "completed")
        public static let failed = Self(rawValue: "failed")
    }

    public struct Location: Codable, Hashable, Sendable {
        public let path: String
        public let line: Int?
    }
}
