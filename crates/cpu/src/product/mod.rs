//! The `f32` matrix product under `MatMul`, `Conv` and `Attention`.
//!
//! The right operand is taken in panels of one vector's width, and the left in rows that are read where they
//! lie. How a sum is ordered depends only on the shapes and strides, never on how the result was cut up.

mod epilogue;
mod matrix;
mod thin;
mod tile;

use std::ops::Range;

pub use epilogue::{Epilogue, Finish};
pub use matrix::{Matrix, Right, Rows};
use smallvec::SmallVec;
pub use thin::{THIN_ROWS, multiply_thin};
pub use tile::{Panel, sweep};

use crate::simd::WIDTH;
use crate::threads::{Block, Grid};

/// The depth of one pass, at which a panel fits in the first-level cache.
pub const DEPTH: usize = 384;
/// The rows of one task, which stay in the second-level cache while the panels go by.
const ROWS: usize = 144;
/// The rows and columns of a task that must keep them in scratch.
const BUFFERED_ROWS: usize = 48;
const BUFFERED_COLUMNS: usize = 256;
/// The most pieces that one row of a pass may lie in.
pub const SEGMENTS: usize = 9;

/// The rows of the left operand for one pass. Each is the same number of equally long segments.
pub type Table<'a> = SmallVec<[&'a [f32]; ROWS * SEGMENTS]>;

/// The left operand of a product.
pub trait Left {
    /// The length of its rows.
    fn depth(&self) -> usize;

    /// Where the pass that starts at `start` ends, at most [`DEPTH`] further.
    fn pass_end(&self, start: usize) -> usize;

    /// Adds a part of each of `rows` rows to `table`. What cannot be read where it lies goes in `buffer`.
    fn list<'a>(
        &'a self,
        rows: usize,
        depths: Range<usize>,
        buffer: &'a mut [f32],
        table: &mut Table<'a>,
    );
}

/// What a product must keep in scratch.
#[derive(Clone, Copy, Debug)]
pub struct Buffers {
    /// The rows of the left operand, if it is not adjacent `f32`.
    pub rows: bool,
    /// A panel of the right, if it is not packed `f32` in whole panels.
    pub panel: bool,
    /// The sums, if they are not the result as they stand.
    pub sums: bool,
}

impl Buffers {
    /// The most rows and columns of one task.
    pub fn limits(self) -> (usize, usize) {
        let rows = if self.rows || self.sums {
            BUFFERED_ROWS
        } else {
            ROWS
        };
        (
            rows,
            if self.sums {
                BUFFERED_COLUMNS
            } else {
                usize::MAX
            },
        )
    }

    /// The lengths of the three for a product of at most these sizes.
    pub fn lengths(self, rows: usize, depth: usize, columns: usize) -> [usize; 3] {
        let (rows, depth) = (rows.min(BUFFERED_ROWS), depth.min(DEPTH));
        [
            usize::from(self.rows) * (rows * depth + WIDTH),
            usize::from(self.panel) * depth * WIDTH,
            usize::from(self.sums) * rows * columns.min(BUFFERED_COLUMNS),
        ]
    }

    /// Cuts a result into tasks that fit the buffers, and that `threads` can share evenly.
    pub fn grid(self, [layers, rows, columns]: [usize; 3], element: usize, threads: usize) -> Grid {
        let (most_rows, most_columns) = self.limits();
        let wanted = if threads == 1 {
            1
        } else {
            (4 * threads).div_ceil(layers)
        };
        let panels = columns.div_ceil(WIDTH);
        // Threads that split the columns each fetch only their own weights, but all copy the same rows.
        let splits = if self.rows {
            panels.div_ceil(BUFFERED_COLUMNS / WIDTH)
        } else {
            panels
        };
        let mut down = rows.div_ceil(most_rows);
        let across = wanted
            .div_ceil(down)
            .min(splits)
            .max(columns.div_ceil(most_columns));
        if down * across < wanted {
            down = wanted.div_ceil(across);
        }
        let block_rows = rows
            .div_ceil(down)
            .next_multiple_of(tile::UNIT)
            .min(most_rows);
        Grid {
            layers,
            rows,
            columns,
            element,
            block_rows,
            block_columns: panels.div_ceil(across) * WIDTH,
        }
    }
}

/// One thread's scratch for [`multiply`].
pub struct Workspace<'a> {
    pub rows: &'a mut [f32],
    pub panel: &'a mut [f32],
}

/// Multiplies `left` by the columns of `right` from `first` on, as many as `out` has.
pub fn multiply(
    left: &dyn Left,
    (right, first): (&Right<'_>, usize),
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
    workspace: &mut Workspace<'_>,
) {
    let (depth, end) = (left.depth(), first + out.columns());
    if depth == 0 {
        return finish.store_zeros(out);
    }
    let mut depths = 0..left.pass_end(0);
    while !depths.is_empty() {
        let mut table = Table::new();
        left.list(out.rows(), depths.clone(), workspace.rows, &mut table);
        let finish = finish.for_pass(depths.start == 0, depths.end == depth);
        let mut column = first;
        while column < end {
            let (matrix, width) = right.panel(depths.start, column, end);
            let next = if column + width < end {
                (depths.start, column + width)
            } else {
                (depths.end, first)
            };
            let (lines, pitch) = (
                matrix.as_panel(depths.len(), width, workspace.panel),
                table[0].len(),
            );
            let panel = Panel {
                lines,
                pitch,
                next: right.address(next.0, next.1).unwrap_or(lines.as_ptr()),
                next_pitch: pitch,
            };
            let part = column - first..column - first + width;
            let bias = finish.bias(part.clone());
            sweep(&table, panel, (&finish, &bias), &mut out.part(part));
            column += width;
        }
        depths = depths.end..if depths.end < depth {
            left.pass_end(depths.end)
        } else {
            depth
        };
    }
}
