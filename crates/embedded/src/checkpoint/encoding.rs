//! The ways that files store numbers.

/// The quantised ones are GGML's, under its names.
#[derive(Clone, Copy, Debug)]
pub enum Encoding {
    F32,
    F16,
    Bf16,
    Q4_0,
    Q4_1,
    Q5_0,
    Q5_1,
    Q8_0,
    Q4K,
    Q5K,
    Q6K,
}

impl Encoding {
    /// How many numbers a block holds, and in how many bytes.
    pub fn block(self) -> (usize, usize) {
        match self {
            Self::F32 => (1, 4),
            Self::F16 | Self::Bf16 => (1, 2),
            Self::Q4_0 => (32, 18),
            Self::Q4_1 => (32, 20),
            Self::Q5_0 => (32, 22),
            Self::Q5_1 => (32, 24),
            Self::Q8_0 => (32, 34),
            Self::Q4K => (256, 144),
            Self::Q5K => (256, 176),
            Self::Q6K => (256, 210),
        }
    }

    pub fn decode(self, bytes: &[u8]) -> Vec<f32> {
        let blocks = bytes.chunks_exact(self.block().1);
        let pairs = bytes.as_chunks::<2>().0.iter();
        match self {
            Self::F32 => bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number)).collect(),
            Self::F16 => pairs.map(|number| half(number)).collect(),
            Self::Bf16 => pairs.map(|&[low, high]| f32::from_le_bytes([0, 0, low, high])).collect(),
            Self::Q4_0 => blocks.flat_map(|b| small(half(b), -8.0 * half(b), &[0; 4], &b[2..])).collect(),
            Self::Q4_1 => blocks.flat_map(|b| small(half(b), half(&b[2..]), &[0; 4], &b[4..])).collect(),
            Self::Q5_0 => blocks.flat_map(|b| small(half(b), -16.0 * half(b), &b[2..], &b[6..])).collect(),
            Self::Q5_1 => blocks.flat_map(|b| small(half(b), half(&b[2..]), &b[4..], &b[8..])).collect(),
            Self::Q8_0 => blocks.flat_map(eight_bits).collect(),
            Self::Q4K => blocks.flat_map(|b| large(b, &[0; 32], &b[16..])).collect(),
            Self::Q5K => blocks.flat_map(|b| large(b, &b[16..], &b[48..])).collect(),
            Self::Q6K => blocks.flat_map(six_bits).collect(),
        }
    }
}

/// The finite IEEE half-precision number that `bytes` starts with.
fn half(bytes: &[u8]) -> f32 {
    /// Two to the difference between the formats' exponent biases.
    const REBIAS: f32 = (1u128 << 112) as f32;
    let bits = u32::from(u16::from_le_bytes([bytes[0], bytes[1]]));
    f32::from_bits((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * REBIAS
}

fn eight_bits(block: &[u8]) -> [f32; 32] {
    let scale = half(block);
    std::array::from_fn(|at| scale * f32::from(block[2 + at] as i8))
}

/// 32 numbers of four or five bits, with one scale and offset.
fn small(scale: f32, offset: f32, fifths: &[u8], nibbles: &[u8]) -> [f32; 32] {
    std::array::from_fn(|at| {
        let low = nibbles[at % 16] >> (at / 16 * 4) & 15;
        let high = fifths[at / 8] >> (at % 8) & 1;
        scale * f32::from(high << 4 | low) + offset
    })
}

/// Eight runs of 32 numbers of four or five bits. Each run has a six-bit scale and offset.
fn large(block: &[u8], fifths: &[u8], nibbles: &[u8]) -> [f32; 256] {
    let packed = &block[4..16];
    let runs: [_; 8] = std::array::from_fn(|run| {
        let (scale, offset) = match run {
            0..4 => (packed[run] & 63, packed[run + 4] & 63),
            _ => (
                packed[run - 4] >> 6 << 4 | packed[run + 4] & 15,
                packed[run] >> 6 << 4 | packed[run + 4] >> 4,
            ),
        };
        (half(block) * f32::from(scale), half(&block[2..]) * f32::from(offset))
    });
    std::array::from_fn(|at| {
        let (run, lane) = (at / 32, at % 32);
        let low = nibbles[run / 2 * 32 + lane] >> (run % 2 * 4) & 15;
        let high = fifths[lane] >> run & 1;
        runs[run].0 * f32::from(high << 4 | low) - runs[run].1
    })
}

fn six_bits(block: &[u8]) -> [f32; 256] {
    let scale = half(&block[208..]);
    std::array::from_fn(|at| {
        let (side, run) = (at / 128, at % 128 / 32);
        let low = block[side * 64 + at % 64] >> (run / 2 * 4) & 15;
        let high = block[128 + side * 32 + at % 32] >> (run * 2) & 3;
        scale * f32::from(block[192 + at / 16] as i8) * (f32::from(high << 4 | low) - 32.0)
    })
}

#[cfg(test)]
mod tests {
    use super::Encoding::*;

    /// The sums are of what `dequantize`, in the Python package `gguf`, makes of the same bytes.
    #[test]
    fn blocks_decode_as_in_llama_cpp() {
        let sums = [
            (F16, 2144.1587),
            (Bf16, 617.034),
            (Q4_0, -1503.9345),
            (Q4_1, -11742.475),
            (Q5_0, 1019.1368),
            (Q5_1, 25695.75),
            (Q8_0, -30535.398),
            (Q4K, 42390.729),
            (Q5K, 164714.61),
            (Q6K, -786293.41),
        ];
        for (encoding, expected) in sums {
            let (numbers, size) = encoding.block();
            // Clearing one bit of each high byte keeps every half-precision number finite.
            let byte = |at: usize| ((at * at * 31 + at * 7 + 3) % 251) as u8 & [0xff, 0xbf][at % 2];
            let values = encoding.decode(&Vec::from_iter((0..256 / numbers * size).map(byte)));
            let sum: f64 = values.iter().zip(1..).map(|(&value, at)| f64::from(value) * f64::from(at)).sum();
            assert!((sum / expected - 1.0).abs() < 1e-6, "{encoding:?} gave {sum}");
        }
    }
}
