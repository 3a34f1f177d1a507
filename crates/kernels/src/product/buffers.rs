//! What a product keeps in scratch, and the tasks that fit it.

use super::left::{DEPTH, ROWS};
use super::tile::{UNIT, panels_at_once};
use crate::simd::WIDTH;
use crate::team::{Grid, Scratch, ScratchSize};

/// The rows and columns of a task that must keep them in scratch.
const BUFFERED_ROWS: usize = 48;
const BUFFERED_COLUMNS: usize = 256;

/// The lengths of the `f32` buffers that a product keeps in each thread's scratch. Zero does without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Buffers {
    /// For rows of the left operand, unless it is adjacent `f32`.
    pub rows: usize,
    /// For a panel of the right operand, unless it is packed `f32` in whole panels.
    pub panel: usize,
    /// For the sums, unless they are the result as they stand.
    pub sums: usize,
}

/// One thread's [`Buffers`] for the operands.
pub struct Workspace<'a> {
    pub rows: &'a mut [f32],
    pub panel: &'a mut [f32],
}

impl Buffers {
    /// For a product that reads and writes everything where it lies.
    pub const NONE: Self = Self {
        rows: 0,
        panel: 0,
        sums: 0,
    };

    /// All three, for a product of at most these sizes.
    pub fn for_product(rows: usize, depth: usize, columns: usize) -> Self {
        let rows = rows.min(BUFFERED_ROWS);
        let depth = depth.min(DEPTH);
        Self {
            rows: rows * depth,
            panel: depth * WIDTH,
            sums: rows * columns.min(BUFFERED_COLUMNS),
        }
    }

    /// For a right operand of which every panel is copied. A wide tile takes at least two at once.
    pub fn with_two_panels(self) -> Self {
        Self {
            panel: 2 * self.panel,
            ..self
        }
    }

    pub(crate) fn size(self) -> ScratchSize {
        ScratchSize::of(&[self.rows, self.panel, self.sums])
    }

    /// The buffers for the operands, and that for the sums.
    pub(crate) fn take(self, mut scratch: Scratch<'_>) -> (Workspace<'_>, &mut [f32]) {
        let rows = scratch.take(self.rows);
        let panel = scratch.take(self.panel);
        (Workspace { rows, panel }, scratch.take(self.sums))
    }

    /// The most rows of one task.
    pub(crate) fn most_rows(self) -> usize {
        if self.rows > 0 || self.sums > 0 {
            BUFFERED_ROWS
        } else {
            ROWS
        }
    }

    /// The most columns of one task.
    pub(crate) fn most_columns(self) -> usize {
        if self.sums > 0 {
            BUFFERED_COLUMNS
        } else {
            usize::MAX
        }
    }

    /// Cuts a result into tasks that fit the buffers, and that `threads` can share evenly.
    pub(crate) fn grid(
        self,
        layers: usize,
        rows: usize,
        columns: usize,
        element: usize,
        threads: usize,
    ) -> Grid {
        let wanted = if threads == 1 {
            1
        } else {
            (4 * threads).div_ceil(layers)
        };
        let panels = columns.div_ceil(WIDTH);
        // Threads that split the columns each fetch only their own weights, but all copy the same rows.
        let splits = if self.rows > 0 {
            panels.div_ceil(BUFFERED_COLUMNS / WIDTH)
        } else {
            panels.div_ceil(panels_at_once())
        };

        let mut down = rows.div_ceil(self.most_rows());
        let mut across = wanted.div_ceil(down).min(splits);
        // Where the weights are the larger operand, more bands of rows would have each thread fetch them all.
        let shares_weights = self.rows == 0 && layers == 1 && rows < columns && panels >= threads;
        if shares_weights {
            across = (across / threads).max(1) * threads;
        }
        across = across.max(columns.div_ceil(self.most_columns()));
        if !shares_weights && down * across < wanted {
            down = wanted.div_ceil(across);
        }

        let block_rows = rows
            .div_ceil(down)
            .next_multiple_of(UNIT)
            .min(self.most_rows());
        let block_columns = panels.div_ceil(across) * WIDTH;
        Grid {
            layers,
            rows,
            columns,
            element,
            block_rows,
            block_columns,
        }
    }
}
