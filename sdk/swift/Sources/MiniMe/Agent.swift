import Foundation

/// One agent process. It ends when it is closed or dropped, or when the program ends.
///
/// Each `run` or `stream` on the agent itself is a fresh conversation that isn't saved, so calls can overlap and
/// never see each other's history.
public final class Agent: Promptable {
    let connection: Connection
    private let cwd: String
    private let isRemote: Bool
    private let callbacks: Callbacks
    private let onPermission: PermissionHandler?
    private let refuse = Decision.refuseAndWarnOnce()

    // MARK: Starting

    /// Starts `mm` on an agent file, with any additions from code.
    ///
    /// `cwd` is the folder that sessions work in unless they name another.
    public static func start(
        _ file: String, adding additions: Definition = Definition(), cwd: String = ".",
        process: ProcessOptions = ProcessOptions(), onPermission: PermissionHandler? = nil
    ) async throws -> Agent {
        let command = [process.findMM(), "-acp", "-config", file]
        return try await spawn(command, adding: additions, cwd: cwd, process: process, onPermission: onPermission)
    }

    /// Starts `mm` on an agent that is defined in code.
    public static func start(
        _ definition: Definition = Definition(), cwd: String = ".",
        process: ProcessOptions = ProcessOptions(), onPermission: PermissionHandler? = nil
    ) async throws -> Agent {
        let command = [process.findMM(), "-acp"]
        return try await spawn(command, adding: definition, cwd: cwd, process: process, onPermission: onPermission)
    }

    /// Starts any ACP agent, such as `["goose", "acp"]`.
    public static func spawn(
        _ command: [String], adding additions: Definition = Definition(), cwd: String = ".",
        process: ProcessOptions = ProcessOptions(), onPermission: PermissionHandler? = nil
    ) async throws -> Agent {
        let cwd = absolute(cwd)
        guard isFolder(cwd) else { throw MiniMeError.start("cwd \(cwd) is not a folder") }
        return try await Agent(command, process, additions, cwd: cwd, isRemote: false, onPermission: onPermission)
    }

    /// Connects to `mm -acp -listen`, through a local `mm -acp -connect`.
    ///
    /// `cwd` is a folder on the server; by default, the one that it serves.
    public static func connect(
        _ url: String, token: String, adding additions: Definition = Definition(), cwd: String = "/",
        process: ProcessOptions = ProcessOptions(), onPermission: PermissionHandler? = nil
    ) async throws -> Agent {
        var process = process
        process.environment["MM_TOKEN"] = token
        let command = [process.findMM(), "-acp", "-connect", url]
        do {
            return try await Agent(command, process, additions, cwd: cwd, isRemote: true, onPermission: onPermission)
        } catch MiniMeError.exited(_, _, let stderr) {
            let cause = stderr.trimmingCharacters(in: .whitespacesAndNewlines)
            throw MiniMeError.start(cause.isEmpty ? "the server closed the connection" : cause)
        }
    }

    private init(
        _ command: [String], _ process: ProcessOptions, _ definition: Definition,
        cwd: String, isRemote: Bool, onPermission: PermissionHandler?
    ) async throws {
        var callbacks = Callbacks()
        let encoded = try definition.encoded(registering: &callbacks)
        (self.cwd, self.isRemote, self.callbacks, self.onPermission) = (cwd, isRemote, callbacks, onPermission)
        connection = Connection(try ChildTransport(command: command, options: process))
        do {
            try await connection.initialize(definition: encoded)
        } catch {
            await close()
            throw error
        }
    }

    deinit { connection.close() }

    /// Cancels running turns, closes the sessions and waits for the process to end.
    public func close() async {
        await connection.close().value
    }

    // MARK: Turns

    public func stream<Output>(_ request: TurnRequest<Output>) -> Turn<Output> {
        Turn(request, owner: self, connection: connection) { exchange in
            Task { await performInOwnSession(exchange) }
        }
    }

    private func performInOwnSession(_ exchange: Exchange) async {
        do {
            let route = try await open("session/new", save: false)
            defer { route.close() }
            try route.enqueue(exchange)
            _ = await exchange.result.value
        } catch {
            exchange.finish(.failure(error))
        }
    }

    // MARK: Sessions

    /// Opens a conversation, which is saved. The additions and the handler are for this session alone.
    public func newSession(
        _ additions: Definition = Definition(), cwd: String? = nil, onPermission: PermissionHandler? = nil
    ) async throws -> Session {
        Session(try await open("session/new", additions, cwd: cwd, onPermission: onPermission), of: self)
    }

    /// Goes on with a saved conversation. Additions aren't saved, so give them again.
    public func resumeSession(
        _ id: String, _ additions: Definition = Definition(), cwd: String? = nil, onPermission: PermissionHandler? = nil
    ) async throws -> Session {
        try connection.require(.resuming)
        return Session(
            try await open("session/resume", additions, id: id, cwd: cwd, onPermission: onPermission), of: self)
    }

    /// The same as resuming, and fills the session's ``Session/history``.
    public func loadSession(
        _ id: String, _ additions: Definition = Definition(), cwd: String? = nil, onPermission: PermissionHandler? = nil
    ) async throws -> Session {
        try connection.require(.loading)
        let route = try await open("session/load", additions, id: id, cwd: cwd, onPermission: onPermission)
        return Session(route, of: self, history: Transcript.history(route.takeUpdates()))
    }

    /// This agent's saved sessions, or those of one folder.
    public func listSessions(cwd: String? = nil) async throws -> [SavedSession] {
        try connection.require(.listing)
        var sessions: [SavedSession] = []
        var cursor: String?
        repeat {
            let params = JSON(fields: ["cwd": cwd.map(locate), "cursor": cursor])
            let page = try await connection.request("session/list", params)
            guard let entries = page["sessions"].array else {
                throw MiniMeError.protocolViolation("the agent answered session/list with no list")
            }
            sessions += try entries.map(SavedSession.init)
            cursor = page["nextCursor"].string
        } while cursor != nil
        return sessions
    }

    /// Deletes a saved conversation, closing it first if it is open.
    public func deleteSession(_ id: String) async throws {
        try connection.require(.deleting)
        try await connection.route(to: id)?.close().value
        try await connection.request("session/delete", ["sessionId": .string(id)])
    }

    private func open(
        _ method: String, _ additions: Definition = Definition(), id: String? = nil, save: Bool? = nil,
        cwd: String? = nil, onPermission: PermissionHandler? = nil
    ) async throws -> Route {
        // ACP has a field of its own for the system prompt, which agents without mm's extensions know too.
        var (additions, callbacks) = (additions, callbacks)
        let system = additions.system.take().map { ["mode": "append", "content": .array(Prompt($0).blocks)] as JSON }
        let agent = try additions.encoded(registering: &callbacks)
        if system != nil { try connection.require(.systemPrompt) }
        if agent != nil { try connection.require(.definitions) }

        let handler = onPermission ?? self.onPermission
        let extras = JSON(fields: ["agent": agent, "save": save, "allowFunctions": handler == nil ? true : nil])
        let params = JSON(fields: [
            "sessionId": id, "cwd": cwd.map(locate) ?? self.cwd, "mcpServers": JSON.array([]),
            "systemPrompt": system, "_meta": ["mm": extras],
        ])
        return try await connection.open(
            method, params, host: SessionHost(callbacks: callbacks, onPermission: handler ?? refuse))
    }

    private func locate(_ folder: String) -> String {
        isRemote ? folder : absolute(folder)
    }
}

/// Leaves `..` for the file system, which alone knows where it leads after a link.
private func absolute(_ path: String) -> String {
    let whole = path.hasPrefix("/") ? path : "\(FileManager.default.currentDirectoryPath)/\(path)"
    return "/" + whole.split(separator: "/").filter { $0 != "." }.joined(separator: "/")
}
