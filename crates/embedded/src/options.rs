//! The model settings that mean something in-process.

use mm_model::Settings;
use serde::Deserialize;

use crate::error::{Result, unusable};
use crate::sampler::Sampling;

/// Bounds a model that repeats itself for ever.
const MAX_TOKENS: u64 = 4096;
/// Bounds the memory of a model that was trained on more.
const CONTEXT: usize = 32_768;

#[derive(Clone, Copy)]
pub struct Options {
    pub max_tokens: usize,
    pub context: Option<u64>,
    temperature: Option<f64>,
    pub extra: Extra,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Extra {
    top_k: Option<usize>,
    top_p: Option<f32>,
    pub seed: Option<u64>,
    pub enable_thinking: Option<bool>,
}

impl Options {
    pub fn new(settings: &Settings) -> Result<Self> {
        let extra = Extra::deserialize(&settings.extra)
            .map_err(|cause| unusable(format!("the embedded model's `extra`: {cause}")))?;
        if extra.top_p.is_some_and(|share| !(0.0..=1.0).contains(&share)) {
            return Err(unusable("the embedded model's `extra`: top_p must be from 0 to 1"));
        }
        let max_tokens = settings.max_tokens.unwrap_or(MAX_TOKENS) as usize;
        Ok(Self { max_tokens, context: settings.context, temperature: settings.temperature, extra })
    }

    /// The context to use with a model that was trained on `trained` tokens.
    pub fn context_within(&self, trained: usize) -> usize {
        self.context.map_or(CONTEXT, |tokens| tokens as usize).min(trained)
    }

    pub fn sampling_over(&self, advised: Sampling) -> Sampling {
        Sampling {
            temperature: self.temperature.map_or(advised.temperature, |temperature| temperature as f32),
            top_k: self.extra.top_k.unwrap_or(advised.top_k),
            top_p: self.extra.top_p.unwrap_or(advised.top_p),
        }
    }
}
