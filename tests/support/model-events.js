// A reply as the events of each model API. See model-server.js.
import { randomBytes } from "node:crypto";

/** One server-sent event, named as the Anthropic and Responses APIs name theirs. */
export function sse(event) {
  if (typeof event === "string") return `data: ${event}\n\n`;
  return `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`;
}

/** One chunk of the chat completions API. */
export function chunk(delta, finish_reason = null) {
  return { object: "chat.completion.chunk", choices: [{ index: 0, delta, finish_reason }] };
}

/** The events of a reply. One with `end` is left unfinished. */
export function eventsOf({ text = [], thought = [], calls = [], usage, finish, end }, api) {
  const { body, closing } = { chat, anthropic, responses }[api]({
    texts: [text].flat(),
    thoughts: [thought].flat(),
    calls: calls.map(({ id = randomBytes(5).toString("hex").slice(1), name, arguments: given = {} }) => {
      const json = typeof given === "string" ? given : JSON.stringify(given);
      return { id, name, json, halves: [json.slice(0, json.length / 2), json.slice(json.length / 2)] };
    }),
    usage: usage && { input: 0, output: 0, cached: 0, ...usage },
    isCut: finish === "length",
  });
  return end ? body : [...body, ...closing];
}

function chat({ texts, thoughts, calls, usage, isCut }) {
  const counts = usage && {
    prompt_tokens: usage.input,
    completion_tokens: usage.output,
    prompt_tokens_details: { cached_tokens: usage.cached },
  };
  return {
    body: [
      chunk({ role: "assistant", content: "" }),
      ...thoughts.map((reasoning_content) => chunk({ reasoning_content })),
      ...texts.map((content) => chunk({ content })),
      ...calls.flatMap(({ id, name, halves }, index) => [
        chunk({ tool_calls: [{ index, id, type: "function", function: { name, arguments: "" } }] }),
        ...halves.map((half) => chunk({ tool_calls: [{ index, function: { arguments: half } }] })),
      ]),
    ],
    closing: [
      chunk({}, isCut ? "length" : calls.length ? "tool_calls" : "stop"),
      ...(counts ? [{ choices: [], usage: counts }] : []),
      "[DONE]",
    ],
  };
}

/** The events of one Anthropic content block. */
export function block(index, content_block, deltas = []) {
  return [
    { type: "content_block_start", index, content_block },
    ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
    { type: "content_block_stop", index },
  ];
}

function anthropic({ texts, thoughts, calls, usage = { input: 0, output: 0, cached: 0 }, isCut }) {
  const thinking = thoughts.map((thinking) => ({ type: "thinking_delta", thinking }));
  const blocks = [
    thoughts.length && [
      { type: "thinking", thinking: "", signature: "" },
      [...thinking, { type: "signature_delta", signature: "signed" }],
    ],
    texts.length && [{ type: "text", text: "" }, texts.map((text) => ({ type: "text_delta", text }))],
    ...calls.map(({ id, name, halves }) => [
      { type: "tool_use", id, name, input: {} },
      halves.map((partial_json) => ({ type: "input_json_delta", partial_json })),
    ]),
  ];
  const counts = { input_tokens: usage.input - usage.cached, cache_read_input_tokens: usage.cached };
  const stop_reason = isCut ? "max_tokens" : calls.length ? "tool_use" : "end_turn";
  return {
    body: [
      { type: "message_start", message: { role: "assistant", content: [], usage: counts } },
      { type: "ping" },
      ...blocks.filter(Boolean).flatMap(([start, deltas], index) => block(index, start, deltas)),
    ],
    closing: [
      { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: usage.output } },
      { type: "message_stop" },
    ],
  };
}

function responses({ texts, thoughts, calls, usage, isCut }) {
  const summary = [{ type: "summary_text", text: thoughts.join("") }];
  const content = [{ type: "output_text", text: texts.join(""), annotations: [] }];
  const items = [
    thoughts.length && [
      { type: "reasoning", id: "rs_1", summary, encrypted_content: "sealed" },
      "response.reasoning_summary_text.delta",
      thoughts,
    ],
    texts.length && [
      { type: "message", id: "msg_1", role: "assistant", status: "completed", content },
      "response.output_text.delta",
      texts,
    ],
    ...calls.map(({ id, name, json, halves }) => [
      { type: "function_call", id: `fc_${id}`, call_id: id, name, arguments: json },
      "response.function_call_arguments.delta",
      halves,
    ]),
  ].filter(Boolean);
  const response = {
    output: items.map(([item]) => item),
    incomplete_details: isCut ? { reason: "max_output_tokens" } : null,
    usage: usage && {
      input_tokens: usage.input,
      output_tokens: usage.output,
      input_tokens_details: { cached_tokens: usage.cached },
    },
  };
  return {
    body: [
      { type: "response.created", response: { output: [] } },
      ...items.flatMap(([item, type, deltas], output_index) => [
        { type: "response.output_item.added", output_index, item: { type: item.type, id: item.id } },
        ...deltas.map((delta) => ({ type, output_index, delta })),
        { type: "response.output_item.done", output_index, item },
      ]),
    ],
    closing: [{ type: isCut ? "response.incomplete" : "response.completed", response }],
  };
}
