//! From logits to a token.

use serde_json::Value;

use crate::tokenizer::Token;

#[derive(Clone, Copy)]
pub struct Sampling {
    /// Zero takes the likeliest token.
    pub temperature: f32,
    /// Zero means all.
    pub top_k: usize,
    pub top_p: f32,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 0.0, top_k: 50, top_p: 1.0 }
    }
}

impl Sampling {
    /// From a model's files, where any of these may be null.
    pub fn advised(temperature: &Value, top_k: &Value, top_p: &Value) -> Self {
        Self {
            temperature: temperature.as_f64().unwrap_or(1.0) as f32,
            top_k: top_k.as_u64().map_or(Self::default().top_k, |count| count as usize),
            top_p: top_p.as_f64().unwrap_or(1.0) as f32,
        }
    }

    /// Picks among the tokens whose logit is finite, if there are any.
    pub fn pick(self, logits: &[f32], random: &mut fastrand::Rng) -> Option<Token> {
        let candidates = (0..).zip(logits.iter().copied()).filter(|(_, logit)| logit.is_finite());
        let likelier_first = |a: &(Token, f32), b: &(Token, f32)| b.1.total_cmp(&a.1);
        if self.temperature <= 0.0 {
            return candidates.min_by(likelier_first).map(|(token, _)| token);
        }
        let mut candidates: Vec<_> = candidates.collect();
        if (1..candidates.len()).contains(&self.top_k) {
            candidates.select_nth_unstable_by(self.top_k, likelier_first);
            candidates.truncate(self.top_k);
        }
        candidates.sort_unstable_by(likelier_first);

        let (highest, mut total) = (candidates.first()?.1, 0.0);
        let mut running_totals = Vec::with_capacity(candidates.len());
        for (_, logit) in &candidates {
            total += ((logit - highest) / self.temperature).exp();
            running_totals.push(total);
        }
        let reaching =
            |mass: f32| running_totals.partition_point(|&sum| sum < mass).min(candidates.len() - 1);
        let nucleus = running_totals[reaching(self.top_p * total)];
        Some(candidates[reaching(random.f32() * nucleus)].0)
    }
}
