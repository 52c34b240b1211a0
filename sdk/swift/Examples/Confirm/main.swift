// Decide which tool calls may run.
import MiniMe

let agent = try await Agent.start("sdk/swift/Examples/agent.yaml") { call in
    print("The model asks for \(call.name) \(call.arguments)")
    return call.name == "list_files" ? .allow : .refuse(reason: "Only file names may be seen.")
}
print(try await agent.run("List the files under the path .").text)
await agent.close()
