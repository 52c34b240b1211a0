import Foundation
import Testing

@testable import MiniMe

let repository = (0..<5).reduce(URL(fileURLWithPath: #filePath)) { url, _ in url.deletingLastPathComponent() }

/// A folder of the test's own, with the replies of a scripted test double in place of a model.
final class Scratch: Sendable {
    let folder = FileManager.default.temporaryDirectory.appendingPathComponent("mini-me-swift-\(UUID())")

    init(script: JSON = [["text": "Hello"]]) throws {
        try FileManager.default.createDirectory(at: folder, withIntermediateDirectories: true)
        try script.serialized().write(to: url("script.yaml"))
    }

    deinit { try? FileManager.default.removeItem(at: folder) }

    func url(_ name: String) -> URL { folder.appendingPathComponent(name) }

    var process: ProcessOptions {
        let inherited = ProcessInfo.processInfo.environment.filter { ["PATH", "MM_BIN"].contains($0.key) }
        let own = ["HOME": folder.path, "MM_HOME": url("home").path, "MM_MODEL": "script/\(url("script.yaml").path)"]
        return ProcessOptions(environment: inherited.merging(own) { $1 })
    }

    func start(_ definition: Definition = Definition(), onPermission: PermissionHandler? = nil) async throws -> Agent {
        try await Agent.start(definition, cwd: folder.path, process: process, onPermission: onPermission)
    }

    /// Runs a command to its end.
    func run(_ command: [String]) async throws -> (status: Int?, stdout: String, stderr: String) {
        let child = try ChildProcess(command: command, environment: process.environment)
        let ended = Promise<(status: Int?, stdout: String, stderr: String)>()
        Thread.detachNewThread {
            let texts = [child.output, child.errors].map {
                String(decoding: Data(AnyIterator($0.read).joined()), as: UTF8.self)
            }
            ended.resolve((child.wait().status, texts[0], texts[1]))
        }
        return await ended.value
    }
}

/// Runs a test against `mm` on a scripted model, and closes it.
func withAgent(
    script: JSON, _ definition: Definition = Definition(), onPermission: PermissionHandler? = nil,
    test: (Agent) async throws -> Void
) async throws {
    let scratch = try Scratch(script: script)
    let agent = try await scratch.start(definition, onPermission: onPermission)
    do { try await test(agent) } catch { Issue.record(error) }
    await agent.close()
    withExtendedLifetime(scratch) {}
}

/// A scripted reply that calls one tool.
func call(_ name: String, _ arguments: JSON = [:], when: String? = nil) -> JSON {
    JSON(fields: ["when": when, "calls": [["name": name.json, "arguments": arguments]]])
}

/// The message of the error that `body` throws.
func failure(of body: () async throws -> some Any) async -> String {
    do {
        return "no error, but \(try await body())"
    } catch {
        return "\(error)"
    }
}

func until(_ condition: () throws -> Bool) async throws {
    let deadline = ContinuousClock.now + .seconds(60)
    while try !condition() {
        try #require(ContinuousClock.now < deadline)
        try await Task.sleep(for: .milliseconds(20))
    }
}
