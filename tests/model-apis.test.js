// The Anthropic Messages and OpenAI Responses APIs, and sessions that move between APIs.
import assert from "node:assert/strict";
import { test } from "node:test";
import { APIS, assertModelError, note, noteCall, refusal, startAgent } from "./support/model-agent.js";
import { block } from "./support/model-events.js";
import { ROOT } from "./support/peer.js";

const anthropic = { model: { api: "anthropic" } };
const responses = { model: { api: "responses" } };
const cache_control = { type: "ephemeral" };
const thinkingCall = { thought: ["H", "mm"], text: "On it.", calls: [{ id: "call_1", ...noteCall("a") }] };

for (const api of APIS) {
  test(`a turn with thinking, two calls and usage (${api})`, async (t) => {
    const first = { ...thinkingCall, calls: [noteCall("a"), noteCall("b")], usage: { input: 30, output: 5 } };
    const second = { text: [" Do", "ne"], usage: { input: 50, output: 2, cached: 30 } };
    const { mm } = await startAgent(t, [first, second], { model: { api } });
    const { thoughts, text, stopReason, _meta } = await mm.prompt("Go");
    assert.deepEqual([thoughts, stopReason], ["Hmm", "end_turn"]);
    assert.match(text, /^On it\.\s+Done$/);
    assert.equal(mm.folder.read("runs.txt"), "a\nb\n");
    assert.deepEqual(_meta.mm.usage, { inputTokens: 80, outputTokens: 7, cachedTokens: 30, totalTokens: 87 });
  });

  test(`a reply at its token limit (${api})`, async (t) => {
    const { mm } = await startAgent(t, [{ text: "Hi", finish: "length" }], { model: { api } });
    assert.equal((await mm.prompt("Go")).stopReason, "max_tokens");
  });

  test(`a typed answer is demanded, or only asked for where that is refused (${api})`, async (t) => {
    const reply = ({ body }, index) => {
      if (index === 0) return "Five";
      if (body.tool_choice)
        return refusal(400, "Thinking may not be enabled when tool_choice forces tool use.");
      const [tool] = body.tools;
      return { calls: [{ name: (tool.function ?? tool).name, arguments: { sum: 5 } }] };
    };
    const { mm, bodies } = await startAgent(t, reply, { model: { api }, agent: { tools: [] } });
    const output = { type: "object", properties: { sum: { type: "number" } }, required: ["sum"] };
    assert.deepEqual((await mm.prompt("2 + 3", { _meta: { mm: { output } } }))._meta.mm.output, { sum: 5 });
    const { tools, tool_choice } = bodies().find((body) => body.tool_choice);
    const { name } = tools[0].function ?? tools[0];
    const forms = {
      chat: { type: "function", function: { name } },
      anthropic: { type: "tool", name },
      responses: { type: "function", name },
    };
    assert.deepEqual(tool_choice, forms[api]);
  });
}

test("Anthropic gets signed thinking back, and marks for its cache", async (t) => {
  const { mm, bodies } = await startAgent(t, [thinkingCall, "Done"], {
    ...anthropic,
    agent: { system: "Be brief." },
  });
  await mm.prompt("Go");
  assert.deepEqual(bodies()[1], {
    model: "test-double",
    stream: true,
    max_tokens: 32000,
    system: [{ type: "text", text: "Be brief.", cache_control }],
    tools: [{ name: "note", description: note.description, input_schema: note.parameters }],
    messages: [
      { role: "user", content: [{ type: "text", text: "Go", cache_control }] },
      {
        role: "assistant",
        content: [
          { type: "thinking", thinking: "Hmm", signature: "signed" },
          { type: "text", text: "On it." },
          { type: "tool_use", id: "call_1", name: "note", input: { text: "a" } },
        ],
      },
      {
        role: "user",
        content: [
          { type: "tool_result", tool_use_id: "call_1", content: "noted a", is_error: false, cache_control },
        ],
      },
    ],
  });
});

test("Anthropic gets interleaved and redacted thinking back in its order", async (t) => {
  const blocks = [
    { type: "redacted_thinking", data: "sealed" },
    { type: "text", text: "Fírst." },
    { type: "thinking", thinking: "", signature: "signed" },
    { type: "text", text: "Second." },
    { type: "tool_use", id: "call_1", name: "note", input: {} },
  ];
  const events = [...blocks.flatMap((start, index) => block(index, start)), { type: "message_stop" }];
  const { mm, bodies } = await startAgent(t, [{ events }, "Done"], anthropic);
  await mm.prompt("Go");
  assert.deepEqual(bodies()[1].messages[1].content, blocks);
});

test("Anthropic's token limit stays above the budget for thinking", async (t) => {
  const extra = { thinking: { type: "enabled", budget_tokens: 40_000 } };
  const { mm, bodies } = await startAgent(t, ["Hi"], { model: { api: "anthropic", extra } });
  await mm.prompt("Go");
  assert.ok(bodies()[0].max_tokens > 40_000);
});

test("Responses stores nothing, and gets encrypted reasoning back", async (t) => {
  const options = { model: { api: "responses", max_tokens: 99 }, agent: { system: "Be brief." } };
  const { mm, bodies } = await startAgent(t, [thinkingCall, "Done"], options);
  await mm.prompt("Go");
  const { name, description, parameters } = note;
  const content = [{ type: "output_text", text: "On it.", annotations: [] }];
  assert.deepEqual(bodies()[1], {
    model: "test-double",
    stream: true,
    store: false,
    include: ["reasoning.encrypted_content"],
    max_output_tokens: 99,
    instructions: "Be brief.",
    tools: [{ type: "function", name, description, parameters, strict: false }],
    input: [
      { type: "message", role: "user", content: "Go" },
      {
        type: "reasoning",
        id: "rs_1",
        summary: [{ type: "summary_text", text: "Hmm" }],
        encrypted_content: "sealed",
      },
      { type: "message", role: "assistant", id: "msg_1", status: "completed", content },
      { type: "function_call", id: "fc_call_1", call_id: "call_1", name, arguments: '{"text":"a"}' },
      { type: "function_call_output", call_id: "call_1", output: "noted a" },
    ],
  });
});

const media = [
  { type: "image", mimeType: "image/png", data: "aW1n" },
  { type: "resource", resource: { uri: "file:///a.pdf", mimeType: "application/pdf", blob: "cGRm" } },
];

test("Anthropic gets images and PDFs", async (t) => {
  const { mm, bodies } = await startAgent(t, ["Hi"], anthropic);
  await mm.prompt(media);
  assert.deepEqual(
    bodies()[0].messages[0].content.map(({ type, source }) => [type, source]),
    [
      ["image", { type: "base64", media_type: "image/png", data: "aW1n" }],
      ["document", { type: "base64", media_type: "application/pdf", data: "cGRm" }],
    ],
  );
});

test("Responses gets images and PDFs", async (t) => {
  const { mm, bodies } = await startAgent(t, ["Hi"], responses);
  await mm.prompt(media);
  const [image, file] = bodies()[0].input[0].content;
  assert.deepEqual(image, { type: "input_image", image_url: "data:image/png;base64,aW1n", detail: "auto" });
  assert.deepEqual([file.type, file.file_data], ["input_file", "data:application/pdf;base64,cGRm"]);
});

const FORMS_OF_A_PICTURE = {
  chat: /"role":"tool".*"role":"assistant".*"role":"user".*"url":"data:image\/png/,
  anthropic: /"tool_result".*"type":"image","source"/,
  responses: /"function_call_output".*"input_image","image_url":"data:image\/png/,
};

for (const [api, form] of Object.entries(FORMS_OF_A_PICTURE)) {
  test(`a tool's image is forwarded (${api})`, async (t) => {
    const mcp = { demo: { command: `${ROOT}/node_modules/.bin/mcp-server-everything` } };
    const replies = [{ calls: [{ name: "demo__get-tiny-image" }] }, "Seen"];
    const { mm, bodies } = await startAgent(t, replies, { model: { api }, agent: { mcp } });
    await mm.prompt("Go");
    assert.match(JSON.stringify(bodies()[1]), form);
  });
}

const failed = (code, message) => ({ type: "response.failed", response: { error: { code, message } } });
const ERRORS = [
  [anthropic, { type: "error", error: { type: "invalid_request_error", message: "Bad" } }, "request"],
  [responses, { type: "error", code: "insufficient_quota", message: "Bad" }, "rate_limit"],
  [responses, failed("context_length_exceeded", "Bad"), "context_overflow"],
];

for (const [options, event, cause] of ERRORS) {
  test(`an event of type ${event.type} is a typed error (${options.model.api})`, async (t) => {
    const { mm } = await startAgent(t, () => ({ events: [event] }), options);
    await assertModelError(mm.prompt("Go"), cause, /Bad/);
  });
}

const SEAL = /"signed"|"sealed"|"reasoning_content"/;

test("signed thinking that the server no longer takes is left out", async (t) => {
  const stale = refusal(400, "messages.1.content.0: Invalid `signature` in `thinking` block");
  const { mm, bodies } = await startAgent(t, [thinkingCall, stale, "Done"], anthropic);
  assert.equal((await mm.prompt("Go")).stopReason, "end_turn");
  assert.deepEqual(
    bodies().map((body) => SEAL.test(JSON.stringify(body))),
    [false, true, false],
  );
});

for (const from of APIS) {
  test(`a saved session's reasoning goes back only to the model that wrote it (${from})`, async (t) => {
    const call = { ...thinkingCall, calls: [{ id: "call00001", ...noteCall("a") }] };
    const first = await startAgent(t, [call, "Done"], { model: { api: from } });
    const { sessionId } = await first.mm.prompt("Go");
    await first.mm.close();

    const { folder } = first.mm;
    for (const model of [...APIS.map((api) => ({ api })), { api: from, name: "another" }]) {
      const { mm, bodies } = await startAgent(t, ["Back"], { model, folder });
      await mm.request("session/resume", { sessionId, cwd: folder.dir, mcpServers: [] });
      assert.equal((await mm.prompt("Again", { sessionId })).text, "Back");
      const sent = JSON.stringify(bodies());
      assert.match(sent, /On it\..*noted a/);
      assert.equal(SEAL.test(sent), model.api === from && !model.name, JSON.stringify(model));
      await mm.close();
    }
  });
}
