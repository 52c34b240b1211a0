/// The program's closures, by the ids under which the agent knows them.
struct Callbacks: Sendable {
    /// From the parameters of `_mm/function` or `_mm/hook` to the result.
    typealias Callback = @Sendable (JSON) async throws -> JSON

    private var byID: [String: Callback] = [:]

    subscript(id: String) -> Callback? { byID[id] }

    /// Returns the callback's id.
    mutating func register(_ callback: @escaping Callback) -> JSON {
        let id = "f\(byID.count + 1)"
        byID[id] = callback
        return .string(id)
    }
}
