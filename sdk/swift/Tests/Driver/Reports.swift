// From the client's types to the lines that the harness reads.
import MiniMe

extension Reply {
    var json: JSON {
        let calls = toolCalls.map {
            JSON(fields: [
                "name": $0.name, "arguments": $0.arguments, "status": $0.status.rawValue, "output": $0.output,
            ])
        }
        return JSON(fields: [
            "text": text, "thoughts": thoughts, "stopReason": stopReason.rawValue, "toolCalls": calls,
            "refused": refused.map(\.name), "usage": try? JSON(encoding: usage), "output": output as? JSON,
        ])
    }
}

extension Event {
    var json: JSON {
        switch self {
        case .text(let text): ["type": "text", "text": .string(text)]
        case .thought(let text): ["type": "thought", "text": .string(text)]
        case .toolCall(let call): ["type": "tool_call", "name": .string(call.name)]
        case .toolUpdate(let call): ["type": "tool_update", "status": .string(call.status.rawValue)]
        case .other(let kind, _): ["type": "other", "kind": .string(kind)]
        }
    }
}

extension MiniMeError {
    var json: JSON {
        var json: JSON =
            switch self {
            case .start: ["kind": "start"]
            case .config: ["kind": "config"]
            case .exited(let status, _, let stderr):
                JSON(fields: ["kind": "exited", "status": status, "stderr": stderr])
            case .model(_, let cause, let status, _): JSON(fields: ["kind": "model", "cause": cause, "status": status])
            case .output: ["kind": "output"]
            case .protocolViolation: ["kind": "protocol"]
            case .unsupported: ["kind": "unsupported"]
            case .closed: ["kind": "closed"]
            case .reentrant: ["kind": "reentrant"]
            case .overflow: ["kind": "overflow"]
            case .failed(let kind, _, _): ["kind": .string(kind.rawValue)]
            }
        json["message"] = .string(description)
        json["usage"] = (try? JSON(encoding: usage)) ?? .null
        return json
    }
}
