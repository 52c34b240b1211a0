//! A model in one GGUF file, as llama.cpp writes it.

use std::collections::HashSet;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::gguf_file::GgufFile;
use super::{ChatFormat, Checkpoint, Shape};
use crate::error::{Context, Result, unusable};
use crate::sampler::Sampling;
use crate::tokenizer::{Alphabet, Kind, LeadingSpace, Token, Vocabulary, patterns};

struct Metadata(Map<String, Value>);

impl Metadata {
    /// Ask for an `Option` if the key may be missing.
    fn get<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        T::deserialize(self.0.get(key).unwrap_or(&Value::Null))
            .map_err(|_| unusable(format!("the GGUF key {key} is missing or has the wrong type")))
    }
}

pub fn read(path: &Path) -> Result<Checkpoint> {
    let GgufFile { metadata, tensors } = GgufFile::read(path).at(path)?;
    let metadata = Metadata(metadata);
    if metadata.get::<Option<u32>>("split.count")? > Some(1) {
        return Err("a split GGUF is not supported; join it with llama-gguf-split --merge").at(path);
    }
    let vocabulary = vocabulary(&metadata)?;
    let shape = shape(&metadata, vocabulary.pieces.len(), !tensors.contains_key("output.weight"))?;

    let token = |role| metadata.get::<Token>(&format!("tokenizer.ggml.{role}_token_id")).ok();
    let text = |role| Some(vocabulary.pieces.get(token(role)? as usize)?.0.clone());
    let chat = ChatFormat {
        template: metadata.get("tokenizer.chat_template")?,
        bos: text("bos").unwrap_or_default(),
        eos: text("eos").unwrap_or_default(),
        stops: ["eot", "eom"].into_iter().filter_map(token).collect(),
    };
    let advice = |key| metadata.get::<Value>(&format!("general.sampling.{key}"));
    let sampling = match advice("temp")? {
        Value::Null => Sampling::default(),
        temperature => Sampling::advised(&temperature, &advice("top_k")?, &advice("top_p")?),
    };

    let mut checkpoint = Checkpoint { shape, vocabulary, chat, sampling, tensors };
    let stretches = checkpoint.optional_vector("rope_freqs.weight", checkpoint.shape.head_size / 2)?;
    for (rate, stretch) in checkpoint.shape.frequencies.iter_mut().zip(stretches.unwrap_or_default()) {
        *rate /= stretch;
    }
    Ok(checkpoint)
}

fn shape(metadata: &Metadata, vocabulary: usize, tied: bool) -> Result<Shape> {
    let architecture: String = metadata.get("general.architecture")?;
    super::check_architecture(&architecture)?;
    let key = |key| format!("{architecture}.{key}");
    let size = |name| metadata.get::<usize>(&key(name));
    let (width, heads) = (size("embedding_length")?, size("attention.head_count")?);
    let head_size = size("attention.key_length").ok().or(width.checked_div(heads)).unwrap_or(0);
    let stretch: f32 = match metadata.get::<Option<String>>(&key("rope.scaling.type"))?.as_deref() {
        None | Some("none") => 1.0,
        Some("linear") => metadata.get(&key("rope.scaling.factor"))?,
        Some(other) => return Err(unusable(format!("the rope scaling {other:?} is not supported"))),
    };
    let frequencies =
        super::frequencies(metadata.get(&key("rope.freq_base")).unwrap_or(10_000.0), head_size)?;
    Ok(Shape {
        vocabulary,
        context: size("context_length")?,
        layers: size("block_count")?,
        width,
        feed_width: size("feed_forward_length")?,
        heads,
        key_heads: size("attention.head_count_kv").unwrap_or(heads),
        head_size,
        epsilon: metadata.get(&key("attention.layer_norm_rms_epsilon"))?,
        frequencies: frequencies.iter().map(|rate| rate / stretch).collect(),
        adjacent_pairs: architecture == "llama",
        tied,
    })
}

fn vocabulary(metadata: &Metadata) -> Result<Vocabulary> {
    let texts: Vec<String> = metadata.get("tokenizer.ggml.tokens")?;
    let kinds = metadata.get::<Vec<i32>>("tokenizer.ggml.token_type")?.into_iter().map(|kind| match kind {
        1 | 6 => Kind::Ordinary,
        4 => Kind::Added,
        _ => Kind::Control,
    });
    let model: String = metadata.get("tokenizer.ggml.model")?;
    let style = metadata.get::<Option<String>>("tokenizer.ggml.pre")?.unwrap_or_default();
    let splits: &[&str] = match (model.as_str(), style.as_str()) {
        ("llama", _) => &[],
        ("gpt2", "gpt-2") => &[patterns::GPT2],
        ("gpt2", "smollm") => &[patterns::DIGIT, patterns::GPT2],
        ("gpt2", "llama-bpe" | "llama3" | "llama-v3") => &[patterns::LLAMA3],
        ("gpt2", "qwen2" | "deepseek-r1-qwen") => &[patterns::QWEN2],
        _ => return Err(unusable(format!("the tokenizer {model:?} of style {style:?} is not supported"))),
    };
    let (alphabet, merges) = if model == "llama" {
        let spaced = metadata.get("tokenizer.ggml.add_space_prefix").unwrap_or(true);
        let alphabet = Alphabet::Characters(if spaced { LeadingSpace::Always } else { LeadingSpace::Never });
        (alphabet, merges_by_score(&texts, metadata.get("tokenizer.ggml.scores")?))
    } else {
        let merges: Vec<String> = metadata.get("tokenizer.ggml.merges")?;
        let pairs = merges.iter().filter_map(|merge| merge.split_once(' '));
        (Alphabet::Bytes, pairs.map(|(left, right)| (left.to_owned(), right.to_owned())).collect())
    };
    Ok(Vocabulary {
        pieces: texts.into_iter().zip(kinds).collect(),
        merges,
        alphabet,
        whole_words: splits == [patterns::LLAMA3],
        compose: splits == [patterns::QWEN2],
        splits: splits.iter().map(|&pattern| pattern.to_owned()).collect(),
    })
}

/// SentencePiece lists no merges: any two tokens that spell a third may join, the best score first.
fn merges_by_score(texts: &[String], scores: Vec<f32>) -> Vec<(String, String)> {
    let known: HashSet<&str> = texts.iter().map(String::as_str).collect();
    let mut ranked: Vec<_> = texts.iter().zip(scores).collect();
    ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    (ranked.into_iter().flat_map(|(text, _)| text.char_indices().skip(1).map(|(at, _)| text.split_at(at))))
        .filter(|(left, right)| known.contains(left) && known.contains(right))
        .map(|(left, right)| (left.to_owned(), right.to_owned()))
        .collect()
}
