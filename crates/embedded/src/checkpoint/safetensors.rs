//! A folder as the Transformers library saves it.

use std::collections::HashMap;
use std::f32::consts::TAU;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{ChatFormat, Checkpoint, Encoding, Shape, Tensor, tokenizer_json};
use crate::error::{Context, Result, unusable};
use crate::sampler::Sampling;
use crate::tokenizer::Token;

/// The files that must lie beside the weights.
pub const REQUIRED: [&str; 3] = ["config.json", "tokenizer.json", "tokenizer_config.json"];
/// The files that are read if they do.
pub const OPTIONAL: [&str; 2] = ["generation_config.json", "chat_template.jinja"];

/// Parts of tensors' names, and what GGUF calls them. Applied in order.
const RENAMES: [(&str, &str); 15] = [
    ("model.embed_tokens", "token_embd"),
    ("model.norm", "output_norm"),
    ("lm_head", "output"),
    ("model.layers", "blk"),
    ("input_layernorm", "attn_norm"),
    ("post_attention_layernorm", "ffn_norm"),
    ("self_attn.q_proj", "attn_q"),
    ("self_attn.k_proj", "attn_k"),
    ("self_attn.v_proj", "attn_v"),
    ("self_attn.o_proj", "attn_output"),
    ("self_attn.q_norm", "attn_q_norm"),
    ("self_attn.k_norm", "attn_k_norm"),
    ("mlp.gate_proj", "ffn_gate"),
    ("mlp.up_proj", "ffn_up"),
    ("mlp.down_proj", "ffn_down"),
];

#[derive(Deserialize)]
struct Config {
    vocab_size: usize,
    max_position_embeddings: usize,
    num_hidden_layers: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f32,
    rope_theta: Option<f32>,
    rope_scaling: Option<Value>,
    rope_parameters: Option<Value>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

pub fn read(folder: &Path, weights: &[PathBuf]) -> Result<Checkpoint> {
    let shape = shape(folder)?;
    let mut tensors = HashMap::new();
    for file in weights {
        tensors.extend(index(file)?);
    }
    let config: Value = json(&folder.join("config.json"))?;
    let advice = folder.join("generation_config.json");
    let advice: Value = if advice.exists() { json(&advice)? } else { Value::Null };
    let tokenizer: Value = json(&folder.join("tokenizer_config.json"))?;

    let text = |token: &Value| token.get("content").unwrap_or(token).as_str().unwrap_or_default().to_owned();
    let chat = ChatFormat {
        template: (fs::read_to_string(folder.join("chat_template.jinja")).ok())
            .or_else(|| default_template(&tokenizer["chat_template"])),
        bos: text(&tokenizer["bos_token"]),
        eos: text(&tokenizer["eos_token"]),
        stops: [&config, &advice].iter().flat_map(|file| tokens(&file["eos_token_id"])).collect(),
    };
    let sampling = match advice["do_sample"].as_bool() {
        Some(true) => Sampling::advised(&advice["temperature"], &advice["top_k"], &advice["top_p"]),
        _ => Sampling::default(),
    };
    let vocabulary = tokenizer_json::read(&folder.join("tokenizer.json"), shape.vocabulary)?;
    Ok(Checkpoint { shape, vocabulary, chat, sampling, tensors })
}

/// Reads `config.json`, which is enough to tell whether the model can run.
pub fn shape(folder: &Path) -> Result<Shape> {
    let path = folder.join("config.json");
    let config: Value = json(&path)?;
    super::check_architecture(config["model_type"].as_str().unwrap_or_default())?;
    for key in ["quantization_config", "use_sliding_window"] {
        if !matches!(config[key], Value::Null | Value::Bool(false)) {
            return Err(format!("{key} is not supported")).at(&path);
        }
    }
    let config: Config = serde_json::from_value(config).at(&path)?;
    let heads = config.num_attention_heads;
    let head_size = config.head_dim.or(config.hidden_size.checked_div(heads)).unwrap_or(0);
    let rope = config.rope_parameters.or(config.rope_scaling).unwrap_or_default();
    Ok(Shape {
        vocabulary: config.vocab_size,
        context: config.max_position_embeddings,
        layers: config.num_hidden_layers,
        width: config.hidden_size,
        feed_width: config.intermediate_size,
        heads,
        key_heads: config.num_key_value_heads.unwrap_or(heads),
        head_size,
        epsilon: config.rms_norm_eps,
        frequencies: scaled_frequencies(&rope, config.rope_theta, head_size)?,
        adjacent_pairs: false,
        tied: config.tie_word_embeddings,
    })
}

fn scaled_frequencies(rope: &Value, base: Option<f32>, head_size: usize) -> Result<Vec<f32>> {
    let number = |key: &str| {
        let number = rope[key].as_f64().map(|number| number as f32);
        number.ok_or_else(|| unusable(format!("the rope scaling lacks {key}")))
    };
    let rates = super::frequencies(number("rope_theta").ok().or(base).unwrap_or(10_000.0), head_size)?;
    let scale = |rate: f32| match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => Ok(rate),
        Some("linear") => Ok(rate / number("factor")?),
        // Slow rotations are stretched, fast ones are kept, and those between are blended.
        Some("llama3") => {
            let (low, high) = (number("low_freq_factor")?, number("high_freq_factor")?);
            let rotations = number("original_max_position_embeddings")? * rate / TAU;
            let kept = ((rotations - low) / (high - low)).clamp(0.0, 1.0);
            Ok(rate * (kept + (1.0 - kept) / number("factor")?))
        }
        Some(other) => Err(unusable(format!("the rope scaling {other:?} is not supported"))),
    };
    rates.into_iter().map(scale).collect()
}

/// The template is one text, or a list of named ones.
fn default_template(templates: &Value) -> Option<String> {
    let named = templates.as_array().and_then(|list| list.iter().find(|entry| entry["name"] == "default"));
    named.map_or(templates, |entry| &entry["template"]).as_str().map(str::to_owned)
}

fn tokens(one_or_many: &Value) -> impl Iterator<Item = Token> {
    let ids = one_or_many.as_array().map_or(std::slice::from_ref(one_or_many), Vec::as_slice);
    ids.iter().filter_map(|id| id.as_u64()?.try_into().ok())
}

fn index(path: &Path) -> Result<Vec<(String, Tensor)>> {
    /// The format's own limit.
    const LONGEST_HEADER: u64 = 100_000_000;
    #[derive(Deserialize)]
    struct Entry {
        dtype: String,
        shape: Vec<usize>,
        data_offsets: [u64; 2],
    }

    let mut file = File::open(path).at(path)?;
    let mut length = [0; 8];
    let length = file.read_exact(&mut length).map(|()| u64::from_le_bytes(length)).ok();
    let length =
        length.filter(|&length| length <= LONGEST_HEADER).ok_or("not a safetensors file").at(path)?;
    let mut header = Vec::new();
    file.take(length).read_to_end(&mut header).at(path)?;
    let header: Map<String, Value> = serde_json::from_slice(&header).at(path)?;

    let tensor = |(name, entry): (String, Value)| {
        let Entry { dtype, shape, data_offsets } = serde_json::from_value(entry).at(path)?;
        let encoding = match dtype.as_str() {
            "F32" => Encoding::F32,
            "F16" => Encoding::F16,
            "BF16" => Encoding::Bf16,
            _ => return Err(format!("{name} is {dtype}; F32, F16 and BF16 are supported")).at(path),
        };
        let name = RENAMES.iter().fold(name, |name, (old, new)| name.replace(old, new));
        let offset = data_offsets[0].saturating_add(8 + length);
        Ok((name, Tensor { file: path.to_owned(), offset, shape, encoding }))
    };
    header.into_iter().filter(|(name, _)| name != "__metadata__").map(tensor).collect()
}

pub(super) fn json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).at(path)?).at(path)
}
