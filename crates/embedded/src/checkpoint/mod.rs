//! A model's files, read into one form whatever their format. Tensors go by their GGUF names.

mod encoding;
mod gguf;
mod gguf_file;
pub mod safetensors;
mod tokenizer_json;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use self::encoding::Encoding;
use crate::error::{Context, Result, unusable};
use crate::sampler::Sampling;
use crate::tokenizer::{Token, Vocabulary};

pub struct Checkpoint {
    pub shape: Shape,
    pub vocabulary: Vocabulary,
    pub chat: ChatFormat,
    /// What the model's makers advise.
    pub sampling: Sampling,
    tensors: HashMap<String, Tensor>,
}

/// The network's dimensions.
#[derive(Clone)]
pub struct Shape {
    pub vocabulary: usize,
    pub context: usize,
    pub layers: usize,
    pub width: usize,
    pub feed_width: usize,
    pub heads: usize,
    pub key_heads: usize,
    pub head_size: usize,
    pub epsilon: f32,
    /// Radians per position, for each pair of a head's dimensions.
    pub frequencies: Vec<f32>,
    /// Whether a pair's dimensions are neighbours, as in a Llama GGUF, or half a head apart.
    pub adjacent_pairs: bool,
    /// Whether the embedding also gives the logits.
    pub tied: bool,
}

/// How a conversation is written for this model.
pub struct ChatFormat {
    /// In Jinja.
    pub template: Option<String>,
    pub bos: String,
    pub eos: String,
    /// The tokens, besides `eos`, that end a reply.
    pub stops: Vec<Token>,
}

#[derive(Clone)]
pub struct Tensor {
    pub file: PathBuf,
    pub offset: u64,
    /// Outermost first.
    pub shape: Vec<usize>,
    pub encoding: Encoding,
}

impl Tensor {
    pub fn bytes(&self) -> u64 {
        let (numbers, bytes) = self.encoding.block();
        let count = self.shape.iter().fold(1u64, |count, &size| count.saturating_mul(size as u64));
        (count / numbers as u64).saturating_mul(bytes as u64)
    }

    /// The file, at the tensor's first byte.
    pub fn open(&self) -> Result<File> {
        let mut file = File::open(&self.file).at(&self.file)?;
        file.seek(SeekFrom::Start(self.offset)).at(&self.file)?;
        Ok(file)
    }
}

impl Checkpoint {
    /// Reads all but the numbers. `weights` is one GGUF file, or the safetensors files of `folder`.
    pub fn read(folder: &Path, weights: &[PathBuf]) -> Result<Self> {
        let checkpoint = match weights {
            [file] if file.extension().is_some_and(|ending| ending == "gguf") => gguf::read(file)?,
            _ => safetensors::read(folder, weights)?,
        };
        let Shape { vocabulary, heads, key_heads, head_size, .. } = checkpoint.shape;
        if heads.checked_rem(key_heads) != Some(0) || head_size % 2 != 0 || heads > 1 << 16 {
            return Err(unusable(format!(
                "{heads} heads of size {head_size} cannot share {key_heads} key heads"
            )));
        }
        let tokens = checkpoint.vocabulary.pieces.len();
        if tokens > vocabulary {
            return Err(unusable(format!(
                "the tokenizer has {tokens} tokens, but the weights only {vocabulary}"
            )));
        }
        Ok(checkpoint)
    }

    pub fn tensor(&self, name: &str, shape: &[usize]) -> Result<&Tensor> {
        let tensor = self.tensors.get(name).ok_or_else(|| unusable(format!("the weights lack {name}")))?;
        let whole_blocks = shape.last().is_some_and(|size| size % tensor.encoding.block().0 == 0);
        if tensor.shape != shape || shape.contains(&0) || !whole_blocks {
            return Err(format!("{name} has the shape {:?}, expected {shape:?}", tensor.shape))
                .at(&tensor.file);
        }
        if tensor.offset.saturating_add(tensor.bytes()) > fs::metadata(&tensor.file).at(&tensor.file)?.len() {
            return Err(format!("the file is cut short, in {name}")).at(&tensor.file);
        }
        Ok(tensor)
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        let tensor = self.tensor(name, &[length])?;
        let mut bytes = vec![0; tensor.bytes() as usize];
        tensor.open()?.read_exact(&mut bytes).at(&tensor.file)?;
        Ok(tensor.encoding.decode(&bytes))
    }

    pub fn optional_vector(&self, name: &str, length: usize) -> Result<Option<Vec<f32>>> {
        self.tensors.contains_key(name).then(|| self.vector(name, length)).transpose()
    }
}

fn check_architecture(name: &str) -> Result<()> {
    match name {
        "llama" | "qwen2" | "qwen3" => Ok(()),
        _ => Err(unusable(format!("the architecture {name:?} is not supported; llama, qwen2 and qwen3 are"))),
    }
}

/// The rotary embedding's frequencies, before any scaling.
fn frequencies(base: f32, head_size: usize) -> Result<Vec<f32>> {
    if !(2..=1024).contains(&head_size) {
        return Err(unusable(format!("a head size of {head_size} is not supported")));
    }
    Ok((0..head_size / 2).map(|pair| base.powf(-2.0 * pair as f32 / head_size as f32)).collect())
}
