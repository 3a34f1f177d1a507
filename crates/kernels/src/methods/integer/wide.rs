//! A product with several panels at once, where a register holds a whole line. One panel would cost a load for each
//! dot product, and its sums a trip through memory.

#![allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]

use fearless_simd::{i32x16, prelude::*, u8x64};

use super::dot::{Dot, Job};
use super::finish::Finish;
use super::lanes::{QuadLine, Sums, repeat};
use super::writer::RowWriter;
use super::zeros::{ColumnTerms, RowTerms};
use crate::simd::{array_of, prefetch};
use crate::team::Block;

/// The most panels under a tile, and its rows. Their sums take 24 of the 32 registers.
pub const PANELS: usize = 4;
pub const ROWS: usize = 6;

/// The columns of one panel.
#[derive(Clone, Copy)]
pub struct Strip<'a> {
    pub weights: &'a [QuadLine],
    /// What the sums of every row start from.
    pub start: Sums,
    pub terms: ColumnTerms,
}

/// Rows of activations, each in the same number of equally long segments.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    /// The segments of the first row, then those of the second, and so on. An entry may go on past its segment.
    pub table: &'a [&'a [u32]],
    pub segments: usize,
    /// The quads of each.
    pub length: usize,
    /// `None` if the starts allow for the zero points already.
    pub terms: Option<&'a [RowTerms]>,
}

/// Multiplies rows of activations by at most [`PANELS`] panels, and writes the results.
pub struct Wide<'a> {
    pub left: Left<'a>,
    pub strips: &'a [Strip<'a>],
    /// Its factors [are real](Finish::is_real).
    pub finish: &'a Finish<'a>,
    /// The output channel of the first column.
    pub first: usize,
}

impl Job for (&Wide<'_>, &mut Block<'_, u8>) {
    #[inline(always)]
    fn run<D: Dot>(self, dot: D) {
        let (product, out) = self;
        match product.strips.len() {
            1 => product.run_across::<D, 1>(dot, out),
            2 => product.run_across::<D, 2>(dot, out),
            3 => product.run_across::<D, 3>(dot, out),
            _ => product.run_across::<D, PANELS>(dot, out),
        }
    }
}

impl Wide<'_> {
    #[inline(always)]
    fn run_across<D: Dot, const ACROSS: usize>(&self, dot: D, out: &mut Block<'_, u8>) {
        let writer = RowWriter::new(dot.simd(), self.finish, self.first, out.columns());
        // A copy, which the compiler knows that no store changes.
        let mut out = out.band(0..out.rows());
        let mut row = 0;
        row = self.tiles::<D, ROWS, ACROSS>(dot, row, &writer, &mut out);
        row = self.tiles::<D, 2, ACROSS>(dot, row, &writer, &mut out);
        self.tiles::<D, 1, ACROSS>(dot, row, &writer, &mut out);
    }

    /// Does as many tiles of `HEIGHT` rows as fit from `first` on, and returns the row after them.
    #[inline(always)]
    fn tiles<D: Dot, const HEIGHT: usize, const ACROSS: usize>(
        &self,
        dot: D,
        mut first: usize,
        writer: &RowWriter<D::Simd, ACROSS>,
        out: &mut Block<'_, u8>,
    ) -> usize {
        while first + HEIGHT <= out.rows() {
            let sums = self.multiply::<D, HEIGHT, ACROSS>(dot, first);
            writer.write(sums, &mut out.band(first..first + HEIGHT));
            first += HEIGHT;
        }
        first
    }

    #[inline(always)]
    fn multiply<D: Dot, const HEIGHT: usize, const ACROSS: usize>(
        &self,
        dot: D,
        first: usize,
    ) -> [[i32x16<D::Simd>; ACROSS]; HEIGHT] {
        let simd = dot.simd();
        let strips = &self.strips[..ACROSS];
        let depth = strips[0].weights.len();
        let starts: [_; ACROSS] = array_of(
            #[inline(always)]
            |index| i32x16::load_array_ref(simd, &strips[index].start),
        );
        let mut sums = [starts; HEIGHT];
        if let Some(terms) = self.left.terms {
            let terms = &terms[first..][..HEIGHT];
            for row in 0..HEIGHT {
                for index in 0..ACROSS {
                    sums[row][index] -= strips[index].terms.excess(simd, terms[row]);
                }
            }
        }

        // The next panels follow the last of these, and the tiles take turns at fetching them.
        let next = strips[ACROSS - 1].weights.as_ptr_range().end;
        let mut ahead = next.wrapping_add(first / ROWS % PANELS * depth);
        let Left {
            table,
            segments,
            length,
            ..
        } = self.left;
        for segment in 0..segments {
            let rows: [_; HEIGHT] = array_of(
                #[inline(always)]
                |row| &table[(first + row) * segments + segment][..length],
            );
            let panels: [_; ACROSS] = array_of(
                #[inline(always)]
                |index| &strips[index].weights[segment * length..][..length],
            );
            for quad in 0..length {
                prefetch(ahead);
                ahead = ahead.wrapping_add(1);
                let weights: [_; ACROSS] = array_of(
                    #[inline(always)]
                    |index| u8x64::load_array_ref(simd, &panels[index][quad]),
                );
                for row in 0..HEIGHT {
                    let x = repeat(simd, rows[row][quad]);
                    for index in 0..ACROSS {
                        sums[row][index] = dot.add(sums[row][index], x, weights[index]);
                    }
                }
            }
        }
        sums
    }
}
