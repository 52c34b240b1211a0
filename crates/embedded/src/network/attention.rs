//! The keys and values of past tokens, and attention over them.

use super::math;

/// Keys and values are both kept as rows of this many numbers, so one loop serves both products.
const LANES: usize = 64;

/// In bfloat16, which halves the memory and widens with a shift.
type Row = [u16; LANES];

/// What one key-value head of one layer remembers. Writing a position again replaces it.
pub struct Head {
    /// For each run of [`LANES`] positions, a row per dimension.
    keys: Vec<Row>,
    /// For each run of [`LANES`] dimensions, a row per position.
    values: Vec<Vec<Row>>,
}

impl Head {
    pub fn new(size: usize) -> Self {
        Self { keys: Vec::new(), values: vec![Vec::new(); size.div_ceil(LANES)] }
    }

    pub fn write(&mut self, position: usize, key: &[f32], value: &[f32]) {
        let first = position / LANES * key.len();
        self.keys.resize(first + key.len(), [0; LANES]);
        for (row, &number) in self.keys[first..].iter_mut().zip(key) {
            row[position % LANES] = narrow(number);
        }
        for (rows, numbers) in self.values.iter_mut().zip(value.chunks(LANES)) {
            rows.resize(position + 1, [0; LANES]);
            rows[position].iter_mut().zip(numbers).for_each(|(slot, &number)| *slot = narrow(number));
        }
    }

    /// Mixes the values of the first `length` positions by how well their keys match `query`.
    pub fn attend(&self, query: &[f32], length: usize, scores: &mut Vec<[f32; LANES]>, output: &mut [f32]) {
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx512f")]
            fn avx512(work: impl FnOnce()) {
                work();
            }
            #[target_feature(enable = "avx2")]
            fn avx2(work: impl FnOnce()) {
                work();
            }
            if is_x86_feature_detected!("avx512f") {
                // SAFETY: just detected.
                return unsafe { avx512(|| self.attend_inline(query, length, scores, output)) };
            }
            if is_x86_feature_detected!("avx2") {
                // SAFETY: just detected.
                return unsafe { avx2(|| self.attend_inline(query, length, scores, output)) };
            }
        }
        self.attend_inline(query, length, scores, output);
    }

    /// Inlined, so that it is compiled with its caller's instruction set.
    #[inline(always)]
    fn attend_inline(
        &self,
        query: &[f32],
        length: usize,
        scores: &mut Vec<[f32; LANES]>,
        output: &mut [f32],
    ) {
        scores.clear();
        for keys in self.keys.chunks_exact(query.len()).take(length.div_ceil(LANES)) {
            scores.push(weighted_sum(query, keys));
        }
        scores.as_flattened_mut()[length..].fill(f32::NEG_INFINITY);

        let mut highest = [f32::NEG_INFINITY; LANES];
        for run in scores.iter() {
            for (high, &score) in highest.iter_mut().zip(run) {
                *high = if score > *high { score } else { *high };
            }
        }
        let highest = highest.into_iter().fold(f32::NEG_INFINITY, f32::max);
        let scale = (query.len() as f32).sqrt().recip();
        let mut totals = [0.0; LANES];
        for run in scores.iter_mut() {
            for (total, score) in totals.iter_mut().zip(run) {
                // The floor keeps products clear of subnormal numbers, which are slow.
                *score = math::exp(((*score - highest) * scale).max(-50.0));
                *total += *score;
            }
        }
        let share = totals.iter().sum::<f32>().recip();

        for (rows, output) in self.values.iter().zip(output.chunks_mut(LANES)) {
            let sums = weighted_sum(&scores.as_flattened()[..length], rows);
            output.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = sum * share);
        }
    }
}

#[inline(always)]
fn weighted_sum(weights: &[f32], rows: &[Row]) -> [f32; LANES] {
    let mut sums = [0.0; LANES];
    for (weight, row) in weights.iter().zip(rows) {
        for lane in 0..LANES {
            sums[lane] += weight * f32::from_bits(u32::from(row[lane]) << 16);
        }
    }
    sums
}

fn narrow(number: f32) -> u16 {
    (number.to_bits().wrapping_add(0x8000) >> 16) as u16
}
