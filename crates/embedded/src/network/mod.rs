//! The transformer. Llama, Qwen2 and Qwen3 differ only in which optional tensors they have.

mod attention;
mod kernels;
mod math;
mod weights;

use std::path::Path;

use rayon::prelude::*;

use self::attention::Head;
use self::weights::{Input, Layout, Matrix, Weights};
use crate::checkpoint::{Checkpoint, Shape};
use crate::error::{Result, unusable};
use crate::job::Job;
use crate::tokenizer::Token;

/// How many tokens of a prompt pass through the weights together.
const BATCH: usize = 64;

struct Linear {
    matrix: Matrix,
    bias: Option<Vec<f32>>,
}

struct Layer {
    attention_norm: Vec<f32>,
    query: Linear,
    key: Linear,
    value: Linear,
    query_norm: Option<Vec<f32>>,
    key_norm: Option<Vec<f32>>,
    output: Linear,
    feed_norm: Vec<f32>,
    gate: Linear,
    up: Linear,
    down: Linear,
}

pub struct Network {
    shape: Shape,
    weights: Weights,
    embedding: Matrix,
    layers: Vec<Layer>,
    norm: Vec<f32>,
    unembedding: Matrix,
}

/// The tokens that the network last read, and what each layer made of them.
pub struct Memory {
    tokens: Vec<Token>,
    layers: Vec<Vec<Head>>,
}

impl Memory {
    pub fn len(&self) -> usize {
        self.tokens.len()
    }

    /// Forgets all but what `prompt` starts with, and says how much that is. The prompt's last token is
    /// always left to read, since reading it gives the first logits.
    pub fn rewind_for(&mut self, prompt: &[Token]) -> usize {
        let shared = self.tokens.iter().zip(prompt).take_while(|(old, new)| old == new).count();
        self.tokens.truncate(shared.min(prompt.len().saturating_sub(1)));
        self.tokens.len()
    }
}

impl Network {
    /// Loads `checkpoint`, keeping its quantised matrices in the file `prepared`.
    pub fn load(checkpoint: &Checkpoint, prepared: &Path, job: &Job) -> Result<Self> {
        let shape = checkpoint.shape.clone();
        let Shape { vocabulary, width, feed_width, heads, key_heads, head_size, .. } = shape;
        let mut layout = Layout::default();
        let mut linear = |name: &str, rows, columns| {
            let tensor = checkpoint.tensor(&format!("{name}.weight"), &[rows, columns])?;
            if columns % kernels::BLOCK != 0 {
                return Err(unusable(format!("{name} has {columns} columns, not a multiple of 32")));
            }
            let bias = checkpoint.optional_vector(&format!("{name}.bias"), rows)?;
            Ok(Linear { matrix: layout.add(tensor, rows, columns), bias })
        };
        let embedding = linear("token_embd", vocabulary, width)?.matrix;
        let mut layers = Vec::new();
        for index in 0..shape.layers {
            let name = |part| format!("blk.{index}.{part}");
            layers.push(Layer {
                attention_norm: checkpoint.vector(&name("attn_norm.weight"), width)?,
                query: linear(&name("attn_q"), heads * head_size, width)?,
                key: linear(&name("attn_k"), key_heads * head_size, width)?,
                value: linear(&name("attn_v"), key_heads * head_size, width)?,
                query_norm: checkpoint.optional_vector(&name("attn_q_norm.weight"), head_size)?,
                key_norm: checkpoint.optional_vector(&name("attn_k_norm.weight"), head_size)?,
                output: linear(&name("attn_output"), width, heads * head_size)?,
                feed_norm: checkpoint.vector(&name("ffn_norm.weight"), width)?,
                gate: linear(&name("ffn_gate"), feed_width, width)?,
                up: linear(&name("ffn_up"), feed_width, width)?,
                down: linear(&name("ffn_down"), width, feed_width)?,
            });
        }
        let unembedding =
            if shape.tied { embedding.clone() } else { linear("output", vocabulary, width)?.matrix };
        let norm = checkpoint.vector("output_norm.weight", width)?;
        let weights = Weights::open(&layout, prepared, job)?;
        Ok(Self { shape, weights, embedding, layers, norm, unembedding })
    }

    pub fn empty_memory(&self) -> Memory {
        let heads = |_| (0..self.shape.key_heads).map(|_| Head::new(self.shape.head_size)).collect();
        Memory { tokens: Vec::new(), layers: self.layers.iter().map(heads).collect() }
    }

    /// Reads `tokens`, at least one, after those in `memory`. Gives the logits of the token that follows.
    pub fn read(&self, tokens: &[Token], memory: &mut Memory, job: &Job) -> Result<Vec<f32>> {
        let mut state = Vec::new();
        for batch in tokens.chunks(BATCH) {
            state.clear();
            state.extend(batch.iter().flat_map(|&token| self.weights.row(&self.embedding, token as usize)));
            let start = memory.len();
            let turns = self.turns(start, batch.len());
            for (layer, heads) in self.layers.iter().zip(&mut memory.layers) {
                job.check()?;
                self.attend(layer, heads, start, &turns, &mut state);
                self.feed_forward(layer, &mut state);
            }
            memory.tokens.extend(batch);
        }
        let last = &state[state.len() - self.shape.width..];
        Ok(self.weights.multiply(&self.unembedding, &self.normalised(last, &self.norm)))
    }

    fn attend(&self, layer: &Layer, heads: &mut [Head], start: usize, turns: &[Turn], state: &mut [f32]) {
        let Shape { head_size: size, heads: query_heads, key_heads, width, .. } = self.shape;
        let tokens = state.len() / width;
        let input = self.normalised(state, &layer.attention_norm);
        let queries = self.rotated(self.apply(&layer.query, &input), layer.query_norm.as_deref(), turns);
        let keys = self.rotated(self.apply(&layer.key, &input), layer.key_norm.as_deref(), turns);
        let values = self.apply(&layer.value, &input);
        for (index, (key, value)) in keys.chunks_exact(size).zip(values.chunks_exact(size)).enumerate() {
            heads[index % key_heads].write(start + index / key_heads, key, value);
        }

        let mut mixed = vec![0.0; queries.len()];
        mixed.par_chunks_mut(size).enumerate().for_each_init(Vec::new, |scores, (index, output)| {
            let (head, token) = (index / tokens, index % tokens);
            let query = &queries[(token * query_heads + head) * size..][..size];
            heads[head / (query_heads / key_heads)].attend(query, start + token + 1, scores, output);
        });
        let mixed = math::by_token(&mixed, tokens, size, query_heads * size);
        math::add(state, &self.apply(&layer.output, &Input::new(&mixed, tokens)));
    }

    fn feed_forward(&self, layer: &Layer, state: &mut [f32]) {
        let input = self.normalised(state, &layer.feed_norm);
        let mut hidden = self.apply(&layer.up, &input);
        math::gate(&mut hidden, &self.apply(&layer.gate, &input));
        let hidden = Input::new(&hidden, state.len() / self.shape.width);
        math::add(state, &self.apply(&layer.down, &hidden));
    }

    fn apply(&self, linear: &Linear, input: &Input) -> Vec<f32> {
        let mut rows = self.weights.multiply(&linear.matrix, input);
        if let Some(bias) = &linear.bias {
            rows.chunks_exact_mut(bias.len()).for_each(|row| math::add(row, bias));
        }
        rows
    }

    fn normalised(&self, state: &[f32], weights: &[f32]) -> Input {
        let mut rows = state.to_vec();
        math::normalise(&mut rows, weights, self.shape.epsilon);
        Input::new(&rows, rows.len() / weights.len())
    }

    fn turns(&self, start: usize, tokens: usize) -> Vec<Turn> {
        let turn =
            |position| self.shape.frequencies.iter().map(move |rate| (position as f32 * rate).sin_cos());
        (start..start + tokens).map(|position| turn(position).collect()).collect()
    }

    /// The rotary position embedding, after the norm that Qwen3 puts on each head.
    fn rotated(&self, mut rows: Vec<f32>, norm: Option<&[f32]>, turns: &[Turn]) -> Vec<f32> {
        if let Some(weights) = norm {
            math::normalise(&mut rows, weights, self.shape.epsilon);
        }
        let (size, row_length) = (self.shape.head_size, rows.len() / turns.len());
        let (step, gap) = if self.shape.adjacent_pairs { (2, 1) } else { (1, size / 2) };
        for (row, turn) in rows.chunks_exact_mut(row_length).zip(turns) {
            for head in row.chunks_exact_mut(size) {
                for (pair, (sin, cos)) in turn.iter().enumerate() {
                    let (x, y) = (head[pair * step], head[pair * step + gap]);
                    (head[pair * step], head[pair * step + gap]) = (x * cos - y * sin, x * sin + y * cos);
                }
            }
        }
        rows
    }
}

/// The sine and cosine by which one position rotates each pair of a head's dimensions.
type Turn = Vec<(f32, f32)>;
