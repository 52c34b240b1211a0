import Foundation

/// The work of answering one of the other side's requests. It is cancelled when the answer is no longer wanted.
typealias Work = @Sendable () async throws -> JSON

/// What the other side can ask of us. Both calls come in order on the reader's thread, so they must not block.
protocol RPCDelegate: AnyObject, Sendable {
    func receive(notification method: String, params: JSON, size: Int)
    /// Returns nil for an unknown method.
    func work(forRequest method: String, params: JSON) -> Work?
}

/// JSON-RPC 2.0 over any transport. It knows nothing of agents.
final class RPC: Sendable {
    typealias Completion = @Sendable (Result<JSON, MiniMeError>) -> Void

    private struct State {
        var lastID = 0
        var outgoing: [JSON: Completion] = [:]
        var incoming: [JSON: Task<Void, Never>] = [:]
        var end: MiniMeError?
    }

    private static let methodNotFound: JSON = ["code": -32601, "message": "Method not found"]
    private static let internalError: JSON = -32603

    private let transport: any Transport
    private let state = Locked(State())

    init(_ transport: any Transport) {
        self.transport = transport
    }

    func listen(_ delegate: some RPCDelegate) {
        transport.listen(onMessage: { self.receive($0, delegate) }, onEnd: { self.end(with: $0) })
    }

    /// Either throws or calls `completion`, later and before any frame that follows the response is handled.
    func request(_ method: String, _ params: JSON, completion: @escaping Completion) throws {
        let id: JSON = state.withLock { state in
            state.lastID += 1
            return .int(state.lastID)
        }
        let message = try encode(["id": id, "method": .string(method), "params": params])
        try state.withLock { state in
            if let error = state.end { throw error }
            state.outgoing[id] = completion
        }
        transport.send(message)
    }

    func notify(_ method: String, _ params: JSON) {
        try? send(["method": .string(method), "params": params])
    }

    func close() async {
        end(with: .closed)
        await transport.close()
    }

    /// Fails the open requests and all later ones, and cancels the work in hand.
    private func end(with error: MiniMeError) {
        let before = state.withLock { state in
            defer { state = State(end: state.end ?? error) }
            return state
        }
        for completion in before.outgoing.values { completion(.failure(error)) }
        for task in before.incoming.values { task.cancel() }
    }

    private func send(_ frame: JSON) throws {
        transport.send(try encode(frame))
    }

    private func encode(_ frame: JSON) throws -> Data {
        var frame = frame
        frame["jsonrpc"] = "2.0"
        guard let message = try? frame.serialized() else {
            throw MiniMeError.failed(.request, "JSON cannot hold a number that isn't finite")
        }
        // The agent could not tell which request so long a message was, and it would never be answered.
        guard message.count <= messageLimit else {
            throw MiniMeError.failed(.limit, "the message is over the protocol's limit of 64 MiB")
        }
        return message
    }

    private func receive(_ message: Data, _ delegate: some RPCDelegate) {
        guard let frame = JSON(frame: message) else { return }
        let params = frame["params"]
        switch (frame["method"].string, frame["id"].nonNull) {
        case (nil, let id?):
            let completion = state.withLock { $0.outgoing.removeValue(forKey: id) }
            completion?(frame["error"].nonNull.map { .failure(MiniMeError(response: $0)) } ?? .success(frame["result"]))
        case (let method?, let id?):
            serve(id, delegate.work(forRequest: method, params: params))
        case ("$/cancel_request", nil):
            state.withLock { $0.incoming[params["requestId"]] }?.cancel()
        case (let method?, nil):
            delegate.receive(notification: method, params: params, size: message.count)
        case (nil, nil):
            break
        }
    }

    private func serve(_ id: JSON, _ work: Work?) {
        state.withLock { state in
            guard state.end == nil else { return }
            state.incoming[id] = Task {
                await answer(id, work)
                self.state.withLock { $0.incoming[id] = nil }
            }
        }
    }

    private func answer(_ id: JSON, _ work: Work?) async {
        do {
            guard let work else { return try send(["id": id, "error": Self.methodNotFound]) }
            try send(["id": id, "result": await work()])
        } catch {
            let message = String(decoding: describe(error).utf8.prefix(64 << 10), as: UTF8.self)
            try? send(["id": id, "error": ["code": Self.internalError, "message": .string(message)]])
        }
    }
}
