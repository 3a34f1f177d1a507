//! Products with enough rows to repay turning the weights into panels, a column to each lane.

use core::ops::Range;

use fearless_simd::{i8x64, i16x32, i32x16, prelude::*};

use super::bytes::{LOW_NIBBLES, SAFE_TERMS, WORD, pair_sums, round, spacing};
use super::product::Product;
use super::weights::{Blocks, Weights};
use crate::dtype::DType;
use crate::product::{DEPTH, Finish, Right, Rows, Workspace, multiply};
use crate::simd::{Line, Vector, WIDTH, load, prefetch, splat, vectorize};
use crate::slices::{even_part, pieces};
use crate::team::Block;
use crate::tensor::Source;

/// The columns that become floats together.
const FLOAT_COLUMNS: usize = 2 * WIDTH;
/// The depth of one pass over bytes. It is a multiple of every block that is rounded.
const ROUNDED_DEPTH: usize = 768;
/// The most products that are summed as integers. Each `i16` lane takes half of them.
const UNIT: usize = 2 * SAFE_TERMS;

/// A word of codes from each column.
type Words = [i32; WIDTH];

/// Some depths of up to [`WIDTH`] columns, still quantised. Missing columns are zeros.
struct Panel<'a> {
    words: &'a mut [Words],
    /// A line for each block.
    scales: &'a mut [Line],
    zeros: &'a mut [Line],
    /// For the scales of one column.
    run: &'a mut [f32],
}

/// The sizes of a [`Panel`].
#[derive(Clone, Copy)]
struct PanelSize {
    words: usize,
    blocks: usize,
}

impl PanelSize {
    fn new(format: Blocks, depth: usize) -> Self {
        Self {
            words: depth.div_ceil(size_of::<i32>() * format.bits.per_byte()),
            // A pass may start within a block.
            blocks: depth.div_ceil(format.size) + 1,
        }
    }

    fn length(self) -> usize {
        (self.words + 2 * self.blocks) * WIDTH + self.blocks.next_multiple_of(WIDTH)
    }

    /// A panel at the start of `buffer`, and the rest of that.
    fn take(self, buffer: &mut [f32]) -> (Panel<'_>, &mut [f32]) {
        let (own, rest) = buffer.split_at_mut(self.length());
        let (words, own) = own.as_chunks_mut::<WIDTH>().0.split_at_mut(self.words);
        let (scales, own) = own.split_at_mut(self.blocks);
        let (zeros, run) = own.split_at_mut(self.blocks);
        let panel = Panel {
            words: bytemuck::cast_slice_mut(words),
            scales,
            zeros,
            run: run.as_flattened_mut(),
        };
        (panel, rest)
    }
}

impl Panel<'_> {
    /// `depths` start on a word.
    fn fill(&mut self, weights: &Weights<'_>, rows: Range<usize>, depths: &Range<usize>) {
        let bytes = weights.bytes(depths);
        let blocks = weights.blocks(depths);
        let flips = i32::from_ne_bytes([weights.flip; 4]);
        let common_zero = weights.common_zero();
        if rows.len() < WIDTH {
            self.words.fill([0; WIDTH]);
            self.scales.fill([0.0; WIDTH]);
        }
        self.zeros.fill([common_zero.unwrap_or(0.0); WIDTH]);

        let run = &mut self.run[..blocks.len()];
        for (lane, row) in (0..WIDTH).zip(rows) {
            let (whole, rest) = weights.codes(row, bytes.clone()).as_chunks();
            for (words, &word) in self.words.iter_mut().zip(whole) {
                words[lane] = i32::from_le_bytes(word) ^ flips;
            }
            if !rest.is_empty() {
                let mut word = [0; 4];
                word[..rest.len()].copy_from_slice(rest);
                self.words[whole.len()][lane] = i32::from_le_bytes(word) ^ flips;
            }

            let scales = weights.scales(row, blocks.start, run);
            for (line, &scale) in self.scales.iter_mut().zip(scales) {
                line[lane] = scale;
            }
            if common_zero.is_none() {
                weights.read_zeros(row, blocks.start, run);
                for (line, &zero) in self.zeros.iter_mut().zip(&*run) {
                    line[lane] = zero;
                }
            }
        }
    }

    /// Its floats, where `start` is its first depth.
    #[inline(always)]
    fn dequantize<S: Simd>(&self, simd: S, format: Blocks, start: usize, out: &mut [Line]) {
        let codes_in_word = size_of::<i32>() * format.bits.per_byte();
        let bits = i32::BITS / codes_in_word as u32;
        let mask = (1 << bits) - 1;

        let mut block = 0;
        let mut left_in_block = format.size - start % format.size;
        let mut scale = load(simd, &self.scales[0]);
        let mut zero = load(simd, &self.zeros[0]);
        for (lines, words) in out.chunks_mut(codes_in_word).zip(&*self.words) {
            let mut words = i32x16::load_array_ref(simd, words);
            for line in lines {
                if left_in_block == 0 {
                    block += 1;
                    left_in_block = format.size;
                    scale = load(simd, &self.scales[block]);
                    zero = load(simd, &self.zeros[block]);
                }
                let codes: Vector<S> = (words & mask).to_float();
                ((codes - zero) * scale).store_array(line);
                words >>= bits;
                left_in_block -= 1;
            }
        }
    }
}

/// Asks for the codes that the next panel is filled from, so that they arrive during arithmetic.
fn fetch(weights: &Weights<'_>, rows: Range<usize>, depths: &Range<usize>) {
    let bytes = weights.bytes(depths);
    for row in rows {
        for line in weights.codes(row, bytes.clone()).chunks(size_of::<Line>()) {
            prefetch(line.as_ptr());
        }
    }
}

pub(super) fn float_workspace_length(format: Blocks, depth: usize) -> usize {
    let depth = depth.min(DEPTH);
    PanelSize::new(format, depth).length() + depth * FLOAT_COLUMNS
}

/// Hands the float product a few panels at a time.
pub(super) fn multiply_floats(
    product: &Product<'_>,
    buffer: &mut [f32],
    workspace: &mut Workspace<'_>,
    out: &mut Block<'_, f32>,
) {
    let weights = product.weights;
    let depth = weights.length;
    let end = product.first + out.columns();
    let (mut panel, floats) = PanelSize::new(weights.format, depth.min(DEPTH)).take(buffer);

    for depths in pieces(depth, even_part(depth, DEPTH).next_multiple_of(WIDTH)) {
        let mut starts = product.left.starts.clone();
        starts.offset += depths.start as isize * product.left.stride;
        let left = Rows {
            starts: &starts,
            depth: depths.len(),
            ..product.left
        };
        for columns in pieces(out.columns(), FLOAT_COLUMNS) {
            let first = product.first + columns.start;
            let panels = floats.as_chunks_mut().0.chunks_exact_mut(depths.len());
            for (part, lines) in pieces(columns.len(), WIDTH).zip(panels) {
                panel.fill(weights, first + part.start..first + part.end, &depths);
                vectorize!(simd => panel.dequantize(simd, weights.format, depths.start, lines));
            }
            let next = first + columns.len();
            fetch(weights, next..end.min(next + FLOAT_COLUMNS), &depths);

            let right = Right::Packed {
                source: Source {
                    dtype: DType::F32,
                    bytes: bytemuck::cast_slice(floats),
                },
                offset: 0,
                depth: depths.len(),
                columns: FLOAT_COLUMNS,
            };
            let finish = product.finish.for_pass(&depths, depth).from(columns.start);
            multiply(&left, &right, 0, finish, &mut out.part(columns), workspace);
        }
    }
}

/// The depth of a pass, padded to whole blocks.
fn rounded_depth(format: Blocks, depth: usize) -> usize {
    depth.min(ROUNDED_DEPTH).next_multiple_of(format.size)
}

/// The words that stand for `unit` activations: their bytes, their spacing, and minus their sum.
const fn unit_words(unit: usize) -> usize {
    unit / size_of::<i32>() + 2
}

pub(super) fn rounded_workspace_length(format: Blocks, rows: usize, depth: usize) -> usize {
    let depth = rounded_depth(format, depth);
    let unit = format.size.min(UNIT);
    let nibbles = 2 * depth / WORD * WIDTH;
    PanelSize::new(format, depth).length() + nibbles + rows * (depth / unit) * unit_words(unit)
}

/// Rounds the rows to bytes, and multiplies as integers within each block.
pub(super) fn multiply_rounded(
    product: &Product<'_>,
    buffer: &mut [f32],
    out: &mut Block<'_, f32>,
) {
    if product.weights.format.size < UNIT {
        multiply_units::<{ UNIT / 2 }>(product, buffer, out);
    } else {
        multiply_units::<UNIT>(product, buffer, out);
    }
}

fn multiply_units<const LENGTH: usize>(
    product: &Product<'_>,
    buffer: &mut [f32],
    out: &mut Block<'_, f32>,
) {
    let weights = product.weights;
    let format = weights.format;
    let depth = weights.length;
    let end = product.first + out.columns();
    let most = rounded_depth(format, depth);
    let (mut panel, rest) = PanelSize::new(format, most).take(buffer);
    let rest: &mut [i32] = bytemuck::cast_slice_mut(rest);
    let (nibbles, left) = rest.split_at_mut(2 * most / WORD * WIDTH);
    let nibbles = nibbles.as_chunks_mut().0;

    for depths in pieces(depth, even_part(depth, most).next_multiple_of(format.size)) {
        let units = depths.len().next_multiple_of(format.size) / LENGTH;
        let pitch = units * unit_words(LENGTH);
        let left = &mut left[..out.rows() * pitch];
        for (row, words) in left.chunks_exact_mut(pitch).enumerate() {
            vectorize!(simd => round_row::<_, LENGTH>(simd, product, row, depths.start, words));
        }

        for columns in pieces(out.columns(), WIDTH) {
            let first = product.first + columns.start;
            let next = first + columns.len();
            panel.fill(weights, first..next, &depths);
            fetch(weights, next..end.min(next + WIDTH), &depths);
            vectorize!(simd => split_nibbles(simd, panel.words, nibbles));

            let finish = product.finish.for_pass(&depths, depth);
            let pass = Pass::<LENGTH> {
                left,
                units,
                nibbles,
                scales: panel.scales,
                zeros: panel.zeros,
                shift: (format.size / LENGTH).ilog2(),
                bias: finish.bias(columns.clone()),
                finish,
            };
            vectorize!(simd => pass.sweep(simd, &mut out.part(columns)));
        }
    }
}

/// Fills `out` with units of one row, from depth `start` on.
#[inline(always)]
fn round_row<S: Simd, const LENGTH: usize>(
    simd: S,
    product: &Product<'_>,
    row: usize,
    start: usize,
    out: &mut [i32],
) {
    let size = product.weights.format.size;
    let mut buffer = [0.0; ROUNDED_DEPTH];
    let values = &mut buffer[..out.len() / unit_words(LENGTH) * LENGTH];
    product.read_left(row, start, values);

    let mut units = out.chunks_exact_mut(unit_words(LENGTH));
    for block in values.as_chunks().0.chunks_exact(size / WIDTH) {
        let spacing = spacing(simd, block);
        for (lines, unit) in block.chunks_exact(LENGTH / WIDTH).zip(&mut units) {
            let (bytes, floats) = unit.split_at_mut(LENGTH / size_of::<i32>());
            let mut sum = 0_i32;
            for (line, bytes) in lines.iter().zip(bytes.as_chunks_mut::<4>().0) {
                let rounded = round(simd, line, 1.0 / spacing);
                *bytes = bytemuck::cast(rounded.bytes);
                sum = rounded.sums.into_iter().fold(sum, i32::wrapping_add);
            }
            floats[0] = bytemuck::cast(spacing);
            floats[1] = bytemuck::cast(-(sum as f32));
        }
    }
}

/// A byte for each code: the low nibbles of each word, and then the high ones.
#[inline(always)]
fn split_nibbles<S: Simd>(simd: S, words: &[Words], out: &mut [Words]) {
    for (words, [low, high]) in words.iter().zip(out.as_chunks_mut().0) {
        let words = i32x16::load_array_ref(simd, words);
        (words & LOW_NIBBLES).store_array(low);
        ((words >> 4) & LOW_NIBBLES).store_array(high);
    }
}

/// Rounded rows times one panel, in units of `LENGTH` depths. The codes past the end of a row meet zeros.
struct Pass<'a, const LENGTH: usize> {
    left: &'a [i32],
    /// How many each row has.
    units: usize,
    nibbles: &'a [Words],
    scales: &'a [Line],
    zeros: &'a [Line],
    /// From the number of a unit to that of its block.
    shift: u32,
    finish: Finish<'a>,
    bias: Line,
}

impl<const LENGTH: usize> Pass<'_, LENGTH> {
    #[inline(always)]
    fn sweep<S: Simd>(&self, simd: S, out: &mut Block<'_, f32>) {
        // Each row has a vector of integer sums and one of floats.
        let height = match <S::i32s as SimdBase<S>>::LEN {
            16 => 4,
            8 => 3,
            _ => 2,
        };
        for rows in pieces(out.rows(), height) {
            match rows.len() {
                1 => self.tile::<S, 1>(simd, rows.start, out),
                2 => self.tile::<S, 2>(simd, rows.start, out),
                3 => self.tile::<S, 3>(simd, rows.start, out),
                _ => self.tile::<S, 4>(simd, rows.start, out),
            }
        }
    }

    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    fn tile<S: Simd, const ROWS: usize>(&self, simd: S, first: usize, out: &mut Block<'_, f32>) {
        let steps = LENGTH / size_of::<i32>();
        let pitch = self.units * unit_words(LENGTH);
        let mut totals = [splat(simd, 0.0); ROWS];
        for (unit, nibbles) in self
            .nibbles
            .chunks_exact(steps)
            .take(self.units)
            .enumerate()
        {
            let mut rows = [&[][..]; ROWS];
            for row in 0..ROWS {
                let start = (first + row) * pitch + unit * unit_words(LENGTH);
                rows[row] = &self.left[start..start + unit_words(LENGTH)];
            }
            let mut pairs = [i16x32::splat(simd, 0); ROWS];
            for step in 0..steps {
                let codes: i8x64<S> = i32x16::load_array_ref(simd, &nibbles[step]).bitcast();
                for row in 0..ROWS {
                    let factors = i32x16::splat(simd, rows[row][step]).bitcast();
                    pairs[row] += pair_sums(simd, codes, factors);
                }
            }

            let scales = load(simd, &self.scales[unit >> self.shift]);
            let zeros = load(simd, &self.zeros[unit >> self.shift]);
            for row in 0..ROWS {
                let spacing: f32 = bytemuck::cast(rows[row][steps]);
                let offset: f32 = bytemuck::cast(rows[row][steps + 1]);
                let sums: Vector<S> = pairs[row].pairwise_dot_product(1).to_float();
                totals[row] = (zeros.mul_add(offset, sums) * spacing).mul_add(scales, totals[row]);
            }
        }

        let bias = load(simd, &self.bias);
        for row in 0..ROWS {
            let out = out.row(first + row);
            match out.first_chunk_mut() {
                Some(line) => self.finish.store(totals[row], bias, line),
                None => self.finish.store_partly(totals[row], bias, out),
            }
        }
    }
}
