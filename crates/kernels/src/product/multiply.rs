//! The loops over passes and panels.

use core::ops::Range;

use arrayvec::ArrayVec;
use half::f16;

use super::buffers::Workspace;
use super::finish::Finish;
use super::left::{Left, Table};
use super::matrix::{Matrix, Right};
use super::tile::{PANELS, Panel, Panels, Segments, Weight, panels_at_once, sweep};
use crate::dtype::DType;
use crate::simd::{Line, WIDTH, register_lanes};
use crate::slices::even_part;
use crate::team::Block;

/// Multiplies `left` by the columns of `right` from `first` on, as many as `out` has.
pub fn multiply(
    left: &dyn Left,
    right: &Right<'_>,
    first: usize,
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
    workspace: &mut Workspace<'_>,
) {
    let depth = left.depth();
    if depth == 0 {
        return finish.store_zeros(out);
    }

    let mut start = 0;
    while start < depth {
        let depths = start..left.pass_end(start);
        let mut table = Table::new();
        left.list(out.rows(), depths.clone(), workspace.rows, &mut table);
        let segments = Segments::of(&table, out.rows(), depths.len());
        let finish = finish.for_pass(&depths, depth);
        // The first pass starts the sums of every row, and the last completes them.
        let stores_every_row = depths.start == 0 || depths.end == depth;

        let mut row = 0;
        while row < out.rows() {
            let occupied = left.next_occupied(row..out.rows(), depths.clone());
            if stores_every_row && row < occupied.start {
                finish.store_zeros(&mut out.band(row..occupied.start));
            }
            row = occupied.end;
            if !occupied.is_empty() {
                let pass = Pass {
                    left: segments.from(occupied.start),
                    right,
                    depths: depths.clone(),
                    columns: first..first + out.columns(),
                    finish,
                };
                pass.multiply(workspace.panel, &mut out.band(occupied));
            }
        }
        start = depths.end;
    }
}

/// Some of the depth of a product, whose left operand has been listed.
pub struct Pass<'a> {
    pub left: Segments<'a>,
    pub right: &'a Right<'a>,
    /// The rows and the columns of `right` that it takes.
    pub depths: Range<usize>,
    pub columns: Range<usize>,
    pub finish: Finish<'a>,
}

impl Pass<'_> {
    /// `buffer` is [`Workspace::panel`].
    pub fn multiply(&self, buffer: &mut [f32], out: &mut Block<'_, f32>) {
        let depth = self.depths.len();
        let mut column = self.columns.start;
        while column < self.columns.end {
            let mut end = column;
            if self.right.dtype() == DType::F16 && register_lanes() >= f16::LEAST_LANES {
                end = self
                    .multiply_from::<f16>(column, out, |matrix, _| matrix.panel_in_place(depth));
            }
            if end == column {
                let mut buffers = buffer.chunks_exact_mut(depth * WIDTH);
                end = self.multiply_from::<f32>(column, out, |matrix, width| {
                    match matrix.panel_in_place(depth) {
                        Some(lines) => Some(lines),
                        None => Some(matrix.as_panel(depth, width, buffers.next()?)),
                    }
                });
            }
            assert!(end > column, "the buffer holds a panel");
            column = end;
        }
    }

    /// Takes as many panels from column `start` on as a tile can, and as `lines_of` gives for a matrix and its width.
    /// Returns where they end.
    #[inline]
    fn multiply_from<'p, W: Weight>(
        &'p self,
        start: usize,
        out: &mut Block<'_, f32>,
        mut lines_of: impl FnMut(Matrix<'p>, usize) -> Option<&'p [[W; WIDTH]]>,
    ) -> usize {
        let mut panels = ArrayVec::<Panel<'_, W>, PANELS>::new();
        let mut biases = ArrayVec::<Line, PANELS>::new();
        let mut end = start;
        // Five panels go as three and two, since a tile of one has a load for each multiply-add.
        let remaining = (self.columns.end - start).div_ceil(WIDTH);
        for _ in 0..even_part(remaining, panels_at_once()) {
            let (matrix, width) = self.right.panel(self.depths.start, end, self.columns.end);
            let Some(lines) = lines_of(matrix, width) else {
                break;
            };
            let next = lines.as_ptr();
            panels.push(Panel { lines, next });
            let column = end - self.columns.start;
            biases.push(self.finish.bias(column..column + width));
            end += width;
            if width < WIDTH || end == self.columns.end {
                break;
            }
        }
        if panels.is_empty() {
            return start;
        }

        // After the last panels of this pass come the first of the next.
        let (row, next_start) = if end < self.columns.end {
            (self.depths.start, end)
        } else {
            (self.depths.end, self.columns.start)
        };
        for (index, panel) in panels.iter_mut().enumerate() {
            if let Some(next) = self.right.address(row, next_start + index * WIDTH) {
                panel.next = next;
            }
        }

        let pitch = self.left.length;
        let right = Panels {
            panels: &panels,
            biases: &biases,
            pitch,
            next_pitch: pitch,
        };
        let part = start - self.columns.start..end - self.columns.start;
        sweep(&self.left, &right, &self.finish, &mut out.part(part));
        end
    }
}
