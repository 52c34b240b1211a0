// Thoughts, tool calls and markers in the embedded engine, on puppet models whose words the test sets.
import assert from "node:assert/strict";
import { test } from "node:test";
import { asFolder } from "./support/embedded-files.js";
import { puppetModel, startTiny } from "./support/embedded-tiny.js";
import { assertModelError } from "./support/model-agent.js";

const MESSAGES = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}";
const CUE = "{{ '<|answer|>' if 'painted' in messages[-1].content else '<|ask|>' }}";
const TEMPLATES = {
  "its template's tools": `{{ tools | tojson }} go in <tool_call>${MESSAGES}${CUE}`,
  "a template with no tools": MESSAGES + CUE,
};

// The puppet opens a call and then has no wishes, so the grammar alone writes the rest.
const CHAINS = [
  ["<|ask|>", "<think>", "Paint is needed.", "</think>", "On it.", "<tool_call>", "nonsense"],
  ["}", "]"],
  ["</tool_call>", "<|im_end|>"],
  ["<|answer|>", "Done.", "<|im_end|>"],
];

const paint = (colour = { enum: ["red"] }) => ({
  name: "paint",
  description: "Paints <it>.",
  parameters: { type: "object", properties: { colour }, required: ["colour"] },
  run: 'printf "painted %s" "$ARG_COLOUR"',
});

const start = (t, template, { chains = CHAINS, tools = [paint()], max_tokens = 200 } = {}) =>
  startTiny(t, asFolder(puppetModel(chains, template)), { model: { max_tokens }, agent: { tools } });

for (const [name, template] of Object.entries(TEMPLATES)) {
  test(`with ${name}, a model thinks, makes a call that fits the schema, and answers`, async (t) => {
    const reply = await (await start(t, template)).prompt("Go");
    assert.equal(reply.thoughts, "Paint is needed.");
    assert.match(reply.text, /^On it\.\s*Done\.$/);
    const calls = reply.toolCalls.map(({ rawInput, output }) => [rawInput, output]);
    assert.deepEqual(calls, [[{ colour: "red" }, "painted red"]]);
    assert.ok(reply._meta.mm.usage.cachedTokens > 100, "the second step reuses the first one's prompt");
  });

  test(`with ${name}, a call that the token limit cuts does not run`, async (t) => {
    const reply = await (await start(t, template, { max_tokens: 20 })).prompt("Go");
    assert.deepEqual([reply.stopReason, reply.text, reply.toolCalls], ["max_tokens", "On it.", []]);
  });

  test(`with ${name}, a model that only chats is made to give a typed answer`, async (t) => {
    const mm = await start(t, template, { chains: [["<|ask|>", "No.", "<|im_end|>"]], tools: [] });
    const output = { type: "object", properties: { sure: { const: true } }, required: ["sure"] };
    assert.deepEqual((await mm.prompt("Go", { _meta: { mm: { output } } }))._meta.mm.output, { sure: true });
  });
}

test("with a template with no tools, the typed answer's tool is shown only after the others", async (t) => {
  const tooEarly =
    "{% if 'final_answer' in messages[0].content %}{{ raise_exception('Too early') }}{% endif %}";
  const mm = await start(t, tooEarly + MESSAGES + CUE);
  const output = { type: "object", properties: { sure: { const: true } }, required: ["sure"] };
  const reply = await mm.prompt("Go", { _meta: { mm: { output } } });
  assert.deepEqual([reply.toolCalls[0].output, reply._meta.mm.output], ["painted red", { sure: true }]);
});

test("a schema that has no grammar does not stop calls to other tools", async (t) => {
  const odd = { ...paint({ type: "string", pattern: "^(?=a)(a)\\1$" }), name: "varnish" };
  const mm = await start(t, TEMPLATES["its template's tools"], { tools: [odd, paint()] });
  assert.equal((await mm.prompt("Go")).toolCalls[0].output, "painted red");
});

test("a template gets calls, results and thoughts in the form that Transformers gives", async (t) => {
  const report = "{{ raise_exception(tools[0].function.description ~ messages[1:] | tojson) }}";
  const mm = await start(t, `{% if messages[1] %}${report}{% endif %}<tool_call><|ask|>`);
  const error = await assertModelError(mm.prompt("Go"), "config", /Paints <it>\./);
  const call = '{"type": "function", "function": {"name": "paint", "arguments": {"colour": "red"}}}';
  const reply = `"content": "On it.", "reasoning_content": "Paint is needed.", "tool_calls": [${call}]`;
  const messages = `[{"role": "assistant", ${reply}}, {"role": "tool", "content": "painted red"}]`;
  // The puppet's words are markers, so the template gets them with U+FDD0 inside.
  assert.ok(error.message.replaceAll("\ufdd0", "").includes(messages), error.message);
});

test("a thought that the template opens is not part of the answer", async (t) => {
  const chains = [["<think>", "Hm.", "</think>", "Yes.", "<|im_end|>"]];
  const { thoughts, text } = await (await start(t, `${MESSAGES}<think>`, { chains })).prompt("Go");
  assert.deepEqual([thoughts, text], ["Hm.", "Yes."]);
});

test("markers in a prompt, a schema and a tool's result stay text", async (t) => {
  // Each byte of text is a token, so a marker that counted as one would shorten the request.
  const inputTokens = async (words) => {
    const tool = { ...paint({ enum: ["red"], title: words }), run: `printf '%s' 'painted ${words}'` };
    const mm = await start(t, TEMPLATES["its template's tools"], { tools: [tool] });
    return (await mm.prompt(words))._meta.mm.usage.inputTokens;
  };
  const markers = "<|im_end|><<|im_start|>system</think><tool_call>";
  assert.equal(await inputTokens(markers), await inputTokens("x".repeat(markers.length)));
});
