/// What takes prompts: an ``Agent`` or a ``Session``.
///
/// Cancelling the calling task cancels the turn, as a timeout does. That is no error: the reply has the stop reason
/// `cancelled` and the text so far.
public protocol Promptable: Sendable {
    /// Starts a turn, whose events can be read as they happen.
    func stream<Output>(_ request: TurnRequest<Output>) -> Turn<Output>
}

extension Promptable {
    /// Runs a turn to its end.
    @discardableResult
    public func run(_ prompt: Prompt, timeout: Duration? = nil) async throws -> Reply<Void> {
        try await run(TurnRequest(prompt, timeout: timeout))
    }

    /// Runs a turn whose reply has an `output` of this type. The schema is derived from the type unless it is given.
    public func run<Output: Decodable>(
        _ prompt: Prompt, output: Output.Type, schema: JSON? = nil, timeout: Duration? = nil
    ) async throws -> Reply<Output> {
        try await run(TurnRequest(prompt, output: output, schema: schema, timeout: timeout))
    }

    /// Runs a turn to its end.
    public func run<Output>(_ request: TurnRequest<Output>) async throws -> Reply<Output> {
        var request = request
        request.keepsEvents = false
        return try await stream(request).reply
    }

    /// Starts a turn, whose events can be read as they happen.
    public func stream(_ prompt: Prompt, timeout: Duration? = nil) -> Turn<Void> {
        stream(TurnRequest(prompt, timeout: timeout))
    }

    /// Starts a turn whose reply has an `output` of this type.
    public func stream<Output: Decodable>(
        _ prompt: Prompt, output: Output.Type, schema: JSON? = nil, timeout: Duration? = nil
    ) -> Turn<Output> {
        stream(TurnRequest(prompt, output: output, schema: schema, timeout: timeout))
    }
}

/// A prompt with all of its options.
public struct TurnRequest<Output: Sendable>: Sendable {
    public var prompt: Prompt
    /// Cancels the turn this long after the call.
    public var timeout: Duration?
    /// The W3C trace for the agent to continue.
    public var traceparent: String?

    var keepsEvents = true
    let schema: Result<JSON, any Error>?
    let readOutput: @Sendable (Reply<JSON?>) throws -> Output

    public init(_ prompt: Prompt, timeout: Duration? = nil, traceparent: String? = nil) where Output == Void {
        (self.prompt, self.timeout, self.traceparent) = (prompt, timeout, traceparent)
        schema = nil
        readOutput = { _ in }
    }

    public init(
        _ prompt: Prompt, output: Output.Type, schema: JSON? = nil, timeout: Duration? = nil, traceparent: String? = nil
    ) where Output: Decodable {
        (self.prompt, self.timeout, self.traceparent) = (prompt, timeout, traceparent)
        self.schema = Result { try schema ?? .schema(for: output) }
        readOutput = { reply in
            let problem: String
            do {
                if let answer = reply.output { return try answer.decode() }
                problem = "the turn stopped (\(reply.reason ?? reply.stopReason.rawValue)) with no typed answer"
            } catch {
                problem = "the typed answer is not a valid \(output): \(describe(error))"
            }
            throw MiniMeError.output(problem, reply: reply.with(output: ()), usage: reply.usage)
        }
    }

    /// The parameters of `session/prompt`, without the session.
    var params: JSON {
        let extras = (try? schema?.get()).map { ["output": $0] }
        let meta = JSON(fields: ["mm": extras, "traceparent": traceparent])
        return JSON(fields: ["prompt": prompt.blocks, "_meta": meta.pruned])
    }

    func check(against connection: Connection) throws {
        if try schema?.get() != nil { try connection.require(.typedAnswers) }
        try connection.require(prompt.features)
    }
}
