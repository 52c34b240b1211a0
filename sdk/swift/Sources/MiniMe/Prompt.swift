import Foundation

/// Text, images and files for the model: `"Hello"`, or `["What is wrong?", try .image(at: screenshot)]`.
public struct Prompt: Sendable, ExpressibleByStringInterpolation, ExpressibleByArrayLiteral {
    let blocks: [JSON]

    public init(_ text: String) { blocks = [["type": "text", "text": .string(text)]] }
    public init(_ parts: [Prompt]) { blocks = parts.flatMap(\.blocks) }
    /// One of ACP's content blocks, as it is.
    public init(block: JSON) { blocks = [block] }

    public init(stringLiteral text: String) { self.init(text) }
    public init(arrayLiteral parts: Prompt...) { self.init(parts) }

    /// A PNG, JPEG, GIF or WebP image.
    public static func image(_ data: Data) throws -> Prompt {
        try image(data, named: "the data")
    }

    /// Reads a PNG, JPEG, GIF or WebP image.
    public static func image(at url: URL) throws -> Prompt {
        try image(read(url), named: url.path)
    }

    /// Reads a file. Its content is embedded, since the agent may be remote, or confined to another folder.
    public static func file(at url: URL) throws -> Prompt {
        let data = try read(url)
        let mimeType = mimeType(of: data)
        let text = mimeType == nil && !data.contains(0) ? String(data: data, encoding: .utf8) : nil
        let resource = JSON(fields: [
            "uri": url.absoluteString, "mimeType": mimeType, "text": text,
            "blob": text == nil ? data.base64EncodedString() : nil,
        ])
        return Prompt(block: ["type": "resource", "resource": resource])
    }

    /// What the agent must offer to read it.
    var features: [Feature] {
        let needs: [JSON: Feature] = ["image": .images, "resource": .files]
        return blocks.compactMap { needs[$0["type"]] }
    }

    private static func image(_ data: Data, named name: String) throws -> Prompt {
        guard let mimeType = mimeType(of: data), mimeType.hasPrefix("image/") else {
            throw MiniMeError.failed(.request, "\(name) is not a PNG, JPEG, GIF or WebP image")
        }
        return Prompt(block: JSON(fields: ["type": "image", "mimeType": mimeType, "data": data.base64EncodedString()]))
    }

    private static func read(_ url: URL) throws -> Data {
        let data: Data
        do {
            let file = try FileHandle(forReadingFrom: url)
            defer { try? file.close() }
            data = try file.read(upToCount: messageLimit + 1) ?? Data()
        } catch {
            throw MiniMeError.failed(.request, "cannot read \(url.path): \(error.localizedDescription)")
        }
        guard data.count <= messageLimit else {
            throw MiniMeError.failed(.limit, "\(url.path) is over the protocol's limit of 64 MiB")
        }
        return data
    }

    private static func mimeType(of data: Data) -> String? {
        if data.starts(with: [0x89] + "PNG".utf8) { return "image/png" }
        if data.starts(with: [0xff, 0xd8, 0xff]) { return "image/jpeg" }
        if data.starts(with: "GIF87a".utf8) || data.starts(with: "GIF89a".utf8) { return "image/gif" }
        if data.starts(with: "RIFF".utf8), data.dropFirst(8).starts(with: "WEBP".utf8) { return "image/webp" }
        return data.starts(with: "%PDF-".utf8) ? "application/pdf" : nil
    }
}
