// Print the answer as it is written.
import Foundation
import MiniMe

let agent = try await Agent.start("sdk/swift/Examples/agent.yaml")
for try await case .text(let text) in agent.stream("Explain recursion in three sentences.") {
    try FileHandle.standardOutput.write(contentsOf: Data(text.utf8))  // `print` would wait for a whole line.
}
print()
await agent.close()
