//! What the zero points of a product add to its sums.
//!
//! With zero points `a` and `b`, `Σ (x - a) (w - b)` is `Σ x w - a Σ w - b Σ (x - a)`. Panels hold `Σ w`, and most
//! weights have no zero point, so the last term is worked out only where it is needed.

use fearless_simd::{i32x16, prelude::*};

use super::lanes::{ByteLine, QUAD, Sign, Sums, is_all};
use crate::dtype::DType;
use crate::simd::{WIDTH, vectorize};

/// What corrects the sums of one row, as the unit reads its bytes.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct RowTerms {
    pub zero: i32,
    /// `Σ (x - zero)`.
    pub sum: i32,
}

/// The same for the columns of a panel, as signed bytes.
#[derive(Clone, Copy)]
pub struct ColumnTerms {
    pub zeros: Sums,
    /// `Σ w`.
    pub sums: Sums,
}

impl ColumnTerms {
    /// `zeros` are as [`signed_zeros`] gives them.
    #[inline]
    pub fn new(zeros: Option<ByteLine>, sums: Sums) -> Self {
        let zeros = zeros.unwrap_or_default();
        Self {
            zeros: zeros.map(|zero| Sign::Signed.value(zero)),
            sums,
        }
    }

    /// What the zero points of a row and of these columns add to `Σ x w`.
    #[inline(always)]
    pub fn excess<S: Simd>(&self, simd: S, row: RowTerms) -> i32x16<S> {
        i32x16::load_array_ref(simd, &self.sums) * row.zero
            + i32x16::load_array_ref(simd, &self.zeros) * row.sum
    }

    /// Takes its [excess](Self::excess) from the sums of each row.
    pub fn correct(&self, sums: &mut [Sums], rows: &[RowTerms]) {
        vectorize!(simd => for (sums, &row) in sums.iter_mut().zip(rows) {
            *sums = (i32x16::load_array_ref(simd, sums) - self.excess(simd, row)).to_array();
        });
    }
}

/// The first `width` zero points of weights of `dtype`, as signed bytes. `None` if those are all 0.
#[inline(always)]
pub fn signed_zeros(mut zeros: ByteLine, width: usize, dtype: DType) -> Option<ByteLine> {
    let flip = Sign::Signed.flip(dtype);
    if width < WIDTH {
        zeros[width..].fill(flip);
    }
    (!is_all(&zeros, flip)).then(|| zeros.map(|zero| zero ^ flip))
}

/// Adds the first `depth` bytes of each row to its sum.
pub fn add_rows(rows: &[u8], depth: usize, sign: Sign, terms: &mut [RowTerms]) {
    let top = if sign == Sign::Signed { 0x80 } else { 0 };
    let rows = rows.chunks_exact(depth.next_multiple_of(QUAD));
    vectorize!(_ => for (row, terms) in rows.zip(terms) {
        let mut sum = -i32::from(top) * depth as i32;
        for byte in &row[..depth] {
            sum += i32::from(byte ^ top);
        }
        terms.sum = terms.sum.wrapping_add(sum);
    });
}

/// Takes `zero` times each column's sum from `start`, which is all that a zero point of every row adds.
#[inline(always)]
pub fn allow_for(zero: i32, column_sums: Sums, start: &mut Sums) {
    for (start, sum) in start.iter_mut().zip(column_sums) {
        *start = start.wrapping_sub(sum.wrapping_mul(zero));
    }
}
