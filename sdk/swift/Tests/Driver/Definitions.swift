// From a plan's definitions and callbacks to the client's types.
import MiniMe

extension Driver {
    func handler(_ step: JSON) -> PermissionHandler? {
        let callback = step["permission"]
        guard callback != .null else { return nil }
        return { call in
            let seen = JSON(fields: ["name": call.name, "arguments": call.arguments, "sessionId": call.sessionID])
            return switch try await self.act(callback, seeing: seen) {
            case true: .allow
            case "always": .allowAlways
            case let answer: .refuse(reason: answer["reason"].string)
            }
        }
    }

    func definition(_ step: JSON) throws -> Definition {
        var definition = try definition(step["definition"], named: .null, functions: step["functions"].array ?? [])
        for callback in step["hooks"].array ?? [] {
            guard let event = Hook.Event(rawValue: try callback["event"].decode()) else {
                throw PlanError(description: "there is no hook event \(callback["event"])")
            }
            let hook = Hook(match: callback["match"].string, timeout: callback["timeout"].double.map(Duration.seconds))
            {
                Hook.Output(try await self.act(callback, seeing: ["input": $0.envelope]))
            }
            definition.hooks[event, default: []].append(hook)
        }
        return definition
    }

    private func definition(_ keys: JSON, named name: JSON, functions: [JSON]) throws -> Definition {
        var code = Definition()
        for (key, value) in keys.object ?? [:] {
            switch key {
            case "description": code.description = try value.decode()
            case "model": code.model = Model(name: try value.decode())
            case "system": code.system = try value.decode()
            case "yolo": code.yolo = try value.decode()
            case "tools": code.tools = try value.decode(as: [String].self).map(Tool.builtIn)
            case "limits": code.limits = Limits(steps: value["steps"].int, tokens: value["tokens"].int)
            case "permissions":
                let rules = try value.decode(as: [String: [String]].self)
                code.permissions = Permissions(
                    allow: rules["allow"] ?? [], ask: rules["ask"] ?? [], deny: rules["deny"] ?? [])
            case "agents":
                for (name, keys) in value.object ?? [:] {
                    code.agents[name] = .definition(try definition(keys, named: .string(name), functions: functions))
                }
            default: throw PlanError(description: "the driver can't yet read the key \(key)")
            }
        }
        code.tools += try functions.filter { $0["agent"] == name }.map(function)
        return code
    }

    private func function(_ callback: JSON) throws -> Tool {
        try .function(
            callback["name"].decode(), description: callback["description"].decode(),
            parameters: callback["parameters"], confirm: callback["confirm"].bool
        ) { (arguments: JSON, context) in
            let seen = JSON(fields: ["arguments": arguments, "sessionId": context.sessionID, "callId": context.callID])
            return try await self.act(callback, seeing: seen)
        }
    }
}
