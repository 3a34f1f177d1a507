//! The loops over passes and panels.

use super::buffers::Workspace;
use super::finish::Finish;
use super::left::{Left, Table};
use super::matrix::Right;
use super::tile::{Panel, sweep};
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

    let end = first + out.columns();
    let mut start = 0;
    while start < depth {
        let depths = start..left.pass_end(start);
        let finish = finish.for_pass(&depths, depth);
        let mut table = Table::new();
        left.list(out.rows(), depths.clone(), workspace.rows, &mut table);

        let mut column = first;
        while column < end {
            let (matrix, width) = right.panel(depths.start, column, end);
            let lines = matrix.as_panel(depths.len(), width, workspace.panel);
            // After the last panel of this pass comes the first of the next.
            let next = if column + width < end {
                right.address(depths.start, column + width)
            } else {
                right.address(depths.end, first)
            };
            let pitch = table[0].len();
            let panel = Panel {
                lines,
                pitch,
                next: next.unwrap_or(lines.as_ptr()),
                next_pitch: pitch,
            };

            let part = column - first..column - first + width;
            let bias = finish.bias(part.clone());
            sweep(&table, panel, &finish, &bias, &mut out.part(part));
            column += width;
        }
        start = depths.end;
    }
}
