// Long sessions, against a test double that has a small context.
import assert from "node:assert/strict";
import { test } from "node:test";
import { calling } from "./support/calls.js";
import { chunk, startModelServer } from "./support/model-server.js";
import { startMm } from "./support/peer.js";
import { reopen } from "./support/store-tests.js";

const CONTEXT = 2000;
const sent = (request) => JSON.stringify(request.body.messages);
const tokens = (request) => Math.ceil(sent(request).length / 4);
const isSummary = (request) => sent(request).includes("Summarise the conversation");
const overflow = {
  status: 400,
  json: {
    error: {
      type: "exceed_context_size_error",
      message: "the request exceeds the available context size",
      n_ctx: CONTEXT,
    },
  },
};

/** Its summaries keep every `fact-N` that they are shown. */
const smallModel = (t, answer = () => ({ text: "Noted" })) =>
  startModelServer(t, (request) => {
    if (tokens(request) > CONTEXT) return overflow;
    if (isSummary(request)) return [...new Set(sent(request).match(/fact-\d+/g))].join(" ") || "Nothing";
    return { ...answer(request), usage: { input: tokens(request), output: 2 } };
  });

for (const known of [true, false]) {
  test(`a long session goes on, with the context ${known ? "set" : "learnt from an overflow"}`, async (t) => {
    const server = await smallModel(t);
    const mm = await startMm(t, {
      agent: { model: { ...server.model, ...(known && { context: CONTEXT }) } },
    });
    const sessionId = await mm.newSession();
    const prompts = Array.from({ length: 12 }, (_, at) => `fact-${at} ${"word ".repeat(300)}`);
    for (const prompt of prompts) assert.equal((await mm.prompt(prompt, { sessionId })).text, "Noted");
    assert.equal(server.requests.filter((request) => tokens(request) > CONTEXT).length, known ? 0 : 1);
    await mm.close();

    const later = await startMm(t, { folder: mm.folder });
    await reopen(later, sessionId, "load");
    const replayed = later.frames.filter(
      (frame) => frame.params?.update.sessionUpdate === "user_message_chunk",
    );
    assert.deepEqual(
      replayed.map((frame) => frame.params.update.content.text),
      prompts,
      "the store has it all",
    );
    await later.prompt("And?", { sessionId });
    assert.equal(new Set(sent(server.requests.at(-1)).match(/fact-\d+/g)).size, 12);
  });
}

test("one long turn is compacted around its prompt", async (t) => {
  let steps = 0;
  const server = await smallModel(t, () =>
    ++steps < 5 ? calling(["read_file", { path: "big" }]) : { text: "Done" },
  );
  const agent = { model: { ...server.model, context: CONTEXT }, tools: ["read_file"], yolo: true };
  const mm = await startMm(t, { agent, files: { big: `fact-1 ${"word ".repeat(4000)}` } });
  assert.equal((await mm.prompt("The very prompt")).text, "Done");
  assert.match(sent(server.requests.at(-1)), /fact-1.*The very prompt/);
});

test("a prompt that cannot fit is a typed error, and the session goes on with its history", async (t) => {
  const server = await smallModel(t);
  const mm = await startMm(t, { agent: { model: server.model } });
  const { sessionId } = await mm.prompt("fact-1");
  const error = await mm.prompt("huge ".repeat(5000), { sessionId }).catch((failure) => failure);
  assert.equal(error.data.mm.cause, "context_overflow");
  await mm.prompt("And?", { sessionId });
  assert.match(sent(server.requests.at(-1)), /^(?!.*huge).*fact-1/);
});

test("a stop hook's reason outlives a compaction", async (t) => {
  let replies = 0;
  const server = await smallModel(t, () => ({ text: ++replies === 1 ? "word ".repeat(3000) : "Done" }));
  const hooks = { stop: [{ run: "[ -f once ] || { touch once; echo Run the tests >&2; exit 2; }" }] };
  await (await startMm(t, { agent: { model: { ...server.model, context: CONTEXT }, hooks } })).prompt("Go");
  assert.match(sent(server.requests.at(-1)), /Summary of.*Go.*Run the tests/);
});

test("a summary that does not make a prompt fit is given up, and the history stays whole", async (t) => {
  const server = await startModelServer(t, (request) =>
    sent(request).includes("dense") ? overflow : "Noted",
  );
  const mm = await startMm(t, { agent: { model: server.model } });
  const { sessionId } = await mm.prompt("The very words");
  await assert.rejects(mm.prompt("dense", { sessionId }), { kind: "model" });
  assert.ok(server.requests.some(isSummary));
  await mm.prompt("And?", { sessionId });
  assert.deepEqual(
    server.requests.at(-1).body.messages.map(({ content }) => content),
    ["The very words", "Noted", "And?"],
  );
});

test("the server's count outlives a resume, and a summary that is cut off replaces nothing", async (t) => {
  const replies = [
    { text: "Noted", usage: { input: CONTEXT - 100, output: 1 } },
    { text: "The user", finish: "length" },
    "All of it",
    "Done",
  ];
  const server = await startModelServer(t, replies);
  const mm = await startMm(t, { agent: { model: { ...server.model, context: CONTEXT } } });
  const { sessionId } = await mm.prompt(`fact-1 ${"word ".repeat(200)}`);
  await reopen(mm, sessionId);
  await assert.rejects(mm.prompt("And?", { sessionId }), { message: /summary.*cut off.*max_tokens/ });
  assert.equal((await mm.prompt("Again", { sessionId })).text, "Done");
  assert.match(sent(server.requests[2]), /Summarise.*fact-1/);
});

const reading = { tools: ["read_file"], yolo: true };
const big = { big: `poison ${"word ".repeat(1400)}` };

test("a turn that is declined after a summary leaves nothing of itself in that", async (t) => {
  const replies = [
    "One",
    calling(["read_file", { path: "big" }]),
    { events: [chunk({ refusal: "No" }, "stop")] },
    "Two",
  ];
  const server = await startModelServer(t, (request) =>
    isSummary(request) ? "It said poison" : replies.shift(),
  );
  const mm = await startMm(t, {
    agent: { ...reading, model: { ...server.model, context: CONTEXT } },
    files: big,
  });
  const { sessionId } = await mm.prompt("First");
  assert.equal((await mm.prompt("Read", { sessionId })).stopReason, "refusal");
  await mm.prompt("Second", { sessionId });
  assert.ok(server.requests.some(isSummary));
  assert.deepEqual(
    server.requests.at(-1).body.messages.map(({ content }) => content),
    ["First", "One", "Second"],
  );
});

test("a session goes on without a result for which its summary is refused", async (t) => {
  const refused = { status: 400, json: { error: { message: "No" } } };
  const server = await startModelServer(t, [calling(["read_file", { path: "big" }]), refused, "Fine"]);
  const mm = await startMm(t, {
    agent: { ...reading, model: { ...server.model, context: CONTEXT } },
    files: big,
  });
  const sessionId = await mm.newSession();
  await assert.rejects(mm.prompt("Read", { sessionId }), { kind: "model" });
  assert.equal((await mm.prompt("And?", { sessionId })).text, "Fine");
  assert.deepEqual(
    [isSummary(server.requests[1]), sent(server.requests[2]).includes("poison")],
    [true, false],
  );
});
