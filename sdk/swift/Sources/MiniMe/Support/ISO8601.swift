import Foundation

// Foundation's JSON coders refuse a fraction of a second when they read, and drop it when they write.
extension Date {
    init?(iso8601 text: String) {
        let fraction = text.range(of: #"\.[0-9]+"#, options: .regularExpression) ?? text.endIndex..<text.endIndex
        let whole = text.replacingCharacters(in: fraction, with: "").uppercased()
        guard let date = ISO8601DateFormatter().date(from: whole) else { return nil }
        self = date + (Double(text[fraction]) ?? 0)
    }

    /// In UTC, to the microsecond, which is about all that a `Date` holds.
    var iso8601: String {
        let seconds = (timeIntervalSinceReferenceDate + 0.5e-6).rounded(.down)
        let microseconds = ((timeIntervalSinceReferenceDate - seconds) * 1e6).rounded()
        let whole = Date(timeIntervalSinceReferenceDate: seconds).formatted(.iso8601)
        return microseconds < 1 ? whole : whole.dropLast() + String(format: ".%06.0fZ", min(microseconds, 999_999))
    }
}
