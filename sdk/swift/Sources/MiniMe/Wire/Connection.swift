/// One ACP connection, which all sessions share: what the agent offers, and whose each frame is.
final class Connection: RPCDelegate {
    private struct State {
        var offer = JSON.null
        var routes: [String: Route] = [:]
        /// For each request that is opening a session, the session's id if that is known.
        var opening: [String?] = []
        /// Updates for sessions that are still being opened.
        var early: [String: [JSON]] = [:]
        var closing: Task<Void, Never>?
    }

    private static let protocolVersion: JSON = 1
    /// How long `close` waits for turns to stop and for `session_end` hooks.
    private static let closingGrace = Duration.seconds(5)

    let rpc: RPC
    let flow: Flow
    private let state = Locked(State())

    init(_ transport: any Transport) {
        rpc = RPC(transport)
        flow = Flow(transport)
        rpc.listen(self)
    }

    func initialize(definition: JSON?) async throws {
        let params = JSON(fields: [
            "protocolVersion": Self.protocolVersion,
            "clientCapabilities": JSON.object([:]),
            "clientInfo": ["name": "mini-me-swift", "version": "0.1.0"],
            "_meta": definition.map { ["mm": ["agent": $0]] },
        ])
        let offer = try await request("initialize", params)
        let version = offer["protocolVersion"]
        guard version == Self.protocolVersion else {
            throw MiniMeError.protocolViolation("the agent speaks version \(version) of ACP, and this client 1")
        }
        state.withLock { $0.offer = offer }
        if definition != nil { try require(.definitions) }
    }

    func offers(_ feature: Feature) -> Bool {
        feature.isIn(state.withLock { $0.offer })
    }

    /// Agents ignore what they don't know, so asking blindly would fail in silence.
    func require(_ features: Feature...) throws {
        try require(features)
    }

    func require(_ features: [Feature]) throws {
        if let missing = features.first(where: { !offers($0) }) {
            throw MiniMeError.unsupported(feature: missing.rawValue)
        }
    }

    /// Throws `CancellationError` if the task is cancelled first.
    @discardableResult
    func request(_ method: String, _ params: JSON) async throws -> JSON {
        try Task.checkCancellation()
        let response = Promise<Result<JSON, any Error>>()
        send(method, params) { response.resolve($0) }
        return try await response.value(ifCancelled: .failure(CancellationError())).get()
    }

    /// Opens a session, and routes its frames from the moment of the response.
    func open(_ method: String, _ params: JSON, host: SessionHost) async throws -> Route {
        try Task.checkCancellation()
        let wanted = params["sessionId"].string
        if let wanted { await route(to: wanted)?.awaitClosing() }
        try state.withLock { state in
            guard state.closing == nil else { throw MiniMeError.closed }
            if let wanted, state.routes[wanted] != nil || state.opening.contains(wanted) {
                throw MiniMeError.failed(.busy, "session \(wanted) is already open")
            }
            state.opening.append(wanted)
        }
        let opened = Promise<Result<Route, any Error>>()
        send(method, params) { response in
            let result = Result { try self.finishOpening(wanted, response, host) }
            let isWanted = opened.resolve(result)
            if !isWanted, case .success(let route) = result { route.close() }
        }
        return try await opened.value(ifCancelled: .failure(CancellationError())).get()
    }

    func route(to sessionID: String) -> Route? {
        state.withLock { $0.routes[sessionID] }
    }

    func forget(_ sessionID: String) {
        state.withLock { $0.routes.removeValue(forKey: sessionID) }
    }

    /// Closes the sessions and then the transport, once however often it is called.
    @discardableResult
    func close() -> Task<Void, Never> {
        state.withLock { state in
            let closing = state.closing ?? Task { [routes = Array(state.routes.values)] in await shutDown(routes) }
            state.closing = closing
            return closing
        }
    }

    private func shutDown(_ routes: [Route]) async {
        let impatience = Task {
            try await Task.sleep(for: Self.closingGrace)
            await rpc.close()
        }
        for closing in routes.map({ $0.close() }) { _ = await closing.result }
        impatience.cancel()
        await rpc.close()
    }

    private func send(_ method: String, _ params: JSON, then: @escaping @Sendable (Result<JSON, any Error>) -> Void) {
        flow.change(from: nil, to: .awaited)
        let finish: @Sendable (Result<JSON, any Error>) -> Void = { [flow] response in
            then(response)
            flow.change(from: .awaited, to: nil)
        }
        do {
            try rpc.request(method, params) { finish($0.mapError { $0 }) }
        } catch {
            finish(.failure(error))
        }
    }

    private func finishOpening(_ wanted: String?, _ response: Result<JSON, any Error>, _ host: SessionHost) throws
        -> Route
    {
        try state.withLock { state in
            defer {
                if let index = state.opening.firstIndex(of: wanted) { state.opening.remove(at: index) }
                if state.opening.isEmpty { state.early = [:] }
            }
            let given = try response.get()["sessionId"].string
            guard let id = wanted ?? given else {
                throw MiniMeError.protocolViolation("the agent opened a session with no sessionId")
            }
            let route = Route(id: id, connection: self, host: host, updates: state.early.removeValue(forKey: id) ?? [])
            state.routes[id] = route
            return route
        }
    }

    func receive(notification method: String, params: JSON, size: Int) {
        let update = params["update"]
        guard method == "session/update", let id = params["sessionId"].string, update["sessionUpdate"].string != nil
        else { return }
        let route: Route? = state.withLock { state in
            if state.routes[id] == nil, !state.opening.isEmpty { state.early[id, default: []].append(update) }
            return state.routes[id]
        }
        route?.receive(update, size: size)
    }

    func work(forRequest method: String, params: JSON) -> Work? {
        let isQuestion = method == "session/request_permission"
        guard isQuestion || method == "_mm/function" || method == "_mm/hook" else { return nil }
        guard let route = params["sessionId"].string.flatMap(route(to:)) else {
            return { throw MiniMeError.failed(.notFound, "no session \(params["sessionId"]) is open") }
        }
        return isQuestion ? route.askPermission(params) : route.callBack(params)
    }
}
