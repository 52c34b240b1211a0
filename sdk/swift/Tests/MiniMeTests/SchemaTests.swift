import Foundation
import MiniMe
import Testing

struct SchemaTests {
    enum Priority: String, Codable, CaseIterable {
        case low, high
    }

    struct Ticket: Codable, Equatable {
        struct Author: Codable, Equatable {
            let name: String
        }

        let priority: Priority
        let due: Date
        let authors: [Author]
        let scores: [String: Double]
        let level: UInt8
        let note: String?

        enum CodingKeys: String, CodingKey {
            case priority, authors, scores, level, note
            case due = "due_at"
        }
    }

    static let ticket: JSON = [
        "priority": "high", "due_at": "1970-01-01T01:00:01.5+01:00", "authors": [["name": "a"]], "scores": ["x": 1],
        "level": 3, "note": .null,
    ]

    @Test func aSchemaFollowsTheType() throws {
        let author: JSON = [
            "type": "object", "properties": ["name": ["type": "string"]], "required": ["name"],
            "additionalProperties": false,
        ]
        let properties: JSON = [
            "priority": ["type": "string", "enum": ["low", "high"]],
            "due_at": ["type": "string", "format": "date-time"],
            "authors": ["type": "array", "items": author],
            "scores": ["type": "object", "additionalProperties": ["type": "number"]],
            "level": ["type": "integer", "minimum": 0, "maximum": 255],
            "note": ["anyOf": [["type": "string"], ["type": "null"]]],
        ]
        let schema = try JSON.schema(for: Ticket.self)
        #expect(schema["properties"] == properties)
        #expect(schema["required"] == ["priority", "authors", "scores", "level", "due_at"])
    }

    @Test func anEnumWithRawValuesNeedNotBeEncodable() throws {
        enum Size: String, Decodable, CaseIterable {
            case small
            case large = "XL"
        }
        #expect(try JSON.schema(for: Size.self) == ["type": "string", "enum": ["small", "XL"]])
    }

    @Test func aTypeWithNoSchemaIsNamed() async throws {
        struct Tree: Decodable { let children: [Tree] }
        enum Size: String, Decodable { case small }
        enum Shape: Decodable { case circle(radius: Double) }
        struct Box: Decodable { let size: Size }

        #expect(await failure { try JSON.schema(for: Tree.self) }.contains("Tree holds itself"))
        #expect(await failure { try JSON.schema(for: Shape.self) }.hasSuffix("Shape has a layout of its own"))
        #expect(await failure { try JSON.schema(for: [Int: String].self) }.contains("has a layout of its own"))
        let tool = Tool.function("pack", description: "Packs.") { (_: Box) in "" }
        let message = await failure { try await Scratch().start(Definition(tools: [tool])) }
        #expect(message.contains("Size refuses a sample value; if it is an enum, is it CaseIterable?"))
    }

    @Test func functionsAndAnswersHaveNativeTypes() async throws {
        let echo = Tool.function("echo", description: "Echoes.") { (ticket: Ticket) in ticket.authors }
        let ping = Tool.function("ping", description: "Pings.") { (_: Tool.NoArguments, context) in context.callID }
        var outOfRange = Self.ticket
        outOfRange["level"] = 300
        let script: JSON = [
            call("echo", Self.ticket), call("ping"), call("final_answer", outOfRange),
            call("final_answer", Self.ticket),
        ]
        try await withAgent(script: script, Definition(tools: [echo, ping])) { agent in
            let reply = try await agent.run("File it", output: Ticket.self)
            let expected = Ticket(
                priority: .high, due: Date(timeIntervalSince1970: 1.5), authors: [.init(name: "a")], scores: ["x": 1],
                level: 3, note: nil)
            #expect(reply.output == expected)
            #expect(reply.toolCalls[0].output == #"[{"name":"a"}]"#)
            #expect(reply.toolCalls[1].output == reply.toolCalls[1].id)
        }
    }

    @Test func anAnswerThatFitsOnlyTheSchemaIsAnError() async throws {
        try await withAgent(script: [call("final_answer")]) { agent in
            let message = await failure {
                try await agent.run("Go", output: Ticket.Author.self, schema: ["type": "object"])
            }
            #expect(message == "the typed answer is not a valid Author: name is missing")
        }
    }
}
