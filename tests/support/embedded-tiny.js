// Tiny models for the embedded engine, made on the spot. Each byte is one token.
import { startMm } from "./peer.js";

const MARKERS = ["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"];
const WIDTH = 64;
const CHATML =
  "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant";

/** `fill(name, row, column)` gives each weight. */
function build(settings, { markers = MARKERS, template = CHATML }, fill) {
  const config = {
    vocab_size: 256 + markers.length,
    max_position_embeddings: 2048,
    num_hidden_layers: 2,
    hidden_size: WIDTH,
    intermediate_size: 96,
    num_attention_heads: 4,
    num_key_value_heads: 2,
    head_dim: 16,
    rms_norm_eps: 1e-6,
    rope_theta: 500,
    tie_word_embeddings: false,
    ...settings,
  };
  const { vocab_size: tokens, intermediate_size: feed, head_dim: head, model_type: family } = config;
  const tensors = [];
  const add = (name, ggufName, shape, kind = "weight") => {
    const [rows, columns = 1] = shape;
    const weight = (_, at) => fill(`${ggufName}.${kind}`, Math.floor(at / columns), at % columns);
    const values = Float32Array.from({ length: rows * columns }, weight);
    tensors.push({ name: `${name}.${kind}`, ggufName: `${ggufName}.${kind}`, shape, values });
  };
  add("model.embed_tokens", "token_embd", [tokens, WIDTH]);
  add("model.norm", "output_norm", [WIDTH]);
  add("lm_head", "output", [tokens, WIDTH]);
  for (let layer = 0; layer < config.num_hidden_layers; layer++) {
    const part = (name, gguf, ...rest) =>
      add(`model.layers.${layer}.${name}`, `blk.${layer}.${gguf}`, ...rest);
    part("input_layernorm", "attn_norm", [WIDTH]);
    for (const [letter, heads] of Object.entries({ q: 4, k: 2, v: 2 })) {
      part(`self_attn.${letter}_proj`, `attn_${letter}`, [heads * head, WIDTH]);
      if (family === "qwen2") part(`self_attn.${letter}_proj`, `attn_${letter}`, [heads * head], "bias");
      if (family === "qwen3" && letter !== "v")
        part(`self_attn.${letter}_norm`, `attn_${letter}_norm`, [head]);
    }
    part("self_attn.o_proj", "attn_output", [WIDTH, 4 * head]);
    part("post_attention_layernorm", "ffn_norm", [WIDTH]);
    part("mlp.gate_proj", "ffn_gate", [feed, WIDTH]);
    part("mlp.up_proj", "ffn_up", [feed, WIDTH]);
    part("mlp.down_proj", "ffn_down", [WIDTH, feed]);
  }
  return { config, tensors, markers, template };
}

/** Seeded random weights. It writes lower-case letters, and never stops. */
export function randomModel(config, seed = 1) {
  const random = () => (seed = (Math.imul(seed, 1664525) + 1013904223) | 0) / 2 ** 31;
  return build(config, {}, (name, row) => {
    if (name === "output.weight") return row >= 97 && row <= 122 ? random() : 0;
    return name.includes("norm") ? 1 + random() / 2 : random() / 3;
  });
}

/**
 * A test double with real weights. In each of `chains`, a token is always followed by the next one; any text
 * longer than a character becomes a token of its own.
 */
export function puppetModel(chains, template) {
  const words = chains.flat().filter((word) => word.length > 1);
  const markers = [...new Set([...MARKERS, ...words])];
  const id = (word) => (word.length > 1 ? 256 + markers.indexOf(word) : word.charCodeAt(0));
  const steps = chains.flatMap((chain) => chain.slice(1).map((next, at) => [id(chain[at]), id(next)]));
  return build({ model_type: "qwen3" }, { markers, template }, (name, row, column) => {
    if (name === "token_embd.weight") return Number(steps[column]?.[0] === row);
    if (name === "output.weight") return Number(steps[column]?.[1] === row);
    return Number(name.includes("norm"));
  });
}

/** Starts an `mm` on the model whose files are `files`. */
export function startTiny(t, files, { model, agent, ...options } = {}) {
  return startMm(t, {
    agent: { model: { name: "embedded/./tiny", max_tokens: 8, ...model }, yolo: true, ...agent },
    files: Object.fromEntries(Object.entries(files).map(([name, bytes]) => [`tiny/${name}`, bytes])),
    ...options,
  });
}
