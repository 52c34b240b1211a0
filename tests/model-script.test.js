// `script/`, the test double that users test their own programs with, and `-record`, which writes scripts.
import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { assertModelError, KEY, note, noteCall } from "./support/model-agent.js";
import { startModelServer } from "./support/model-server.js";
import { runMm, scratch, startMm } from "./support/peer.js";

const agent = { yolo: true, tools: [note] };

/** The answers to prompts in one new session. */
async function converse(mm, ...prompts) {
  const sessionId = await mm.newSession();
  const answers = [];
  for (const prompt of prompts) answers.push((await mm.prompt(prompt, { sessionId })).text);
  return answers;
}

test("each session plays the script from the top", async (t) => {
  const mm = await startMm(t, { script: "- text: one\n- {text: two, pause: 0.01}\n" });
  const both = await Promise.all([converse(mm, "a", "b"), converse(mm, "c", "d")]);
  assert.deepEqual(both.flat(), ["one", "two", "one", "two"]);
});

test("when skips ahead, and repeat stays", async (t) => {
  const script = [
    { when: "never", text: "no" },
    { when: "ping", text: "pong", repeat: true },
    { text: "bye" },
  ];
  const mm = await startMm(t, { script });
  assert.deepEqual(await converse(mm, "a ping", "ping", "other"), ["pong", "pong", "bye"]);
});

test("a reply has thoughts, chunks, calls, usage and a finish", async (t) => {
  const script = [
    { thought: "Hmm", calls: [noteCall("a"), noteCall("b")], usage: { input: 1, output: 1 } },
    {
      when: "noted a\nnoted b",
      text: ["x", { pause: 0.01 }, { text: "y", times: 3 }],
      finish: "length",
      usage: { input: 2, output: 3 },
    },
  ];
  const { thoughts, text, stopReason, _meta } = await (await startMm(t, { agent, script })).prompt("Go");
  assert.deepEqual(
    [thoughts, text, stopReason, _meta.mm.usage.outputTokens],
    ["Hmm", "xyyy", "max_tokens", 4],
  );
});

test("a turn that stops after a call uses up no further reply", async (t) => {
  const script = [{ calls: [noteCall("a")] }, { echo: "input" }];
  const mm = await startMm(t, { agent: { ...agent, limits: { steps: 1 } }, script });
  assert.deepEqual(await converse(mm, "one", "two"), ["", "two"]);
});

test("echo says a part of the request back", async (t) => {
  const script = ["input", "conversation", "system", "tools"].map((echo) => ({ echo }));
  const mm = await startMm(t, { agent: { system: "Be brief.", tools: ["read_file", note] }, script });
  assert.deepEqual(await converse(mm, "a", "b", "c", "d"), ["a", "a\nb", "Be brief.", "read_file\nnote"]);
});

test("an error is played after the text", async (t) => {
  const error = { kind: "rate_limit", status: 429, message: "Slow down" };
  const mm = await startMm(t, { script: [{ text: "Hi", error }] });
  await assertModelError(mm.prompt("Go"), "rate_limit", /Slow down/, 429);
  assert.ok(mm.frames.some(({ params }) => params?.update?.content?.text === "Hi"));
});

test("a script that does not match or runs out shows what was asked", async (t) => {
  const mm = await startMm(t, { script: [{ when: "hello", text: "Hi" }] });
  await assertModelError(mm.prompt("howdy"), "script", /waits for "hello".*asked: howdy/);
  const { sessionId } = await mm.prompt("hello");
  await assertModelError(mm.prompt("more", { sessionId }), "script", /run out.*asked: more/);
});

test("a script may be tens of MB", async (t) => {
  const mm = await startMm(t, { script: [{ when: "never", text: "x".repeat(20 << 20) }, { text: "Hi" }] });
  assert.equal((await mm.prompt("Go")).text, "Hi");
});

const MISTAKES = {
  "an unknown key": ["- text: a\n- txet: b\n", /txet/, /line 2,? column 3/],
  "an unknown key in a chunk": ["- text:\n    - a\n    - {paws: 1}\n", /paws/, /line 3,? column 8/],
  "an unknown key in a call": ["- calls:\n    - {name: a, args: {}}\n", /args/, /line 2,? column 17/],
  "a negative pause": ["- pause: -1\n", /zero or more seconds/, /line 1/],
  "a mapping in place of the list": ["text: a\n", /sequence|list/, /line 1/],
};

for (const [name, [script, cause, place]] of Object.entries(MISTAKES)) {
  test(`-check places a mistake in a script: ${name}`, async (t) => {
    const { status, stderr } = await runMm(t, ["-check", "-config", "agent.yaml"], { script });
    for (const part of [/script\.yaml/, cause, place]) assert.match(stderr, part);
    assert.equal(status, 2);
  });
}

test("a recording is private, and replays an agent and the agent that it calls", async (t) => {
  const server = await startModelServer(t, [
    { thought: "Hmm", calls: [{ name: "helper", arguments: { task: "Go" } }] },
    { calls: [noteCall("a"), { name: "note", arguments: "{broken" }] },
    "Helped",
    { text: "All: done\n", usage: { input: 9, output: 2 } },
  ]);
  const helper = { description: "Helps.", ...agent };
  const folder = scratch(t, {
    agent: { model: { ...server.model, api_key: KEY }, yolo: true, agents: { helper } },
    files: { "take.yaml": "an older file that all can read" },
  });
  const run = async (...args) => {
    const { status, stdout, stderr } = await runMm(t, ["-config", "agent.yaml", ...args, "Go"], { folder });
    assert.equal(status, 0, stderr);
    return stdout;
  };

  const answer = await run("-record", "take.yaml");
  assert.match(answer, /All: done/);
  assert.equal(statSync(folder.path("take.yaml")).mode & 0o777, 0o600);
  assert.ok(!folder.read("take.yaml").includes(KEY));
  assert.equal(await run("-model", "script/take.yaml"), answer);
  assert.deepEqual([folder.read("runs.txt"), server.requests.length], ["a\na\n", 4]);
});
