import Foundation

/// Every failure of this client. A cancelled turn is not one: its reply has the stop reason `cancelled`.
public enum MiniMeError: Error, Sendable {
    /// The program, the folder or the server isn't there.
    case start(String)
    /// The agent's file or definition is wrong.
    case config(String)
    /// The agent ended, or the connection to it did. Every later call fails so too.
    case exited(status: Int?, signal: Int?, stderr: String)
    /// The model failed: the provider's words, a cause such as `auth` or `rate_limit`, and any HTTP status.
    case model(String, cause: String, status: Int?, usage: Usage?)
    /// A typed answer was asked for and there is none. `reply` is what the turn gave, if it got that far.
    case output(String, reply: Reply<Void>?, usage: Usage?)
    /// The agent broke the protocol, or answered with an error of no known kind.
    case protocolViolation(String)
    /// The agent doesn't offer this feature.
    case unsupported(feature: String)
    /// The program has closed the agent or the session.
    case closed
    /// A callback prompted the session that is waiting for it.
    case reentrant
    /// The turn was cancelled because 64 MiB of its events were unread.
    case overflow(usage: Usage?)
    /// The request could not be carried out, for one of the protocol's other reasons.
    case failed(Kind, String, usage: Usage? = nil)

    /// What the failed turn had spent, if the agent said.
    public var usage: Usage? {
        switch self {
        case .model(_, _, _, let usage), .output(_, _, let usage), .overflow(let usage), .failed(_, _, let usage): usage
        case .start, .config, .exited, .protocolViolation, .unsupported, .closed, .reentrant: nil
        }
    }

    public struct Kind: RawRepresentable, Hashable, Sendable {
        public let rawValue: String
        public init(rawValue: String) { self.rawValue = rawValue }

        public static let notFound = Self(rawValue: "not_found")
        public static let busy = Self(rawValue: "busy")
        public static let store = Self(rawValue: "store")
        public static let mcp = Self(rawValue: "mcp")
        public static let forbidden = Self(rawValue: "forbidden")
        public static let shuttingDown = Self(rawValue: "shutting_down")
        public static let limit = Self(rawValue: "limit")
        public static let request = Self(rawValue: "request")
    }

    /// From the `error` of a JSON-RPC response.
    init(response error: JSON) {
        let message = error["message"].string ?? "the agent answered with the error \(error)"
        let details = error["data"]["mm"]
        let usage = Usage(in: details)
        switch details["kind"].string {
        case nil: self = .protocolViolation(error["data"].nonNull.map { "\(message): \($0)" } ?? message)
        case "config": self = .config(message)
        case "output": self = .output(message, reply: nil, usage: usage)
        case "model":
            self = .model(message, cause: details["cause"].string ?? "", status: details["status"].int, usage: usage)
        case let kind?: self = .failed(Kind(rawValue: kind), message, usage: usage)
        }
    }
}

extension MiniMeError: LocalizedError, CustomStringConvertible {
    public var errorDescription: String? { description }

    public var description: String {
        switch self {
        case .start(let message), .config(let message), .model(let message, _, _, _), .output(let message, _, _),
            .protocolViolation(let message), .failed(_, let message, _):
            return message
        case .exited(let status, let signal, let stderr):
            let how = signal.map { "was ended by signal \($0)" } ?? status.map { "exited with status \($0)" }
            let lastWords = stderr.trimmingCharacters(in: .whitespacesAndNewlines)
            return "the agent \(how ?? "exited")" + (lastWords.isEmpty ? "" : ": \(lastWords)")
        case .unsupported(let feature): return "this agent doesn't offer \(feature)"
        case .closed: return "the agent or the session is closed"
        case .reentrant: return "a callback cannot prompt its own session, which is waiting for it"
        case .overflow: return "the turn was cancelled: 64 MiB of its events were unread"
        }
    }
}
