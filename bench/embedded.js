// The embedded model beside Ollama, on the same weights at 8 bits. `mm` is the client of both, so one clock times them:
// prefill is the prompt's tokens over the time to the first text, and decode the other tokens over the rest.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../tests/support/scratch.js";
import { median, Running, times } from "./subject.js";

const { BENCH_OLLAMA, BENCH_ROUNDS = 3, BENCH_SENTENCES = 30, BENCH_TOKENS = 64, MM_BIN } = process.env;
const CONTEXT = 2048;
const TARGETS = { Prefill: 0.6, Decode: 0.8 };

const days = Array.from(
  { length: Number(BENCH_SENTENCES) },
  (_, day) => `On day ${day + 1} the ship sailed further north through the drifting ice.`,
);
const PROMPT = `${days.join(" ")}\nWrite a long story about this voyage.`;

const dir = mkdtempSync(join(tmpdir(), "mm-bench-"));
process.on("exit", () => rmSync(dir, { recursive: true, force: true }));

/** Starts Ollama on a free loopback port, with the model `smollm2-bench`, and resolves to its `OLLAMA_HOST`. */
async function startOllama() {
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${probe.address().port}`;
  await once(probe.close(), "close");

  const program = join(BENCH_OLLAMA, "env/bin/ollama");
  const env = {
    PATH: process.env.PATH,
    HOME: dir,
    OLLAMA_HOST: host,
    OLLAMA_MODELS: join(BENCH_OLLAMA, "models"),
    OLLAMA_CONTEXT_LENGTH: CONTEXT,
    OLLAMA_KEEP_ALIVE: "1h",
    OLLAMA_NO_CLOUD: "1",
  };
  const succeeds = (...args) => spawnSync(program, args, { env }).status === 0;
  const create = (name, modelfile, ...flags) => {
    writeFileSync(join(dir, "Modelfile"), modelfile);
    execFileSync(program, ["create", name, ...flags], { cwd: dir, env, stdio: "pipe" });
  };

  const server = spawn(program, ["serve"], { env, stdio: "ignore" });
  server.unref();
  process.prependListener("exit", () => server.kill());
  await until(() => succeeds("list"), "Ollama to start");
  if (!succeeds("show", "smollm2-q8")) {
    create("smollm2-q8", `FROM ${join(BENCH_OLLAMA, "weights")}`, "--quantize", "q8_0");
  }
  const template = readFileSync(new URL("../tests/live/ollama.template", import.meta.url), "utf8");
  create("smollm2-bench", `FROM smollm2-q8\nTEMPLATE """${template}"""\nPARAMETER stop <|im_end|>\n`);
  return host;
}

const env = { ...process.env, MM_HOME: dir, OLLAMA_HOST: await startOllama() };
const subject = { command: [MM_BIN, "-acp"], env, dir };
const MODELS = ["embedded/HuggingFaceTB/SmolLM2-1.7B-Instruct", "ollama/smollm2-bench"];

async function ask(agent, name, system, text, max_tokens) {
  const model = { name, temperature: 0, max_tokens, context: CONTEXT };
  const session = { cwd: dir, mcpServers: [], _meta: { mm: { agent: { model, system } } } };
  const { sessionId } = await agent.request("session/new", session);
  let first;
  const watch = (bytes) => bytes.includes("agent_message_chunk") && (first ??= performance.now());
  agent.child.stdout.on("data", watch);
  const start = performance.now();
  const { _meta } = await agent.request("session/prompt", { sessionId, prompt: [{ type: "text", text }] });
  agent.child.stdout.off("data", watch);
  return { ..._meta.mm.usage, prefill: first - start, decode: performance.now() - first };
}

async function measure(agent, name, round) {
  // The system prompt begins with the round's number, so only the template's first few tokens can be reused.
  const turn = await ask(agent, name, `${round}. You tell stories.`, PROMPT, Number(BENCH_TOKENS));
  assert.ok(turn.cachedTokens < 8, `${name} reused ${turn.cachedTokens} tokens`);
  assert.ok(turn.outputTokens > BENCH_TOKENS / 2, `${name} stopped after ${turn.outputTokens} tokens`);
  return {
    tokens: turn.inputTokens,
    Prefill: (1000 * turn.inputTokens) / turn.prefill,
    Decode: (1000 * (turn.outputTokens - 1)) / turn.decode,
  };
}

const pairs = await Running.with(subject, async (agent) => {
  const both = (work) => times(2, (side) => work(MODELS[side]));
  await both((name) => ask(agent, name, "Be brief.", "Hi", 2)); // Loads the model.
  return times(BENCH_ROUNDS, (round) => both((name) => measure(agent, name, round)));
});

const [{ tokens }, theirs] = pairs[0];
assert.ok(Math.abs(tokens - theirs.tokens) <= 2, `the prompts have ${tokens} and ${theirs.tokens} tokens`);
console.log("| Tokens a second | mm | Ollama | Ratio | Target |\n|---|--:|--:|--:|--:|");
for (const [work, count] of Object.entries({ Prefill: tokens, Decode: `up to ${BENCH_TOKENS}` })) {
  const rates = [0, 1].map((side) => median(pairs.map((pair) => pair[side][work])));
  const ratio = rates[0] / rates[1];
  const target = `${TARGETS[work]}×${ratio < TARGETS[work] ? ", missed" : ""}`;
  const shown = rates.map((rate) => rate.toFixed(1)).join(" | ");
  console.log(`| ${work}, ${count} tokens | ${shown} | ${ratio.toFixed(2)}× | ${target} |`);
}
