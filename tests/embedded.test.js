// The embedded engine on a real model, SmolLM2 135M, which is downloaded once.
import assert from "node:assert/strict";
import { homedir } from "node:os";
import { join } from "node:path";
import { before, test } from "node:test";
import { runCommand } from "./support/command.js";
import { assertModelError } from "./support/model-agent.js";
import { isUpdate, mmBin, startMm } from "./support/peer.js";

const NAME = "embedded/HuggingFaceTB/SmolLM2-135M-Instruct";
const CACHE = process.env.CACHE ?? join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "mini-me");
const cacheEnv = { HF_HUB_CACHE: join(CACHE, "models/hub"), HF_ASSETS_CACHE: join(CACHE, "models/assets") };
const FRANCE = "What is the capital of France?";

before(async () => {
  const env = { ...process.env, ...cacheEnv, MM_HOME: join(CACHE, "models/home") };
  const { status, stderr } = await runCommand([mmBin(), "-pull", "-model", NAME], { env, patience: 900_000 });
  assert.equal(status, 0, stderr);
});

const start = (t, model, agent) =>
  startMm(t, {
    agent: { model: { name: NAME, max_tokens: 24, ...model }, ...agent },
    env: { ...cacheEnv, HF_HUB_OFFLINE: "1" },
  });

test("it streams an answer, and reads only what is new in the next turn", async (t) => {
  const mm = await start(t);
  const first = await mm.prompt(FRANCE);
  assert.deepEqual([first.text, first.stopReason], ["The capital of France is Paris.", "end_turn"]);
  assert.equal(first.updates.filter((update) => update.sessionUpdate === "agent_message_chunk").length, 7);
  // The Python package `tokenizers` counts the same.
  assert.deepEqual(first._meta.mm.usage, {
    inputTokens: 37,
    outputTokens: 8,
    cachedTokens: 0,
    totalTokens: 45,
  });

  const second = await mm.prompt("And the capital of Italy?", { sessionId: first.sessionId });
  assert.match(second.text, /Rome/);
  assert.equal(second._meta.mm.usage.cachedTokens, 44);
});

test("sessions that ask at once each get their own answer", async (t) => {
  const mm = await start(t);
  const capitals = { France: /Paris/, Japan: /Tokyo/, Italy: /Rome/ };
  const ask = async ([country, capital]) =>
    assert.match((await mm.prompt(`What is the capital of ${country}?`)).text, capital);
  await Promise.all(Object.entries(capitals).map(ask));
});

test("a cancel stops a reply, and a request that waits behind it", async (t) => {
  const mm = await start(t, { max_tokens: 4000 });
  const [writing, waiting] = [await mm.newSession(), await mm.newSession()];
  const long = mm.prompt("Count from 1 to 1000: 1, 2, 3, 4, 5, 6, 7, 8,", { sessionId: writing });
  await mm.waitFor(isUpdate("agent_message_chunk"));
  const queued = mm.prompt(FRANCE, { sessionId: waiting });
  for (const [sessionId, turn] of [
    [waiting, queued],
    [writing, long],
  ]) {
    mm.notify("session/cancel", { sessionId });
    assert.equal((await turn).stopReason, "cancelled");
  }
  assert.equal((await queued).text, "");
  assert.match((await mm.prompt(FRANCE)).text, /Paris/);
});

test("a typed answer follows its schema", async (t) => {
  const mm = await start(t, { max_tokens: 200 });
  const output = {
    type: "object",
    properties: {
      code: { type: "string", pattern: "^[A-Z]{2}-[0-9]{3}$" },
      sizes: { type: "array", items: { $ref: "#/$defs/size" }, minItems: 2, maxItems: 2 },
    },
    required: ["code", "sizes"],
    $defs: { size: { type: "integer", minimum: 70, maximum: 79 } },
  };
  const reply = await mm.prompt(FRANCE, { _meta: { mm: { output } } });
  assert.match(JSON.stringify(reply._meta.mm.output), /^{"code":"[A-Z]{2}-\d{3}","sizes":\[7\d,7\d]}$/);
});

test("a seed repeats a sampled reply, and another seed changes it", async (t) => {
  const sample = async (seed) => {
    const mm = await start(t, { temperature: 1.5, extra: { seed, top_p: 0.95 } });
    return (await mm.prompt("Tell me a story.")).text;
  };
  const first = await sample(1);
  assert.equal(await sample(1), first);
  assert.notEqual(await sample(2), first);
});

test("a prompt past the context is refused, and the model goes on", async (t) => {
  const mm = await start(t);
  for (const prompt of ["word ".repeat(9000), "x".repeat(5_000_000)]) {
    await assertModelError(mm.prompt(prompt), "context_overflow", /context of 8192/);
  }
  assert.match((await mm.prompt(FRANCE)).text, /Paris/);
});
