import Foundation
import Testing

@testable import MiniMe

struct DefinitionTests {
    /// Sets everything that the types can.
    static let everything = Definition(
        name: "a", description: "a", model: "a", system: "a", systemFiles: ["a"], skills: ["a"], yolo: true,
        tools: [
            .readFile, .writeFile, .editFile, .listFiles, .search, .shell,
            .command("a", description: "a", parameters: ["type": "object"], run: "a"),
            .function("b", description: "b", confirm: false) { (_: Tool.NoArguments) in 1 },
        ],
        mcp: ["a": .command("a", args: ["a"], env: ["A": "a"]), "b": .url("b", headers: ["B": "b"])],
        agents: Model.API.allCases.reduce(into: ["file": .file("a")]) { agents, api in
            let model = Model(
                name: "a", baseURL: "a", api: api, apiKey: "a", temperature: 0.5, maxTokens: 1, context: 1,
                concurrency: 1, extra: ["a": 1])
            agents[api.rawValue] = .definition(Definition(model: model))
        },
        permissions: Permissions(allow: ["a"], ask: ["a"], deny: ["a"]), env: ["A"],
        hooks: Hook.Event.allCases.reduce(into: [:]) { hooks, event in
            hooks[event] = [Hook(match: "a", timeout: .milliseconds(500), command: "a"), Hook { _ in .proceed }]
        },
        sandbox: Sandbox(write: ["a"]), limits: Limits(steps: 1, tokens: 1, time: .seconds(1)), store: "none")

    @Test func theTypesHaveNotDriftedFromTheSchema() async throws {
        let scratch = try Scratch()
        let printed = try await scratch.run([scratch.process.findMM(), "-schema"]).stdout
        let schema = Schema(root: try #require(JSON(frame: Data(printed.utf8))))
        var callbacks = Callbacks()
        let encoded = try #require(try Self.everything.encoded(registering: &callbacks))

        let used = try #require(schema.terms(usedBy: encoded, at: schema.root), "a key or a type that mm doesn't take")
        #expect(schema.allTerms.subtracting(used) == [])
    }

    @Test func hookOutputsMeanWhatTheySay() async throws {
        let hook = Hook { input in
            switch input.toolInput["say"] {
            case "allow": .allow
            case "block": .block(reason: "Not now")
            default: .replaceInput(["say": "other"])
            }
        }
        let say = Tool.function("say", description: "Says.") { (words: [String: String]) in words["say"] }
        let note = Hook { _ in .addContext("Be kind") }
        let definition = Definition(tools: [say], hooks: [.preToolUse: [hook], .userPromptSubmit: [note]])
        let script: JSON = [
            call("say", ["say": "allow"], when: "Be kind"), call("say", ["say": "block"]), call("say", ["say": "this"]),
            ["text": "Done"],
        ]
        let onlyOther: PermissionHandler = { $0.arguments["say"] == "other" ? .allow : .refuse() }
        try await withAgent(script: script, definition, onPermission: onlyOther) { agent in
            let outputs = try await agent.run("Go").toolCalls.map(\.output)
            try #require(outputs.count == 3)
            #expect(outputs[0] == "allow")
            #expect(outputs[1].contains("Not now"))
            #expect(outputs[2] == "other")
        }
    }

    @Test func aHookHaltsTheTurn() async throws {
        let definition = Definition(tools: [.listFiles], hooks: [.preToolUse: [Hook { _ in .halt(reason: "Enough") }]])
        try await withAgent(script: [call("list_files"), ["text": "Never"]], definition) { agent in
            let reply = try await agent.run("Go")
            #expect(reply.stopReason == .refusal)
            #expect(reply.reason == "Enough")
            #expect(reply.text == "")
        }
    }
}

/// The agent file's schema, seen as a set of terms: its keys and the values of its enums.
private struct Schema {
    let root: JSON

    var allTerms: Set<String> {
        let definitions = (root["$defs"].object ?? [:]).merging(["#": root]) { $1 }
        return Set(
            definitions.flatMap { name, schema in
                let keys = Array((schema["properties"].object ?? [:]).keys)
                return (keys + (schema["enum"].array ?? []).compactMap(\.string)).map { "\(name).\($0)" }
            })
    }

    /// Nil if the value doesn't fit.
    func terms(usedBy value: JSON, at schema: JSON, named name: String = "#") -> Set<String>? {
        if let name = schema["$ref"].string?.split(separator: "/").last.map(String.init) {
            return terms(usedBy: value, at: name == "#" ? root : root["$defs"][name], named: name)
        }
        if let choices = schema["anyOf"].array { return choices.compactMap { terms(usedBy: value, at: $0) }.first }
        if schema == true { return [] }
        let types = schema["type"].array ?? [schema["type"]]
        switch value {
        case .array(let items) where types.contains("array"):
            return union(items.map { terms(usedBy: $0, at: schema["items"]) })
        case .object(let members) where types.contains("object"):
            let parts = members.map { key, member in
                terms(usedBy: member, at: schema["properties"][key].nonNull ?? schema["additionalProperties"])
            }
            return union(parts + [Set(members.keys.map { "\(name).\($0)" })])
        case .string(let text) where types.contains("string") && schema["enum"].array?.contains(value) != false:
            return ["\(name).\(text)"]
        case .int where types.contains("integer"), .double where types.contains("number"),
            .bool where types.contains("boolean"):
            return []
        default:
            return nil
        }
    }

    private func union(_ parts: [Set<String>?]) -> Set<String>? {
        parts.contains(nil) ? nil : Set(parts.compactMap { $0 }.joined())
    }
}
