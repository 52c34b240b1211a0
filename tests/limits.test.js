// What ends a turn that would not end by itself.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { calling } from "./support/calls.js";
import { choose, startMm } from "./support/peer.js";

const loop = [{ ...calling(["list_files"]), usage: { input: 90, output: 10 }, repeat: true }];
const agent = { tools: ["list_files"], yolo: true };

test("a model that repeats a call is stopped after 50 steps, and each turn has its own 50", async (t) => {
  const mm = await startMm(t, { agent, script: loop });
  const sessionId = await mm.newSession();
  for (const prompt of ["Go", "Go on"]) {
    const turn = await mm.prompt(prompt, { sessionId });
    assert.deepEqual([turn.stopReason, turn.toolCalls.length], ["max_turn_requests", 50]);
    assert.match(turn._meta.mm.reason, /50 steps/);
  }
});

test("the token limit, and a reply that is cut off, give max_tokens", async (t) => {
  const turn = await (
    await startMm(t, { agent: { ...agent, limits: { tokens: 250 } }, script: loop })
  ).prompt("Go");
  assert.deepEqual([turn.stopReason, turn._meta.mm.usage.totalTokens], ["max_tokens", 300]);
  const cut = await (await startMm(t, { script: [{ text: "Hal", finish: "length" }] })).prompt("Go");
  assert.equal(cut.stopReason, "max_tokens");
});

test("the time limit ends a silent model, and leaves out the wait for a person", async (t) => {
  const script = [calling(["list_files"]), { text: ["Past the question", { pause: 600 }] }];
  const mm = await startMm(t, {
    agent: { tools: ["list_files"], limits: { seconds: 2 }, store: "none" },
    script,
  });
  mm.handle("session/request_permission", (params) => sleep(2200, choose("allow_once")(params)));
  const turn = await mm.prompt("Go");
  assert.deepEqual([turn.stopReason, turn.text], ["max_turn_requests", "Past the question"]);
});

test("a turn that fails says what it had spent", async (t) => {
  const mm = await startMm(t, {
    script: [{ calls: [{ name: "absent" }], usage: { input: 10, output: 3 } }, { error: { kind: "auth" } }],
  });
  const { data } = await mm.prompt("Go").catch((error) => error);
  assert.deepEqual([data.mm.kind, data.mm.usage.totalTokens], ["model", 13]);
});
