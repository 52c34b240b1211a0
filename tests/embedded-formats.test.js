// The embedded engine's architectures and file formats, on tiny models with random weights.
import assert from "node:assert/strict";
import { readdirSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { asFolder, asGguf } from "./support/embedded-files.js";
import { randomModel, startTiny } from "./support/embedded-tiny.js";
import { assertModelError } from "./support/model-agent.js";
import { runMm } from "./support/peer.js";

const PROMPT = "The quick brown fox jumps over the lazy dog, and then it runs far away.";
const LLAMA3_ROPE = {
  rope_type: "llama3",
  factor: 8,
  low_freq_factor: 1,
  high_freq_factor: 4,
  original_max_position_embeddings: 64,
};

// Each text is what Transformers 5.17 writes from the same folder, in 32 bits. The seeds were chosen so that
// every token wins by far more than 8 bits can shift it.
const llama = { model: randomModel({ model_type: "llama", head_dim: 128 }, 9), text: "evevkjrv" };
const llama3 = {
  model: randomModel({ model_type: "llama", rope_scaling: LLAMA3_ROPE }, 12),
  text: "euxlcjib",
};
const qwen2 = { model: randomModel({ model_type: "qwen2" }, 6), text: "jfrzvskb" };
const qwen3 = { model: randomModel({ model_type: "qwen3", head_dim: 32 }, 6), text: "eioiomio" };

async function assertWrites(mm, expected) {
  const { text, stopReason } = await mm.prompt(PROMPT);
  assert.deepEqual([text, stopReason], [expected, "max_tokens"]);
}

for (const [name, { model, text }] of Object.entries({ llama, llama3, qwen2, qwen3 })) {
  test(`${name} in safetensors writes what Transformers does`, async (t) => {
    await assertWrites(await startTiny(t, asFolder(model, { sharded: name === "qwen3" })), text);
  });
}

for (const [name, { model, text }] of Object.entries({ llama, qwen2, qwen3 })) {
  test(`${name} in GGUF writes the same`, async (t) => {
    await assertWrites(await startTiny(t, { "tiny.gguf": asGguf(model) }), text);
  });
}

test("what is remembered of one prompt does not change the answer to another", async (t) => {
  const mm = await startTiny(t, asFolder(llama.model));
  for (const earlier of [`${PROMPT} ${PROMPT}`, PROMPT.slice(0, 30), PROMPT]) {
    await mm.prompt(earlier);
    await assertWrites(mm, llama.text);
  }
});

test("weights are quantised once, and again when they change or the copy is cut", async (t) => {
  const first = await startTiny(t, asFolder(qwen2.model));
  await assertWrites(first, qwen2.text);
  await first.close();
  assert.match(first.stderr, /Quantising/);

  const { folder } = first;
  const quantises = async (files, text) => {
    const mm = await startTiny(t, files, { folder });
    await assertWrites(mm, text);
    await mm.close();
    return mm.stderr.includes("Quantising");
  };
  assert.equal(await quantises({}, qwen2.text), false);
  assert.equal(await quantises(asFolder(randomModel({ model_type: "qwen2" }, 5)), "ranouraa"), true);
  const prepared = join(folder.home, ".cache/huggingface/assets/mini-me/weights/q8");
  const copies = readdirSync(prepared).filter((name) => name.endsWith(".bin"));
  assert.equal(copies.length, 1);
  truncateSync(join(prepared, copies[0]), 1000);
  assert.equal(await quantises({}, "ranouraa"), true);
});

const files = asFolder(qwen2.model);
const gguf = asGguf(qwen2.model);
const configured = (changes) => ({ ...files, "config.json": { ...qwen2.model.config, ...changes } });
const templated = (template) => asFolder({ ...qwen2.model, template });
const UNUSABLE = {
  "another architecture": [configured({ model_type: "gpt2" }), /"gpt2" is not supported; llama/],
  "another rope scaling": [configured({ rope_scaling: { type: "yarn" } }), /"yarn" is not supported/],
  "sizes that the weights lack": [configured({ hidden_size: 128 }), /token_embd.weight has the shape/],
  "layers that the weights lack": [configured({ num_hidden_layers: 1e12 }), /lack blk\.2\./],
  "no key heads": [configured({ num_key_value_heads: 0 }), /cannot share 0 key heads/],
  "no weights": [{ "config.json": files["config.json"] }, /no model.safetensors and no GGUF/],
  "a missing shard": [{ "model-00001-of-00002.safetensors": "" }, /00002-of-00002.safetensors is missing/],
  "cut weights": [{ ...files, "model.safetensors": files["model.safetensors"].subarray(0, -1) }, /cut short/],
  "a pointer for weights": [{ ...files, "model.safetensors": "version 1 of a pointer" }, /not a safetensors/],
  "a cut GGUF header": [{ "a.gguf": gguf.subarray(0, 2000) }, /a.gguf: the file is cut short/],
  "a damaged GGUF header": [{ "a.gguf": Buffer.from(gguf).fill(255, 24, 32) }, /header is damaged/],
  "two GGUF files": [{ "a.gguf": gguf, "b.gguf": gguf }, /choose a GGUF file.*[ab].gguf, [ab].gguf/],
  "no chat template": [templated(undefined), /no chat template/],
  "a template that objects": [templated("{{ raise_exception('No such role') }}"), /No such role/],
};

for (const [name, [broken, words]] of Object.entries(UNUSABLE)) {
  test(`a model with ${name} is refused, with the cause`, async (t) => {
    await assertModelError((await startTiny(t, broken)).prompt("Hi"), "config", words);
  });
}

test("a missing folder and an unknown setting are named", async (t) => {
  for (const [model, words] of [
    ["embedded/./absent", /there is no model at .*absent/],
    [{ name: "embedded/.", extra: { top_kk: 1 } }, /unknown field `top_kk`, expected one of `top_k`/],
  ]) {
    const { status, stderr } = await runMm(t, ["-config", "agent.yaml", "Hi"], { agent: { model } });
    assert.notEqual(status, 0);
    assert.match(stderr, words);
  }
});
