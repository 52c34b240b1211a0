/// A value that arrives once, from any thread. The first to resolve it wins.
package final class Promise<Value: Sendable>: Sendable {
    private enum State {
        case pending([@Sendable (Value) -> Void])
        case resolved(Value)
    }

    private let state = Locked(State.pending([]))

    package init() {}

    /// Returns false if it had been resolved already.
    @discardableResult
    package func resolve(_ value: Value) -> Bool {
        let observers: [@Sendable (Value) -> Void]? = state.withLock { state in
            guard case .pending(let observers) = state else { return nil }
            state = .resolved(value)
            return observers
        }
        for observer in observers ?? [] { observer(value) }
        return observers != nil
    }

    func observe(_ observer: @escaping @Sendable (Value) -> Void) {
        let value: Value? = state.withLock { state in
            switch state {
            case .resolved(let value): return value
            case .pending(let observers):
                state = .pending(observers + [observer])
                return nil
            }
        }
        if let value { observer(value) }
    }

    /// Waits for the value, whether or not the task is cancelled.
    package var value: Value {
        get async {
            await withCheckedContinuation { continuation in observe { continuation.resume(returning: $0) } }
        }
    }

    /// Waits for the value. Cancelling the task resolves the promise with `fallback`.
    func value(ifCancelled fallback: Value) async -> Value {
        await withTaskCancellationHandler(operation: { await value }, onCancel: { resolve(fallback) })
    }
}
