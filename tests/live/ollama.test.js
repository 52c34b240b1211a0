// A real Ollama, on a free loopback port, serves a real model to `mm`. Run with `make test-live-ollama`.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { runCommand } from "../support/command.js";
import { choose, scratch, startMm, until } from "../support/peer.js";
import { freePort } from "../support/servers.js";

const MODEL = "smollm2-tools";
const CONTEXT = 512;
const patience = 15 * 60_000;

const weather = {
  name: "get_weather",
  description: "Get the current temperature in a city.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  run: 'echo "It is 23 degrees in $ARG_CITY."',
};

/** Starts Ollama with the model in it, stops it after the test, and resolves to its `OLLAMA_HOST`. */
async function startOllama(t) {
  const cache = process.env.MM_TEST_OLLAMA;
  assert.ok(cache, "MM_TEST_OLLAMA is not set: run `make test-live-ollama`");
  const program = join(cache, "env/bin/ollama");
  const folder = scratch(t);
  const host = `127.0.0.1:${await freePort()}`;
  const env = {
    ...folder.env,
    OLLAMA_HOST: host,
    OLLAMA_MODELS: join(cache, "models"),
    OLLAMA_CONTEXT_LENGTH: String(CONTEXT),
    OLLAMA_NO_CLOUD: "1",
  };
  const ollama = (...args) => runCommand([program, ...args], { cwd: folder.dir, env, patience });
  const create = async (name, modelfile, ...flags) => {
    folder.write({ Modelfile: modelfile });
    const { status, stderr } = await ollama("create", name, ...flags);
    assert.equal(status, 0, stderr.slice(-2000));
  };

  const server = spawn(program, ["serve"], { env, stdio: "ignore" });
  const exited = once(server, "exit");
  folder.defer(() => server.kill() && exited);
  await until(async () => (await ollama("list")).status === 0, "Ollama to start");

  if ((await ollama("show", "smollm2-q8")).status !== 0) {
    await create("smollm2-q8", `FROM ${join(cache, "weights")}`, "--quantize", "q8_0");
  }
  // The model's own chat template has no tools.
  const template = readFileSync(new URL("ollama.template", import.meta.url), "utf8");
  await create(MODEL, `FROM smollm2-q8\nTEMPLATE """${template}"""\nPARAMETER stop <|im_end|>\n`);
  return host;
}

test("Ollama", async (t) => {
  const env = { OLLAMA_HOST: await startOllama(t) };
  const start = (t, model, tools) => {
    const settings = { name: `ollama/${MODEL}`, temperature: 0, max_tokens: 64, ...model };
    return startMm(t, { agent: { model: settings, tools, limits: { steps: 3 } }, env, patience });
  };

  for (const api of ["chat", "anthropic", "responses"]) {
    await t.test(`completes a tool call on the ${api} API`, async (t) => {
      const mm = await start(t, { api }, [weather]);
      mm.handle("session/request_permission", choose("allow_once"));
      const { text, toolCalls, stopReason, _meta } = await mm.prompt("What is the weather in Paris?");
      t.diagnostic(text);
      assert.deepEqual(
        toolCalls.map(({ rawInput, status }) => [rawInput, status]),
        [[{ city: "Paris" }, "completed"]],
      );
      assert.match(text, /23/);
      assert.equal(stopReason, "end_turn");
      assert.ok(_meta.mm.usage.inputTokens > 0 && _meta.mm.usage.outputTokens > 0);
    });
  }

  await t.test("a model that is not there is named, with the mend", async (t) => {
    const mm = await start(t, { name: "ollama/absent" });
    await assert.rejects(mm.prompt("Hi"), /ollama pull absent/);
  });

  await t.test("a prompt that Ollama has cached is not taken for one that it cut", async (t) => {
    const mm = await start(t, { max_tokens: 1 });
    const count = async () => (await mm.prompt("word ".repeat(60)))._meta.mm.usage.inputTokens;
    assert.equal(await count(), await count());
  });

  await t.test("a prompt that Ollama cuts silently is an error that names the mend", async (t) => {
    const mm = await start(t, { max_tokens: 1 });
    await assert.rejects(mm.prompt("One more word. ".repeat(CONTEXT)), /OLLAMA_CONTEXT_LENGTH/);
  });
});
