import Foundation
import Testing

@testable import MiniMe

@Suite(.timeLimit(.minutes(2)))
struct WireTests {
    static let frames: [(text: String, value: JSON?)] = [
        (#"{"\ud83d": "\ude00\ud83d\ud83d\ude00"}"#, ["\u{fffd}": "\u{fffd}\u{fffd}😀"]),
        (#"["\\ud83d", "\ud83d"]"#, [#"\ud83d"#, "\u{fffd}"]),
        (
            #"[true, 1, 1.5, 9007199254740993, 1e30, "1", null]"#,
            [true, 1, 1.5, 9_007_199_254_740_993, 1e30, "1", .null]
        ),
        (#""\ud8"#, nil),
        (#"{"\q": 1}"#, nil),
        (#" { "a" : [ ] , "b\b\f\n\r\t\/\"\u0000" : { } } "#, ["a": [], "b\u{8}\u{c}\n\r\t/\"\0": [:]]),
        ("[1,]", nil),
        ("{} {}", nil),
        ("{}\0", nil),
        (#""\u+123""#, nil),
        ("[1e]", nil),
        ("[-]", nil),
        ("[1.2.3]", nil),
        ("[1e999]", nil),
        ("[9223372036854775809, -1e19]", [.uint(9_223_372_036_854_775_809), -1e19]),
        (#""\"#, nil),
        (String(repeating: "[", count: 100_000), nil),
    ]

    @Test func framesAreMendedOrSkipped() async {
        // A thread has the stack of the reader's, which Swift's pool need not have.
        let values = Promise<[JSON?]>()
        detachThread { values.resolve(Self.frames.map { JSON(frame: Data($0.text.utf8)) }) }
        #expect(await values.value == Self.frames.map(\.value))
        #expect(JSON(frame: Data([0x22, 0xff, 0x22])) == "\u{fffd}")
    }

    @Test func aFrameThatIsCutAnywhereIsSkipped() {
        let frame = Data(#"{"a": [true, false, null, -1.5e3, "é\n\ud83d\ude00"], "b": {}}"#.utf8)
        #expect(JSON(frame: frame) == ["a": [true, false, .null, -1500, "é\n😀"], "b": [:]])
        #expect(frame.indices.compactMap { JSON(frame: frame.prefix($0)) } == [])
    }

    @Test func whatCannotBeSentFailsThatCallAlone() async throws {
        try await withAgent(script: [["text": "Hello"]]) { agent in
            let long = Prompt(String(repeating: "x", count: messageLimit))
            #expect(await failure { try await agent.run(long) }.contains("limit of 64 MiB"))
            #expect(await failure { try await agent.run(Prompt(block: .double(.nan))) }.contains("isn't finite"))
            let reply = try await agent.run("Hi")
            #expect(reply.text == "Hello")
        }
    }

    @Test func attachmentsAreJudgedByTheirContent() async throws {
        let scratch = try Scratch()
        let file = scratch.url("not a picture.png")
        #expect(await failure { try Prompt.file(at: file) }.hasPrefix("cannot read \(file.path)"))
        try Data().write(to: file)
        #expect(try Prompt.file(at: file).blocks[0]["resource"]["text"] == "")
        try Data([0xff, 0]).write(to: file)
        #expect(try Prompt.file(at: file).blocks[0]["resource"]["blob"] == "/wA=")
        #expect(await failure { try Prompt.image(at: file) }.contains("not a picture.png is not a PNG"))
    }

    @Test func stderrArrivesInWholeCharacters() async throws {
        let heard = Locked("")
        let process = ProcessOptions { text in heard.withLock { $0 += text } }
        let command = ["sh", "-c", #"printf 'a\303' >&2; sleep 0.1; printf '\251' >&2; exit 3"#]
        #expect(
            await failure { try await Agent.spawn(command, process: process) } == "the agent exited with status 3: aé")
        #expect(heard.withLock { $0 } == "aé")
    }

    @Test func aChildInheritsNoBlockedSignalAndNoDescriptor() async throws {
        let open = fcntl(STDERR_FILENO, F_DUPFD, 100)
        defer { close(open) }
        let ended = try await Scratch().run(["sh", "-c", "test -e /dev/fd/\(open) || kill $$; echo survived"])
        #expect(ended.status == nil)
        #expect(ended.stdout == "")
    }

    @Test func aProgramIsFoundOnThePathThatItIsGiven() async throws {
        let scratch = try Scratch()
        try FileManager.default.createSymbolicLink(atPath: scratch.url("own-sh").path, withDestinationPath: "/bin/sh")
        let process = ProcessOptions(environment: ["PATH": scratch.folder.path])
        let message = await failure { try await Agent.spawn(["own-sh", "-c", "exit 3"], process: process) }
        #expect(message == "the agent exited with status 3")
        withExtendedLifetime(scratch) {}
    }

    @Test func aTraceparentTravelsUnderTheKeyThatACPReserves() {
        #expect(TurnRequest("Hi").params["_meta"] == .null)
        #expect(TurnRequest("Hi", traceparent: "00-1").params["_meta"] == ["traceparent": "00-1"])
        let typed = TurnRequest("Hi", output: JSON.self, traceparent: "00-1")
        #expect(typed.params["_meta"] == ["traceparent": "00-1", "mm": ["output": [:]]])
    }

    @Test func aFailedConnectionIsAStartErrorWithItsCause() async throws {
        do {
            _ = try await Agent.connect("nonsense", token: "a", process: Scratch().process)
            Issue.record("it connected")
        } catch MiniMeError.start(let cause) {
            #expect(cause.contains("ws://"))
        }
    }

    @Test func aCommandThatCCannotSpellIsRefused() async {
        #expect(await failure { try await Agent.spawn([]) } == "the command is empty")
        #expect(await failure { try await Agent.spawn(["true", "a\0b"]) } == "cannot start true: Invalid argument")
    }
}
