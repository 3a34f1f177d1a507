//! The product of floats and quantised weights.

use super::weights::{Bits, Blocks, Weights};
use super::{thin, wide};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::product::{BoundEpilogue, Buffers, Epilogue, Finish, Rows, THIN_ROWS};
use crate::simd::WIDTH;
use crate::slices::{even_part, pieces};
use crate::team::{Block, Grid, ScratchSize};

/// Reading a weight from memory takes as long as multiplying this many rows by it.
const ROWS_PER_FETCH: usize = 2;

/// What the left operand of a [`BlockMatMul`] may be computed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Activations {
    /// `f32`.
    Floats,
    /// Each block may be rounded to multiples of its largest magnitude over 127. It is, for codes of 4 bits in blocks
    /// of 16, 32, 64, 128 or 256.
    Bytes,
}

/// `[..., k]` times the transpose of `n` quantised rows: their codes, scales and zero points are the next three
/// operands. The left operand is of a type that is computed in `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct BlockMatMul {
    /// How the weights are stored.
    pub format: Blocks,
    /// Whether the left operand may be rounded.
    pub activations: Activations,
    /// Its operands follow the zero points.
    pub epilogue: Epilogue,
    /// Those of a float product of the same left operand and result, for the rows and the sums.
    pub buffers: Buffers,
    /// The most rows of the left operand. This and the depth size the scratch.
    pub max_rows: usize,
    /// The most products in one sum.
    pub max_depth: usize,
}

impl BlockMatMul {
    fn rounds(&self) -> bool {
        self.activations == Activations::Bytes
            && self.format.bits == Bits::Four
            && matches!(self.format.size, 16 | 32 | 64 | 128 | 256)
    }

    fn is_thin(&self, rows: usize) -> bool {
        rows <= THIN_ROWS && thin::takes(self.format, self.max_depth)
    }

    fn task_rows(&self) -> usize {
        self.max_rows.min(self.buffers.most_rows())
    }

    /// The `f32` elements that any way of multiplying needs for itself.
    fn workspace_length(&self) -> usize {
        let thin = thin::workspace_length(self.format, self.max_depth);
        let wide = if self.is_thin(self.max_rows) {
            0
        } else if self.rounds() {
            wide::rounded_workspace_length(self.format, self.task_rows(), self.max_depth)
        } else {
            wide::float_workspace_length(self.format, self.max_depth)
        };
        if self.is_thin(1) {
            thin.max(wide)
        } else {
            wide
        }
    }

    /// Each task prepares its rows again, so the columns are split only to give every thread its share.
    fn grid(&self, rows: usize, columns: usize, element: usize, threads: usize) -> Grid {
        let block_rows = even_part(rows, self.buffers.most_rows());
        let across = if rows.div_ceil(block_rows).is_multiple_of(threads) {
            1
        } else {
            threads
        };
        let share = columns.div_ceil(across).next_multiple_of(WIDTH);
        Grid {
            layers: 1,
            rows,
            columns,
            element,
            block_rows,
            block_columns: share.min(self.buffers.most_columns()),
        }
    }
}

impl Kernel for BlockMatMul {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let last = result.shape.len() - 1;
        let starts = operands[0].walk(0..last);
        let inner = operands[0].axis(last);
        let rows = starts.count();
        let columns = result.shape[last];
        let weights = Weights::new(self.format, inner.length, &operands[1..]);
        let epilogue = BoundEpilogue::new(&self.epilogue, operands, 0..=last);
        let activations = if self.rounds() {
            Activations::Bytes
        } else {
            Activations::Floats
        };

        let work = ((rows + ROWS_PER_FETCH) * columns).saturating_mul(inner.length);
        let grid = self.grid(rows, columns, result.dtype.bytes(), team.threads_for(work));
        team.share(result.bytes, grid, work, &|task, mut scratch| {
            let own = scratch.take(self.workspace_length());
            let (mut workspace, sums) = self.buffers.take(scratch);
            let left = Rows {
                source: operands[0].source,
                starts: &starts,
                first: task.row,
                depth: inner.length,
                stride: inner.stride,
                scale: 1.0,
            };
            let product = Product {
                left,
                weights: &weights,
                first: task.column,
                finish: epilogue.finish(task.column),
            };
            let first = task.row * columns + task.column;
            epilogue.produce(task.block, first, columns, sums, &mut |out| {
                if inner.length == 0 {
                    product.store_zeros(out);
                } else if self.is_thin(rows) {
                    thin::multiply(&product, activations, own, out);
                } else if activations == Activations::Bytes {
                    wide::multiply_rounded(&product, own, out);
                } else {
                    wide::multiply_floats(&product, own, &mut workspace, out);
                }
            })
        })
    }

    fn scratch(&self) -> ScratchSize {
        let Buffers { rows, panel, sums } = self.buffers;
        ScratchSize::of(&[self.workspace_length(), rows, panel, sums])
    }
}

/// The operands of one task.
pub(super) struct Product<'a> {
    pub left: Rows<'a>,
    pub weights: &'a Weights<'a>,
    /// The row of the weights that gives the task's first column.
    pub first: usize,
    pub finish: Finish<'a>,
}

impl Product<'_> {
    /// Fills `out` with one row of the left operand from `start` on, and with zeros past its end.
    pub fn read_left(&self, row: usize, start: usize, out: &mut [f32]) {
        let left = &self.left;
        let (values, padding) = out.split_at_mut(out.len().min(left.depth - start));
        let position = left.starts.at(left.first + row) + start as isize * left.stride;
        left.source.read(position, left.stride, values);
        padding.fill(0.0);
    }

    fn store_zeros(&self, out: &mut Block<'_, f32>) {
        for row in 0..out.rows() {
            for part in pieces(out.columns(), WIDTH) {
                (self.finish).store_row(&[0.0; WIDTH], part.start, &mut out.row(row)[part]);
            }
        }
    }
}
