// ACP over stdio: framing, order, cancels and the end of the connection.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { calling, sh } from "./support/calls.js";
import { startModelServer } from "./support/model-server.js";
import { assertNoProcessLeft, choose, isUpdate, spawnMm, startMm, until } from "./support/peer.js";
import { seeded } from "./support/random.js";

const echo = [{ echo: "input", repeat: true }];
const promptFrame = (id, sessionId, text) =>
  `{"jsonrpc":"2.0","id":"${id}","method":"session/prompt","params":{"sessionId":"${sessionId}","prompt":[{"type":"text","text":"${text}"}]}}\n`;
const lastText = (mm) => mm.frames.findLast(isUpdate("agent_message_chunk")).params.update.content.text;

test("a turn streams thoughts and text, and its response carries the usage", async (t) => {
  const script = [{ thought: "Hm", text: ["Hel", "lo"], usage: { input: 7, output: 2, cached: 3 } }];
  const turn = await (await startMm(t, { script })).prompt("Hi");
  assert.deepEqual([turn.thoughts, turn.text, turn.stopReason], ["Hm", "Hello", "end_turn"]);
  assert.deepEqual(turn._meta.mm.usage, { inputTokens: 7, outputTokens: 2, cachedTokens: 3, totalTokens: 9 });
});

test("images and attached resources reach the model, and links are only named", async (t) => {
  const server = await startModelServer(t, ["Seen"]);
  const mm = await startMm(t, { agent: { model: server.model }, files: { "secret.txt": "hidden" } });
  await mm.prompt([
    { type: "image", mimeType: "image/png", data: "AAAA" },
    { type: "resource", resource: { uri: "file:///a.txt", text: "alpha" } },
    { type: "resource", resource: { uri: "file:///b.csv", blob: btoa("beta") } },
    { type: "resource_link", name: "secret", uri: `file://${mm.folder.path("secret.txt")}` },
  ]);
  const sent = JSON.stringify(server.requests[0].body.messages);
  assert.match(sent, /image\/png;base64,AAAA.*alpha.*beta.*secret\.txt/);
  assert.doesNotMatch(sent, /hidden|"system"/);
});

test("a lone surrogate or invalid UTF-8 becomes U+FFFD, and other text is untouched", async (t) => {
  const mm = await startMm(t, { script: echo });
  const sessionId = await mm.newSession();
  mm.write(promptFrame("a", sessionId, String.raw`\ud83d \ud83d\ude00 \\ud83d \ude00 é` + "\u2028"));
  await mm.waitFor((frame) => frame.id === "a");
  assert.equal(lastText(mm), "\ufffd 😀 \\ud83d \ufffd é\u2028");
  mm.write(Buffer.from(promptFrame("b", sessionId, "x\xffy"), "latin1"));
  await mm.waitFor((frame) => frame.id === "b");
  assert.equal(lastText(mm), "x\ufffdy");
});

test("no bad frame ends the connection, and each is answered by its id where it has one", async (t) => {
  const mm = await startMm(t, { script: echo });
  mm.write(`not json\n\n[]\n42\n{"id":{}}\n{"jsonrpc":"2.0","id":99,"result":{}}\n`);
  mm.write(`{"jsonrpc":"2.0","id":"cut","method":"session/new","params":{"cwd\n`);
  mm.write(`{"jsonrpc":"2.0","id":"deep","method":"session/new","params":${"[".repeat(100_000)}\n`);
  for (const id of ["cut", "deep"]) assert.equal((await mm.waitFor((f) => f.id === id)).error.code, -32700);
  await assert.rejects(mm.request("no/such", {}), { code: -32601 });
  await assert.rejects(mm.request("session/new", { cwd: 1 }), { code: -32602 });
  await assert.rejects(mm.newSession({ cwd: "." }), /absolute/);
  await assert.rejects(mm.newSession({ cwd: mm.folder.path("gone") }), /gone.*does not exist/);
  await assert.rejects(mm.prompt("Hi", { sessionId: "none" }), { kind: "not_found" });
  await assert.rejects(mm.prompt(" "), /empty/);
  assert.equal((await mm.prompt("still here")).text, "still here");
});

test("seeded damage to a frame never crashes mm or stalls the next request", async (t) => {
  const mm = await startMm(t, { script: echo });
  const frame = Buffer.from(
    String.raw`{"method":"session/cancel","params":{"sessionId":"a\ud83d\ude00\\é\ud83d"}}`,
  );
  const random = seeded(1);
  for (let round = 0; round < 2000; round++) {
    const damaged = Buffer.from(frame.subarray(0, random(4) ? frame.length : random(frame.length) + 1));
    for (let n = random(4); n > 0; n--) damaged[random(damaged.length)] = random(256);
    mm.child.stdin.write(Buffer.concat([damaged, Buffer.from("\n")]));
  }
  assert.equal((await mm.prompt("alive")).text, "alive");
});

test("a message over 64 MiB is refused by name, and the next one works", async (t) => {
  const mm = await startMm(t, { script: echo });
  const sessionId = await mm.newSession();
  await assert.rejects(mm.prompt("x".repeat(65 << 20), { sessionId }), { kind: "limit", message: /64 MiB/ });
  assert.equal((await mm.prompt("small", { sessionId })).text, "small");
});

test("prompts on one session run in order, each response before the next turn's updates", async (t) => {
  const mm = await startMm(t, { script: echo });
  const sessionId = await mm.newSession();
  const from = mm.frames.length;
  await Promise.all(["a", "b", "c"].map((text) => mm.prompt(text, { sessionId })));
  const order = mm.frames
    .slice(from)
    .map((frame) => frame.params?.update.content.text ?? frame.result.stopReason);
  assert.deepEqual(order, ["a", "end_turn", "b", "end_turn", "c", "end_turn"]);
});

test("a cancel right behind two prompts ends both, and spares the next", async (t) => {
  const mm = await startMm(t, { script: [{ when: "slow", pause: 600 }, ...echo] });
  const sessionId = await mm.newSession();
  const turns = [mm.prompt("slow", { sessionId }), mm.prompt("slow too", { sessionId })];
  mm.notify("session/cancel", { sessionId });
  turns.push(mm.prompt("next", { sessionId }));
  const stops = (await Promise.all(turns)).map((turn) => turn.stopReason);
  assert.deepEqual(stops, ["cancelled", "cancelled", "end_turn"]);
});

test("after a cancel at any point, a strict provider accepts the history", async (t) => {
  const server = await startModelServer(t, [
    { end: "hang" },
    { text: "Half", end: "hang" },
    calling(sh("touch started; sleep 600"), sh("touch never")),
    "Fine",
  ]);
  const mm = await startMm(t, { agent: { model: server.model, tools: ["shell"], yolo: true } });
  const sessionId = await mm.newSession();
  const moments = [
    () => until(() => server.requests.length === 1),
    () => mm.waitFor(isUpdate("agent_message_chunk")),
    () => until(() => existsSync(mm.folder.path("started"))),
  ];
  for (const moment of moments) {
    const turn = mm.prompt("Go", { sessionId });
    await moment();
    mm.notify("session/cancel", { sessionId });
    assert.equal((await turn).stopReason, "cancelled");
    assert.ok((await turn).toolCalls.every((call) => call.status === "failed"));
  }
  assert.equal((await mm.prompt("Again", { sessionId })).text, "Fine");
  assert.match(JSON.stringify(server.requests[3].body.messages), /Half.*(interrupted; may have run.*){2}/);
  assert.ok(!existsSync(mm.folder.path("never")));
});

test("a cancel withdraws an open question, and a late yes runs nothing", async (t) => {
  const mm = await startMm(t, {
    agent: { tools: ["shell"] },
    script: [{ when: "Go", ...calling(sh("touch ran")) }, ...echo],
  });
  const sessionId = await mm.newSession();
  mm.handle("session/request_permission", async (params) => {
    mm.notify("session/cancel", { sessionId });
    await mm.waitFor("$/cancel_request");
    return choose("allow_once")(params);
  });
  assert.equal((await mm.prompt("Go", { sessionId })).stopReason, "cancelled");
  await mm.prompt("Sync");
  assert.ok(!existsSync(mm.folder.path("ran")));
});

test("a client that stops reading stops the model's stream, and its cancel is still heard", async (t) => {
  const script = [{ text: [{ text: "x".repeat(1000), times: 10_000_000 }] }];
  const mm = await startMm(t, { agent: { store: "none" }, script });
  const sessionId = await mm.newSession();
  mm.child.stdout.pause();
  const turn = mm.prompt("Go", { sessionId });
  // It is stalled once it has stopped using the processor.
  const ticks = () => readFileSync(`/proc/${mm.child.pid}/schedstat`, "utf8");
  let [last, same] = ["", 0];
  await until(() => (same = last === (last = ticks()) ? same + 1 : 0) > 10);
  mm.notify("session/cancel", { sessionId });
  mm.child.stdout.resume();
  assert.equal((await turn).stopReason, "cancelled");
  assert.ok((await turn).text.length < 4 << 20, "no more was queued than pipes and the bounded queue hold");
});

test("a prompt or a result that the provider refuses does not poison the session", async (t) => {
  const refusal = { status: 400, json: { error: { message: "filtered" } } };
  const server = await startModelServer(t, (request) =>
    JSON.stringify(request.body).includes("poison")
      ? refusal
      : server.requests.length === 2
        ? calling(sh("cat bad"))
        : "Fine",
  );
  const agent = {
    model: server.model,
    tools: ["shell"],
    yolo: true,
    hooks: { session_start: [{ run: "echo context" }] },
  };
  const mm = await startMm(t, { agent, files: { bad: "poison" } });
  const sessionId = await mm.newSession();
  for (const prompt of ["poison", "Read it"])
    await assert.rejects(mm.prompt(prompt, { sessionId }), { kind: "model", message: /filtered/ });
  assert.equal((await mm.prompt("clean", { sessionId })).text, "Fine");
});

test("a steering message that a turn could not answer stays in the conversation", async (t) => {
  const hooks = { user_prompt_submit: [{ run: "until [ -f steered ]; do sleep 0.05; done" }] };
  const mm = await startMm(t, {
    agent: { hooks },
    script: [
      { text: "Cut", finish: "length" },
      { echo: "conversation", repeat: true },
    ],
  });
  const sessionId = await mm.newSession();
  const turn = mm.prompt("first", { sessionId });
  const steered = await mm.request("_session/steering", {
    sessionId,
    prompt: [{ type: "text", text: "added" }],
  });
  mm.folder.write({ steered: "" });
  assert.deepEqual([steered.outcome, (await turn).stopReason], ["injected", "max_tokens"]);
  assert.equal((await mm.prompt("second", { sessionId })).text, "first\nadded\nsecond");
});

test("resuming an open session that is not saved leaves it as it was", async (t) => {
  const mm = await startMm(t, { script: [{ text: "1" }, { echo: "conversation" }] });
  const sessionId = await mm.newSession({ _meta: { mm: { save: false } } });
  await mm.prompt("a", { sessionId });
  await assert.rejects(mm.request("session/resume", { sessionId, cwd: mm.folder.dir }), {
    kind: "not_found",
  });
  assert.equal((await mm.prompt("b", { sessionId })).text, "a\nb");
});

test("sessions have their own history and folder", async (t) => {
  const script = [calling(sh("basename $PWD")), { echo: "input" }, { echo: "conversation" }];
  const mm = await startMm(t, {
    agent: { tools: ["shell"], yolo: true },
    script,
    files: { "a/x": "", "b/x": "" },
  });
  const talk = async (name) => {
    const sessionId = await mm.newSession({ cwd: mm.folder.path(name) });
    return [
      (await mm.prompt(name, { sessionId })).text.trim(),
      (await mm.prompt("?", { sessionId })).text.trim(),
    ];
  };
  assert.deepEqual(await Promise.all([talk("a"), talk("b")]), [
    ["a", "a\n?"],
    ["b", "b\n?"],
  ]);
});

const endings = {
  "the end of its input": (mm) => mm.child.stdin.end(),
  SIGTERM: (mm) => mm.child.kill("SIGTERM"),
  SIGKILL: (mm) => mm.child.kill("SIGKILL"),
};
for (const [name, end] of Object.entries(endings)) {
  test(`${name} leaves no process behind, background jobs and grandchildren included`, async (t) => {
    const script = [calling(sh("sleep 600 &"), sh("trap '' TERM HUP; (sleep 600; :) & touch started; wait"))];
    const mm = await startMm(t, { agent: { tools: ["shell"], yolo: true }, script });
    const turn = mm.prompt("Go").catch(() => ({}));
    await until(() => existsSync(mm.folder.path("started")));
    end(mm);
    assert.equal((await mm.exited).status, name === "SIGKILL" ? null : 0);
    assert.equal((await turn).stopReason, name === "SIGKILL" ? undefined : "cancelled");
    await assertNoProcessLeft(mm.folder);
  });
}

test("a bad agent file answers initialize, then mm exits 2", async (t) => {
  const mm = spawnMm(t, { agent: "sytem: Hi\n" });
  const message = /agent\.yaml:1:1: .*did you mean `system`/;
  await assert.rejects(mm.request("initialize", { protocolVersion: 1 }), { kind: "config", message });
  assert.equal((await mm.exited).status, 2);
  assert.match(mm.stderr, message);
});

test("a function's result keeps every digit", async (t) => {
  const tools = [{ name: "count", description: "Counts.", function: "f", confirm: false }];
  const mm = await startMm(t, {
    script: [calling(["count"]), { echo: "input" }],
    initialize: { _meta: { mm: { agent: { tools } } } },
  });
  mm.handle("_mm/function", (_, { id }) => {
    mm.write(
      `{"jsonrpc":"2.0","id":${id},"result":{"value":[15511210043330985984000001,0.1e-6,9007199254740993]}}\n`,
    );
    return new Promise(() => {});
  });
  assert.equal((await mm.prompt("Go")).text, '["15511210043330985984000001",1e-7,9007199254740993]');
});

test("an attached text file is read however it was saved", async (t) => {
  const mm = await startMm(t, { script: echo });
  for (const [bytes, text] of [
    [Buffer.from("\ufeffcafé"), "café"],
    [Buffer.from("\ufeffcafé", "utf16le"), "café"],
    [Buffer.from("café noir", "latin1"), "caf\ufffd noir"],
  ]) {
    const resource = { uri: "file:///a", blob: bytes.toString("base64") };
    assert.equal(
      (await mm.prompt([{ type: "resource", resource }])).text,
      `<file uri="file:///a">\n${text}\n</file>`,
    );
  }
});
