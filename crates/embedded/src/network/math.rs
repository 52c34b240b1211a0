//! Arithmetic on activations, written so that the compiler vectorises it.

/// Adding this to a small float leaves the nearest integer in the low bits.
pub const ROUNDER: f32 = 12_582_912.0;

/// `e^x`, within four parts in a million. The standard library's is a call, which stops vectorisation.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let x = x.clamp(-87.0, 87.0);
    let twos = x * std::f32::consts::LOG2_E + ROUNDER;
    let rest = x - (twos - ROUNDER) * std::f32::consts::LN_2;
    let series = 1.0 + rest * (1.0 + rest * (0.5 + rest * (1.0 / 6.0 + rest * (1.0 / 24.0 + rest / 120.0))));
    f32::from_bits(series.to_bits().wrapping_add(twos.to_bits() << 23))
}

/// Scales each row to a root mean square of one, then by `weights`.
pub fn normalise(rows: &mut [f32], weights: &[f32], epsilon: f32) {
    for row in rows.chunks_exact_mut(weights.len()) {
        let mean_square = row.iter().map(|value| value * value).sum::<f32>() / row.len() as f32;
        let scale = (mean_square + epsilon).sqrt().recip();
        row.iter_mut().zip(weights).for_each(|(value, weight)| *value *= scale * weight);
    }
}

pub fn add(values: &mut [f32], others: &[f32]) {
    values.iter_mut().zip(others).for_each(|(value, other)| *value += other);
}

/// SwiGLU.
pub fn gate(values: &mut [f32], gates: &[f32]) {
    values.iter_mut().zip(gates).for_each(|(value, gate)| *value *= gate / (1.0 + exp(-gate)));
}

/// Turns `[part][token][width]` into `[token][part][width]`, with each token's row cut to `length`.
pub fn by_token(parts: &[f32], tokens: usize, width: usize, length: usize) -> Vec<f32> {
    let mut rows = Vec::with_capacity(parts.len());
    for token in 0..tokens {
        for part in parts.chunks_exact(tokens * width) {
            rows.extend_from_slice(&part[token * width..][..width]);
        }
        rows.truncate((token + 1) * length);
    }
    rows
}
