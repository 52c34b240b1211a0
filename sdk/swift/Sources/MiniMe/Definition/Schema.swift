import Foundation

extension JSON {
    /// The JSON Schema of a type, found by watching it decode.
    ///
    /// It covers numbers, strings, `Bool`, `Date`, `URL`, `UUID`, `Data`, optionals, arrays, sets, dictionaries with
    /// string keys, enums that are `CaseIterable`, and types made of these. Anything else is a `config` error.
    public static func schema(for type: (some Decodable).Type) throws -> JSON {
        do {
            return try Probe.inspect(type, within: []).schema
        } catch {
            throw MiniMeError.config("no schema can be derived from \(type), so give one: \(describe(error))")
        }
    }
}

private struct Underivable: Error, CustomStringConvertible {
    let description: String
}

/// A decoder that hands out samples, and notes what it was asked for.
private final class Probe: Decoder {
    let codingPath: [any CodingKey] = []
    let userInfo: [CodingUserInfoKey: Any] = [:]

    /// The type that is being decoded, last, and those that hold it.
    private let types: [Any.Type]
    private var schema: JSON = ["type": "object", "properties": [:], "required": [], "additionalProperties": false]
    private var optionalKeys: Set<String> = []
    /// The type asked which keys there are, as `[Int: String]` does, so it has no fixed properties.
    private var hasOpenKeys = false

    private init(types: [Any.Type]) {
        self.types = types
    }

    static func inspect<Value: Decodable>(
        _ type: Value.Type, within outer: [Any.Type]
    ) throws -> (sample: Value, schema: JSON) {
        if let known = try known(type, within: outer), let sample = known.sample as? Value {
            return (sample, known.schema)
        }
        guard !outer.contains(where: { $0 == type }) else { throw Underivable(description: "\(type) holds itself") }
        let probe = Probe(types: outer + [type])
        do {
            let sample = try Value(from: probe)
            if probe.hasOpenKeys { throw probe.customLayout }
            return (sample, probe.schema)
        } catch let error where !(error is Underivable) {
            if probe.hasOpenKeys { throw probe.customLayout }
            throw Underivable(description: "\(type) refuses a sample value; if it is an enum, is it CaseIterable?")
        }
    }

    private static func known(_ type: Any.Type, within outer: [Any.Type]) throws -> (sample: Any, schema: JSON)? {
        switch type {
        case is Bool.Type: (false, ["type": "boolean"])
        case is String.Type: ("", ["type": "string"])
        case is Decimal.Type: (Decimal.zero, ["type": "number"])
        case is Date.Type: (Date(), ["type": "string", "format": "date-time"])
        case is URL.Type: (URL(fileURLWithPath: "/"), ["type": "string", "format": "uri"])
        case is UUID.Type: (UUID(), ["type": "string", "format": "uuid"])
        case is Data.Type: (Data(), ["type": "string", "contentEncoding": "base64"])
        case is JSON.Type: (JSON.null, [:])
        case let type as any BinaryFloatingPoint.Type: (type.init(0), ["type": "number"])
        case let type as any FixedWidthInteger.Type: integer(type)
        case let type as any Wrapper.Type: (type.empty, try type.schema(within: outer))
        case let type as any CaseIterable.Type: try cases(of: type)
        default: nil
        }
    }

    /// A narrow type states its range, so that the model can mend an answer that would not decode.
    private static func integer<Number: FixedWidthInteger>(_: Number.Type) -> (sample: Any, schema: JSON) {
        let isNarrow = Number.bitWidth < Int.bitWidth
        let minimum = isNarrow || !Number.isSigned ? Int(Number.min) : nil
        return (
            Number.zero,
            JSON(fields: ["type": "integer", "minimum": minimum, "maximum": isNarrow ? Int(Number.max) : nil])
        )
    }

    private static func cases<Choice: CaseIterable>(of _: Choice.Type) throws -> (sample: Any, schema: JSON)? {
        let values = try Choice.allCases.compactMap { choice in
            let form = choice as? any Encodable ?? (choice as? any RawRepresentable)?.rawValue as? any Encodable
            return try form.map { try JSON(encoding: $0) }
        }
        guard values.count == Choice.allCases.count else {
            throw Underivable(description: "\(Choice.self) has no raw values, and is not Encodable")
        }
        let type = values.allSatisfy { $0.string != nil } ? "string" : nil
        return Choice.allCases.first.map { ($0, JSON(fields: ["type": type, "enum": values])) }
    }

    func container<Key: CodingKey>(keyedBy _: Key.Type) -> KeyedDecodingContainer<Key> {
        KeyedDecodingContainer(Members(probe: self))
    }

    func singleValueContainer() -> any SingleValueDecodingContainer { Whole(probe: self) }
    func unkeyedContainer() throws -> any UnkeyedDecodingContainer { throw customLayout }

    private var customLayout: Underivable {
        Underivable(description: "\(types.last ?? Any.self) has a layout of its own")
    }

    private struct Whole: SingleValueDecodingContainer {
        let probe: Probe
        let codingPath: [any CodingKey] = []

        func decodeNil() -> Bool { false }

        func decode<Value: Decodable>(_ type: Value.Type) throws -> Value {
            let found = try Probe.inspect(type, within: probe.types)
            probe.schema = found.schema
            return found.sample
        }
    }

    private struct Members<Key: CodingKey>: KeyedDecodingContainerProtocol {
        let probe: Probe
        let codingPath: [any CodingKey] = []

        var allKeys: [Key] {
            probe.hasOpenKeys = true
            return []
        }

        func contains(_ key: Key) -> Bool { true }

        /// Only `decodeIfPresent` asks this, just before it decodes.
        func decodeNil(forKey key: Key) -> Bool {
            probe.optionalKeys.insert(key.stringValue)
            return false
        }

        func decode<Value: Decodable>(_ type: Value.Type, forKey key: Key) throws -> Value {
            let (name, found) = (key.stringValue, try Probe.inspect(type, within: probe.types))
            let isOptional = probe.optionalKeys.contains(name)
            probe.schema["properties"][name] = isOptional ? found.schema.orNull : found.schema
            let required = probe.schema["required"].array ?? []
            if !isOptional, !required.contains(.string(name)) {
                probe.schema["required"] = .array(required + [.string(name)])
            }
            return found.sample
        }

        func nestedContainer<Nested>(keyedBy _: Nested.Type, forKey _: Key) throws -> KeyedDecodingContainer<Nested> {
            throw probe.customLayout
        }

        func nestedUnkeyedContainer(forKey _: Key) throws -> any UnkeyedDecodingContainer { throw probe.customLayout }
        func superDecoder() throws -> any Decoder { throw probe.customLayout }
        func superDecoder(forKey _: Key) throws -> any Decoder { throw probe.customLayout }
    }
}

/// A type whose schema is made from that of the type it holds.
private protocol Wrapper {
    static var empty: Self { get }
    static func schema(within outer: [Any.Type]) throws -> JSON
}

extension Optional: Wrapper where Wrapped: Decodable {
    fileprivate static var empty: Self { nil }
    fileprivate static func schema(within outer: [Any.Type]) throws -> JSON {
        try Probe.inspect(Wrapped.self, within: outer).schema.orNull
    }
}

extension Array: Wrapper where Element: Decodable {
    fileprivate static var empty: Self { [] }
    fileprivate static func schema(within outer: [Any.Type]) throws -> JSON {
        ["type": "array", "items": try Probe.inspect(Element.self, within: outer).schema]
    }
}

extension Set: Wrapper where Element: Decodable {
    fileprivate static var empty: Self { [] }
    fileprivate static func schema(within outer: [Any.Type]) throws -> JSON { try [Element].schema(within: outer) }
}

extension Dictionary: Wrapper where Key == String, Value: Decodable {
    fileprivate static var empty: Self { [:] }
    fileprivate static func schema(within outer: [Any.Type]) throws -> JSON {
        ["type": "object", "additionalProperties": try Probe.inspect(Value.self, within: outer).schema]
    }
}

extension JSON {
    fileprivate var orNull: JSON { ["anyOf": [self, ["type": "null"]]] }
}
