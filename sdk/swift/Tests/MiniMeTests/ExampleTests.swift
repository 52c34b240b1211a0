import Foundation
import MiniMe
import Testing

/// Each example runs as it is, from the root of the repository.
struct ExampleTests {
    static let cases: [String: (script: JSON, output: String)] = [
        "Run": ([["text": "Paris"]], "Paris\n"),
        "Stream": ([["text": ["It calls ", "itself."]]], "It calls itself.\n"),
        "Cancel": ([["text": ["1", ["pause": 600], "2"]]], "cancelled after \"1\"\n"),
        "Confirm": (
            [
                call("read_file", ["path": "Makefile"]),
                call("list_files", ["glob": "Package.swift"], when: "Only file names"),
                ["when": "Package.swift", "text": "A manifest."],
            ],
            """
            The model asks for read_file {"path":"Makefile"}
            The model asks for list_files {"glob":"Package.swift"}
            A manifest.

            """
        ),
        "Function": (
            [
                call("order_status", ["id": "A-1042"]),
                call("final_answer", ["shipped": true, "carrier": "DHL"], when: "DHL"),
            ],
            "On its way with DHL\n"
        ),
    ]

    @Test(arguments: cases.keys.sorted())
    func prints(example: String) async throws {
        let expected = try #require(Self.cases[example])
        let home = try #require(ProcessInfo.processInfo.environment["SWIFT_HOME"], "run this with make test-swift")
        let scratch = try Scratch(script: expected.script)
        let toolchain = repository.appendingPathComponent("sdk/swift/toolchain.sh").path
        let ended = try await scratch.run([toolchain, home, "run", "\(home)/build/debug/\(example)Example"])
        #expect(ended.status == 0)
        #expect(ended.stderr == "")
        #expect(ended.stdout == expected.output)
    }
}
