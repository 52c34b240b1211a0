// An `mm` with one harmless tool, on a model server of the test's own.
import assert from "node:assert/strict";
import { startModelServer } from "./model-server.js";
import { startMm } from "./peer.js";

export const APIS = ["chat", "anthropic", "responses"];

/** Adds its arguments to `runs.txt`, and says them back. */
export const note = {
  name: "note",
  description: "Takes a note.",
  parameters: { type: "object", properties: { text: { type: "string" } }, additionalProperties: false },
  run: 'echo "$ARG_TEXT" >> runs.txt; printf "noted %s" "$ARG_TEXT"',
};

export const noteCall = (text) => ({ name: "note", arguments: { text } });

/** The variable that moves each provider, and the one that holds its key. */
export const PROVIDERS = {
  openai: ["OPENAI_BASE_URL", "OPENAI_API_KEY"],
  anthropic: ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"],
  gemini: ["GEMINI_BASE_URL", "GEMINI_API_KEY"],
  openrouter: ["OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"],
  groq: ["GROQ_BASE_URL", "GROQ_API_KEY"],
  mistral: ["MISTRAL_BASE_URL", "MISTRAL_API_KEY"],
  deepseek: ["DEEPSEEK_BASE_URL", "DEEPSEEK_API_KEY"],
  ollama: ["OLLAMA_HOST", "OLLAMA_API_KEY"],
  dmr: ["MODEL_RUNNER_HOST", "DMR_API_KEY"],
  llamacpp: ["LLAMACPP_BASE_URL", "LLAMA_API_KEY"],
  lmstudio: ["LMSTUDIO_BASE_URL", "LM_API_TOKEN"],
};

export const KEY = "test-key-0123456789";

/**
 * Starts a server that plays `replies`, and an `mm` that reaches it by `base_url` or as `provider`.
 * Resolves to `{mm, server, bodies}`; `bodies()` lists what the server has been sent.
 */
export async function startAgent(t, replies, { provider, model, agent, env, ...options } = {}) {
  const server = await startModelServer(t, replies);
  const [urlVariable, keyVariable] = PROVIDERS[provider] ?? [];
  const route = provider ? { name: `${provider}/test-double` } : server.model;
  const mm = await startMm(t, {
    agent: { model: { ...route, ...model }, yolo: true, tools: [note], ...agent },
    env: { ...(provider && { [urlVariable]: server.origin, [keyVariable]: KEY }), ...env },
    ...options,
  });
  return { mm, server, bodies: () => server.requests.map(({ body }) => body) };
}

/** Checks that a turn fails as the model's fault, and resolves to the error. */
export async function assertModelError(turn, cause, words, status) {
  const error = await turn.then(
    ({ text }) => assert.fail(`the turn succeeded, with the text ${JSON.stringify(text)}`),
    (error) => error,
  );
  assert.match(error.message, words);
  assert.deepEqual([error.kind, error.data.mm.cause], ["model", cause], error.message);
  if (status) assert.equal(error.data.mm.status, status);
  return error;
}

/** An error response that asks for no wait before the next try. */
export const refusal = (status, message, more) => ({
  status,
  headers: { "retry-after": "0" },
  json: { error: { message, ...more } },
});
