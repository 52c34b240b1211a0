/// Code that runs at a point in a session. At `preToolUse` and `userPromptSubmit`, one that throws or times out blocks.
public struct Hook: Sendable {
    public enum Event: String, CaseIterable, Sendable {
        case sessionStart = "session_start"
        case userPromptSubmit = "user_prompt_submit"
        case preToolUse = "pre_tool_use"
        case postToolUse = "post_tool_use"
        case stop
        case sessionEnd = "session_end"
    }

    public struct Input: Sendable {
        /// All that a command hook would read on stdin.
        public let envelope: JSON

        public var sessionID: String { envelope["session_id"].string ?? "" }
        public var cwd: String { envelope["cwd"].string ?? "" }
        public var prompt: String? { envelope["prompt"].string }
        public var toolName: String? { envelope["tool_name"].string }
        public var toolInput: JSON { envelope["tool_input"] }
        public var toolResponse: JSON { envelope["tool_response"] }
    }

    public struct Output: Sendable {
        fileprivate let printed: JSON

        /// What a command hook would print, for answers that the other members don't cover.
        public init(_ printed: JSON) { self.printed = printed }

        /// Has no say.
        public static let proceed = Self(.null)
        /// Runs the call without asking, unless a rule objects.
        public static let allow = specific(["permissionDecision": "allow"])
        /// Puts the call to the permission handler, under `yolo` too.
        public static let ask = specific(["permissionDecision": "ask"])

        /// Refuses the call or the prompt; at `stop`, sends the model back to work.
        public static func block(reason: String) -> Self { Self(["decision": "block", "reason": .string(reason)]) }
        /// Ends the turn with the stop reason `refusal`, except at `stop`, where it is answered already.
        public static func halt(reason: String) -> Self { Self(["continue": false, "stopReason": .string(reason)]) }
        /// Changes the call's arguments.
        public static func replaceInput(_ input: JSON) -> Self { specific(["updatedInput": input]) }
        /// Gives the model more to read.
        public static func addContext(_ text: String) -> Self { specific(["additionalContext": .string(text)]) }

        private static func specific(_ output: JSON) -> Self { Self(["hookSpecificOutput": output]) }
    }

    private let entry: JSON
    private let callback: Callbacks.Callback?

    /// A closure. `match` is a glob of tool names, and `timeout` is 60 seconds by default.
    public init(
        match: String? = nil, timeout: Duration? = nil, run: @escaping @Sendable (Input) async throws -> Output
    ) {
        entry = JSON(fields: ["match": match, "timeout": timeout])
        callback = { params in ["output": try await run(Input(envelope: params["input"])).printed] }
    }

    /// A shell command, which reads the event as JSON on stdin.
    public init(match: String? = nil, timeout: Duration? = nil, command: String) {
        entry = JSON(fields: ["match": match, "timeout": timeout, "run": command])
        callback = nil
    }

    func encoded(registering callbacks: inout Callbacks) -> JSON {
        var entry = entry
        if let callback { entry["function"] = callbacks.register(callback) }
        return entry
    }
}
