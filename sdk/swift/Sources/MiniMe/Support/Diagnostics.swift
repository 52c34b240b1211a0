import Foundation

func warn(_ message: String) {
    try? FileHandle.standardError.write(contentsOf: Data("mini-me: \(message)\n".utf8))
}

/// An error in words. For most Swift errors, `localizedDescription` has only the type's name.
func describe(_ error: any Error) -> String {
    switch error {
    case DecodingError.keyNotFound(let key, let context):
        "\(path(context.codingPath + [key])) is missing"
    case DecodingError.typeMismatch(_, let context), DecodingError.valueNotFound(_, let context),
        DecodingError.dataCorrupted(let context):
        "\(path(context.codingPath)): \(context.debugDescription)"
    case EncodingError.invalidValue(_, let context):
        "\(path(context.codingPath)): \(context.debugDescription)"
    case is CocoaError:
        error.localizedDescription
    default:
        (error as? any LocalizedError)?.errorDescription ?? String(describing: error)
    }
}

private func path(_ keys: [any CodingKey]) -> String {
    keys.isEmpty ? "the value" : keys.map(\.stringValue).joined(separator: ".")
}

extension String {
    /// Safe to show in a terminal, whoever wrote it.
    var quoted: String { "\"\(unicodeScalars.map { $0.escaped(asASCII: true) }.joined())\"" }
}
