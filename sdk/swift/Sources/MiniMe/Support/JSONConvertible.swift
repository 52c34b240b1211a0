/// What can stand in a message as it is.
package protocol JSONConvertible {
    var json: JSON { get }
}

extension JSON: JSONConvertible {
    package var json: JSON { self }

    /// An object without the fields that are nil.
    package init(fields: KeyValuePairs<String, (any JSONConvertible)?>) {
        self = .object(fields.reduce(into: [:]) { object, field in object[field.key] = field.value?.json })
    }

    var nonNull: JSON? { self == .null ? nil : self }

    /// The object without its empty lists and mappings, or nil if nothing is left.
    var pruned: JSON? {
        let members = object?.filter { $0.value != [] && $0.value != [:] } ?? [:]
        return members.isEmpty ? nil : .object(members)
    }
}

extension String: JSONConvertible {
    package var json: JSON { .string(self) }
}

extension Bool: JSONConvertible {
    package var json: JSON { .bool(self) }
}

extension Int: JSONConvertible {
    package var json: JSON { .int(self) }
}

extension Double: JSONConvertible {
    package var json: JSON { .double(self) }
}

extension Duration: JSONConvertible {
    package var json: JSON { .double(self / .seconds(1)) }
}

extension Array: JSONConvertible where Element: JSONConvertible {
    package var json: JSON { .array(map(\.json)) }
}

extension Dictionary: JSONConvertible where Key == String, Value: JSONConvertible {
    package var json: JSON { .object(mapValues(\.json)) }
}
