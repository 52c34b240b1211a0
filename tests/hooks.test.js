// Command hooks on the six events.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { calling, runCalls, sh, verdicts } from "./support/calls.js";
import { assertNoProcessLeft, isUpdate, startMm } from "./support/peer.js";

const say = (output) => ({ run: `echo '${JSON.stringify(output)}'` });
const specific = (fields) => say({ hookSpecificOutput: fields });
const guarded = (t, hooks, agent, command = "touch ran") =>
  runCalls(t, [sh(command)], {
    agent: { tools: ["shell"], yolo: true, hooks: { pre_tool_use: hooks }, ...agent },
  });

test("the six events come in order, each with its envelope", async (t) => {
  const events = [
    "session_start",
    "user_prompt_submit",
    "pre_tool_use",
    "post_tool_use",
    "stop",
    "session_end",
  ];
  const hooks = Object.fromEntries(events.map((event) => [event, [{ run: "cat >> log" }]]));
  const { mm, folder, sessionId, toolCalls } = await runCalls(t, [sh("echo hi")], {
    agent: { tools: ["shell"], yolo: true, hooks },
  });
  await mm.close();
  const call = {
    tool_name: "shell",
    tool_input: { command: "echo hi" },
    tool_use_id: toolCalls[0].toolCallId,
  };
  const expected = [
    ["SessionStart", { source: "startup" }],
    ["UserPromptSubmit", { prompt: "Go" }],
    ["PreToolUse", call],
    ["PostToolUse", { ...call, tool_response: "hi\n", is_error: false }],
    ["Stop", { stop_hook_active: false, last_assistant_message: "Done" }],
    ["SessionEnd", {}],
  ].map(([name, fields]) => ({ hook_event_name: name, session_id: sessionId, cwd: folder.dir, ...fields }));
  assert.deepEqual(folder.read("log").trim().split("\n").map(JSON.parse), expected);
});

const blockers = [
  [{ run: "echo no way >&2; exit 2" }, /no way/],
  [{ run: "exit 1" }, /exit status: 1/],
  [{ run: "./missing.sh" }, /127/],
  [{ run: "kill -9 $$" }, /signal: 9/],
  [{ run: "sleep 600", timeout: 0.2 }, /timed out/],
  [{ run: "echo deny" }, /not JSON/],
  [say({ decision: "block", reason: "policy" }), /policy/],
  [say({ permissionDecision: "deny" }), /unknown key/],
  [specific({ permissionDecision: "denied" }), /unreadable/],
  [specific({ permissionDecision: "deny", permissionDecisionReason: "policy" }), /policy/],
];
for (const [hook, reason] of blockers) {
  test(`a guard blocks a call: ${hook.run}`, async (t) => {
    const { outputs, folder, mm } = await guarded(t, [specific({ permissionDecision: "allow" }), hook]);
    assert.match(outputs[0], reason);
    assert.ok(!existsSync(folder.path("ran")));
    await mm.close();
    await assertNoProcessLeft(folder);
  });
}

test("a hook can allow or ask, and cannot overrule a rule", async (t) => {
  const [allow, ask] = ["allow", "ask"].map((permissionDecision) => specific({ permissionDecision }));
  const cases = [
    [[allow], { yolo: false }, "ran"],
    [[ask, allow], {}, "asked"],
    [[allow], { permissions: { ask: ["shell"] } }, "asked"],
    [[allow], { permissions: { deny: ["shell"] } }, "denied"],
    [[{ match: "read_*", run: "exit 2" }], {}, "ran"],
  ];
  for (const [hooks, agent, verdict] of cases)
    assert.deepEqual(verdicts(await guarded(t, hooks, agent)), [verdict]);
});

test("later hooks, validation, rules and the question see the changed input", async (t) => {
  const change = (command) => specific({ updatedInput: { command } });
  const asked = await guarded(t, [change("echo new"), { run: "cat > seen" }], { yolo: false });
  assert.deepEqual(
    [asked.asked[0].rawInput, asked.asked[0].title],
    [{ command: "echo new" }, "shell echo new"],
  );
  assert.match(asked.folder.read("seen"), /echo new/);
  assert.match((await guarded(t, [change(1)])).outputs[0], /invalid/);
  assert.deepEqual(verdicts(await guarded(t, [change("rm x")], { permissions: { deny: ["shell(rm *)"] } })), [
    "denied",
  ]);
});

test("a blocked prompt gives refusal, and the model never sees it", async (t) => {
  const hooks = { user_prompt_submit: [{ run: "! grep -q secret" }] };
  const mm = await startMm(t, { agent: { hooks }, script: [{ echo: "conversation" }] });
  const sessionId = await mm.newSession();
  assert.equal((await mm.prompt("a secret", { sessionId })).stopReason, "refusal");
  assert.equal((await mm.prompt("plain", { sessionId })).text.trim(), "plain");
});

test("hooks add context for the model, and a failing observer is only a warning", async (t) => {
  const hooks = {
    session_start: [{ run: "echo at start" }, { run: "exit 1" }],
    user_prompt_submit: [specific({ additionalContext: "with prompt" })],
    post_tool_use: [{ run: "echo lint failed >&2; exit 2" }],
  };
  const script = [{ echo: "input", ...calling(sh("echo out")) }, { echo: "input" }];
  const initialize = { clientCapabilities: { session: { notices: {} } } };
  const turn = await (
    await startMm(t, { agent: { tools: ["shell"], yolo: true, hooks }, script, initialize })
  ).prompt("Go");
  assert.equal(turn.text, "Go\nwith prompt\nat startout\n\nlint failed");
  assert.match(
    turn.updates.find((update) => update.sessionUpdate === "notice").title,
    /SessionStart hook failed/,
  );
});

test("a stop hook sends the model back, at most eight times", async (t) => {
  const hooks = { stop: [{ run: "printf + >&2; exit 2" }] };
  const turn = await (
    await startMm(t, { agent: { hooks }, script: [{ echo: "input", repeat: true }] })
  ).prompt("Go");
  assert.deepEqual([turn.text, turn.stopReason], ["Go++++++++", "max_turn_requests"]);
  assert.match(turn._meta.mm.reason, /8 blocks by stop hooks: \+$/);
  assert.ok(
    turn.updates.every((update) => update.sessionUpdate !== "notice"),
    "the client did not ask for notices",
  );
});

test("session_start's context waits for a prompt that is let through", async (t) => {
  const hooks = {
    session_start: [{ run: "echo at start" }],
    user_prompt_submit: [{ run: "! grep -q secret" }],
  };
  const mm = await startMm(t, { agent: { hooks }, script: [{ echo: "input" }] });
  const { sessionId } = await mm.prompt("a secret");
  assert.equal((await mm.prompt("plain", { sessionId })).text, "plain\nat start");
});

const halt = say({ continue: false, stopReason: "Enough" });
for (const [event, ran] of [
  ["session_start", []],
  ["user_prompt_submit", []],
  ["pre_tool_use", []],
  ["post_tool_use", ["one"]],
]) {
  test(`continue: false from ${event} ends the turn before its next call or step`, async (t) => {
    const turn = await runCalls(t, [sh("touch one"), sh("touch two")], {
      agent: { tools: ["shell"], yolo: true, hooks: { [event]: [halt] } },
    });
    assert.deepEqual([turn.stopReason, turn._meta.mm.reason, turn.text], ["refusal", "Enough", ""]);
    assert.deepEqual(
      ["one", "two"].filter((name) => existsSync(turn.folder.path(name))),
      ran,
    );
  });
}

test("continue: false from a stop hook outranks a block, and lasts one turn", async (t) => {
  const mm = await startMm(t, {
    agent: { hooks: { stop: [say({ continue: false, decision: "block" }), { run: "exit 2" }] } },
    script: [{ text: "One" }, { text: "Two" }],
  });
  const sessionId = await mm.newSession();
  for (const text of ["One", "Two"]) {
    const turn = await mm.prompt("Go", { sessionId });
    assert.deepEqual([turn.text, turn.stopReason], [text, "end_turn"]);
  }
});

test("a match may list several tools, and a systemMessage reaches the user", async (t) => {
  const guard = { match: "shell | list_files", ...say({ decision: "block", systemMessage: "Take note" }) };
  const turn = await runCalls(t, [sh("true"), ["list_files"], ["search", { pattern: "a" }]], {
    agent: { tools: ["shell", "list_files", "search"], yolo: true, hooks: { pre_tool_use: [guard] } },
  });
  assert.deepEqual(verdicts(turn), ["denied", "denied", "ran"]);
  await turn.mm.close();
  assert.match(turn.mm.stderr, /Take note/);
});

test("a loaded session shows an edit as it ran, after a hook had changed it", async (t) => {
  const changed = { path: "a", old: "1", new: "3" };
  const { mm, folder, sessionId } = await runCalls(t, [["edit_file", { ...changed, new: "2" }]], {
    agent: {
      tools: ["edit_file"],
      yolo: true,
      hooks: { pre_tool_use: [specific({ updatedInput: changed })] },
    },
    files: { a: "1" },
  });
  const from = mm.frames.length;
  await mm.request("session/load", { sessionId, cwd: folder.dir, mcpServers: [] });
  const { rawInput, content } = (await mm.waitFor(isUpdate("tool_call"), { from })).params.update;
  assert.deepEqual(
    [rawInput, content],
    [changed, [{ type: "diff", path: folder.path("a"), oldText: "1", newText: "3" }]],
  );
});
