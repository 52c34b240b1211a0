// Stop a turn part-way. A cancel is a stop reason, and the text so far is kept.
import MiniMe

let agent = try await Agent.start("sdk/swift/Examples/agent.yaml")
let turn = agent.stream("Count from 1 to 1000.")
for try await case .text in turn {
    turn.cancel()
}
let reply = try await turn.reply
print(reply.stopReason, "after", reply.text.debugDescription)
await agent.close()
