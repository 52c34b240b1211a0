import Foundation

/// The longest message in either direction, in bytes.
let messageLimit = 64 << 20

/// What carries whole messages to an agent and back.
protocol Transport: Sendable {
    /// Delivers messages in order from one thread. `onEnd` says why no more will come.
    func listen(onMessage: @escaping @Sendable (Data) -> Void, onEnd: @escaping @Sendable (MiniMeError) -> Void)
    /// Queues a message, and never blocks.
    func send(_ message: Data)
    /// Stops reading, which slows the agent.
    func setPaused(_ paused: Bool)
    /// Returns once nothing is left of the other side.
    func close() async
}
