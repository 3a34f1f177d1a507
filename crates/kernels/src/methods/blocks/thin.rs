//! Products with so few rows that the time goes to reading the weights: a dot product for each column.
//!
//! A *chunk* is the codes in one vector, a word to each lane. The left operand is rearranged once, so that each of its
//! elements lies in the lane of the code that it meets.

use fearless_simd::{f32x8, i8x32, i32x8, prelude::*};

use super::bytes::{WORD, pair_sums, round, spacing};
use super::product::{Activations, Product};
use super::weights::{Bits, Blocks, Weights};
use crate::simd::{WIDTH, prefetch, vectorize};
use crate::slices::pieces;
use crate::team::Block;

const LANES: usize = 8;
const CHUNK_BYTES: usize = LANES * size_of::<i32>();
/// The columns whose sums are stored together.
const SPAN: usize = 1024;
/// The columns that all rows go through before the next, so that only the first reads them from memory.
const SHARED_SPAN: usize = 256;
/// One core reads memory about half again as fast from several distant places at once as from one.
const STREAMS: usize = 4;
/// How many bytes ahead of its reads a stream is fetched.
const LEAD: usize = 512;
/// The fewest codes in a block.
const LEAST_SIZE: usize = 16;

type Lanes = [f32; LANES];
type Chunk = [u8; CHUNK_BYTES];

const fn chunk_length(bits: Bits) -> usize {
    CHUNK_BYTES * bits.per_byte()
}

/// Whether the block of each lane is quick to find.
pub(super) fn takes(format: Blocks, depth: usize) -> bool {
    format.size >= depth.max(LEAST_SIZE)
        || (format.size >= LEAST_SIZE && format.size.is_power_of_two())
}

/// The lengths of a row and of its scales, when it is padded to whole chunks.
fn padded(format: Blocks, depth: usize) -> (usize, usize) {
    let length = depth.next_multiple_of(chunk_length(format.bits));
    (length, length.div_ceil(block_size(format)))
}

/// A block that [is taken](takes) and is no power of two is a whole row, so it may as well be longer.
fn block_size(format: Blocks) -> usize {
    format.size.next_power_of_two()
}

pub(super) fn workspace_length(format: Blocks, depth: usize) -> usize {
    let (length, blocks) = padded(format, depth);
    2 * length + 2 * STREAMS * blocks
}

/// A way to multiply the chunks of a row.
trait Dot {
    const BITS: Bits;
    /// What the left operand takes for each chunk.
    const VECTORS: usize;

    /// Rearranges whole chunks of the left operand.
    fn prepare<S: Simd>(simd: S, values: &[f32], block: usize, out: &mut [Lanes]);

    /// For each lane, the sum of `(code - zero) * factor`.
    fn dot<S: Simd>(simd: S, codes: i32x8<S>, zeros: f32x8<S>, factors: &[Lanes]) -> f32x8<S>;
}

/// Codes of which a word has `CODES`, times floats.
struct Floats<const CODES: usize>;

impl<const CODES: usize> Dot for Floats<CODES> {
    const BITS: Bits = if CODES == WORD {
        Bits::Four
    } else {
        Bits::Eight
    };
    const VECTORS: usize = CODES;

    #[inline(always)]
    fn prepare<S: Simd>(_: S, values: &[f32], _: usize, out: &mut [Lanes]) {
        let chunks = values.as_chunks::<CODES>().0.as_chunks::<LANES>().0;
        for (words, out) in chunks.iter().zip(out.as_chunks_mut::<CODES>().0) {
            for (place, out) in out.iter_mut().enumerate() {
                for (out, word) in out.iter_mut().zip(words) {
                    *out = word[place];
                }
            }
        }
    }

    #[inline(always)]
    fn dot<S: Simd>(simd: S, codes: i32x8<S>, zeros: f32x8<S>, factors: &[Lanes]) -> f32x8<S> {
        let bits = i32::BITS / CODES as u32;
        let mut sum = f32x8::splat(simd, 0.0);
        for (place, factors) in (0..).zip(&factors[..CODES]) {
            let shifted = codes.cast_unsigned() >> (bits * place);
            let code: f32x8<S> = (shifted.cast_signed() & ((1 << bits) - 1)).to_float();
            sum = (code - zeros).mul_add(f32x8::load_array_ref(simd, factors), sum);
        }
        sum
    }
}

/// Codes of 4 bits times bytes. The vectors are the bytes for the low nibbles, those for the high ones, their spacing,
/// and their sum.
struct Rounded;

impl Dot for Rounded {
    const BITS: Bits = Bits::Four;
    const VECTORS: usize = 4;

    #[inline(always)]
    fn prepare<S: Simd>(simd: S, values: &[f32], block: usize, out: &mut [Lanes]) {
        let chunks = out.as_chunks_mut::<4>().0;
        let mut word = 0;
        for lines in values.as_chunks().0.chunks(block / WIDTH) {
            let spacing = spacing(simd, lines);
            for line in lines {
                let rounded = round(simd, line, 1.0 / spacing);
                for (bytes, sum) in rounded.bytes.into_iter().zip(rounded.sums) {
                    let [low, high, spacings, sums] = &mut chunks[word / LANES];
                    let lane = word % LANES;
                    low[lane] = bytemuck::cast(bytes[0]);
                    high[lane] = bytemuck::cast(bytes[1]);
                    spacings[lane] = spacing;
                    sums[lane] = -(sum as f32);
                    word += 1;
                }
            }
        }
    }

    #[inline(always)]
    fn dot<S: Simd>(simd: S, codes: i32x8<S>, zeros: f32x8<S>, factors: &[Lanes]) -> f32x8<S> {
        const LOW_NIBBLES: i32 = 0x0F0F_0F0F;
        let low: i8x32<S> = (codes & LOW_NIBBLES).bitcast();
        let high: i8x32<S> = ((codes >> 4) & LOW_NIBBLES).bitcast();
        let pairs = pair_sums(
            simd,
            low,
            f32x8::load_array_ref(simd, &factors[0]).bitcast(),
        ) + pair_sums(
            simd,
            high,
            f32x8::load_array_ref(simd, &factors[1]).bitcast(),
        );
        let sums: f32x8<S> = pairs.pairwise_dot_product(1).to_float();
        let centred = zeros.mul_add(f32x8::load_array_ref(simd, &factors[3]), sums);
        centred * f32x8::load_array_ref(simd, &factors[2])
    }
}

pub(super) fn multiply(
    product: &Product<'_>,
    activations: Activations,
    workspace: &mut [f32],
    out: &mut Block<'_, f32>,
) {
    match (activations, product.weights.format.bits) {
        (Activations::Bytes, _) => multiply_by::<Rounded>(product, workspace, out),
        (_, Bits::Four) => multiply_by::<Floats<8>>(product, workspace, out),
        (_, Bits::Eight) => multiply_by::<Floats<4>>(product, workspace, out),
    }
}

fn multiply_by<D: Dot>(product: &Product<'_>, workspace: &mut [f32], out: &mut Block<'_, f32>) {
    let weights = product.weights;
    let size = block_size(weights.format);
    let (length, blocks) = padded(weights.format, weights.length);
    let (values, rest) = workspace.split_at_mut(length);
    let (factors, rest) = rest.split_at_mut(length);
    let factors = &mut factors.as_chunks_mut().0[..length / chunk_length(D::BITS) * D::VECTORS];
    let mut streams = Streams::new(weights, blocks, rest);

    let mut sums = [0.0; SPAN];
    let span = if out.rows() == 1 { SPAN } else { SHARED_SPAN };
    for columns in pieces(out.columns(), span) {
        for row in 0..out.rows() {
            if out.rows() > 1 || columns.start == 0 {
                product.read_left(row, 0, values);
                vectorize!(simd => D::prepare(simd, values, size, factors));
            }
            let first = product.first + columns.start;
            let own = &mut sums[..columns.len()];
            match chunk_length(D::BITS) / size {
                0 | 1 => vectorize!(simd => streams.dots::<_, D, 1>(simd, factors, first, own)),
                2 => vectorize!(simd => streams.dots::<_, D, 2>(simd, factors, first, own)),
                _ => vectorize!(simd => streams.dots::<_, D, 4>(simd, factors, first, own)),
            }
            let out = &mut out.row(row)[columns.clone()];
            product.finish.store_row(&sums, columns.start, out);
        }
    }
}

/// Reads several rows of the weights side by side.
struct Streams<'a> {
    weights: &'a Weights<'a>,
    /// The blocks of a row, without and with padding.
    blocks: usize,
    padded_blocks: usize,
    has_common_zero: bool,
    /// For each stream, room for the scales and for the zero points of a row. The padding stays zero.
    scales: &'a mut [f32],
    zeros: &'a mut [f32],
}

/// One row of the weights.
#[derive(Clone, Copy, Default)]
struct Stream<'a> {
    codes: &'a [u8],
    scales: &'a [f32],
    zeros: &'a [f32],
}

impl<'a> Streams<'a> {
    fn new(weights: &'a Weights<'a>, padded_blocks: usize, buffer: &'a mut [f32]) -> Self {
        let length = STREAMS * padded_blocks;
        let (scales, zeros) = buffer[..2 * length].split_at_mut(length);
        let zero = weights.common_zero();
        scales.fill(0.0);
        zeros.fill(zero.unwrap_or(0.0));
        Self {
            weights,
            blocks: weights.length.div_ceil(weights.format.size),
            padded_blocks,
            has_common_zero: zero.is_some(),
            scales,
            zeros,
        }
    }

    #[inline(always)]
    fn open(&mut self, rows: [usize; STREAMS], bytes: usize) -> [Stream<'_>; STREAMS] {
        let mut streams = [Stream::default(); STREAMS];
        let mut free_scales = &mut *self.scales;
        let mut free_zeros = &mut *self.zeros;
        for (stream, row) in streams.iter_mut().zip(rows) {
            let (scales, zeros);
            (scales, free_scales) = free_scales.split_at_mut(self.padded_blocks);
            (zeros, free_zeros) = free_zeros.split_at_mut(self.padded_blocks);

            stream.codes = self.weights.codes(row, 0..bytes);
            stream.scales = if self.blocks == self.padded_blocks {
                self.weights.scales(row, 0, scales)
            } else {
                self.weights.read_scales(row, 0, &mut scales[..self.blocks]);
                scales
            };
            if !self.has_common_zero {
                self.weights.read_zeros(row, 0, &mut zeros[..self.blocks]);
            }
            stream.zeros = zeros;
        }
        streams
    }

    /// The dot products of the rows from `first` on, where a chunk has `BLOCKS` blocks, or a part of one.
    #[inline(always)]
    fn dots<S: Simd, D: Dot, const BLOCKS: usize>(
        &mut self,
        simd: S,
        factors: &[Lanes],
        first: usize,
        sums: &mut [f32],
    ) {
        let weights = self.weights;
        let bytes = weights.bytes(&(0..weights.length)).end;
        let whole = bytes / CHUNK_BYTES;
        let chunks_in_block = block_size(weights.format).div_ceil(chunk_length(D::BITS));
        let shift = if BLOCKS == 1 {
            chunks_in_block.ilog2()
        } else {
            0
        };
        let flips = match D::BITS {
            Bits::Four => 0,
            Bits::Eight => i32::from_ne_bytes([weights.flip; 4]),
        };

        let steps = sums.len().div_ceil(STREAMS);
        for step in 0..steps {
            // A stream that has run out repeats the last column.
            let columns: [usize; STREAMS] =
                core::array::from_fn(|stream| (stream * steps + step).min(sums.len() - 1));
            let streams = self.open(columns.map(|column| first + column), bytes);
            let mut totals = [f32x8::splat(simd, 0.0); STREAMS];
            for (index, factors) in factors.chunks_exact(D::VECTORS).take(whole).enumerate() {
                for (total, stream) in totals.iter_mut().zip(&streams) {
                    let chunk = &stream.codes.as_chunks().0[index];
                    prefetch(core::ptr::from_ref(chunk).wrapping_byte_add(LEAD));
                    let codes = words(simd, chunk) ^ flips;
                    *total = stream.add::<S, D, BLOCKS>(codes, index >> shift, factors, *total);
                }
            }
            if whole * CHUNK_BYTES < bytes {
                let factors = &factors[whole * D::VECTORS..];
                for (total, stream) in totals.iter_mut().zip(&streams) {
                    let rest = &stream.codes[whole * CHUNK_BYTES..];
                    let mut chunk = [0; CHUNK_BYTES];
                    chunk[..rest.len()].copy_from_slice(rest);
                    let codes = words(simd, &chunk) ^ flips;
                    *total = stream.add::<S, D, BLOCKS>(codes, whole >> shift, factors, *total);
                }
            }
            for (column, total) in columns.into_iter().zip(totals) {
                sums[column] = total.reduce_sum();
            }
        }
    }
}

impl Stream<'_> {
    /// `total` and one chunk, whose scales are the `group`th `BLOCKS` of the row.
    #[inline(always)]
    fn add<S: Simd, D: Dot, const BLOCKS: usize>(
        &self,
        codes: i32x8<S>,
        group: usize,
        factors: &[Lanes],
        total: f32x8<S>,
    ) -> f32x8<S> {
        let simd = codes.simd;
        let scales = spread(simd, &self.scales.as_chunks::<BLOCKS>().0[group]);
        let zeros = spread(simd, &self.zeros.as_chunks::<BLOCKS>().0[group]);
        D::dot(simd, codes, zeros, factors).mul_add(scales, total)
    }
}

#[inline(always)]
fn words<S: Simd>(simd: S, chunk: &Chunk) -> i32x8<S> {
    i8x32::load_array_ref(simd, bytemuck::cast_ref(chunk)).bitcast()
}

/// Each value in its share of the lanes.
#[inline(always)]
fn spread<S: Simd, const COUNT: usize>(simd: S, values: &[f32; COUNT]) -> f32x8<S> {
    let mut lanes = [0.0; LANES];
    for (index, lane) in lanes.iter_mut().enumerate() {
        *lane = values[index * COUNT / LANES];
    }
    f32x8::load_array(simd, lanes)
}
