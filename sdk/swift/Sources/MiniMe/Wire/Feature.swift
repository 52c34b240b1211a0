/// What an agent may or may not offer. The raw values complete "this agent doesn't offer".
enum Feature: String {
    case definitions = "definitions, functions or hooks from code"
    case typedAnswers = "typed answers"
    case systemPrompt = "a system prompt from the client"
    case closing = "closing sessions"
    case resuming = "resuming sessions"
    case loading = "loading sessions"
    case listing = "listing sessions"
    case deleting = "deleting sessions"
    case images
    case files = "attached files"
    case steering

    /// Whether the answer to `initialize` advertises it.
    func isIn(_ offer: JSON) -> Bool {
        let capabilities = offer["agentCapabilities"]
        let extensions = capabilities["_meta"]["mm"]["extensions"].array ?? []
        let sessions = capabilities["sessionCapabilities"]
        let advertised: JSON =
            switch self {
            case .definitions: .bool(extensions.contains("agent"))
            case .typedAnswers: .bool(extensions.contains("output"))
            case .systemPrompt: sessions["systemPrompt"]
            case .closing: sessions["close"]
            case .resuming: sessions["resume"]
            case .loading: capabilities["loadSession"]
            case .listing: sessions["list"]
            case .deleting: sessions["delete"]
            case .images: capabilities["promptCapabilities"]["image"]
            case .files: capabilities["promptCapabilities"]["embeddedContext"]
            case .steering: (offer["_meta"]["steering"].nonNull ?? capabilities["_meta"]["steering"])["supported"]
            }
        return advertised != .null && advertised != false
    }
}
