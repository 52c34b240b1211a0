//! The inner loop of a matrix product, once for each instruction set. The CPU is asked at run time, so a
//! binary built for the baseline loses nothing.

use bytemuck::{Pod, Zeroable};

/// How many neighbouring values share one scale.
pub const BLOCK: usize = 32;
/// How many rows of a matrix are multiplied together.
pub const PANEL: usize = 16;

/// [`PANEL`] rows by [`BLOCK`] columns of weights. Each group holds four columns of every row, so that one
/// dot-product instruction advances all the rows and no sum runs across a vector.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Tile {
    pub scales: [f32; PANEL],
    pub groups: [[[i8; 4]; PANEL]; BLOCK / 4],
}

/// [`BLOCK`] values at 8 bits.
#[derive(Clone, Copy)]
pub struct Block {
    pub groups: [[i8; 4]; BLOCK / 4],
    pub scale: f32,
    /// Cancels the 128 that VNNI needs added to each weight.
    #[cfg(target_arch = "x86_64")]
    correction: i32,
}

impl Block {
    pub fn quantise(values: &[f32; BLOCK]) -> Self {
        let largest = values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest));
        let scale = f32::from_bits(largest) / 127.0;
        let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
        let quants = values.map(|value| (value * inverse + super::math::ROUNDER).to_bits() as i8);
        Self {
            groups: bytemuck::cast(quants),
            scale,
            #[cfg(target_arch = "x86_64")]
            correction: -128 * quants.iter().map(|&quant| i32::from(quant)).sum::<i32>(),
        }
    }
}

type Sums = [f32; PANEL];

/// A way to multiply that this CPU supports.
#[derive(Clone, Copy)]
pub struct Kernel(unsafe fn(&[Tile], &[Block], &mut [Sums]));

impl Kernel {
    pub fn fastest() -> Self {
        Self::accelerated().next().unwrap_or(Self(portable))
    }

    fn accelerated() -> impl Iterator<Item = Self> {
        let kernels: &[(bool, Self)] = &[
            #[cfg(target_arch = "x86_64")]
            (is_x86_feature_detected!("avx512vnni"), Self(x86::vnni)),
            #[cfg(target_arch = "x86_64")]
            (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"), Self(x86::avx2)),
            #[cfg(target_arch = "aarch64")]
            (std::arch::is_aarch64_feature_detected!("dotprod"), Self(arm::dotprod)),
        ];
        let supported = kernels.iter().filter_map(|&(supported, kernel)| supported.then_some(kernel));
        supported.collect::<Vec<_>>().into_iter()
    }

    /// Adds `panel` times each token to that token's `sums`. `inputs` has, for each tile, a block per token.
    pub fn multiply(self, panel: &[Tile], inputs: &[Block], sums: &mut [Sums]) {
        // SAFETY: a `Kernel` is made only after its instructions were detected.
        unsafe { self.0(panel, inputs, sums) }
    }
}

fn portable(panel: &[Tile], inputs: &[Block], sums: &mut [Sums]) {
    for (tile, blocks) in panel.iter().zip(inputs.chunks_exact(sums.len())) {
        for (block, sums) in blocks.iter().zip(&mut *sums) {
            let mut dots = [[0; 4]; PANEL];
            for (rows, input) in tile.groups.iter().zip(&block.groups) {
                for (dot, row) in dots.iter_mut().zip(rows) {
                    for column in 0..4 {
                        dot[column] += i32::from(row[column]) * i32::from(input[column]);
                    }
                }
            }
            for ((sum, dot), scale) in sums.iter_mut().zip(dots).zip(tile.scales) {
                *sum += dot.iter().sum::<i32>() as f32 * (scale * block.scale);
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Block, Sums, Tile};

    #[target_feature(enable = "avx512f,avx512vnni")]
    pub fn vnni(panel: &[Tile], inputs: &[Block], sums: &mut [Sums]) {
        for (tile, blocks) in panel.iter().zip(inputs.chunks_exact(sums.len())) {
            let mut groups: [__m512i; 8] = cast(tile.groups);
            let scales: __m512 = cast(tile.scales);
            for group in &mut groups {
                *group = _mm512_xor_si512(*group, _mm512_set1_epi8(i8::MIN));
            }
            for (block, sums) in blocks.iter().zip(&mut *sums) {
                let mut dots = _mm512_set1_epi32(block.correction);
                for (&rows, &input) in groups.iter().zip(&block.groups) {
                    dots = _mm512_dpbusd_epi32(dots, rows, _mm512_set1_epi32(cast(input)));
                }
                let scales = _mm512_mul_ps(scales, _mm512_set1_ps(block.scale));
                *sums = cast(_mm512_fmadd_ps(_mm512_cvtepi32_ps(dots), scales, cast(*sums)));
            }
        }
    }

    #[target_feature(enable = "avx2,fma")]
    pub fn avx2(panel: &[Tile], inputs: &[Block], sums: &mut [Sums]) {
        for (tile, blocks) in panel.iter().zip(inputs.chunks_exact(sums.len())) {
            let groups: [[__m256i; 2]; 8] = cast(tile.groups);
            let scales: [__m256; 2] = cast(tile.scales);
            for (block, sums) in blocks.iter().zip(&mut *sums) {
                let mut halves: [__m256; 2] = cast(*sums);
                for (half, sum) in halves.iter_mut().enumerate() {
                    let mut dots = _mm256_setzero_si256();
                    for (rows, &input) in groups.iter().zip(&block.groups) {
                        // One factor must be unsigned, so the weight's sign moves to the input.
                        let input = _mm256_sign_epi8(_mm256_set1_epi32(cast(input)), rows[half]);
                        let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(rows[half]), input);
                        dots = _mm256_add_epi32(dots, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
                    }
                    let scales = _mm256_mul_ps(scales[half], _mm256_set1_ps(block.scale));
                    *sum = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scales, *sum);
                }
                *sums = cast(halves);
            }
        }
    }
}

#[cfg(target_arch = "aarch64")]
mod arm {
    use std::arch::aarch64::*;
    use std::arch::asm;

    use bytemuck::cast;

    use super::{Block, Sums, Tile};

    #[target_feature(enable = "dotprod")]
    pub fn dotprod(panel: &[Tile], inputs: &[Block], sums: &mut [Sums]) {
        for (tile, blocks) in panel.iter().zip(inputs.chunks_exact(sums.len())) {
            let scales: [float32x4_t; 4] = cast(tile.scales);
            for (block, sums) in blocks.iter().zip(&mut *sums) {
                let mut dots = [vdupq_n_s32(0); 4];
                for (&rows, &input) in tile.groups.iter().zip(&block.groups) {
                    let input = vdupq_n_s32(cast(input));
                    for (dot, rows) in dots.iter_mut().zip(cast::<_, [int8x16_t; 4]>(rows)) {
                        // SAFETY: touches only these registers. The intrinsic is not yet stable.
                        unsafe {
                            asm!(
                                "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                                inout(vreg) *dot, in(vreg) rows, in(vreg) input,
                                options(pure, nomem, nostack),
                            );
                        }
                    }
                }
                let mut quarters: [float32x4_t; 4] = cast(*sums);
                for ((sum, dot), scales) in quarters.iter_mut().zip(dots).zip(scales) {
                    *sum = vfmaq_f32(*sum, vcvtq_f32_s32(dot), vmulq_n_f32(scales, block.scale));
                }
                *sums = cast(quarters);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    /// A run of `mm` reaches only the fastest kernel.
    #[test]
    fn every_kernel_of_this_cpu_multiplies_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut quant = || [-127, 127, random.i8(-127..)][random.usize(..3)];
        let panel: [Tile; 2] = from_fn(|_| Tile {
            scales: from_fn(|row| (1 + row % 3) as f32),
            groups: from_fn(|_| from_fn(|_| from_fn(|_| quant()))),
        });
        let values: [[f32; BLOCK]; 6] = from_fn(|_| from_fn(|_| 2.0 * f32::from(quant())));
        let product = |token: usize, row: usize, column: usize| {
            let (tile, at) = (column / BLOCK, column % BLOCK);
            let weight = panel[tile].scales[row] * f32::from(panel[tile].groups[at / 4][row][at % 4]);
            weight * values[tile * 3 + token][at]
        };
        let expected: [Sums; 3] =
            from_fn(|token| from_fn(|row| (0..2 * BLOCK).map(|column| product(token, row, column)).sum()));
        for kernel in Kernel::accelerated().chain([Kernel(portable)]) {
            let mut sums = [[0.0; PANEL]; 3];
            kernel.multiply(&panel, &values.map(|block| Block::quantise(&block)), &mut sums);
            assert_eq!(sums, expected);
        }
    }
}
