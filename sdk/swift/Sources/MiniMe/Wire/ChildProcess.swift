import Foundation

/// A child with its three streams. Foundation's `Process` would hand it the blocked signals of the calling thread,
/// and wait for its grandchildren too.
final class ChildProcess: Sendable {
    let input: Channel
    let output: Channel
    let errors: Channel

    private let pid: pid_t
    private let hasExited = Locked(false)

    init(command: [String], environment: [String: String]) throws {
        var theirs: [Int32] = []
        defer { for descriptor in theirs { close(descriptor) } }
        func channel() throws -> Channel {
            let pair = try Channel.pair()
            theirs.append(pair.theirs)
            return pair.ours
        }
        (input, output, errors) = try (channel(), channel(), channel())
        pid = try Self.spawn(command, environment, streams: theirs)
    }

    /// Signals the child's process group, unless the child has gone and its id may be another's.
    func signal(_ signal: Int32) {
        hasExited.withLock { if !$0 { kill(-pid, signal) } }
    }

    /// Blocks until the child ends. Both are nil if the program has reaped it by other means.
    func wait() -> (status: Int?, signal: Int?) {
        var info = siginfo_t()
        retryingInterrupts { waitid(P_PID, id_t(pid), &info, WEXITED | WNOWAIT) }
        hasExited.withLock { $0 = true }

        var raw: Int32 = 0
        guard retryingInterrupts({ waitpid(pid, &raw, 0) }) == pid else { return (nil, nil) }
        let signal = Int(raw & 0x7f)
        return signal == 0 ? (Int(raw >> 8 & 0xff), nil) : (nil, signal)
    }

    private static func spawn(_ command: [String], _ environment: [String: String], streams: [Int32]) throws -> pid_t {
        let variables = environment.map { "\($0)=\($1)" }
        // C would cut a string at its first NUL, and run something else.
        guard let program = command.first, !(command + variables).contains(where: { $0.utf8.contains(0) }) else {
            throw SystemError(code: EINVAL)
        }
        #if canImport(Darwin)
            var actions: posix_spawn_file_actions_t?
            var attributes: posix_spawnattr_t?
            let platformFlags = POSIX_SPAWN_CLOEXEC_DEFAULT
        #else
            var actions = posix_spawn_file_actions_t()
            var attributes = posix_spawnattr_t()
            let platformFlags: Int32 = 0
        #endif

        posix_spawn_file_actions_init(&actions)
        defer { posix_spawn_file_actions_destroy(&actions) }
        for (number, stream) in streams.enumerated() {
            posix_spawn_file_actions_adddup2(&actions, stream, Int32(number))
        }
        // A pipe of the program's that leaked into the agent would never reach its end.
        for name in (try? FileManager.default.contentsOfDirectory(atPath: "/proc/self/fd")) ?? [] {
            if let descriptor = Int32(name), descriptor > 2 { posix_spawn_file_actions_addclose(&actions, descriptor) }
        }

        posix_spawnattr_init(&attributes)
        defer { posix_spawnattr_destroy(&attributes) }
        // In a process group of its own, the agent outlives a Ctrl-C that the program handles.
        let flags = POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | platformFlags
        posix_spawnattr_setflags(&attributes, Int16(flags))
        var signals = sigset_t()
        sigemptyset(&signals)
        posix_spawnattr_setsigmask(&attributes, &signals)
        sigfillset(&signals)
        posix_spawnattr_setsigdefault(&attributes, &signals)

        let argv = command.map { strdup($0) } + [nil]
        let envp = variables.map { strdup($0) } + [nil]
        defer { for string in argv + envp { free(string) } }
        var pid: pid_t = 0
        let code = posix_spawnp(&pid, find(program, on: environment["PATH"]), &actions, &attributes, argv, envp)
        guard code == 0 else { throw SystemError(code: code) }
        return pid
    }

    /// `posix_spawnp` searches only this program's `PATH`, and the child's comes first.
    private static func find(_ program: String, on path: String?) -> String {
        guard !program.contains("/"), let path else { return program }
        return path.split(separator: ":").map { "\($0)/\(program)" }.first(where: isProgram) ?? program
    }
}
