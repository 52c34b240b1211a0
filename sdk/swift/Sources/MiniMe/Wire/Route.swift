/// The program's side of a session.
struct SessionHost: Sendable {
    var callbacks: Callbacks
    var onPermission: PermissionHandler
}

/// Where one session's frames go: its queue of turns, and the callbacks that the agent makes for it.
final class Route: Sendable {
    private struct State {
        var exchanges: [Exchange] = []
        var running: Exchange?
        /// Ends when all turns so far have. Updates don't name their prompt, so only one is sent at a time.
        var queue: Task<Void, Never>?
        /// Updates that came while no turn was running, for the next one.
        var updates: [JSON]
        var closing: Task<Void, any Error>?
    }

    /// Past this many, the oldest updates between turns are dropped.
    private static let idleUpdateLimit = 1000

    let id: String
    private let connection: Connection
    private let host: SessionHost
    private let state: Locked<State>

    init(id: String, connection: Connection, host: SessionHost, updates: [JSON]) {
        self.id = id
        self.connection = connection
        self.host = host
        state = Locked(State(updates: updates))
    }

    func takeUpdates() -> [JSON] {
        state.withLock { state in
            defer { state.updates = [] }
            return state.updates
        }
    }

    func checkOpen() throws {
        if state.withLock({ $0.closing != nil }) { throw MiniMeError.closed }
    }

    func enqueue(_ exchange: Exchange) throws {
        if exchange.callers.contains(where: { $0.isHoldingUp(self) }) { throw MiniMeError.reentrant }
        try state.withLock { state in
            guard state.closing == nil else { throw MiniMeError.closed }
            state.exchanges.append(exchange)
            state.queue = Task { [earlier = state.queue] in
                await earlier?.value
                await perform(exchange)
            }
        }
    }

    private func perform(_ exchange: Exchange) async {
        state.withLock { state in
            state.running = exchange
            if exchange.begin(in: id, after: state.updates) { state.updates = [] }
        }
        _ = await exchange.result.value
        state.withLock { state in
            state.running = nil
            state.exchanges.removeAll { $0 === exchange }
        }
    }

    func cancel() {
        // Last first, so that none is sent as the one before it ends.
        for exchange in state.withLock({ $0.exchanges }).reversed() { exchange.cancel() }
    }

    /// Closes the session, once however often it is called.
    @discardableResult
    func close() -> Task<Void, any Error> {
        state.withLock { state in
            let closing = state.closing ?? Task { [queue = state.queue] in try await shutDown(after: queue) }
            state.closing = closing
            return closing
        }
    }

    func awaitClosing() async {
        _ = await state.withLock { $0.closing }?.result
    }

    private func shutDown(after queue: Task<Void, Never>?) async throws {
        defer { connection.forget(id) }
        cancel()
        do {
            if connection.offers(.closing) { try await connection.request("session/close", ["sessionId": .string(id)]) }
        } catch MiniMeError.exited, MiniMeError.closed {
            // The session has ended with its agent.
        }
        await queue?.value
    }

    func receive(_ update: JSON, size: Int) {
        let taker: Exchange? = state.withLock { state in
            if let running = state.running, running.receive(update, size: size) { return running }
            state.updates.append(update)
            if state.updates.count > Self.idleUpdateLimit { state.updates.removeFirst() }
            return nil
        }
        if let taker, taker.hasOverflowed { taker.cancel() }
    }

    func callBack(_ params: JSON) -> Work {
        let callers = state.withLock { $0.running?.callers } ?? []
        return { [self] in
            guard let callback = params["function"].string.flatMap({ host.callbacks[$0] }) else {
                throw MiniMeError.failed(.notFound, "the client has no function \(params["function"])")
            }
            return try await Caller.run(for: self, within: callers) { try await callback(params) }
        }
    }

    func askPermission(_ params: JSON) -> Work {
        guard let exchange = state.withLock({ $0.running }), let call = exchange.question(about: params["toolCall"])
        else { return { Decision.withdrawn } }

        return { [self] in
            // The agent gets its answer at a cancel even if the handler takes no notice of one.
            let answer = Promise<Decision?>()
            exchange.interrupted.observe { answer.resolve(nil) }
            let asking = Task {
                let decision = await Caller.run(for: self, within: exchange.callers) {
                    await Decision(asking: host.onPermission, about: call)
                }
                answer.resolve(decision)
            }
            guard let decision = await answer.value(ifCancelled: nil) else {
                asking.cancel()
                return Decision.withdrawn
            }
            if case .refuse = decision { exchange.markRefused(call) }
            return decision.response(among: params["options"].array ?? [])
        }
    }
}

/// A callback of the program. While it runs, its session's turn waits for it.
final class Caller: Sendable {
    /// The callbacks that the current task is inside of, through other sessions' turns too.
    @TaskLocal static var current: [Caller] = []

    private let route: Locked<Route?>

    private init(_ route: Route) {
        self.route = Locked(route)
    }

    static func run<Value>(
        for route: Route, within outer: [Caller], _ callback: () async throws -> Value
    ) async rethrows -> Value {
        let caller = Caller(route)
        defer { caller.route.withLock { $0 = nil } }
        return try await $current.withValue(outer + [caller], operation: callback)
    }

    func isHoldingUp(_ route: Route) -> Bool {
        self.route.withLock { $0 === route }
    }
}
