/// A turn under way: a sequence of events that can be iterated once, and then a ``reply``.
///
/// Leaving the loop early, cancelling the task that reads it, and dropping the turn all cancel it.
public final class Turn<Output: Sendable>: AsyncSequence, Sendable {
    public typealias Element = Event

    private let exchange: Exchange
    private let readOutput: @Sendable (Reply<JSON?>) throws -> Output
    /// Keeps the agent or session from closing under the turn.
    private let owner: any Promptable
    private let iterated = Promise<Void>()

    /// `schedule` finds the exchange a session.
    init(
        _ request: TurnRequest<Output>, owner: any Promptable, connection: Connection,
        schedule: (Exchange) throws -> Void
    ) {
        exchange = Exchange(connection: connection, params: request.params, keepsEvents: request.keepsEvents)
        readOutput = request.readOutput
        self.owner = owner
        do {
            try request.check(against: connection)
            if Task.isCancelled { exchange.cancel() } else { try schedule(exchange) }
        } catch {
            exchange.finish(.failure(error))
        }
        if let timeout = request.timeout { cancel(after: timeout) }
    }

    deinit { exchange.abandon() }

    /// Waits for the end of the turn. Events that have not been read stay readable.
    public var reply: Reply<Output> {
        get async throws {
            exchange.markReplyAwaited()
            let result = await withTaskCancellationHandler {
                await exchange.result.value
            } onCancel: {
                // A handler runs under its task's lock, so taking another here could deadlock.
                Task { cancel() }
            }
            let reply = try result.get()
            return reply.with(output: try readOutput(reply))
        }
    }

    /// Ends this turn with the stop reason `cancelled`. Does nothing once it has ended.
    public func cancel() {
        exchange.cancel()
    }

    private func cancel(after timeout: Duration) {
        let timer = Task { [exchange] in
            // The clock traps on a deadline that it can't represent.
            try await Task.sleep(for: Swift.max(.zero, Swift.min(timeout, .seconds(Int32.max))))
            exchange.cancel()
        }
        exchange.interrupted.observe { timer.cancel() }
    }

    public func makeAsyncIterator() -> AsyncIterator {
        AsyncIterator(self, isFirst: iterated.resolve(()))
    }

    public final class AsyncIterator: AsyncIteratorProtocol {
        private let turn: Turn
        private var backlog: Exchange.Backlog.Iterator?

        fileprivate init(_ turn: Turn, isFirst: Bool) {
            self.turn = turn
            backlog = isFirst ? turn.exchange.backlog.makeAsyncIterator() : nil
        }

        deinit {
            if backlog != nil { turn.exchange.abandon() }
        }

        public func next() async throws -> Event? {
            guard backlog != nil else { throw MiniMeError.failed(.request, "a turn can be iterated only once") }
            if !Task.isCancelled, !turn.exchange.hasOverflowed, let (event, size) = await backlog?.next() {
                turn.exchange.markRead(size)
                return event
            }
            _ = try await turn.reply
            return nil
        }
    }
}
