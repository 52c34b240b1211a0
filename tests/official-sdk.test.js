// The official TypeScript SDK as the client: an implementation of ACP that owes nothing to this one.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Readable, Writable } from "node:stream";
import { test } from "node:test";
import { client, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";
import { mmBin, PATIENCE_MS, scratch } from "./support/scratch.js";

test(
  "the official SDK completes a turn with a permission request, and cancels another",
  { timeout: PATIENCE_MS },
  async (t) => {
    const folder = scratch(t, {
      agent: { tools: ["write_file"] },
      script: [
        { calls: [{ name: "write_file", arguments: { path: "note.txt", content: "Buy milk" } }] },
        { text: "Noted." },
        { text: ["Counting", { pause: 600 }] },
      ],
    });
    const mm = spawn(mmBin(), ["-acp", "-config", "agent.yaml"], {
      cwd: folder.dir,
      env: folder.env,
      stdio: ["pipe", "pipe", "inherit"],
    });
    const exited = once(mm, "exit");
    folder.defer(() => mm.kill("SIGKILL"));

    const questions = [];
    const updates = [];
    const app = client({ name: "test" })
      .onRequest("session/request_permission", ({ params: { toolCall, options } }) => {
        questions.push(toolCall.rawInput);
        const { optionId } = options.find((option) => option.kind === "allow_once");
        return { outcome: { outcome: "selected", optionId } };
      })
      .onNotification("session/update", async ({ params: { sessionId, update }, agent }) => {
        updates.push(update);
        if (update.content?.text === "Counting") await agent.notify("session/cancel", { sessionId });
      });

    const stream = ndJsonStream(Writable.toWeb(mm.stdin), Readable.toWeb(mm.stdout));
    const stopReasons = await app.connectWith(stream, async (agent) => {
      await agent.request("initialize", { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
      const { sessionId } = await agent.request("session/new", { cwd: folder.dir, mcpServers: [] });
      const prompt = async (text) =>
        (await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] })).stopReason;
      return [await prompt("Make a note"), await prompt("Count")];
    });

    assert.deepEqual(stopReasons, ["end_turn", "cancelled"]);
    assert.deepEqual(questions, [{ path: "note.txt", content: "Buy milk" }]);
    assert.equal(folder.read("note.txt"), "Buy milk");
    assert.ok(updates.some((update) => update.status === "completed"));
    assert.deepEqual(
      updates.flatMap((update) => update.content?.text ?? []),
      ["Noted.", "Counting"],
    );
    mm.stdin.end();
    assert.deepEqual(await exited, [0, null]);
  },
);
