// Run one prompt, and print the answer.
import MiniMe

let agent = try await Agent.start("sdk/swift/Examples/agent.yaml")
print(try await agent.run("What is the capital of France?").text)
await agent.close()
