/// An agent in code, or additions to one: the keys of an agent file, where a tool or a hook can be a closure.
public struct Definition: Sendable {
    public var name: String?
    /// What a calling agent reads about this one.
    public var description: String?
    public var model: Model?
    public var system: String?
    /// Files whose text follows `system`.
    public var systemFiles: [String]
    /// Folders of skills, each a folder with a SKILL.md.
    public var skills: [String]
    /// Runs calls that no rule covers without asking.
    public var yolo: Bool?
    public var tools: [Tool]
    /// The model sees their tools as `server__tool`.
    public var mcp: [String: MCPServer]
    /// Agents that this one can call.
    public var agents: [String: CalledAgent]
    public var permissions: Permissions
    /// Secret variables that tools, hooks and MCP servers may see.
    public var env: [String]
    public var hooks: [Hook.Event: [Hook]]
    public var sandbox: Sandbox?
    public var limits: Limits
    /// Where sessions are saved: `sqlite`, `none` or a `postgres://` URL.
    public var store: String?

    public init(
        name: String? = nil, description: String? = nil, model: Model? = nil, system: String? = nil,
        systemFiles: [String] = [], skills: [String] = [], yolo: Bool? = nil, tools: [Tool] = [],
        mcp: [String: MCPServer] = [:], agents: [String: CalledAgent] = [:], permissions: Permissions = Permissions(),
        env: [String] = [], hooks: [Hook.Event: [Hook]] = [:], sandbox: Sandbox? = nil, limits: Limits = Limits(),
        store: String? = nil
    ) {
        (self.name, self.description, self.model, self.system) = (name, description, model, system)
        (self.systemFiles, self.skills, self.yolo, self.tools) = (systemFiles, skills, yolo, tools)
        (self.mcp, self.agents, self.permissions, self.env) = (mcp, agents, permissions, env)
        (self.hooks, self.sandbox, self.limits, self.store) = (hooks, sandbox, limits, store)
    }

    /// The definition for the wire, where each closure travels as an id, or nil if it says nothing.
    func encoded(registering callbacks: inout Callbacks) throws -> JSON? {
        let tools = try tools.map { try $0.encoded(registering: &callbacks) }
        let agents = try agents.mapValues { agent -> JSON in
            switch agent {
            case .file(let path): .string(path)
            case .definition(let definition): try definition.encoded(registering: &callbacks) ?? [:]
            }
        }
        let hooks = hooks.reduce(into: [String: [JSON]]()) { encoded, entry in
            encoded[entry.key.rawValue] = entry.value.map { $0.encoded(registering: &callbacks) }
        }
        return JSON(fields: [
            "name": name, "description": description, "model": model?.json, "system": system,
            "system_files": systemFiles, "skills": skills, "yolo": yolo, "tools": tools, "mcp": mcp.mapValues(\.json),
            "agents": agents, "permissions": permissions.json, "env": env, "hooks": hooks, "sandbox": sandbox?.json,
            "limits": limits.json, "store": store,
        ]).pruned
    }
}

public enum CalledAgent: Sendable {
    case file(String)
    case definition(Definition)
}

/// A model, and how to reach it. A string is its name: `"ollama/qwen3:8b"`.
public struct Model: Sendable, ExpressibleByStringInterpolation {
    public enum API: String, CaseIterable, Sendable {
        case chat, anthropic, responses
    }

    /// With a provider's prefix, unless `baseURL` is set.
    public var name: String
    public var baseURL: String?
    public var api: API?
    public var apiKey: String?
    public var temperature: Double?
    /// The longest reply, in tokens.
    public var maxTokens: Int?
    /// The size of the model's context, in tokens.
    public var context: Int?
    /// How many requests may be under way at once.
    public var concurrency: Int?
    /// Merged into each request's body.
    public var extra: [String: JSON]

    public init(
        name: String, baseURL: String? = nil, api: API? = nil, apiKey: String? = nil, temperature: Double? = nil,
        maxTokens: Int? = nil, context: Int? = nil, concurrency: Int? = nil, extra: [String: JSON] = [:]
    ) {
        (self.name, self.baseURL, self.api, self.apiKey) = (name, baseURL, api, apiKey)
        (self.temperature, self.maxTokens, self.context) = (temperature, maxTokens, context)
        (self.concurrency, self.extra) = (concurrency, extra)
    }

    public init(stringLiteral name: String) { self.init(name: name) }

    fileprivate var json: JSON {
        JSON(fields: [
            "name": name, "base_url": baseURL, "api": api?.rawValue, "api_key": apiKey, "temperature": temperature,
            "max_tokens": maxTokens, "context": context, "concurrency": concurrency,
            "extra": extra.isEmpty ? nil : extra,
        ])
    }
}

/// An MCP server. The agent goes on without an `optional` one that fails; a `shared` one serves all sessions.
public struct MCPServer: Sendable {
    fileprivate let json: JSON

    /// A program on stdio.
    public static func command(
        _ program: String, args: [String] = [], env: [String: String] = [:], optional: Bool = false,
        shared: Bool = false
    ) -> Self {
        Self(
            json: JSON(fields: ["command": program, "args": args, "env": env, "optional": optional, "shared": shared]))
    }

    /// A server on Streamable HTTP.
    public static func url(
        _ url: String, headers: [String: String] = [:], optional: Bool = false, shared: Bool = false
    ) -> Self {
        Self(json: JSON(fields: ["url": url, "headers": headers, "optional": optional, "shared": shared]))
    }
}

/// Rules: a tool's name or a glob, with a command or path pattern in brackets, as in `shell(git status*)`.
public struct Permissions: Sendable {
    public var allow: [String]
    /// These ask, even under `yolo`.
    public var ask: [String]
    public var deny: [String]

    public init(allow: [String] = [], ask: [String] = [], deny: [String] = []) {
        (self.allow, self.ask, self.deny) = (allow, ask, deny)
    }

    fileprivate var json: JSON? { JSON(fields: ["allow": allow, "ask": ask, "deny": deny]).pruned }
}

/// Confines `shell` and command tools.
public struct Sandbox: Sendable {
    /// Where they may write, besides the session's folders.
    public var write: [String]
    public var network: Bool

    public init(write: [String] = [], network: Bool = false) {
        (self.write, self.network) = (write, network)
    }

    fileprivate var json: JSON { JSON(fields: ["write": write, "network": network]) }
}

/// What one turn may spend, called agents included.
public struct Limits: Sendable {
    /// Model requests; 50 by default.
    public var steps: Int?
    public var tokens: Int?
    /// Leaves out the time spent waiting for a person.
    public var time: Duration?

    public init(steps: Int? = nil, tokens: Int? = nil, time: Duration? = nil) {
        (self.steps, self.tokens, self.time) = (steps, tokens, time)
    }

    fileprivate var json: JSON { JSON(fields: ["steps": steps, "tokens": tokens, "seconds": time]) }
}
