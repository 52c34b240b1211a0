// Writes a model of embedded-tiny.js in the formats that real ones come in.

const bytesOf = (array) => Buffer.from(array.buffer);
const u32 = (number) => bytesOf(Uint32Array.of(number));
const u64 = (number) => bytesOf(BigUint64Array.of(BigInt(number)));
const padded = (bytes) => Buffer.concat([bytes], Math.ceil(bytes.length / 32) * 32);

/** GPT-2's printable character for each byte. */
function byteAlphabet() {
  let spare = 256;
  const isPrintable = (byte) => (byte > 32 && byte < 127) || (byte > 160 && byte !== 173);
  return Array.from({ length: 256 }, (_, byte) => String.fromCharCode(isPrintable(byte) ? byte : spare++));
}

function safetensors(tensors) {
  const header = {};
  let offset = 0;
  for (const { name, shape, values } of tensors) {
    header[name] = { dtype: "F32", shape, data_offsets: [offset, (offset += values.byteLength)] };
  }
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([u64(json.length), json, ...tensors.map(({ values }) => bytesOf(values))]);
}

/** The files of a Transformers folder, by name. */
export function asFolder({ config, tensors, markers, template }, { sharded = false } = {}) {
  const weights = sharded
    ? {
        "model-00001-of-00002.safetensors": safetensors(tensors.slice(0, 5)),
        "model-00002-of-00002.safetensors": safetensors(tensors.slice(5)),
      }
    : { "model.safetensors": safetensors(tensors) };
  const vocab = Object.fromEntries(byteAlphabet().map((piece, id) => [piece, id]));
  return {
    "config.json": JSON.stringify(config),
    "tokenizer_config.json": JSON.stringify({ chat_template: template, eos_token: "<|im_end|>" }),
    "tokenizer.json": JSON.stringify({
      added_tokens: markers.map((content, at) => ({
        id: 256 + at,
        content,
        special: content.startsWith("<|"),
      })),
      pre_tokenizer: { type: "ByteLevel", add_prefix_space: false },
      model: { type: "BPE", vocab, merges: [] },
    }),
    ...weights,
  };
}

const text = (string) => Buffer.concat([u64(Buffer.byteLength(string)), Buffer.from(string)]);
const integer = (number) => [u32(4), u32(number)];
const float = (number) => [u32(6), bytesOf(Float32Array.of(number))];
const string = (value) => [u32(8), text(value)];
const list = (type, items) => [u32(9), u32(type), u64(items.length), ...items];

/** llama.cpp stores a Llama's queries and keys with each rotary pair side by side. */
function interleaved({ shape: [rows, columns], values }, headSize) {
  const result = new Float32Array(values.length);
  for (let row = 0; row < rows; row++) {
    const at = row % headSize;
    const from = row - at + (at >> 1) + (at & 1) * (headSize / 2);
    result.set(values.subarray(from * columns, (from + 1) * columns), row * columns);
  }
  return result;
}

/** The bytes of a GGUF file. */
export function asGguf({ config, tensors, markers, template }) {
  const family = config.model_type;
  const pieces = [...byteAlphabet(), ...markers];
  const kinds = pieces.map((piece, id) => (id < 256 ? 1 : piece.startsWith("<|") ? 3 : 4));
  const metadata = Object.entries({
    "general.architecture": string(family),
    [`${family}.context_length`]: integer(config.max_position_embeddings),
    [`${family}.block_count`]: integer(config.num_hidden_layers),
    [`${family}.embedding_length`]: integer(config.hidden_size),
    [`${family}.feed_forward_length`]: integer(config.intermediate_size),
    [`${family}.attention.head_count`]: integer(config.num_attention_heads),
    [`${family}.attention.head_count_kv`]: integer(config.num_key_value_heads),
    [`${family}.attention.key_length`]: integer(config.head_dim),
    [`${family}.attention.value_length`]: integer(config.head_dim),
    [`${family}.attention.layer_norm_rms_epsilon`]: float(config.rms_norm_eps),
    [`${family}.rope.freq_base`]: float(config.rope_theta),
    "tokenizer.chat_template": string(template),
    "tokenizer.ggml.model": string("gpt2"),
    "tokenizer.ggml.pre": string("qwen2"),
    "tokenizer.ggml.tokens": list(8, pieces.map(text)),
    "tokenizer.ggml.token_type": list(5, kinds.map(u32)),
    "tokenizer.ggml.merges": list(8, []),
    "tokenizer.ggml.eos_token_id": integer(pieces.indexOf("<|im_end|>")),
  });
  const header = [Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(metadata.length)];
  header.push(...metadata.flatMap(([key, value]) => [text(key), ...value]));
  const data = [];
  let offset = 0;
  for (const tensor of tensors) {
    const { ggufName, shape } = tensor;
    const isPaired = family === "llama" && /attn_[qk]\.weight/.test(ggufName);
    header.push(text(ggufName), u32(shape.length), ...shape.toReversed().map(u64), u32(0), u64(offset));
    data.push(padded(bytesOf(isPaired ? interleaved(tensor, config.head_dim) : tensor.values)));
    offset += data.at(-1).length;
  }
  return Buffer.concat([padded(Buffer.concat(header)), ...data]);
}
