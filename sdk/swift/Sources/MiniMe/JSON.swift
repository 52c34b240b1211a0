import Foundation

/// Any JSON value. It can be written as a literal: `["type": "array", "maxItems": 3]`.
public enum JSON: Sendable, Hashable {
    case null
    case bool(Bool)
    case int(Int)
    /// A whole number above `Int.max`.
    case uint(UInt64)
    case double(Double)
    case string(String)
    case array([JSON])
    case object([String: JSON])

    public var bool: Bool? { if case .bool(let value) = self { value } else { nil } }
    public var int: Int? { if case .int(let value) = self { value } else { nil } }
    /// Any whole number that isn't negative.
    public var uint: UInt64? { if case .uint(let value) = self { value } else { int.flatMap(UInt64.init(exactly:)) } }
    /// Any number, or the nearest to a whole one.
    public var double: Double? {
        if case .double(let value) = self { value } else { int.map { Double($0) } ?? uint.map { Double($0) } }
    }
    public var string: String? { if case .string(let value) = self { value } else { nil } }
    public var array: [JSON]? { if case .array(let value) = self { value } else { nil } }
    public var object: [String: JSON]? { if case .object(let value) = self { value } else { nil } }

    /// A member of an object, or `null` if there is none. Setting one makes the value an object.
    public subscript(key: String) -> JSON {
        get { object?[key] ?? .null }
        set { self = .object((object ?? [:]).merging([key: newValue]) { $1 }) }
    }

    /// The JSON form of a value, with dates in ISO 8601. A whole number beyond 64 bits is an error.
    public init(encoding value: some Encodable) throws {
        try self.init(exactly: Self.encoder.encode(value))
    }

    /// Makes a value of your own type from this one, with dates in ISO 8601.
    public func decode<Value: Decodable>(as type: Value.Type = Value.self) throws -> Value {
        let decoder = JSONDecoder()
        decoder.dateDecodingStrategy = .custom { decoder in
            let container = try decoder.singleValueContainer()
            let text = try container.decode(String.self)
            if let date = Date(iso8601: text) { return date }
            throw DecodingError.dataCorruptedError(in: container, debugDescription: "expected an ISO 8601 time")
        }
        do {
            return try decoder.decode(type, from: serialized())
        } catch DecodingError.dataCorrupted(let context) where context.debugDescription.contains("not valid JSON") {
            // The text is valid. These are Foundation's words for a number that doesn't fit.
            let cause = "a number is out of its type's range, or has a fraction where an integer is wanted"
            throw DecodingError.dataCorrupted(.init(codingPath: context.codingPath, debugDescription: cause))
        }
    }

    func serialized() throws -> Data { try Self.encoder.encode(self) }

    /// Sorted keys keep a request the same from one run to the next, which prompt caches need.
    private static var encoder: JSONEncoder {
        let encoder = JSONEncoder()
        encoder.outputFormatting = [.sortedKeys, .withoutEscapingSlashes]
        encoder.dateEncodingStrategy = .custom { try $0.iso8601.encode(to: $1) }
        return encoder
    }
}

extension JSON: Codable {
    public init(from decoder: any Decoder) throws {
        let container = try decoder.singleValueContainer()
        if container.decodeNil() {
            self = .null
        } else if let value = try? container.decode(String.self) {
            self = .string(value)
        } else if let value = try? container.decode([String: JSON].self) {
            self = .object(value)
        } else if let value = try? container.decode([JSON].self) {
            self = .array(value)
        } else if let value = try? container.decode(Bool.self) {
            self = .bool(value)
        } else if let value = try? container.decode(Int.self) {
            self = .int(value)
        } else if let value = try? container.decode(UInt64.self) {
            self = .uint(value)
        } else {
            self = .double(try container.decode(Double.self))
        }
    }

    public func encode(to encoder: any Encoder) throws {
        var container = encoder.singleValueContainer()
        switch self {
        case .null: try container.encodeNil()
        case .bool(let value): try container.encode(value)
        case .int(let value): try container.encode(value)
        case .uint(let value): try container.encode(value)
        case .double(let value): try container.encode(value)
        case .string(let value): try container.encode(value)
        case .array(let value): try container.encode(value)
        case .object(let value): try container.encode(value)
        }
    }
}

extension JSON: ExpressibleByBooleanLiteral, ExpressibleByIntegerLiteral, ExpressibleByFloatLiteral,
    ExpressibleByStringInterpolation, ExpressibleByArrayLiteral, ExpressibleByDictionaryLiteral
{
    public init(booleanLiteral value: Bool) { self = .bool(value) }
    public init(integerLiteral value: Int) { self = .int(value) }
    public init(floatLiteral value: Double) { self = .double(value) }
    public init(stringLiteral value: String) { self = .string(value) }
    public init(arrayLiteral elements: JSON...) { self = .array(elements) }
    public init(dictionaryLiteral members: (String, JSON)...) { self = .object(Dictionary(members) { $1 }) }
}

extension JSON: CustomStringConvertible {
    /// The value as JSON text.
    public var description: String {
        (try? serialized()).map { String(decoding: $0, as: UTF8.self) } ?? "<JSON with a number that isn't finite>"
    }
}
