import Foundation

/// How the agent's process is run.
public struct ProcessOptions: Sendable {
    /// The `mm` to run. By default `MM_BIN`, then an `mm` beside the program, then the one on `PATH`.
    public var mm: String?
    /// The process's whole environment.
    public var environment: [String: String]
    /// Gets its stderr, which has its log and the progress of downloads. The agent waits while this runs.
    public var onStderr: (@Sendable (String) -> Void)?

    public init(
        mm: String? = nil,
        environment: [String: String] = ProcessInfo.processInfo.environment,
        onStderr: (@Sendable (String) -> Void)? = nil
    ) {
        self.mm = mm
        self.environment = environment
        self.onStderr = onStderr
    }

    func findMM() -> String {
        if let mm { return mm }
        if let named = environment["MM_BIN"], !named.isEmpty { return named }
        guard let program = Bundle.main.executableURL, program.lastPathComponent != "mm" else { return "mm" }
        let beside = program.deletingLastPathComponent().appendingPathComponent("mm").path
        return isProgram(beside) ? beside : "mm"
    }
}

func isProgram(_ path: String) -> Bool {
    FileManager.default.isExecutableFile(atPath: path) && !isFolder(path)
}

func isFolder(_ path: String) -> Bool {
    var isDirectory: ObjCBool = false
    return FileManager.default.fileExists(atPath: path, isDirectory: &isDirectory) && isDirectory.boolValue
}
