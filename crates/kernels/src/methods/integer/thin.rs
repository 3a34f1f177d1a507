//! One row times weights that lie row by row. Each weight is used once, so packing it would take most of the time.

use super::finish::Finish;
use super::lanes::{Sign, Sums};
use super::product::Factors;
use crate::dtype::DType;
use crate::product::Matrix;
use crate::simd::{WIDTH, vectorize};
use crate::slices::pieces;
use crate::team::Block;

/// The panels whose sums are kept at once.
const PANELS: usize = 48;
/// The rows of weights that are added in one pass over the sums.
const STEP: usize = 4;

/// A product of one row.
pub struct Thin<'a> {
    pub row: &'a [u8],
    pub row_dtype: DType,
    /// From the task's first column on. Its columns are adjacent.
    pub weights: Matrix<'a>,
}

impl Thin<'_> {
    /// Fills the one row of `out`, whose first column is output channel `first`.
    // Inlined, its sums would make the frame of every integer product large.
    #[inline(never)]
    pub fn run(
        &self,
        factors: &dyn Factors,
        finish: &Finish<'_>,
        first: usize,
        out: &mut Block<'_, u8>,
    ) {
        let zero = signed(factors.row_zero(0), self.row_dtype);
        let mut row_sum = 0_i32;
        for &byte in self.row {
            row_sum = row_sum.wrapping_add(signed(byte, self.row_dtype) - zero);
        }

        let size = finish.dtype.bytes();
        for span in pieces(out.columns() / size, PANELS * WIDTH) {
            let mut panels: [Sums; PANELS] = [[0; WIDTH]; PANELS];
            self.add_products(
                zero,
                span.start,
                &mut panels.as_flattened_mut()[..span.len()],
            );

            for (within, sums) in pieces(span.len(), WIDTH).zip(&mut panels) {
                let columns = span.start + within.start..span.start + within.end;
                let start = finish.start(first + columns.start, columns.len());
                let zeros = factors.column_zeros(columns.clone());
                for lane in 0..columns.len() {
                    let excess =
                        signed(zeros[lane], self.weights.source.dtype).wrapping_mul(row_sum);
                    sums[lane] = sums[lane].wrapping_add(start[lane]).wrapping_sub(excess);
                }
                let mut part = out.part(columns.start * size..columns.end * size);
                finish.write(
                    first + columns.start,
                    core::slice::from_mut(sums),
                    &mut part,
                );
            }
        }
    }

    /// Adds `Σ (x - zero) w` for the columns from `column` on.
    fn add_products(&self, zero: i32, column: usize, sums: &mut [i32]) {
        let flip = Sign::Signed.flip(self.weights.source.dtype);
        let width = sums.len();
        let last = self.row.len().saturating_sub(1);
        // Past the last row, that row is taken again with a factor of zero.
        let term = |depth: usize| {
            let start = self.weights.at(depth.min(last), column) as usize;
            let byte = self.row.get(depth);
            let factor = byte.map_or(0, |&byte| signed(byte, self.row_dtype) - zero);
            (factor, &self.weights.source.bytes[start..][..width])
        };
        for depth in (0..self.row.len()).step_by(STEP) {
            let terms = [
                term(depth),
                term(depth + 1),
                term(depth + 2),
                term(depth + 3),
            ];
            vectorize!(_ => add_terms(terms, flip, sums));
        }
    }
}

#[inline(always)]
fn add_terms(terms: [(i32, &[u8]); STEP], flip: u8, sums: &mut [i32]) {
    let width = sums.len();
    let rows = [
        &terms[0].1[..width],
        &terms[1].1[..width],
        &terms[2].1[..width],
        &terms[3].1[..width],
    ];
    for column in 0..width {
        let mut total = sums[column];
        for step in 0..STEP {
            let weight = i32::from((rows[step][column] ^ flip).cast_signed());
            total = total.wrapping_add(terms[step].0 * weight);
        }
        sums[column] = total;
    }
}

/// A byte of `dtype`, less 128 if that is unsigned. Zero points shift alike, so differences stay as they are.
#[inline(always)]
fn signed(byte: u8, dtype: DType) -> i32 {
    Sign::Signed.value(byte ^ Sign::Signed.flip(dtype))
}
