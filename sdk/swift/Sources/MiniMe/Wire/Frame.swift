import Foundation

extension JSON {
    /// Reads a message, or returns nil for a line that isn't JSON, such as a banner.
    init?(frame: Data) {
        let decoder = JSONDecoder()
        let value = try? decoder.decode(JSON.self, from: frame)
        guard let value = value ?? (try? decoder.decode(JSON.self, from: mended(frame))) else { return nil }
        self = value
    }
}

/// Puts U+FFFD in place of invalid UTF-8, and of half a surrogate pair, which JSON can spell but a `String` can't hold.
private func mended(_ frame: Data) -> Data {
    var bytes = Array(String(decoding: frame, as: UTF8.self).utf8)

    func escapedUnit(at index: Int) -> UInt16? {
        guard index + 6 <= bytes.count, bytes[index...].starts(with: #"\u"#.utf8) else { return nil }
        return UInt16(String(decoding: bytes[index + 2..<index + 6], as: UTF8.self), radix: 16)
    }

    var next = 0
    while next < bytes.count, let index = bytes[next...].firstIndex(of: UInt8(ascii: "\\")) {
        next = index + 2
        guard let unit = escapedUnit(at: index), UTF16.isSurrogate(unit) else { continue }
        if UTF16.isLeadSurrogate(unit), escapedUnit(at: index + 6).map(UTF16.isTrailSurrogate) == true {
            next = index + 12
        } else {
            bytes.replaceSubrange(index + 2..<index + 6, with: "fffd".utf8)
        }
    }
    return Data(bytes)
}
