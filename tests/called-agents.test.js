// Other agents as tools.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { calling, runCalls, sh, verdicts } from "./support/calls.js";
import { assertNoProcessLeft, startMm, until } from "./support/peer.js";

const task = (name, text = "Work") => [name, { task: text }];
const helper = { model: "script/helper.yaml", tools: ["shell"], yolo: true };
const helperScript = (...calls) => ({ "helper.yaml": [calling(...calls), { text: "Over" }] });

test("a called agent's calls are shown with their lineage, and its text stays out of the answer", async (t) => {
  const middle = { model: "script/middle.yaml", yolo: true, agents: { helper } };
  const files = {
    "helper.yaml": [{ text: "Thinking aloud", ...calling(sh("echo deep")) }, { echo: "input" }],
    "middle.yaml": [calling(task("helper")), { echo: "input" }],
  };
  const { toolCalls, text, outputs } = await runCalls(t, [task("middle")], {
    agent: { yolo: true, agents: { middle } },
    files,
  });
  assert.deepEqual([text, outputs], ["Done", ["deep\n", "deep\n", "deep\n"]]);
  assert.deepEqual(toolCalls[2]._meta.mm, {
    agents: ["middle", "helper"],
    parentToolCallId: toolCalls[1].toolCallId,
  });
});

test("agents called together run together, on their caller's model, each with its own history", async (t) => {
  // Each waits in a hook for the other to arrive.
  const meet = (self, other) => ({
    hooks: {
      stop: [{ run: `touch ${self}; until [ -f ${other} ]; do sleep 0.05; done; touch met-${self}` }],
    },
  });
  const script = [
    { when: "Go", ...calling(task("a", "for a"), task("b", "for b")) },
    { echo: "conversation" },
  ];
  const { outputs, folder } = await runCalls(t, [], {
    agent: { yolo: true, agents: { a: meet("a", "b"), b: meet("b", "a") } },
    script,
  });
  assert.deepEqual(
    outputs.map((output) => output.trim()),
    ["for a", "for b"],
  );
  assert.ok(existsSync(folder.path("met-a")) && existsSync(folder.path("met-b")));
});

const callers = [
  ["deny rule", { yolo: true, permissions: { deny: ["shell(touch *)"] } }, "denied"],
  ["ask rule", { yolo: true, permissions: { ask: ["shell"] } }, "asked"],
  ["hook", { yolo: true, hooks: { pre_tool_use: [{ match: "shell", run: "exit 2" }] } }, "denied"],
  ["yolo: false", { permissions: { allow: ["helper"] } }, "asked"],
];
for (const [what, agent, verdict] of callers) {
  test(`the caller's ${what} binds a called agent that has yolo`, async (t) => {
    const turn = await runCalls(t, [task("helper")], {
      agent: { ...agent, agents: { helper } },
      files: helperScript(sh("touch ran")),
    });
    assert.deepEqual([verdicts(turn), existsSync(turn.folder.path("ran"))], [["ran", verdict], false]);
  });
}

test("the caller's yolo does not loosen a called agent, but -allow answers for both", async (t) => {
  const options = {
    agent: { yolo: true, agents: { helper: { ...helper, yolo: false } } },
    files: helperScript(sh("true")),
  };
  assert.deepEqual(verdicts(await runCalls(t, [task("helper")], options)), ["ran", "asked"]);
  assert.deepEqual(
    verdicts(await runCalls(t, [task("helper")], { ...options, args: ["-allow", "shell(true)"] })),
    ["ran", "ran"],
  );
});

test("called agents spend the caller's steps and count in its usage", async (t) => {
  const files = { "helper.yaml": [{ ...calling(sh("true")), usage: { input: 1000 }, repeat: true }] };
  const turn = await runCalls(t, [task("helper")], {
    agent: { yolo: true, agents: { helper }, limits: { steps: 4 } },
    files,
  });
  assert.deepEqual([turn.stopReason, turn.toolCalls.length], ["max_turn_requests", 4]);
  assert.equal(Math.floor(turn._meta.mm.usage.inputTokens / 1000), 3);
});

test("a called agent's failure is a tool error, and the caller goes on", async (t) => {
  const files = { "helper.yaml": [{ error: { kind: "server", message: "overloaded" } }] };
  const turn = await runCalls(t, [task("helper")], { agent: { yolo: true, agents: { helper } }, files });
  assert.deepEqual([turn.toolCalls[0].status, turn.text], ["failed", "Done"]);
  assert.match(turn.outputs[0], /overloaded/);
});

test("a cancel reaches a called agent's tool", async (t) => {
  const files = helperScript(sh("touch started; sleep 600"));
  const mm = await startMm(t, {
    agent: { yolo: true, agents: { helper } },
    script: [calling(task("helper"))],
    files,
  });
  const sessionId = await mm.newSession();
  const turn = mm.prompt("Go", { sessionId });
  await until(() => existsSync(mm.folder.path("started")));
  mm.notify("session/cancel", { sessionId });
  assert.deepEqual(
    (await turn).toolCalls.map((call) => call.status),
    ["failed", "failed"],
  );
  await mm.close();
  await assertNoProcessLeft(mm.folder);
});

test("a called agent has no default step limit of its own", async (t) => {
  const lister = { model: "script/helper.yaml", tools: ["list_files"], yolo: true };
  const files = { "helper.yaml": [...Array(55).fill(calling(["list_files"])), { text: "Over" }] };
  const turn = await runCalls(t, [task("lister")], {
    agent: { yolo: true, agents: { lister }, limits: { steps: 60 } },
    files,
  });
  assert.equal(turn.outputs[0], "Over");
});

test("a called agent's time limit ends its open calls, inner ones first, before the caller goes on", async (t) => {
  const middle = { model: "script/middle.yaml", yolo: true, agents: { helper }, limits: { seconds: 0.5 } };
  const files = { ...helperScript(sh("sleep 600")), "middle.yaml": [calling(task("helper"))] };
  const { updates, toolCalls } = await runCalls(t, [task("middle")], {
    agent: { yolo: true, agents: { middle } },
    files,
  });
  const ends = updates.filter((update) => update.status === "failed").map((update) => update.toolCallId);
  assert.deepEqual(ends, toolCalls.map((call) => call.toolCallId).reverse());
  assert.equal(updates.at(-1).content.text, "Done");
});

test("a called agent's session_end runs once for each call, at the session's close if the call was cut short", async (t) => {
  const logging = (name) => ({ session_end: [{ run: `echo ${name} >> log` }] });
  const mm = await startMm(t, {
    agent: {
      yolo: true,
      hooks: logging("caller"),
      agents: { helper: { ...helper, hooks: logging("helper") } },
    },
    script: [calling(task("helper", "Quick")), calling(task("helper", "Slow"))],
    files: {
      "helper.yaml": [
        { when: "Quick", text: "Over" },
        { when: "Slow", ...calling(sh("touch started; sleep 600")) },
      ],
    },
  });
  const sessionId = await mm.newSession();
  const turn = mm.prompt("Go", { sessionId });
  await until(() => existsSync(mm.folder.path("started")));
  mm.notify("session/cancel", { sessionId });
  await turn;
  assert.equal(mm.folder.read("log"), "helper\n");
  await mm.request("session/close", { sessionId });
  assert.equal(mm.folder.read("log"), "helper\nhelper\ncaller\n");
});

test("continue: false from a called agent's stop hook leaves its caller the answer", async (t) => {
  const hooks = { stop: [{ run: `echo '{"continue": false}'` }] };
  const turn = await runCalls(t, [task("helper")], {
    agent: { yolo: true, agents: { helper: { ...helper, hooks } } },
    files: helperScript(sh("true")),
  });
  assert.deepEqual([turn.outputs[0], turn.text, turn.stopReason], ["Over", "Done", "end_turn"]);
});
