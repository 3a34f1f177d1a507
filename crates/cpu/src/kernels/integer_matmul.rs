//! Products of 8-bit matrices.
//!
//! Weights stay in 8 bits. Just before use, both operands lose their zero points and become pairs of `i16`, which
//! one instruction multiplies and adds. That is exact for any signs, unlike x86's product of bytes, which
//! saturates, and needs no sums of rows or columns to correct it.

use std::ops::Range;

use fearless_simd::{i16x32, i32x16, prelude::*};
use tenure_backend::View;
use tenure_graph::ops::IntegerMatMul;
use tenure_graph::{DType, Node, Packing};

use super::pack::Arrangement;
use super::{Kernel, Lengths, most, most_of};
use crate::Outcome;
use crate::call::Call;
use crate::lanes::CHUNK;
use crate::product::Matrix;
use crate::simd::{WIDTH, prefetch, vectorize};
use crate::tensor::{Reader, Source, Walk, pieces};
use crate::threads::{Block, Grid, Task, even_part};

/// The depth of one pass, at which a widened panel fits in the first-level cache.
const DEPTH: usize = 384;
/// The rows of one task, which share the work of widening each panel.
const ROWS: usize = 144;

/// For each column of a panel, two neighbours along the depth.
type Line = [i32; WIDTH];

impl Kernel for IntegerMatMul {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let product = Product::new(&call);
        let Product {
            layers,
            rows,
            columns,
            depth,
            ..
        } = product;
        let work = (layers * rows * columns).saturating_mul(depth);
        let (threads, block_rows) = (call.team.threads_for(work), even_part(rows, ROWS));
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
        let [scale, bias] = [4, 5]
            .map(|at| (at < call.operands.count()).then(|| call.operands.tensor(at).reader()));
        call.team
            .share(call.result.bytes, grid, work, &|mut task, mut scratch| {
                let [left, panel] = lengths(rows, depth)
                    .map(|length| bytemuck::cast_slice_mut(scratch.take(length)));
                product.multiply(&mut task, left, panel.as_chunks_mut().0);
                scale
                    .iter()
                    .for_each(|scale| rescale(&mut task, scale, bias.as_ref()));
                Ok(())
            })
    }

    fn depth(&self, operands: &mut dyn Iterator<Item = View<'_>>) -> usize {
        operands
            .next()
            .map_or(0, |left| left.shape[left.shape.len() - 1])
    }

    fn scratch(&self, node: Node<'_>) -> Lengths {
        let (left, shape) = (node.operand(0), node.result(0).shape());
        lengths(
            most_of(&shape[..shape.len() - 1]),
            most(&left.dim(left.rank() - 1)),
        )
        .into_iter()
        .collect()
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        let shape = node
            .operand(1)
            .tensor_type()
            .fixed_shape()
            .filter(|_| operand == 1)?;
        let is_matrix = shape[..shape.len() - 2].iter().all(|&length| length == 1);
        Arrangement::Matrix
            .packing(node.operand(1), false)
            .filter(|_| is_matrix)
    }
}

/// The words of scratch for the widened rows and for a panel.
fn lengths(rows: usize, depth: usize) -> [usize; 2] {
    [rows.min(ROWS), WIDTH].map(|count| count * depth.min(DEPTH).div_ceil(2))
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The operands as `layers` products. Those that share their right operand count as one.
struct Product<'a> {
    layers: usize,
    rows: usize,
    depth: usize,
    columns: usize,
    /// Where each row of the left operand starts, over all layers, and the step along it.
    left: Source<'a>,
    starts: Walk,
    stride: isize,
    /// The right operand, and where each of its layers starts.
    right: Matrix<'a>,
    corners: Walk,
    is_packed: bool,
    /// One for each row, and one for each column, of every layer.
    zeros: [Reader<'a>; 2],
}

impl<'a> Product<'a> {
    fn new(call: &Call<'a>) -> Self {
        let ([a, b, a_zero, b_zero], shape) = (
            [0, 1, 2, 3].map(|index| call.operands.tensor(index)),
            call.result.shape,
        );
        let last = shape.len() - 1;
        let corners = Walk::new(b.offset, b.broadcast(shape, 0..last - 1));
        let starts = Walk::new(a.offset, a.broadcast(shape, 0..last));
        let is_shared =
            corners.is_uniform() && Walk::new(0, b_zero.broadcast(shape, 0..last - 1)).is_uniform();
        let layers = if is_shared { 1 } else { corners.count() };
        Self {
            layers,
            rows: starts.count() / layers,
            depth: a.shape[a.rank() - 1],
            columns: shape[last],
            left: a.source,
            starts,
            stride: a.strides[a.rank() - 1],
            right: Matrix::last_axes_of(&b),
            corners,
            is_packed: call.operands.packing(1).is_some(),
            zeros: [
                a_zero.along(a_zero.broadcast(shape, 0..last)),
                b_zero.along(b_zero.broadcast(shape, (0..last - 1).chain([last]))),
            ],
        }
    }

    fn multiply(&self, task: &mut Task<'_>, left: &mut [i32], panel: &mut [Line]) {
        let (first, mut out) = (task.layer * self.rows + task.row, task.block.cast::<i32>());
        (0..out.rows()).for_each(|row| out.row(row).fill(0));
        for depths in pieces(self.depth, DEPTH) {
            let pairs = depths.len().div_ceil(2);
            let (left, panel) = (&mut left[..out.rows() * pairs], &mut panel[..pairs]);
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
        let (mut zero, mut buffer) = ([0], [0; DEPTH]);
        self.zeros[0].copy(row, &mut zero);
        let bytes = &mut buffer[..depths.len()];
        self.left.copy(
            self.starts.at(row) + depths.start as isize * self.stride,
            self.stride,
            bytes,
        );
        let (out, rest) = out.split_at_mut(bytes.len());
        let flip = flip(self.left.dtype);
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
        let (width, source, mut zeros) = (
            WIDTH.min(self.columns - column),
            self.right.source,
            [0; WIDTH],
        );
        self.zeros[1].copy(layer * self.columns + column, &mut zeros[..width]);
        let matrix = if self.is_packed {
            Matrix {
                source,
                offset: (column * self.depth) as isize,
                row_stride: width as isize,
                column_stride: 1,
            }
        } else {
            Matrix {
                offset: self.corners.at(layer),
                ..self.right
            }
            .from(0, column)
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
            .wrapping_add(self.depth * WIDTH)
    }
}

/// What makes a byte unsigned. Its zero point moves with it, so their difference stays.
fn flip(dtype: DType) -> u8 {
    if dtype == DType::I8 { 0x80 } else { 0 }
}

fn widen_lines(bytes: &[[u8; 2 * WIDTH]], zeros: &[u8; WIDTH], flip: u8, panel: &mut [Line]) {
    let both = |zero: u8| i32::from(zero ^ flip) * 0x1_0001;
    let (zeros, flips) = (zeros.map(both), both(0));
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
    let height = if <S::i32s as SimdBase<S>>::LEN > 4 || cfg!(target_arch = "aarch64") {
        6
    } else {
        2
    };
    let lines = panel.len().div_ceil(2);
    let mut ahead = (0..lines).map(|line| next.wrapping_add(line * size_of::<Line>()));
    let share = lines.div_ceil(out.rows().div_ceil(height));
    for rows in pieces(out.rows(), height) {
        ahead.by_ref().take(share).for_each(prefetch);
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
    let (mut sums, mut rows) = ([i32x16::splat(simd, 0); HEIGHT], [&[][..]; HEIGHT]);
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
            out.iter_mut()
                .zip(sums[row].to_array())
                .for_each(|(out, sum)| *out = out.wrapping_add(sum));
        }
    }
}

/// Replaces each `i32` sum of a task by the `f32` that it stands for.
fn rescale(task: &mut Task<'_>, scale: &Reader<'_>, bias: Option<&Reader<'_>>) {
    // Adding a negative zero changes no bits.
    let (mut out, [mut scales, mut biases]) = (task.block.cast::<f32>(), [[-0.0; CHUNK]; 2]);
    for part in pieces(out.columns(), CHUNK) {
        scale.read(task.column + part.start, &mut scales[..part.len()]);
        bias.iter()
            .for_each(|bias| bias.read(task.column + part.start, &mut biases[..part.len()]));
        vectorize!(_ => for row in 0..out.rows() {
            for ((out, scale), bias) in out.row(row)[part.clone()].iter_mut().zip(&scales).zip(&biases) {
                *out = out.to_bits().cast_signed() as f32 * scale + bias;
            }
        });
    }
}
