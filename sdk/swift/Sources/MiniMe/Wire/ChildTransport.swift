import Foundation

/// One message a line on a child's stdin and stdout. Blocking calls stay on threads of their own, off Swift's pool.
final class ChildTransport: Transport {
    private static let stderrTail = 8192
    /// Seconds from the end of input to each signal.
    private static let escalation = [(5.0, SIGTERM), (7.0, SIGKILL)]
    /// How long to read on after the exit, when a grandchild holds the streams open.
    private static let drain = DispatchTimeInterval.milliseconds(500)

    private let child: ChildProcess
    private let onStderr: (@Sendable (String) -> Void)?
    private let writer = DispatchQueue(label: "mini-me.writer")
    private let gate = Gate()
    private let stderr = Locked(Data())
    private let stopping = Promise<Void>()
    private let gone = Promise<Void>()

    init(command: [String], options: ProcessOptions) throws {
        guard let program = command.first else { throw MiniMeError.start("the command is empty") }
        do {
            child = try ChildProcess(command: command, environment: options.environment)
        } catch let error as SystemError where error.code == ENOENT && program == "mm" {
            throw MiniMeError.start("cannot start mm: not found on PATH; install it, or set MM_BIN")
        } catch {
            throw MiniMeError.start("cannot start \(program): \(error)")
        }
        onStderr = options.onStderr
    }

    func listen(onMessage: @escaping @Sendable (Data) -> Void, onEnd: @escaping @Sendable (MiniMeError) -> Void) {
        let readers = DispatchGroup()
        detachThread(in: readers) { [self] in
            if !readMessages(onMessage) {
                onEnd(.protocolViolation("the agent sent a message over the limit of 64 MiB"))
                child.output.shutDown()
            }
            stop()
        }
        detachThread(in: readers) { [self] in readStderr() }
        detachThread { [self] in
            let exit = child.wait()
            gate.openForGood()
            _ = readers.wait(timeout: .now() + Self.drain)
            for channel in [child.input, child.output, child.errors] { channel.shutDown() }
            readers.wait()
            let tail = stderr.withLock { String(decoding: $0, as: UTF8.self) }
            onEnd(.exited(status: exit.status, signal: exit.signal, stderr: tail))
            gone.resolve(())
        }
    }

    func send(_ message: Data) {
        // With its input gone the agent is of no use, and its exit will say more than EPIPE does.
        writer.async { [self] in if !child.input.write(message + [newline]) { stop() } }
    }

    func setPaused(_ paused: Bool) {
        gate.setShut(paused)
    }

    func close() async {
        stop()
        await gone.value
    }

    private func stop() {
        guard stopping.resolve(()) else { return }
        gate.openForGood()
        writer.async { [child] in child.input.shutDown() }
        for (seconds, signal) in Self.escalation {
            DispatchQueue.global().asyncAfter(deadline: .now() + seconds) { [weak child] in child?.signal(signal) }
        }
    }

    /// Reads to the end of the stream. Returns false if a message is too long.
    private func readMessages(_ onMessage: (Data) -> Void) -> Bool {
        var unfinished = Data()
        while var chunk = child.output.read() {
            while let end = chunk.firstNewline {
                unfinished.append(chunk[..<end])
                onMessage(unfinished)
                unfinished = Data()
                chunk = chunk[(end + 1)...]
            }
            unfinished.append(chunk)
            guard unfinished.count <= messageLimit else { return false }
            gate.pass()
        }
        return true
    }

    private func readStderr() {
        var unfinished = Data()
        while let chunk = child.errors.read() {
            stderr.withLock { $0 = Data(($0 + chunk).suffix(Self.stderrTail)) }
            guard let onStderr else { continue }
            // A character that starts in the last three bytes may not be whole yet.
            let bytes = unfinished + chunk
            let lead: Int? = bytes.last == newline ? nil : bytes.suffix(3).lastIndex { $0 >= 0xc0 }
            let end = lead ?? bytes.endIndex
            unfinished = Data(bytes[end...])
            if end > bytes.startIndex { onStderr(String(decoding: bytes[..<end], as: UTF8.self)) }
        }
        if !unfinished.isEmpty { onStderr?(String(decoding: unfinished, as: UTF8.self)) }
    }
}

private let newline = UInt8(ascii: "\n")

extension Data {
    /// As `firstIndex(of:)`, which takes seconds over a long message in a debug build.
    fileprivate var firstNewline: Index? {
        withUnsafeBytes { bytes in
            guard let start = bytes.baseAddress, let found = memchr(start, Int32(newline), count) else { return nil }
            return startIndex + start.distance(to: found)
        }
    }
}

func detachThread(in group: DispatchGroup? = nil, _ body: @escaping @Sendable () -> Void) {
    group?.enter()
    let thread = Thread {
        body()
        group?.leave()
    }
    thread.stackSize = 8 << 20  // Deeply nested JSON needs more than the 512 KiB of macOS.
    thread.start()
}

/// Holds a thread back for as long as it is shut.
private final class Gate: @unchecked Sendable {
    private let condition = NSCondition()
    private var isShut = false
    private var staysOpen = false

    func setShut(_ shut: Bool) { change { isShut = shut } }
    func openForGood() { change { staysOpen = true } }

    func pass() {
        condition.withLock { while isShut && !staysOpen { condition.wait() } }
    }

    private func change(_ body: () -> Void) {
        condition.withLock {
            body()
            condition.broadcast()
        }
    }
}
