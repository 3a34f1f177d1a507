//! Products of 8-bit matrices.
//!
//! Weights stay in 8 bits. Just before use, both operands lose their zero points and become pairs of `i16`, which
//! one instruction multiplies and adds. That is exact for any signs, unlike x86's product of bytes, which
//! saturates, and needs no sums of rows or columns to correct it.

use core::ops::Range;

use fearless_simd::{i16x32, i32x16, prelude::*};

use crate::dtype::DType;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::CHUNK;
use crate::product::{Matrix, Stack};
use crate::simd::{WIDTH, prefetch, vectorize};
use crate::slices::{even_part, pieces};
use crate::team::{Block, Grid, ScratchSize, Task};
use crate::tensor::{Reader, Tensor};

/// The depth of one pass, at which a widened panel fits in the first-level cache.
const DEPTH: usize = 384;
/// The rows of one task, which share the work of widening each panel.
const ROWS: usize = 144;

/// For each column of a panel, two neighbours along the depth.
type Line = [i32; WIDTH];

/// `(a - a_zero) · (b - b_zero)` in `i32`, of those four operands: `a`, `b`, and a zero point that broadcasts to
/// the rows and one to the columns. With a fifth that scales each column, and perhaps a bias, the result is `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IntegerMatMul {
    /// Whether `b` is one matrix in [`Arrangement::Matrix`](crate::Arrangement::Matrix).
    pub packed: bool,
    /// The most rows of all layers together. This and the depth size the scratch.
    pub max_rows: usize,
    /// The most products in one sum.
    pub max_depth: usize,
}

impl IntegerMatMul {
    /// The words for the widened rows and for a panel.
    fn buffer_lengths(&self) -> [usize; 2] {
        let pairs = self.max_depth.min(DEPTH).div_ceil(2);
        [self.max_rows.min(ROWS) * pairs, WIDTH * pairs]
    }
}

impl Kernel for IntegerMatMul {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let product = Product::new(self, operands, result.shape);
        let Stack {
            layers,
            rows,
            columns,
            depth,
            ..
        } = product.stack;
        let scale = operands.get(4).map(Tensor::reader);
        let bias = operands.get(5).map(Tensor::reader);

        // Each task widens its rows again, so the columns are split only to give every thread as many tasks.
        let work = (layers * rows * columns).saturating_mul(depth);
        let threads = team.threads_for(work);
        let block_rows = even_part(rows, ROWS);
        let across = threads / gcd(threads, layers * rows.div_ceil(block_rows));
        let block_columns = columns.div_ceil(across).next_multiple_of(WIDTH);
        let grid = Grid {
            layers,
            rows,
            columns,
            element: size_of::<i32>(),
            block_rows,
            block_columns,
        };

        team.share(result.bytes, grid, work, &|mut task, mut scratch| {
            let [left, panel] = self
                .buffer_lengths()
                .map(|length| bytemuck::cast_slice_mut(scratch.take(length)));
            product.multiply(&mut task, left, panel.as_chunks_mut().0);
            if let Some(scale) = &scale {
                rescale(&mut task, scale, bias.as_ref());
            }
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        ScratchSize::of(&self.buffer_lengths())
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// An [`IntegerMatMul`] with its operands.
struct Product<'a> {
    stack: Stack<'a>,
    is_packed: bool,
    /// One for each row, and one for each column, of every layer.
    row_zeros: Reader<'a>,
    column_zeros: Reader<'a>,
}

impl<'a> Product<'a> {
    fn new(method: &IntegerMatMul, operands: &[Tensor<'a>], shape: &[usize]) -> Self {
        let last = shape.len() - 1;
        Self {
            stack: Stack::new(&operands[0], &[operands[1], operands[3]], shape),
            is_packed: method.packed,
            row_zeros: operands[2].broadcast_along(shape, 0..last),
            column_zeros: operands[3].broadcast_along(shape, (0..last - 1).chain([last])),
        }
    }

    fn multiply(&self, task: &mut Task<'_>, left: &mut [i32], panel: &mut [Line]) {
        let first = task.layer * self.stack.rows + task.row;
        let mut out = task.block.cast::<i32>();
        for row in 0..out.rows() {
            out.row(row).fill(0);
        }

        for depths in pieces(self.stack.depth, DEPTH) {
            let pairs = depths.len().div_ceil(2);
            let left = &mut left[..out.rows() * pairs];
            let panel = &mut panel[..pairs];
            for (row, words) in (first..).zip(left.chunks_exact_mut(pairs)) {
                self.widen_row(row, depths.clone(), bytemuck::cast_slice_mut(words));
            }
            for part in pieces(out.columns(), WIDTH) {
                let next =
                    self.widen_panel(task.layer, depths.clone(), task.column + part.start, panel);
                vectorize!(simd => sweep(simd, left, panel, next, &mut out.part(part)));
            }
        }
    }

    /// An odd depth ends in a zero, so that whatever the panel holds there does not count.
    fn widen_row(&self, row: usize, depths: Range<usize>, out: &mut [i16]) {
        let stack = &self.stack;
        let mut zero = [0];
        let mut buffer = [0; DEPTH];
        self.row_zeros.copy(row, &mut zero);
        let bytes = &mut buffer[..depths.len()];
        let position = stack.starts.at(row) + depths.start as isize * stack.stride;
        stack.left.copy(position, stack.stride, bytes);

        let (out, rest) = out.split_at_mut(bytes.len());
        let flip = flip(stack.left.dtype);
        vectorize!(_ => for (out, &byte) in out.iter_mut().zip(&*bytes) {
            *out = i16::from(byte ^ flip) - i16::from(zero[0] ^ flip);
        });
        rest.fill(0);
    }

    /// Returns where the next panel lies, if the operand is packed.
    fn widen_panel(
        &self,
        layer: usize,
        depths: Range<usize>,
        column: usize,
        panel: &mut [Line],
    ) -> *const u8 {
        let stack = &self.stack;
        let width = WIDTH.min(stack.columns - column);
        let mut zeros = [0; WIDTH];
        self.column_zeros
            .copy(layer * stack.columns + column, &mut zeros[..width]);

        let right = stack.right(layer);
        let source = right.source;
        let matrix = if self.is_packed {
            Matrix {
                source,
                offset: (column * stack.depth) as isize,
                row_stride: width as isize,
                column_stride: 1,
            }
        } else {
            right.from(0, column)
        };
        let mut widen =
            |bytes: &[u8]| widen_lines(bytes.as_chunks().0, &zeros, flip(source.dtype), panel);
        let start = matrix.at(depths.start, 0);
        if self.is_packed && width == WIDTH && depths.len().is_multiple_of(2) {
            widen(source.slice(start, depths.len() * WIDTH));
        } else {
            let mut lines = [[0; WIDTH]; DEPTH];
            for (depth, line) in depths.zip(&mut lines) {
                source.copy(
                    matrix.at(depth, 0),
                    matrix.column_stride,
                    &mut line[..width],
                );
            }
            widen(lines.as_flattened());
        }
        source
            .bytes
            .as_ptr()
            .wrapping_offset(start)
            .wrapping_add(stack.depth * WIDTH)
    }
}

/// What makes a byte unsigned. Its zero point moves with it, so their difference stays.
fn flip(dtype: DType) -> u8 {
    if dtype == DType::I8 { 0x80 } else { 0 }
}

fn widen_lines(bytes: &[[u8; 2 * WIDTH]], zeros: &[u8; WIDTH], flip: u8, panel: &mut [Line]) {
    // The same byte in both halves of a word.
    let both = |zero: u8| i32::from(zero ^ flip) * 0x1_0001;
    let zeros = zeros.map(both);
    let flips = both(0);
    vectorize!(simd => for (line, bytes) in panel.iter_mut().zip(bytes) {
        let mut words = [0; WIDTH];
        for (column, word) in words.iter_mut().enumerate() {
            *word = (i32::from(bytes[column]) | i32::from(bytes[WIDTH + column]) << 16) ^ flips;
        }
        *line = (halves(simd, &words) - halves(simd, &zeros)).bitcast::<i32x16<_>>().to_array();
    });
}

#[inline(always)]
fn halves<S: Simd>(simd: S, line: &Line) -> i16x32<S> {
    i32x16::load_array_ref(simd, line).bitcast()
}

/// Adds the product of every row of `left` and `panel` to `out`, and meanwhile fetches the panel at `next`.
#[inline(always)]
fn sweep<S: Simd>(
    simd: S,
    left: &[i32],
    panel: &[Line],
    next: *const u8,
    out: &mut Block<'_, i32>,
) {
    // Sixteen registers of four lanes hold the sums of only two rows.
    let height = if <S::i32s as SimdBase<S>>::LEN > 4 || cfg!(target_arch = "aarch64") {
        6
    } else {
        2
    };
    let lines = panel.len().div_ceil(2);
    let mut ahead = (0..lines).map(|line| next.wrapping_add(line * size_of::<Line>()));
    let share = lines.div_ceil(out.rows().div_ceil(height));
    for rows in pieces(out.rows(), height) {
        for line in ahead.by_ref().take(share) {
            prefetch(line);
        }
        let left = &left[rows.start * panel.len()..];
        match rows.len() {
            1 => tile::<S, 1>(simd, left, panel, out, rows.start),
            2 => tile::<S, 2>(simd, left, panel, out, rows.start),
            3 => tile::<S, 3>(simd, left, panel, out, rows.start),
            4 => tile::<S, 4>(simd, left, panel, out, rows.start),
            5 => tile::<S, 5>(simd, left, panel, out, rows.start),
            _ => tile::<S, 6>(simd, left, panel, out, rows.start),
        }
    }
}

#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]
fn tile<S: Simd, const HEIGHT: usize>(
    simd: S,
    left: &[i32],
    panel: &[Line],
    out: &mut Block<'_, i32>,
    first: usize,
) {
    let mut sums = [i32x16::splat(simd, 0); HEIGHT];
    let mut rows = [&[][..]; HEIGHT];
    for row in 0..HEIGHT {
        rows[row] = &left[row * panel.len()..][..panel.len()];
    }
    for pair in 0..panel.len() {
        let line = halves(simd, &panel[pair]);
        for row in 0..HEIGHT {
            sums[row] += line
                .pairwise_dot_product(i32x16::splat(simd, rows[row][pair]).bitcast::<i16x32<S>>());
        }
    }
    for row in 0..HEIGHT {
        let out = out.row(first + row);
        if let Ok(whole) = <&mut Line>::try_from(&mut *out) {
            *whole = (sums[row] + i32x16::load_array_ref(simd, whole)).to_array();
        } else {
            for (out, sum) in out.iter_mut().zip(sums[row].to_array()) {
                *out = out.wrapping_add(sum);
            }
        }
    }
}

/// Replaces each `i32` sum of a task by the `f32` that it stands for.
fn rescale(task: &mut Task<'_>, scale: &Reader<'_>, bias: Option<&Reader<'_>>) {
    let mut out = task.block.cast::<f32>();
    let mut scales = [0.0; CHUNK];
    // Adding a negative zero changes no bits.
    let mut biases = [-0.0; CHUNK];
    for part in pieces(out.columns(), CHUNK) {
        scale.read(task.column + part.start, &mut scales[..part.len()]);
        if let Some(bias) = bias {
            bias.read(task.column + part.start, &mut biases[..part.len()]);
        }
        vectorize!(_ => for row in 0..out.rows() {
            for ((out, scale), bias) in out.row(row)[part.clone()].iter_mut().zip(&scales).zip(&biases) {
                *out = out.to_bits().cast_signed() as f32 * scale + bias;
            }
        });
    }
}
