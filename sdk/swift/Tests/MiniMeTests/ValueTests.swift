import Foundation
import MiniMe
import Testing

/// Values cross the wire unchanged, or fail with the cause.
struct ValueTests {
    struct IDs: Codable, Equatable {
        let signed: Int
        let unsigned: UInt64
    }

    static let ids = IDs(signed: 9_007_199_254_740_993, unsigned: .max)
    static let text = #"{"signed":9007199254740993,"unsigned":18446744073709551615}"#

    @Test func integersOf64BitsAreExact() async throws {
        let echo = Tool.function("echo", description: "Echoes.") { (ids: IDs) in ids }
        let loose = Tool.function("loose", description: "Echoes.", parameters: ["type": "object"]) { (ids: JSON) in ids
        }
        let hook = Hook(match: "echo") { .replaceInput($0.toolInput) }
        let script = ["echo", "loose", "final_answer"].map { call($0, .string(Self.text)) }
        try await withAgent(script: .array(script), Definition(tools: [echo, loose], hooks: [.preToolUse: [hook]])) {
            let reply = try await $0.run("Go", output: IDs.self)
            #expect(reply.output == Self.ids)
            #expect(reply.toolCalls.prefix(2).map(\.output) == [Self.text, Self.text])
            #expect(reply.toolCalls.first?.arguments["unsigned"].uint == .max)
        }
    }

    @Test func aNumberThatDoesNotFitIsAnError() async throws {
        let narrow = Tool.function("narrow", description: "Takes Ints.") { (ids: [String: Int]) in ids }
        let wide = Tool.function("wide", description: "Gives 65 bits.") { (_: Tool.NoArguments) in
            Decimal(UInt64.max) + 2
        }
        let nan = Tool.function("nan", description: "Gives NaN.") { (_: Tool.NoArguments) in ["mean": Double.nan] }
        let script: JSON = [call("narrow", .string(Self.text)), call("wide"), call("nan"), ["text": "Done"]]
        try await withAgent(script: script, Definition(tools: [narrow, wide, nan])) { agent in
            let calls = try await agent.run("Go").toolCalls
            try #require(calls.map(\.status) == [.failed, .failed, .failed])
            #expect(calls[0].output.contains("a number is out of its type's range"))
            #expect(calls[1].output.contains("18446744073709551617 is beyond 64 bits"))
            #expect(calls[2].output.hasPrefix("mean: "))
        }
    }

    @Test(arguments: ["2024-03-01T10:00:00Z", "2024-03-01T10:00:00.000123Z", "1969-12-31T23:59:59.999999Z"] as [JSON])
    func aDateKeepsItsFractionOfASecond(time: JSON) throws {
        #expect(try JSON(encoding: time.decode(as: Date.self)) == time)
    }
}
