import Foundation

/// One of a child's standard streams.
///
/// A socket pair stands in for a pipe: a write to it can't raise SIGPIPE, and `shutdown` wakes a blocked thread,
/// whoever else holds the other end.
final class Channel: Sendable {
    private let descriptor: Int32

    /// Our end, and the child's, which the caller must close.
    static func pair() throws -> (ours: Channel, theirs: Int32) {
        var ends: [Int32] = [-1, -1]
        #if canImport(Glibc)
            let type = Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue)
        #else
            let type = SOCK_STREAM
        #endif
        guard socketpair(AF_UNIX, type, 0, &ends) == 0 else { throw SystemError(code: errno) }
        #if !canImport(Glibc)
            for end in ends { _ = fcntl(end, F_SETFD, FD_CLOEXEC) }
        #endif
        return (Channel(ends[0]), ends[1])
    }

    private init(_ descriptor: Int32) {
        self.descriptor = descriptor
    }

    deinit { close(descriptor) }

    /// Blocks until there are bytes. Returns nil at the end of the stream.
    func read() -> Data? {
        withUnsafeTemporaryAllocation(byteCount: 64 << 10, alignment: 1) { buffer in
            let count = retryingInterrupts { recv(descriptor, buffer.baseAddress, buffer.count, 0) }
            return buffer.baseAddress.flatMap { count > 0 ? Data(bytes: $0, count: count) : nil }
        }
    }

    /// Blocks until all is written. Returns false if the child has stopped listening.
    func write(_ data: Data) -> Bool {
        var rest = data
        while !rest.isEmpty {
            let count = rest.withUnsafeBytes { bytes in
                retryingInterrupts { send(descriptor, bytes.baseAddress, bytes.count, Int32(MSG_NOSIGNAL)) }
            }
            guard count >= 0 else { return false }
            rest = rest.dropFirst(count)
        }
        return true
    }

    func shutDown() {
        shutdown(descriptor, Int32(SHUT_RDWR))
    }
}

struct SystemError: Error, CustomStringConvertible {
    let code: Int32
    var description: String { String(cString: strerror(code)) }
}

@discardableResult
func retryingInterrupts<Status: SignedInteger>(_ call: () -> Status) -> Status {
    while true {
        let status = call()
        if status != -1 || errno != EINTR { return status }
    }
}
