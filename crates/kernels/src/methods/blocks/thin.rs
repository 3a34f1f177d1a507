//! Products with so few rows that the time goes to reading the weights: a dot product for each column.

use core::array::from_fn;

use fearless_simd::{f32x16, prelude::*};

use super::chunks::{CHUNK_BYTES, Chunk, ChunkLanes, Dot, Floats, Lanes, Rounded};
use super::product::{Activations, Product};
use super::weights::{Bits, Blocks, Weights};
use crate::simd::{prefetch, vectorize};
use crate::slices::pieces;
use crate::team::Block;

/// The columns whose sums are stored together.
const SPAN: usize = 1024;
/// The columns that all rows go through before the next, so that only the first reads them from memory.
const SHARED_SPAN: usize = 256;
/// One core reads memory about half again as fast from several distant places at once as from one.
const STREAMS: usize = 4;
/// Two streams share a vector.
const PAIRS: usize = STREAMS / 2;
/// How many chunks ahead codes and scales are fetched. A stream is too short for the processor to learn it in time.
const AHEAD: usize = 48;
/// The fewest codes in a block.
const LEAST_SIZE: usize = 16;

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
                vectorize!(simd => D::prepare(simd, values, size, streams.zero, factors));
            }
            let first = product.first + columns.start;
            let own = &mut sums[..columns.len()];
            match chunk_length(D::BITS) / size {
                0 | 1 => streams.dots::<D, 1>(factors, first, own),
                2 => streams.dots::<D, 2>(factors, first, own),
                _ => streams.dots::<D, 4>(factors, first, own),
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
    /// The zero point, if all blocks have the same.
    zero: Option<f32>,
    /// For each stream, room for the scales and for the zero points of a row. The padding stays zero.
    scales: &'a mut [f32],
    zeros: &'a mut [f32],
}

impl<'a> Streams<'a> {
    fn new(weights: &'a Weights<'a>, padded_blocks: usize, buffer: &'a mut [f32]) -> Self {
        let buffer = &mut buffer[..2 * STREAMS * padded_blocks];
        buffer.fill(0.0);
        let (scales, zeros) = buffer.split_at_mut(STREAMS * padded_blocks);
        Self {
            weights,
            blocks: weights.length.div_ceil(weights.format.size),
            padded_blocks,
            zero: weights.common_zero(),
            scales,
            zeros,
        }
    }

    #[inline(never)]
    fn read_scales(&mut self, rows: [usize; STREAMS]) {
        for (row, out) in rows
            .into_iter()
            .zip(self.scales.chunks_exact_mut(self.padded_blocks))
        {
            self.weights.read_scales(row, 0, &mut out[..self.blocks]);
        }
    }

    #[inline(never)]
    fn read_zeros(&mut self, rows: [usize; STREAMS]) {
        for (row, out) in rows
            .into_iter()
            .zip(self.zeros.chunks_exact_mut(self.padded_blocks))
        {
            self.weights.read_zeros(row, 0, &mut out[..self.blocks]);
        }
    }

    /// The dot products of the rows from `first` on, where a chunk has `BLOCKS` blocks, or a part of one.
    fn dots<D: Dot, const BLOCKS: usize>(
        &mut self,
        factors: &[Lanes],
        first: usize,
        sums: &mut [f32],
    ) {
        if self.zero.is_some() {
            vectorize!(simd => self.dots_with::<_, D, BLOCKS, true>(simd, factors, first, sums));
        } else {
            vectorize!(simd => self.dots_with::<_, D, BLOCKS, false>(simd, factors, first, sums));
        }
    }

    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    fn dots_with<S: Simd, D: Dot, const BLOCKS: usize, const IS_COMMON: bool>(
        &mut self,
        simd: S,
        factors: &[Lanes],
        first: usize,
        sums: &mut [f32],
    ) {
        let weights = self.weights;
        let codes = weights.codes;
        let stored_scales = weights
            .adjacent_scales()
            .filter(|_| self.blocks == self.padded_blocks);
        let bytes = weights.bytes(&(0..weights.length)).end;
        let whole = bytes / CHUNK_BYTES;
        let chunks_in_block = block_size(weights.format).div_ceil(chunk_length(D::BITS));
        let shift = if BLOCKS == 1 {
            chunks_in_block.ilog2()
        } else {
            0
        };
        let groups = if BLOCKS == 1 {
            self.padded_blocks
        } else {
            whole
        };
        let lanes = ChunkLanes::<S, BLOCKS, IS_COMMON>::new(simd, weights, self.zero);

        let steps = sums.len().div_ceil(STREAMS);
        for step in 0..steps {
            // A stream that has run out repeats the last column.
            let columns: [usize; STREAMS] =
                from_fn(|stream| (stream * steps + step).min(sums.len() - 1));
            let rows: [usize; STREAMS] = from_fn(|stream| first + columns[stream]);
            if stored_scales.is_none() {
                self.read_scales(rows);
            }
            if !IS_COMMON {
                self.read_zeros(rows);
            }

            // Cut to one length here, so that the loop below needs no bounds checks.
            let mut chunks: [&[Chunk]; STREAMS] = [&[]; STREAMS];
            let mut scales: [&[[f32; BLOCKS]]; STREAMS] = [&[]; STREAMS];
            let mut zeros = scales;
            for stream in 0..STREAMS {
                let own = stream * self.padded_blocks;
                let row_scales = match stored_scales {
                    Some(table) => table.row(rows[stream]),
                    None => &self.scales[own..],
                };
                chunks[stream] = &codes.row(rows[stream]).as_chunks().0[..whole];
                scales[stream] = &row_scales.as_chunks().0[..groups];
                if !IS_COMMON {
                    zeros[stream] = &self.zeros[own..].as_chunks().0[..groups];
                }
            }

            let mut totals = [f32x16::splat(simd, 0.0); PAIRS];
            for (index, factors) in (0..whole).zip(factors.chunks_exact(D::VECTORS)) {
                let group = index >> shift;
                for stream in 0..STREAMS {
                    prefetch(chunks[stream].as_ptr().wrapping_add(index + AHEAD));
                    prefetch(scales[stream].as_ptr().wrapping_add(group + AHEAD));
                }
                for pair in 0..PAIRS {
                    let [first, second] = pair_of(&chunks, pair);
                    let chunks = [&first[index], &second[index]];
                    let sums = lanes.dot::<D>(chunks, pair_of(&zeros, pair), group, factors);
                    let scales = lanes.spread(pair_of(&scales, pair), group);
                    totals[pair] = sums.mul_add(scales, totals[pair]);
                }
            }
            if whole * CHUNK_BYTES < bytes {
                let mut chunks = [[0; CHUNK_BYTES]; STREAMS];
                for stream in 0..STREAMS {
                    let rest = &codes.row(rows[stream])[whole * CHUNK_BYTES..bytes];
                    chunks[stream][..rest.len()].copy_from_slice(rest);
                    let own = stream * self.padded_blocks;
                    let row_scales = match stored_scales {
                        Some(table) => table.row(rows[stream]),
                        None => &self.scales[own..],
                    };
                    scales[stream] = row_scales.as_chunks().0;
                    zeros[stream] = self.zeros[own..].as_chunks().0;
                }
                let factors = &factors[whole * D::VECTORS..];
                let group = whole >> shift;
                for pair in 0..PAIRS {
                    let chunks = pair_of(&chunks.each_ref(), pair);
                    let sums = lanes.dot::<D>(chunks, pair_of(&zeros, pair), group, factors);
                    let scales = lanes.spread(pair_of(&scales, pair), group);
                    totals[pair] = sums.mul_add(scales, totals[pair]);
                }
            }
            for pair in 0..PAIRS {
                let (first, second) = totals[pair].split();
                sums[columns[2 * pair]] = first.reduce_sum();
                sums[columns[2 * pair + 1]] = second.reduce_sum();
            }
        }
    }
}

#[inline(always)]
fn pair_of<T: Copy>(streams: &[T; STREAMS], pair: usize) -> [T; 2] {
    streams.as_chunks().0[pair]
}
