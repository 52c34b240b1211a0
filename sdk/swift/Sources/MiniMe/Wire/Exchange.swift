/// One prompt, from the call to its response.
///
/// Messages are sent under its lock, so a cancel can neither overtake its prompt nor reach the session's next.
final class Exchange: Sendable {
    typealias Backlog = AsyncStream<(event: Event, size: Int)>

    private enum Phase: Equatable {
        case waiting
        case sent(sessionID: String)
        case finished
    }

    private struct State {
        var phase = Phase.waiting
        var transcript = Transcript()
        var isCancelled = false
        var isReplyAwaited = false
        var hasOverflowed = false
        /// The size of the frames in the backlog.
        var unread = 0
        var demand: Flow.Demand?
    }

    /// With this much unread, a consumer has fallen behind.
    private static let stallThreshold = 1 << 20
    private static let unreadLimit = 64 << 20

    let callers = Caller.current
    /// The reply, with the typed answer as it came.
    let result = Promise<Result<Reply<JSON?>, any Error>>()
    /// Resolves when the turn is cancelled or over.
    let interrupted = Promise<Void>()
    let backlog: Backlog

    private let connection: Connection
    private let params: JSON
    private let feed: Backlog.Continuation
    private let state = Locked(State())

    init(connection: Connection, params: JSON, keepsEvents: Bool) {
        self.connection = connection
        self.params = params
        (backlog, feed) = Backlog.makeStream()
        if !keepsEvents { feed.finish() }
        change { _ in }  // It counts as awaited from now on, so that a stalled turn ahead of it can end.
    }

    var hasOverflowed: Bool { state.withLock { $0.hasOverflowed } }

    /// Sends the prompt. Returns false if the turn is over already, and has not taken `updates`.
    func begin(in sessionID: String, after updates: [JSON]) -> Bool {
        do {
            return try change { state in
                guard state.phase == .waiting else { return false }
                var params = params
                params["sessionId"] = .string(sessionID)
                try connection.rpc.request("session/prompt", params) { self.finish($0.mapError { $0 }) }
                state.phase = .sent(sessionID: sessionID)
                for update in updates { feed.yield((state.transcript.add(update, sessionID: sessionID), 0)) }
                return true
            }
        } catch {
            finish(.failure(error))
            return false
        }
    }

    /// Returns false if the update is not this turn's, because it isn't running.
    func receive(_ update: JSON, size: Int) -> Bool {
        change { state in
            guard case .sent(let sessionID) = state.phase else { return false }
            guard !state.hasOverflowed else { return true }
            let event = state.transcript.add(update, sessionID: sessionID)
            if case .enqueued = feed.yield((event, size)) { state.unread += size }
            if state.unread > Self.unreadLimit { state.hasOverflowed = true }
            return true
        }
    }

    /// The call that a permission request is about, or nil if the turn no longer wants it.
    func question(about fields: JSON) -> ToolCall? {
        state.withLock { state in
            guard case .sent(let sessionID) = state.phase, !state.isCancelled else { return nil }
            return state.transcript.updateCall(fields, sessionID: sessionID)
        }
    }

    func markRefused(_ call: ToolCall) {
        state.withLock { $0.transcript.refused.insert(call.id) }
    }

    func markRead(_ size: Int) {
        change { $0.unread -= size }
    }

    func markReplyAwaited() {
        change { $0.isReplyAwaited = true }
    }

    /// Cancels the turn, and keeps none of its later events.
    func abandon() {
        feed.finish()
        cancel()
    }

    func cancel() {
        let wasWaiting = change { state in
            defer { state.isCancelled = true }
            if case .sent(let sessionID) = state.phase, !state.isCancelled {
                connection.rpc.notify("session/cancel", ["sessionId": .string(sessionID)])
            }
            guard state.phase == .waiting else { return false }
            state.phase = .finished
            return true
        }
        if wasWaiting { finish(.success(["stopReason": .string(StopReason.cancelled.rawValue)])) }
        interrupted.resolve(())
    }

    func finish(_ response: Result<JSON, any Error>) {
        let reply = change { state in
            state.phase = .finished
            return Result {
                guard state.hasOverflowed else { return try state.transcript.reply(response.get()) }
                throw MiniMeError.overflow(usage: try? state.transcript.reply(response.get()).usage)
            }
        }
        result.resolve(reply)
        feed.finish()
        interrupted.resolve(())
    }

    /// Changes the state, then tells the connection whether anyone is waiting for this turn's next frame.
    private func change<Value>(_ body: (inout State) throws -> Value) rethrows -> Value {
        try state.withLock { state in
            let value = try body(&state)
            let threshold = state.demand == .stalled ? Self.stallThreshold / 2 : Self.stallThreshold
            let isStalled = state.unread > threshold && !state.isReplyAwaited && !state.isCancelled
            let demand: Flow.Demand? = state.phase == .finished ? nil : isStalled ? .stalled : .awaited
            connection.flow.change(from: state.demand, to: demand)
            state.demand = demand
            return value
        }
    }
}
