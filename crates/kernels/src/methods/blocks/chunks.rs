//! The arithmetic of a dot product with quantised codes.
//!
//! A *chunk* is the codes in half a vector, a word to each lane. The other half has the same chunk of another row. The
//! left operand is rearranged once, so that each of its elements lies in the lane of the code that it meets.

use core::array::from_fn;
use core::hint::black_box;

use fearless_simd::{f32x4, f32x8, f32x16, i8x64, i32x16, prelude::*, u8x32, u8x64, u64x4};

use super::bytes::{LOW_NIBBLES, WORD, pair_sums, round, spacing};
use super::weights::{Bits, Weights};
use crate::simd::WIDTH;

const LANES: usize = 8;
pub(super) const CHUNK_BYTES: usize = LANES * size_of::<i32>();

pub(super) type Lanes = [f32; LANES];
pub(super) type Chunk = [u8; CHUNK_BYTES];

/// A way to multiply the chunks of a row.
pub(super) trait Dot {
    const BITS: Bits;
    /// What the left operand takes for each chunk.
    const VECTORS: usize;

    /// Rearranges whole chunks of the left operand. `zero` is the zero point, if all blocks have the same.
    fn prepare<S: Simd>(
        simd: S,
        values: &[f32],
        block: usize,
        zero: Option<f32>,
        out: &mut [Lanes],
    );

    /// For each lane, the sum of `(code - zero) * factor`.
    fn dot<S: Simd>(simd: S, codes: i32x16<S>, zeros: Zeros<S>, factors: &[Lanes]) -> f32x16<S>;
}

/// The same factors for both rows.
#[inline(always)]
fn twice<S: Simd>(simd: S, factors: &Lanes) -> f32x16<S> {
    let half = f32x8::load_array_ref(simd, factors);
    half.combine(half)
}

/// The zero points of two chunks.
#[derive(Clone, Copy)]
pub(super) enum Zeros<S: Simd> {
    /// The one that [`Dot::prepare`] was given.
    Common(f32x16<S>),
    Own(f32x16<S>),
}

/// Codes of which a word has `CODES`, times floats.
///
/// A code is masked where it lies in its half of the word, which saves a shift. That multiplies it by a power of two,
/// which its factor is divided by.
pub(super) struct Floats<const CODES: usize>;

impl<const CODES: usize> Floats<CODES> {
    const WIDTH: usize = i32::BITS as usize / CODES;

    /// The value of the lowest bit of the code at `place`.
    const fn unit(place: usize) -> i32 {
        1 << (Self::WIDTH * (place % (CODES / 2)))
    }
}

impl<const CODES: usize> Dot for Floats<CODES> {
    const BITS: Bits = if CODES == WORD {
        Bits::Four
    } else {
        Bits::Eight
    };
    const VECTORS: usize = CODES;

    #[inline(always)]
    fn prepare<S: Simd>(_: S, values: &[f32], _: usize, _: Option<f32>, out: &mut [Lanes]) {
        let chunks = values.as_chunks::<CODES>().0.as_chunks::<LANES>().0;
        for (words, out) in chunks.iter().zip(out.as_chunks_mut::<CODES>().0) {
            for (place, out) in out.iter_mut().enumerate() {
                for (out, word) in out.iter_mut().zip(words) {
                    *out = word[place] * (1.0 / Self::unit(place) as f32);
                }
            }
        }
    }

    #[inline(always)]
    fn dot<S: Simd>(simd: S, codes: i32x16<S>, zeros: Zeros<S>, factors: &[Lanes]) -> f32x16<S> {
        let (Zeros::Common(zeros) | Zeros::Own(zeros)) = zeros;
        let halves = [codes, codes >> 16];
        let mut sum = f32x16::splat(simd, 0.0);
        for (place, factors) in factors[..CODES].iter().enumerate() {
            let unit = Self::unit(place);
            let mask = ((1 << Self::WIDTH) - 1) * unit;
            let code: f32x16<S> = (halves[2 * place / CODES] & mask).to_float();
            sum = (code - zeros * unit as f32).mul_add(twice(simd, factors), sum);
        }
        sum
    }
}

/// Codes of 4 bits times bytes. The vectors are the bytes for the low nibbles, those for the high ones, their spacing,
/// and minus their sum. Where the zero point is common, the last is what that adds to the result.
pub(super) struct Rounded;

impl Dot for Rounded {
    const BITS: Bits = Bits::Four;
    const VECTORS: usize = 4;

    #[inline(always)]
    fn prepare<S: Simd>(
        simd: S,
        values: &[f32],
        block: usize,
        zero: Option<f32>,
        out: &mut [Lanes],
    ) {
        let chunks = out.as_chunks_mut::<4>().0;
        let mut word = 0;
        for lines in values.as_chunks().0.chunks(block / WIDTH) {
            let spacing = spacing(simd, lines);
            let weight = zero.map_or(1.0, |zero| zero * spacing);
            for line in lines {
                let rounded = round(simd, line, 1.0 / spacing);
                for (bytes, sum) in rounded.bytes.into_iter().zip(rounded.sums) {
                    let [low, high, spacings, sums] = &mut chunks[word / LANES];
                    let lane = word % LANES;
                    low[lane] = bytemuck::cast(bytes[0]);
                    high[lane] = bytemuck::cast(bytes[1]);
                    spacings[lane] = spacing;
                    sums[lane] = -(sum as f32) * weight;
                    word += 1;
                }
            }
        }
    }

    #[inline(always)]
    fn dot<S: Simd>(simd: S, codes: i32x16<S>, zeros: Zeros<S>, factors: &[Lanes]) -> f32x16<S> {
        let low: i8x64<S> = (codes & LOW_NIBBLES).bitcast();
        let high: i8x64<S> = ((codes >> 4) & LOW_NIBBLES).bitcast();
        let pairs = pair_sums(simd, low, twice(simd, &factors[0]).bitcast())
            + pair_sums(simd, high, twice(simd, &factors[1]).bitcast());
        let sums: f32x16<S> = pairs.pairwise_dot_product(1).to_float();
        let spacings = twice(simd, &factors[2]);
        let offsets = twice(simd, &factors[3]);
        match zeros {
            Zeros::Common(_) => sums.mul_add(spacings, offsets),
            Zeros::Own(zeros) => zeros.mul_add(offsets, sums) * spacings,
        }
    }
}

/// What is the same for every chunk.
pub(super) struct ChunkLanes<S: Simd, const BLOCKS: usize, const IS_COMMON: bool> {
    flips: i32x16<S>,
    common_zero: f32x16<S>,
    /// For each byte of a vector, the byte of a group of scales that it takes.
    sources: u8x64<S>,
}

impl<S: Simd, const BLOCKS: usize, const IS_COMMON: bool> ChunkLanes<S, BLOCKS, IS_COMMON> {
    #[inline(always)]
    pub fn new(simd: S, weights: &Weights<'_>, zero: Option<f32>) -> Self {
        let sources: [u8; CHUNK_BYTES] =
            from_fn(|byte| (byte * BLOCKS / CHUNK_BYTES * 4 + byte % 4) as u8);
        // Given the constant, the compiler chooses three instructions for `spread` in place of one.
        let sources = u8x32::load_array(simd, black_box(sources));
        Self {
            flips: i32x16::splat(simd, i32::from_ne_bytes([weights.flip; 4])),
            common_zero: f32x16::splat(simd, zero.unwrap_or(0.0)),
            sources: sources.combine(sources),
        }
    }

    /// The sums of a chunk of two rows, before their scales. Unless they are common, their zero points are at `group`.
    #[inline(always)]
    pub fn dot<D: Dot>(
        &self,
        chunks: [&Chunk; 2],
        zeros: [&[[f32; BLOCKS]]; 2],
        group: usize,
        factors: &[Lanes],
    ) -> f32x16<S> {
        let simd = self.flips.simd;
        let first = u8x32::load_array_ref(simd, chunks[0]);
        let second = u8x32::load_array_ref(simd, chunks[1]);
        let mut codes: i32x16<S> = first.combine(second).bitcast();
        if D::BITS == Bits::Eight {
            codes ^= self.flips;
        }
        let zeros = if IS_COMMON {
            Zeros::Common(self.common_zero)
        } else {
            Zeros::Own(self.spread(zeros, group))
        };
        D::dot(simd, codes, zeros, factors)
    }

    /// Each value of `group` in two rows, in its share of the lanes.
    #[inline(always)]
    pub fn spread(&self, rows: [&[[f32; BLOCKS]]; 2], group: usize) -> f32x16<S> {
        let first = self.repeat(&rows[0][group]);
        let repeated = first.combine(self.repeat(&rows[1][group]));
        if BLOCKS == 1 {
            return repeated;
        }
        repeated.swizzle_dyn_within_blocks(self.sources)
    }

    #[inline(always)]
    fn repeat(&self, values: &[f32; BLOCKS]) -> f32x8<S> {
        let simd = self.flips.simd;
        match values[..] {
            [only] => f32x8::splat(simd, only),
            [_, _] => u64x4::splat(
                simd,
                bytemuck::pod_read_unaligned(bytemuck::cast_slice(values)),
            )
            .bitcast(),
            _ => f32x8::block_splat(f32x4::from_slice(simd, values)),
        }
    }
}
