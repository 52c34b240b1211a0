import Foundation
import MiniMe

struct PlanError: Error, CustomStringConvertible {
    let description: String
}

actor Driver {
    private var latestAgent: Agent?
    private var sessions: [String: Session] = [:]
    private var cancelLatestTurn = {}

    func perform(_ steps: JSON) async {
        for step in steps.array ?? [] {
            do {
                report(try await outcome(of: step), for: step)
            } catch {
                report(["error": (error as? MiniMeError)?.json ?? ["bug": "\(error)"]], for: step)
            }
        }
    }

    /// What every callback does.
    func act(_ callback: JSON, seeing seen: JSON) async throws -> JSON {
        report(seen, for: callback)
        await perform(callback["steps"])
        if callback["onCancel"] != .null {
            try? await Task.sleep(for: .seconds(3600))
            await perform(callback["onCancel"])
        }
        if let message = callback["throw"].string { throw PlanError(description: message) }
        return callback["answer"]
    }

    private func report(_ seen: JSON, for step: JSON) {
        var line = seen
        line["id"] = step["id"]
        FileHandle.standardOutput.write(Data("\(line)\n".utf8))
    }

    private func outcome(of step: JSON) async throws -> JSON {
        switch step["do"] {
        case "start": latestAgent = try await start(step)
        case "open": return try await open(step)
        case "run", "stream": return try await turn(step)
        case "cancel": cancelLatestTurn()
        case "steer": return ["injected": .bool(try await session(step).steer(prompt(step)))]
        case "list": return ["sessions": try await agent.listSessions().map(\.id).json]
        case "delete": try await agent.deleteSession(sessionID(step))
        case "close" where step["session"] == .null: try await agent.close()
        case "close": try await session(step).close()
        case "sh": return ["status": .int(try await shell(step["command"].decode()))]
        case "exit": exit(0)
        case "parallel":
            await withTaskGroup(of: Void.self) { group in
                for branch in step["branches"].array ?? [] { group.addTask { await self.perform(branch) } }
            }
        default: throw PlanError(description: "there is no step \(step["do"])")
        }
        return [:]
    }

    private var agent: Agent {
        get throws {
            guard let latestAgent else { throw PlanError(description: "no agent has started") }
            return latestAgent
        }
    }

    private func session(_ step: JSON) throws -> Session {
        guard let session = sessions[try step["session"].decode()] else {
            throw PlanError(description: "no such session")
        }
        return session
    }

    private func sessionID(_ step: JSON) throws -> String {
        try (try? session(step).id) ?? step["session"].decode()
    }

    private func start(_ step: JSON) async throws -> Agent {
        let (code, handler) = (try definition(step), handler(step))
        let (cwd, process) = (step["cwd"].string, ProcessOptions(mm: step["mm"].string))
        if let command = step["command"].array?.compactMap(\.string) {
            return try await .spawn(command, adding: code, cwd: cwd ?? ".", onPermission: handler)
        } else if let url = step["url"].string {
            return try await .connect(
                url, token: step["token"].decode(), adding: code, cwd: cwd ?? "/", onPermission: handler)
        } else if let file = step["file"].string {
            return try await .start(file, adding: code, cwd: cwd ?? ".", process: process, onPermission: handler)
        }
        return try await .start(code, cwd: cwd ?? ".", process: process, onPermission: handler)
    }

    private func open(_ step: JSON) async throws -> JSON {
        var code = try definition(step)
        code.system = step["system"].string
        let (id, cwd, handler) = (try sessionID(step), step["cwd"].string, handler(step))
        let session =
            switch step["how"] {
            case "resume": try await agent.resumeSession(id, code, cwd: cwd, onPermission: handler)
            case "load": try await agent.loadSession(id, code, cwd: cwd, onPermission: handler)
            default: try await agent.newSession(code, cwd: cwd, onPermission: handler)
            }
        sessions[try step["session"].decode()] = session
        return JSON(fields: [
            "sessionId": session.id, "history": session.history.map { ["role": $0.role.rawValue, "text": $0.text] },
        ])
    }

    private func prompt(_ step: JSON) throws -> Prompt {
        func urls(_ key: String) -> [URL] {
            (step[key].array ?? []).compactMap(\.string).map(URL.init(fileURLWithPath:))
        }
        let attachments = try urls("images").map(Prompt.image(at:)) + urls("files").map(Prompt.file(at:))
        return [Prompt(step["prompt"].string ?? ""), Prompt(attachments)]
    }

    private func turn(_ step: JSON) async throws -> JSON {
        let (prompt, timeout) = (try prompt(step), step["timeout"].double.map(Duration.seconds))
        if step["output"] == .null {
            return try await turn(step, TurnRequest(prompt, timeout: timeout, traceparent: step["traceparent"].string))
        }
        return try await turn(step, TurnRequest(prompt, output: JSON.self, schema: step["output"], timeout: timeout))
    }

    private func turn<Output>(_ step: JSON, _ request: TurnRequest<Output>) async throws -> JSON {
        let target: any Promptable = try step["session"] == .null ? agent : session(step)
        if step["do"] == "run" { return ["reply": try await target.run(request).json] }

        let turn = target.stream(request)
        cancelLatestTurn = turn.cancel
        var events: [JSON]? = step["record"] == true ? [] : nil
        var awaited = step["on"]
        if awaited == "start" { await perform(step["steps"]) }
        for try await event in turn {
            events?.append(event.json)
            guard event.json["type"] == awaited else { continue }
            awaited = .null
            await perform(step["steps"])
            if step["leave"] == true { return JSON(fields: ["events": events]) }
        }
        return JSON(fields: ["events": events, "reply": try await turn.reply.json])
    }

    private func shell(_ command: String) async throws -> Int {
        let status = Promise<Int>()
        let process = Process()
        process.executableURL = URL(fileURLWithPath: "/bin/sh")
        process.arguments = ["-c", command]
        process.standardOutput = FileHandle.nullDevice
        process.terminationHandler = { status.resolve(Int($0.terminationStatus)) }
        try process.run()
        return await status.value
    }
}
