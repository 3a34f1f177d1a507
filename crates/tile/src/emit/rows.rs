//! Which rows each member computes and reads in one iteration, as expressions of the iteration's number.

use tenure_graph::ops::Reach;
use tenure_graph::{Builder, Dim};

use crate::span::ceil_div;

/// A range along an axis. Where `count` is zero, `start` may be anything.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    pub start: Dim,
    pub count: Dim,
}

impl Rows {
    pub fn end(&self) -> Dim {
        &self.start + &self.count
    }
}

/// The rows of an operand for some rows of a result.
pub(super) struct Reading {
    pub rows: Rows,
    /// The padding before and after them that completes the windows, if they are read through windows.
    pub padding: Option<(Dim, Dim)>,
}

/// An axis that is gone through in steps.
pub(super) struct Sweep {
    pub length: Dim,
    pub step: i64,
    /// What the ends of its parts, and its length, are multiples of.
    pub granule: i64,
    /// Where this iteration's part would start if the axis had no ends.
    pub position: Dim,
}

impl Sweep {
    /// The part of this iteration. It is empty before the axis starts and after it ends.
    pub fn part(&self, builder: &mut Builder) -> Rows {
        let start = clamp(&self.position, &self.length);
        let end = clamp(&(&self.position + self.step), &self.length);
        // With the granule as a factor, dividing by it stays a matter of algebra.
        let granules = (end - &start).floor_div(self.granule);
        Rows {
            start: builder.define(start, self.length.upper_bound()),
            count: builder.define(granules, self.most_rows() / self.granule) * self.granule,
        }
    }

    /// How many of the `halo` rows before this iteration's part exist, and how many of those before the next.
    pub fn halo_rows(&self, builder: &mut Builder, halo: i64) -> (Dim, Dim) {
        let mut rows_before = |position: &Dim| {
            let rows = clamp(position, &self.length).minimum(halo);
            builder.define(rows, halo)
        };
        let now = rows_before(&self.position);
        let next = rows_before(&(&self.position + self.step));
        (now, next)
    }

    fn most_rows(&self) -> i64 {
        self.step.min(self.length.upper_bound())
    }
}

/// The rows of an operand of this `length` that the rows of `part` need.
pub(super) fn reading(builder: &mut Builder, part: &Rows, reach: &Reach, length: &Dim) -> Reading {
    let rows = match reach {
        Reach::Window {
            stride,
            before,
            overlap,
        } => {
            let covered = Rows {
                start: &part.start * *stride - before,
                count: &part.count * *stride + overlap,
            };
            return padded(builder, part, covered, length);
        }
        Reach::Fixed => part.clone(),
        Reach::Shifted(offset) => Rows {
            start: &part.start + offset,
            count: part.count.clone(),
        },
        &Reach::Scaled { times, per } => Rows {
            start: part.start.floor_div(per) * times,
            count: part.count.floor_div(per) * times,
        },
        &Reach::Near {
            times,
            per,
            before,
            after,
        } => {
            let start = clamp(&((&part.start * times).floor_div(per) - before), length);
            let end = clamp(&((part.end() * times).ceil_div(per) + after), length);
            let most =
                ceil_div(part.count.upper_bound() * times, per) + (before + after + 1).max(0);
            Rows {
                count: builder.define(part.count.select((end - &start).maximum(0), 0), most),
                start: builder.define(start, length.upper_bound()),
            }
        }
    };
    Reading {
        rows,
        padding: None,
    }
}

/// Splits the rows that the windows of `part` cover into those of the operand and the padding around them.
fn padded(builder: &mut Builder, part: &Rows, covered: Rows, length: &Dim) -> Reading {
    let Rows {
        start: first,
        count: covered,
    } = covered;
    let most = covered.upper_bound();

    // With no windows to fill, the overlap is all padding, so that nothing is read.
    let before = part.count.select(clamp(&-&first, &covered), &covered);
    let before = builder.define(before, most);
    let after = clamp(&(&first + &covered - length), &(&covered - &before));
    let after = builder.define(after, most);

    // As a difference, it lets the shape rule see that the windows take exactly `part.count` places.
    let count = covered - &before - &after;
    Reading {
        rows: Rows {
            start: first + &before,
            count,
        },
        padding: Some((before, after)),
    }
}

fn clamp(number: &Dim, most: &Dim) -> Dim {
    number.maximum(0).minimum(most)
}
