// What servers send on the chat completions API, and what `mm` makes of it.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { test } from "node:test";
import { noteCall, startAgent } from "./support/model-agent.js";
import { chunk, sse } from "./support/model-server.js";

const piece = (index, id, name, args) => ({ index, id, function: { name, arguments: args } });
const calling = (pieces, finish = "tool_calls") => ({
  events: [...pieces.map((call) => chunk({ tool_calls: [call].flat() })), chunk({}, finish), "[DONE]"],
});
const saying = (...deltas) => ({
  events: [...deltas.map((delta) => chunk(delta)), chunk({}, "stop"), "[DONE]"],
});
const contents = (...texts) => saying(...texts.map((content) => ({ content })));
const [A, B] = ['{"text":"a"}', '{"text":"b"}'];
const _ = undefined;

const CALLS = {
  "two calls at index 0 with different ids": [[piece(0, "x", "note", A), piece(0, "y", "note", B)], "a", "b"],
  "no index": [
    [piece(_, "x", "note", '{"text"'), piece(_, _, _, ':"a"}'), piece(_, "y", "note", B)],
    "a",
    "b",
  ],
  "no id": [[piece(0, _, "note", A), piece(1, _, "note", B)], "a", "b"],
  "neither index nor id, in one chunk": [[[piece(_, _, "note", A), piece(_, _, "note", A)]], "a", "a"],
  "one id for two calls": [[piece(0, "x", "note", A), piece(1, "x", "note", B)], "a", "b"],
  "continuations with an empty id and name": [
    [piece(0, "x", "note", '{"te'), piece(0, "", "", 'xt":"a"}')],
    "a",
  ],
  "continuations with nulls": [[piece(0, "x", "note", null), piece(0, null, null, A)], "a"],
  "the id and name in every piece": [[piece(0, "x", "note", '{"te'), piece(0, "x", "note", 'xt":"a"}')], "a"],
  "a new id in every piece": [[piece(0, "x", "note", '{"te'), piece(0, "y", _, 'xt":"a"}')], "a"],
  "a name in pieces": [[piece(0, "x", "no", ""), piece(0, _, "te", ""), piece(0, _, _, A)], "a"],
  "interleaved calls": [
    [piece(0, "x", "note", ""), piece(1, "y", "note", ""), piece(1, _, _, B), piece(0, _, _, A)],
    "a",
    "b",
  ],
  "arguments as an object": [[piece(0, "x", "note", { text: "a" })], "a"],
  "empty arguments": [[piece(0, "x", "note", "")], ""],
  "arguments encoded twice": [[piece(0, "x", "note", JSON.stringify(A))], "a"],
  "arguments sent again at the end": [[piece(0, "x", "note", A), piece(0, "x", "note", A)], "a"],
  "an empty object before the arguments": [[piece(0, "x", "note", "{}"), piece(0, _, _, A)], "a"],
};

for (const [name, [pieces, ...runs]] of Object.entries(CALLS)) {
  test(`each call runs once: ${name}`, async (t) => {
    const { mm } = await startAgent(t, [calling(pieces), "Done"]);
    assert.equal((await mm.prompt("Go")).text, "Done");
    assert.equal(mm.folder.read("runs.txt"), runs.map((run) => `${run}\n`).join(""));
  });
}

test("calls run although the finish reason is stop", async (t) => {
  const { mm, bodies } = await startAgent(t, [calling([piece(0, "x", "note", A)], "stop"), "Done"]);
  assert.equal((await mm.prompt("Go")).text, "Done");
  assert.deepEqual(bodies()[1].messages.at(-1), { role: "tool", tool_call_id: "x", content: "noted a" });
});

const BAD_CALLS = {
  "broken arguments": [piece(0, "x", "note", '{"text":"a'), /not a JSON object/],
  "arguments that are a list": [piece(0, "x", "note", '["a"]'), /not a JSON object/],
  "two different objects": [piece(0, "x", "note", A + B), /several objects/],
  "arguments against the schema": [piece(0, "x", "note", '{"text":1}'), /string/],
  "an integer that would be rounded": [piece(0, "x", "note", '{"n":18446744073709551617}'), /64 bits/],
  "the same, encoded twice": [piece(0, "x", "note", JSON.stringify('{"n":18446744073709551617}')), /64 bits/],
  "an unknown tool": [piece(0, "x", "erase", A), /erase/],
  "a name that no server would read back": [piece(0, "x", "note<|channel|>json", A), /note/],
  "no name": [piece(0, "x", _, A), /tool/],
};

for (const [name, [call, reason]] of Object.entries(BAD_CALLS)) {
  test(`the model hears why a call did not run: ${name}`, async (t) => {
    const { mm, bodies } = await startAgent(t, [calling([call]), "Sorry"]);
    assert.equal((await mm.prompt("Go")).text, "Sorry");
    assert.match(bodies()[1].messages.at(-1).content, reason);
    assert.ok(!existsSync(mm.folder.path("runs.txt")));
  });
}

for (const args of ['{"text":"a', ""]) {
  test(`a call that the token limit cut to ${JSON.stringify(args)} does not run`, async (t) => {
    const cut = calling([piece(0, "x", "note", args)], "length");
    const { mm, bodies } = await startAgent(t, (_, index) => (index === 0 ? cut : "Next"));
    const { sessionId } = await mm.prompt("Go");
    assert.equal((await mm.prompt("Again", { sessionId })).text, "Next");
    assert.match(
      bodies()
        .at(-1)
        .messages.find(({ role }) => role === "tool").content,
      /cut off|limit/,
    );
    assert.ok(!existsSync(mm.folder.path("runs.txt")));
  });
}

const hi = JSON.stringify(chunk({ content: "Hi" }));
const stop = JSON.stringify(chunk({}, "stop"));
const bytewise = (text) => [...Buffer.from(text)].map((byte) => Buffer.of(byte));
const thinking = { thoughts: "Hmm", text: "Hi" };

const REPLIES = {
  reasoning_content: [saying({ reasoning_content: "Hmm" }, { content: "Hi" }), thinking],
  reasoning: [saying({ reasoning: "Hmm", content: null }, { content: "Hi" }), thinking],
  "both reasoning keys": [
    saying({ reasoning: "Hmm", reasoning_content: "Hmm" }, { content: "Hi" }),
    thinking,
  ],
  "reasoning and its details": [
    saying(
      { reasoning: "Hmm", reasoning_details: [{ type: "reasoning.text", text: "Hmm" }] },
      { content: "Hi" },
    ),
    thinking,
  ],
  "think tags split across chunks": [contents("\n<th", "ink>H", "mm</thi", "nk>\n", "\nHi"), thinking],
  "reasoning that tags repeat": [saying({ reasoning: "Hmm" }, { content: "<think>Hmm</think>Hi" }), thinking],
  "a think tag that never closes": [contents("<think>Hmm </"), { thoughts: "Hmm </", text: "" }],
  "a think tag within the answer": [contents("Use ", "<think>"), { thoughts: "", text: "Use <think>" }],
  "an answer that starts like a tag": [contents(" <th"), { thoughts: "", text: " <th" }],
  "content as parts": [
    contents(
      [{ type: "thinking", thinking: [{ type: "text", text: "Hmm" }] }],
      [{ type: "text", text: "Hi" }],
    ),
    thinking,
  ],
  "empty and absent choices": [
    { events: [{ choices: [] }, {}, { choices: null }, hi, stop] },
    { text: "Hi" },
  ],
  "comments, CRLF and no space": [
    { raw: `: ping\r\n\r\ndata:${hi}\r\n\r\ndata:[DONE]\r\n\r\n` },
    { text: "Hi" },
  ],
  "characters split across reads": [
    { raw: bytewise(sse(chunk({ content: "é🦀\u2028" }, "stop"))) },
    { text: "é🦀\u2028" },
  ],
  "half a surrogate pair": [contents("a\ud83d"), { text: "a\ufffd" }],
  "a finish reason and no [DONE]": [{ events: [hi, stop] }, { text: "Hi", stopReason: "end_turn" }],
  "a last event with no blank line": [{ raw: `data: ${hi}\n\ndata: [DONE]` }, { text: "Hi" }],
  "a body that stays open after [DONE]": [{ events: [hi, "[DONE]"], end: "hang" }, { text: "Hi" }],
  "a body that stays open after the finish": [{ events: [hi, stop], end: "hang" }, { text: "Hi" }],
  "a server that does not stream": [
    { json: { choices: [{ message: { content: "Hi" }, finish_reason: "stop" }] } },
    { text: "Hi" },
  ],
  "the token limit": [
    { text: "Hi", finish: "length" },
    { text: "Hi", stopReason: "max_tokens" },
  ],
  "a content filter": [{ events: [hi, chunk({}, "content_filter")] }, { stopReason: "refusal" }],
  "a content filter with details": [
    { events: [chunk({}, "content_filter: OTHER")] },
    { stopReason: "refusal" },
  ],
  "Gemini's thought": [contents("<tho", "ught>Hm</thoug", "ht>42"), { text: "42", thoughts: "Hm" }],
  "a refusal": [saying({ refusal: "No" }), { text: "No", stopReason: "refusal" }],
};

for (const [name, [reply, expected]] of Object.entries(REPLIES)) {
  test(`a reply is read right: ${name}`, async (t) => {
    const { mm } = await startAgent(t, [reply]);
    const turn = await mm.prompt("Go");
    for (const [key, value] of Object.entries(expected)) assert.equal(turn[key], value, key);
  });
}

const counts = { prompt_tokens: 30, completion_tokens: 5 };
const USAGE = {
  "after the finish": [
    { choices: [], usage: { ...counts, prompt_tokens_details: { cached_tokens: 20 } } },
    5,
    20,
  ],
  "as DeepSeek counts": [{ usage: { ...counts, prompt_cache_hit_tokens: 20 } }, 5, 20],
  "as Groq counts": [{ x_groq: { usage: counts } }, 5, 0],
  "with reasoning only in the total": [{ usage: { ...counts, total_tokens: 42 } }, 12, 0],
};

for (const [name, [last, outputTokens, cachedTokens]] of Object.entries(USAGE)) {
  test(`usage is read: ${name}`, async (t) => {
    const { mm } = await startAgent(t, [{ events: [hi, stop, last, "[DONE]"] }]);
    const expected = { inputTokens: 30, outputTokens, cachedTokens, totalTokens: 30 + outputTokens };
    assert.deepEqual((await mm.prompt("Go"))._meta.mm.usage, expected);
  });
}

test("the step limit ends a model that repeats one call, under one id", async (t) => {
  const again = { calls: [{ id: "call_0", ...noteCall("a") }] };
  const { mm, server } = await startAgent(t, () => again, { agent: { limits: { steps: 4 } } });
  assert.equal((await mm.prompt("Go")).stopReason, "max_turn_requests");
  assert.equal(server.requests.length, 4);
});

test("a turn that the model declined is left out of later requests, after a resume too", async (t) => {
  const replies = ["One", calling([piece(0, "x", "note", A)]), saying({ refusal: "No" }), "Two"];
  const { mm, bodies } = await startAgent(t, replies);
  const { sessionId } = await mm.prompt("First");
  assert.equal((await mm.prompt("Flagged", { sessionId })).stopReason, "refusal");
  await mm.request("session/resume", { sessionId, cwd: mm.folder.dir });
  await mm.prompt("Second", { sessionId });
  assert.deepEqual(
    bodies()[3].messages.map(({ content }) => content),
    ["First", "One", "Second"],
  );
});
