import Foundation

extension JSON {
    /// Reads a message, or returns nil for a line that isn't JSON, such as a banner. Invalid UTF-8 and halves of
    /// surrogate pairs become U+FFFD.
    ///
    /// `JSONDecoder` won't do: it refuses those, and in Swift 6.0 it ends the program if one is in a key.
    init?(frame: Data) {
        guard let value = try? Parser.parse(frame, mayRound: true) else { return nil }
        self = value
    }

    /// Reads what `JSONEncoder` wrote. `JSONDecoder` would round a whole number that is too long.
    init(exactly text: Data) throws {
        self = try Parser.parse(text, mayRound: false)
    }
}

private struct Parser {
    private struct Malformed: Error {}

    private static let depthLimit = 256
    private static let escapes = Dictionary(uniqueKeysWithValues: zip(#""\/bfnrt"#.utf8, "\"\\/\u{8}\u{c}\n\r\t"))

    /// Ends with a NUL, which no rule steps over.
    let bytes: UnsafeRawBufferPointer
    /// Whether a whole number beyond 64 bits becomes a `Double`, or an error.
    let mayRound: Bool
    var index = 0

    static func parse(_ text: Data, mayRound: Bool) throws -> JSON {
        try (text + [0]).withUnsafeBytes { bytes in
            var parser = Parser(bytes: bytes, mayRound: mayRound)
            return try parser.document()
        }
    }

    private mutating func document() throws -> JSON {
        let value = try value(depth: 0)
        skipSpace()
        guard index == bytes.count - 1 else { throw Malformed() }
        return value
    }

    private mutating func value(depth: Int) throws -> JSON {
        guard depth < Self.depthLimit else {
            throw MiniMeError.failed(.limit, "the value is nested more than \(Self.depthLimit) deep")
        }
        skipSpace()
        if take("\"") { return .string(try restOfString()) }
        if take("{") {
            var members: [String: JSON] = [:]
            try list(until: "}") { parser in
                try parser.expect("\"")
                let key = try parser.restOfString()
                try parser.expect(":")
                members[key] = try parser.value(depth: depth + 1)
            }
            return .object(members)
        }
        if take("[") {
            var items: [JSON] = []
            try list(until: "]") { items.append(try $0.value(depth: depth + 1)) }
            return .array(items)
        }
        if take("true") { return .bool(true) }
        if take("false") { return .bool(false) }
        if take("null") { return .null }
        return try number()
    }

    private mutating func number() throws -> JSON {
        let digits = run(strspn, "0123456789+-.eE")
        if let whole = Int(digits) { return .int(whole) }
        if let whole = UInt64(digits) { return .uint(whole) }
        guard mayRound || digits.contains(where: ".eE".contains) else {
            throw MiniMeError.failed(.limit, "the integer \(digits) is beyond 64 bits; send it as a string")
        }
        guard let number = Double(digits), number.isFinite else { throw Malformed() }
        return Int(exactly: number).map(JSON.int) ?? .double(number)
    }

    private mutating func list(until end: StaticString, item: (inout Parser) throws -> Void) throws {
        skipSpace()
        if take(end) { return }
        repeat {
            try item(&self)
            skipSpace()
        } while take(",")
        try expect(end)
    }

    private mutating func restOfString() throws -> String {
        var text = ""
        while true {
            text += run(strcspn, #""\"#)
            if take("\"") { return text }
            var units: [UInt16] = []
            while take(#"\u"#) { units.append(try codeUnit()) }
            if units.isEmpty {
                guard take(#"\"#), let character = Self.escapes[bytes[index]] else { throw Malformed() }
                text.append(character)
                index += 1
            } else {
                text += String(decoding: units, as: UTF16.self)
            }
        }
    }

    private mutating func codeUnit() throws -> UInt16 {
        let digits = String(decoding: bytes[index...].prefix(4), as: UTF8.self)
        guard digits.allSatisfy(\.isHexDigit), let unit = UInt16(digits, radix: 16) else { throw Malformed() }
        index += 4
        return unit
    }

    /// Takes the bytes that `span` measures. C does this at full speed in a debug build too.
    private mutating func run<Length: BinaryInteger>(
        _ span: (UnsafePointer<CChar>, UnsafePointer<CChar>) -> Length, _ set: String
    ) -> String {
        let rest = UnsafeRawBufferPointer(rebasing: bytes[index...])
        let length = rest.assumingMemoryBound(to: CChar.self).baseAddress.map { Int(span($0, set)) } ?? 0
        index += length
        return String(decoding: UnsafeRawBufferPointer(rebasing: rest[..<length]), as: UTF8.self)
    }

    private mutating func skipSpace() {
        if bytes[index] <= 0x20 { _ = run(strspn, " \t\r\n") }
    }

    private mutating func take(_ token: StaticString) -> Bool {
        var offset = 0
        while offset < token.utf8CodeUnitCount {
            guard bytes[index + offset] == token.utf8Start[offset] else { return false }
            offset += 1
        }
        index += offset
        return true
    }

    private mutating func expect(_ token: StaticString) throws {
        skipSpace()
        guard take(token) else { throw Malformed() }
    }
}
