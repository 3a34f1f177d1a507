//! Pooling of `f32` channels that lie one after the other, vectorised along their rows.
//!
//! The rows under a line of windows are first combined into one, and then the taps along that.

use fearless_simd::prelude::*;

use super::pool::{Pooler, Pooling};
use super::window::{Image, Point};
use crate::simd::{Vector, WIDTH, load_leading, splat, store_leading, vectorize};
use crate::slices::{elements, pieces};

/// The most columns that are combined at once.
const COLUMNS: usize = 512;

/// With room for a whole vector from any column on.
type Columns = [f32; COLUMNS + WIDTH];

pub struct Rows<'a> {
    pooler: &'a Pooler,
    image: &'a Image<'a>,
    /// The most windows that lie within [`COLUMNS`].
    most_windows: usize,
    /// What padding adds to a window.
    identity: f32,
}

impl<'a> Rows<'a> {
    /// `None` unless the elements of a row are adjacent, and windows are narrow and near each other.
    pub fn new(pooler: &'a Pooler, image: &'a Image<'a>) -> Option<Self> {
        let across = pooler.windows.0[2];
        let spare = COLUMNS.checked_sub((across.size - 1) * across.dilation + 1)?;
        // Every column starts a window here, and those between the strides are dropped.
        let suits = across.stride <= 4 && image.place_strides[2] == across.stride as isize;
        let mut identity = [0.0];
        pooler.start(&mut identity);
        suits.then_some(Self {
            pooler,
            image,
            most_windows: spare / across.stride + 1,
            identity: identity[0],
        })
    }

    /// Fills `out` with the rows of the result from `first` on.
    pub fn pool(&self, first: usize, out: &mut [f32]) {
        let windows = &self.pooler.windows;
        let across = windows.0[2];
        let channels = self.image.tensor.shape[1];
        for part in pieces(across.places, self.most_windows) {
            // In the coordinates of the padded row.
            let start = part.start * across.stride;
            let end = (part.end - 1) * across.stride + (across.size - 1) * across.dilation + 1;
            let inside = across.on_image(part.start, end - start);

            let mut columns: Columns = [self.identity; COLUMNS + WIDTH];
            let mut totals: Columns = [0.0; COLUMNS + WIDTH];
            let mut counts: Columns = [1.0; COLUMNS + WIDTH];
            for (count, place) in counts.iter_mut().zip(part.clone()) {
                *count = self.pooler.counted_taps(2, place) as f32;
            }

            let lines = windows.stretches(first * across.places, out.len());
            vectorize!(simd => for line in lines {
                if !inside.is_empty() {
                    let corner = self.image.corner(line.image / channels, line.image % channels, line.place);
                    let position = corner + (start + inside.start) as isize;
                    self.combine_rows(simd, position, line.place, &mut columns[inside.clone()]);
                }
                self.combine_columns(simd, &columns, (part.len() - 1) * across.stride + 1, &mut totals);
                if across.stride > 1 {
                    for index in 1..part.len() {
                        totals[index] = totals[index * across.stride];
                    }
                }
                self.store(simd, &totals, &counts, line.place, &mut out[line.rows][part.clone()]);
            });
        }
    }

    /// Combines the rows under the line of windows at `place`. Its first tap would lie at `position`.
    #[inline(always)]
    fn combine_rows<S: Simd>(&self, simd: S, position: isize, place: Point, columns: &mut [f32]) {
        let values = elements::<f32>(self.image.tensor.source.bytes);
        let [planes, rows, _] = self.pooler.windows.taps(place);
        for part in pieces(columns.len(), WIDTH) {
            let mut total = splat(simd, self.identity);
            for plane in planes.clone() {
                for row in rows.clone() {
                    let start = (position + self.image.tap_offset([plane, row, 0])) as usize;
                    total = self
                        .pooler
                        .added(load_leading(simd, &values[start + part.start..]), total);
                }
            }
            store_leading(total, &mut columns[part]);
        }
    }

    /// Combines the taps of the windows that start at each of the first `count` columns.
    #[inline(always)]
    fn combine_columns<S: Simd>(
        &self,
        simd: S,
        columns: &Columns,
        count: usize,
        totals: &mut Columns,
    ) {
        let across = self.pooler.windows.0[2];
        for part in pieces(count, WIDTH) {
            let mut total: Vector<S> = load_leading(simd, &columns[part.start..]);
            for tap in 1..across.size {
                let x = load_leading(simd, &columns[part.start + tap * across.dilation..]);
                // An average's shares have been taken already.
                total = match self.pooler.pooling {
                    Pooling::Max => self.pooler.added(x, total),
                    Pooling::Average | Pooling::PaddedAverage => total + x,
                };
            }
            store_leading(total, &mut totals[part.start..]);
        }
    }

    /// Stores the totals of the line at `place`. An average counts `counts` taps along the row.
    #[inline(always)]
    fn store<S: Simd>(
        &self,
        simd: S,
        totals: &Columns,
        counts: &Columns,
        place: Point,
        out: &mut [f32],
    ) {
        let pooler = self.pooler;
        let rows = pooler.counted_taps(0, place[0]) * pooler.counted_taps(1, place[1]);
        for part in pieces(out.len(), WIDTH) {
            let mut total = load_leading(simd, &totals[part.start..]);
            if pooler.pooling != Pooling::Max {
                total /= load_leading(simd, &counts[part.start..]) * (rows as f32 * pooler.share);
            }
            store_leading(total, &mut out[part]);
        }
    }
}
