/// Decides when to read. All sessions share one stream, so it pauses for a slow consumer only while nothing else
/// is awaited.
final class Flow: Sendable {
    enum Demand {
        /// The program waits for a response, or a turn's consumer keeps up.
        case awaited
        /// A turn's consumer has fallen behind.
        case stalled
    }

    private let transport: any Transport
    private let counts = Locked<[Demand: Int]>([:])

    init(_ transport: any Transport) {
        self.transport = transport
    }

    /// Records that one request or turn has changed its demand. It has none before it starts and after it ends.
    func change(from old: Demand?, to new: Demand?) {
        guard old != new else { return }
        counts.withLock { counts in
            if let old { counts[old, default: 0] -= 1 }
            if let new { counts[new, default: 0] += 1 }
            transport.setPaused(counts[.awaited, default: 0] == 0 && counts[.stalled, default: 0] > 0)
        }
    }
}
