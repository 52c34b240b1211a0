import Foundation
import Testing

@testable import MiniMe

/// Task cancellation and dropped references, which the shared scenarios can't reach.
@Suite(.timeLimit(.minutes(2)))
struct LifetimeTests {
    static let script: JSON = [
        ["when": "Count", "text": ["one", ["pause": 600], "two"]], ["when": "Again", "text": "Still here"],
    ]

    @Test func cancellingTheTaskCancelsARunAndItsHandler() async throws {
        let (asked, released) = (Promise<Void>(), Promise<Void>())
        let handler: PermissionHandler = { _ in
            asked.resolve(())
            try? await Task.sleep(for: .seconds(600))
            released.resolve(())
            return .allow
        }
        try await withAgent(script: [call("list_files")], Definition(tools: [.listFiles]), onPermission: handler) {
            agent in
            let task = Task { try await agent.run("List") }
            await asked.value
            task.cancel()
            let reply = try await task.value
            #expect(reply.stopReason == .cancelled)
            await released.value
        }
    }

    @Test func cancellingTheTaskEndsALoop() async throws {
        try await withAgent(script: Self.script) { agent in
            let (turn, began) = (agent.stream("Count"), Promise<Void>())
            let task = Task { for try await _ in turn { began.resolve(()) } }
            await began.value
            task.cancel()
            try await task.value
            let reply = try await turn.reply
            #expect(reply.stopReason == .cancelled)
            #expect(reply.text == "one")
            #expect(await failure { for try await _ in turn {} } == "a turn can be iterated only once")
        }
    }

    @Test func cancellingAQueuedTurnSparesTheRunningOne() async throws {
        try await withAgent(script: Self.script) { agent in
            let session = try await agent.newSession()
            let (first, second) = (session.stream("Again", timeout: .seconds(Int64.max)), session.stream("Count"))
            second.cancel()
            #expect(try await second.reply.stopReason == .cancelled)
            #expect(try await first.reply.text == "Still here")
        }
    }

    @Test func aTurnQueuedBehindAnUnreadOneStillRuns() async throws {
        let script: JSON = [
            ["text": [["text": .string(String(repeating: "x", count: 4000)), "times": 1000]]], ["text": "Next"],
        ]
        try await withAgent(script: script) { agent in
            let session = try await agent.newSession()
            let unread = session.stream("Flood")
            var events: [Event] = []
            for try await event in session.stream("Go on") { events.append(event) }
            #expect(events == [.text("Next")])
            #expect(try await unread.reply.text.utf8.count == 4_000_000)
        }
    }

    @Test func droppingATurnCancelsItAndDroppingASessionClosesIt() async throws {
        try await withAgent(script: Self.script) { agent in
            func converse() async throws -> String {
                let session = try await agent.newSession()
                _ = session.stream("Count")
                #expect(try await session.run("Again").text == "Still here")
                #expect(await failure { try await agent.resumeSession(session.id) }.hasSuffix("is already open"))
                withExtendedLifetime(session) {}
                return session.id
            }
            let id = try await converse()
            #expect(try await agent.loadSession(id).history.last == Message(role: .agent, text: "Still here"))
            #expect(try await agent.listSessions().first?.updatedAt != nil)
        }
    }

    @Test(arguments: [#"exec "$MM_BIN" -acp"#, "cat > /dev/null"])
    func noProcessOutlivesADroppedAgentOrACancelledStart(program: String) async throws {
        let scratch = try Scratch()
        let file = scratch.url("pid")
        let command = ["sh", "-c", #"echo $$ > "$0.new"; mv "$0.new" "$0"; \#(program)"#, file.path]
        let start = Task { _ = try await Agent.spawn(command, process: scratch.process) }
        try await until { FileManager.default.fileExists(atPath: file.path) }
        if program.hasPrefix("cat") {
            start.cancel()
            await #expect(throws: CancellationError.self) { try await start.value }
        } else {
            try await start.value
        }
        let written = try String(contentsOf: file, encoding: .utf8)
        let pid = try #require(pid_t(written.dropLast()))
        try await until { kill(pid, 0) != 0 }
    }

    @Test func promptingAWaitingSessionThroughAnotherFailsAtOnce() async throws {
        let known = Promise<Session>()
        let inner = Tool.function("inner", description: "Prompts the first session.") { (_: Tool.NoArguments) in
            try await known.value.run("Again").text
        }
        let script: JSON = [call("outer", when: "First"), call("inner", when: "Second"), ["echo": "input"]]
        try await withAgent(script: script, Definition(tools: [inner])) { agent in
            let outer = Tool.function("outer", description: "Prompts another session.") { (_: Tool.NoArguments) in
                try await agent.run("Second").text
            }
            let session = try await agent.newSession(Definition(tools: [outer]))
            known.resolve(session)
            #expect(try await session.run("First").text.contains("cannot prompt its own session"))
        }
    }
}
