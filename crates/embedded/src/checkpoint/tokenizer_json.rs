//! `tokenizer.json`, as far as Llama and Qwen models use it. Any other step is refused, not skipped.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use crate::error::{Context, Result};
use crate::tokenizer::{Alphabet, Kind, LeadingSpace, Token, Vocabulary, patterns};

#[derive(Deserialize)]
struct TokenizerFile {
    #[serde(default)]
    added_tokens: Vec<Added>,
    #[serde(default)]
    normalizer: Value,
    #[serde(default)]
    pre_tokenizer: Value,
    model: Bpe,
}

#[derive(Deserialize)]
struct Added {
    id: Token,
    content: String,
    special: bool,
}

#[derive(Deserialize)]
struct Bpe {
    vocab: HashMap<String, Token>,
    /// Each is `"a b"` or `["a", "b"]`.
    merges: Vec<Value>,
    #[serde(default)]
    ignore_merges: bool,
}

pub fn read(path: &Path, most_tokens: usize) -> Result<Vocabulary> {
    let file: TokenizerFile = super::safetensors::json(path)?;
    let ordinary = file.model.vocab.into_iter().map(|(text, id)| (id, text, Kind::Ordinary));
    let added = (file.added_tokens.into_iter())
        .map(|token| (token.id, token.content, if token.special { Kind::Control } else { Kind::Added }));
    let mut pieces = Vec::new();
    for (id, text, kind) in ordinary.chain(added) {
        let id = id as usize;
        if id >= most_tokens {
            return Err(format!("token {id} is past the {most_tokens} that config.json gives")).at(path);
        }
        pieces.resize(pieces.len().max(id + 1), (String::new(), Kind::Control));
        pieces[id] = (text, kind);
    }
    let pair = |merge: &Value| {
        let (left, right) = match merge {
            Value::String(both) => both.split_once(' ')?,
            _ => (merge[0].as_str()?, merge[1].as_str()?),
        };
        Some((left.to_owned(), right.to_owned()))
    };
    let merges = file.model.merges.iter().map(pair).collect::<Option<_>>().ok_or("a merge is not a pair");
    let mut vocabulary = Vocabulary {
        pieces,
        merges: merges.at(path)?,
        whole_words: file.model.ignore_merges,
        alphabet: Alphabet::Characters(LeadingSpace::Never),
        compose: false,
        splits: Vec::new(),
    };
    for step in [&file.normalizer, &file.pre_tokenizer] {
        add_step(&mut vocabulary, step).at(path)?;
    }
    Ok(vocabulary)
}

fn add_step(vocabulary: &mut Vocabulary, step: &Value) -> std::result::Result<(), String> {
    let Some(kind) = step["type"].as_str() else { return Ok(()) };
    match (kind, step["pattern"]["Regex"].as_str()) {
        ("Sequence", _) => {
            let steps = step["normalizers"].as_array().or(step["pretokenizers"].as_array());
            steps.into_iter().flatten().try_for_each(|step| add_step(vocabulary, step))?;
        }
        ("NFC", _) => vocabulary.compose = true,
        ("Digits", _) if step["individual_digits"] == true => vocabulary.splits.push(patterns::DIGIT.into()),
        ("Split", Some(pattern)) if step["behavior"] == "Isolated" => vocabulary.splits.push(pattern.into()),
        ("ByteLevel", _) if step["add_prefix_space"] != true => {
            vocabulary.alphabet = Alphabet::Bytes;
            vocabulary.splits.extend((step["use_regex"] != false).then(|| patterns::GPT2.into()));
        }
        ("Prepend", _) if step["prepend"] == "▁" => {
            vocabulary.alphabet = Alphabet::Characters(LeadingSpace::Always)
        }
        ("Replace", _) if step["pattern"]["String"] == " " && step["content"] == "▁" => {}
        ("Metaspace", _) if step["split"] == false && step["prepend_scheme"] == "first" => {
            vocabulary.alphabet = Alphabet::Characters(LeadingSpace::First);
        }
        ("Metaspace", _) if step["split"] == false && step["prepend_scheme"] == "always" => {
            vocabulary.alphabet = Alphabet::Characters(LeadingSpace::IfMissing);
        }
        _ => return Err(format!("the step {step} is not supported")),
    }
    Ok(())
}
