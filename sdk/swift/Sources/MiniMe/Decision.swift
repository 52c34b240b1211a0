/// Decides on a call, with no time limit. Throwing refuses. Its task is cancelled when the turn is.
public typealias PermissionHandler = @Sendable (ToolCall) async throws -> Decision

public enum Decision: Hashable, Sendable {
    case allow
    /// Also allows the same call for the rest of the session.
    case allowAlways
    /// The model reads the reason.
    case refuse(reason: String? = nil)
}

extension Decision {
    /// The response to a question that no longer matters.
    static let withdrawn: JSON = ["outcome": ["outcome": "cancelled"]]

    /// Stands in for a missing handler.
    static func refuseAndWarnOnce() -> PermissionHandler {
        let warned = Promise<Void>()
        return { call in
            if warned.resolve(()) {
                let mend = "pass onPermission, or allow it in the agent's permissions"
                warn("a call of \(call.name.quoted) was refused because nobody could be asked: \(mend)")
            }
            return .refuse()
        }
    }

    /// Asks the handler, and fails closed.
    init(asking handler: PermissionHandler, about call: ToolCall) async {
        do {
            self = try await handler(call)
        } catch {
            if !Task.isCancelled { warn("onPermission failed, so the call was refused: \(describe(error).quoted)") }
            self = .refuse()
        }
    }

    /// Picks one of the agent's options, and never one that allows more than the decision does.
    func response(among options: [JSON]) -> JSON {
        let kinds: [JSON] =
            switch self {
            case .allow: ["allow_once"]
            case .allowAlways: ["allow_always", "allow_once"]
            case .refuse: ["reject_once", "reject_always"]
            }
        guard let option = kinds.compactMap({ kind in options.first { $0["kind"] == kind } }).first else {
            return Self.withdrawn
        }
        var response: JSON = ["outcome": ["outcome": "selected", "optionId": option["optionId"]]]
        if case .refuse(let reason?) = self { response["_meta"]["mm"]["reason"] = .string(reason) }
        return response
    }
}
