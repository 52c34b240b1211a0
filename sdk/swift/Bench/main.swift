// The Swift client's part in `make bench-clients`. `bench/clients.js` says what it must do.
import Foundation
import MiniMe

struct Nothing: Decodable {}

func say(_ line: String) throws {
    try FileHandle.standardOutput.write(contentsOf: Data("\(line)\n".utf8))  // `print` would buffer it.
}

let arguments = CommandLine.arguments
guard arguments.count == 5, let words = Int(arguments[3]), let calls = Int(arguments[4]) else {
    fatalError("usage: Bench FILE PROMPT WORDS CALLS")
}
let noop = Tool.function("noop", description: "Does nothing.", confirm: false) { (_: Nothing) in "ok" }
let agent = try await Agent.start(arguments[1], adding: Definition(tools: [noop]))

let turn = agent.stream(Prompt(arguments[2]))
var events = 0
var text = ""
for try await case .text(let piece) in turn {
    if events == 0 { try say("text") }
    events += 1
    text += piece
}
let answered = try await turn.reply.toolCalls.filter { $0.output == "ok" }.count
guard text == String(repeating: "word ", count: words), answered == calls else { fatalError("the reply is wrong") }

try say("\(events)")
_ = readLine()
await agent.close()
