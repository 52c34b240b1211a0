/// Something that the model can call: a built-in tool, a command, or a function of this program.
public struct Tool: Sendable {
    /// Which call a function is serving.
    public struct Context: Sendable {
        public let sessionID: String
        public let callID: String
    }

    /// The arguments of a function that takes none.
    public struct NoArguments: Decodable, Sendable {}

    /// A type that has no schema is reported when the agent or session starts.
    private let entry: Result<JSON, any Error>
    private var callback: Callbacks.Callback?

    public static let readFile = builtIn("read_file")
    public static let writeFile = builtIn("write_file")
    public static let editFile = builtIn("edit_file")
    public static let listFiles = builtIn("list_files")
    public static let search = builtIn("search")
    public static let shell = builtIn("shell")

    /// A tool that comes with `mm`, by its name in an agent file.
    public static func builtIn(_ name: String) -> Tool {
        Tool(entry: .success(.string(name)))
    }

    /// A shell command. Arguments arrive as `ARG_*` variables and as JSON on stdin.
    public static func command(_ name: String, description: String, parameters: JSON? = nil, run: String) -> Tool {
        let entry = JSON(fields: ["name": name, "description": description, "parameters": parameters, "run": run])
        return Tool(entry: .success(entry))
    }

    /// A function of this program. The model sees what it returns or throws, and its task is cancelled with the turn.
    ///
    /// The schema is derived from `Arguments` unless `parameters` gives it. `confirm: false` runs the function
    /// without asking the permission handler.
    public static func function<Arguments: Decodable, Value: Encodable>(
        _ name: String, description: String, parameters: JSON? = nil, confirm: Bool? = nil,
        run: @escaping @Sendable (Arguments) async throws -> Value
    ) -> Tool {
        function(name, description: description, parameters: parameters, confirm: confirm) { arguments, _ in
            try await run(arguments)
        }
    }

    /// A function of this program that is also told its session and call.
    public static func function<Arguments: Decodable, Value: Encodable>(
        _ name: String, description: String, parameters: JSON? = nil, confirm: Bool? = nil,
        run: @escaping @Sendable (Arguments, Context) async throws -> Value
    ) -> Tool {
        let entry = Result {
            let schema = try parameters ?? .schema(for: Arguments.self)
            return JSON(fields: ["name": name, "description": description, "parameters": schema, "confirm": confirm])
        }
        return Tool(entry: entry) { params in
            let context = Context(
                sessionID: params["sessionId"].string ?? "", callID: params["toolCallId"].string ?? "")
            return ["value": try JSON(encoding: await run(params["arguments"].decode(), context))]
        }
    }

    func encoded(registering callbacks: inout Callbacks) throws -> JSON {
        var entry = try entry.get()
        if let callback { entry["function"] = callbacks.register(callback) }
        return entry
    }
}
