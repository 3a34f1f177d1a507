//! Storing the sums of a product, with what can be done to them while they are in registers.

use core::ops::Range;

use fearless_simd::prelude::*;

use crate::lanes::math;
use crate::simd::{Line, Vector, WIDTH, load, load_padded, store_partly, vectorize};
use crate::slices::pieces;
use crate::team::Block;
use crate::tensor::Reader;

/// The part of an epilogue that is done in registers: `scale * sum + bias`, plus what is there, rectified.
#[derive(Clone, Copy, Debug)]
pub struct Finish<'a> {
    pub scale: f32,
    pub bias: Option<&'a Reader<'a>>,
    /// The index in the bias of the first column.
    pub first_column: usize,
    pub accumulates: bool,
    pub rectifies: bool,
}

impl Finish<'_> {
    /// Stores the sums as they are.
    pub const PLAIN: Self = Self {
        scale: 1.0,
        bias: None,
        first_column: 0,
        accumulates: false,
        rectifies: false,
    };

    /// The same for the columns from `column` on.
    pub fn from(self, column: usize) -> Self {
        Self {
            first_column: self.first_column + column,
            ..self
        }
    }

    /// The share of the pass over `depths`, when sums over `0..depth` are stored in several.
    pub fn for_pass(self, depths: &Range<usize>, depth: usize) -> Self {
        let is_first = depths.start == 0;
        Self {
            bias: if is_first { self.bias } else { None },
            accumulates: self.accumulates || !is_first,
            rectifies: self.rectifies && depths.end == depth,
            ..self
        }
    }

    /// The bias of at most one vector of columns.
    #[inline]
    pub fn bias(&self, columns: Range<usize>) -> Line {
        let mut values = [0.0; WIDTH];
        if let Some(bias) = self.bias {
            bias.read(
                self.first_column + columns.start,
                &mut values[..columns.len()],
            );
        }
        values
    }

    /// Stores one vector of sums.
    #[inline(always)]
    pub fn store<S: Simd>(&self, sum: Vector<S>, bias: Vector<S>, out: &mut Line) {
        let mut value = sum.mul_add(self.scale, bias);
        if self.accumulates {
            value += load(sum.simd, out);
        }
        if self.rectifies {
            value = math::relu(value);
        }
        value.store_array(out);
    }

    /// Stores as many of the sums as `out` has room for.
    #[inline(always)]
    pub fn store_partly<S: Simd>(&self, sum: Vector<S>, bias: Vector<S>, out: &mut [f32]) {
        let mut padded = if self.accumulates {
            load_padded(sum.simd, out, 0.0)
        } else {
            sum
        };
        self.store(sum, bias, padded.as_mut_array());
        store_partly(padded, out);
    }

    /// Stores a tile of the last panel. It is apart, since each height of tile would have a copy.
    #[inline(never)]
    fn store_narrow(&self, sums: &[Line], bias: &Line, out: &mut Block<'_, f32>, first: usize) {
        vectorize!(simd => for (row, sum) in (first..).zip(sums) {
            self.store_partly(load(simd, sum), load(simd, bias), out.row(row));
        });
    }

    /// Stores a tile in the rows of `out` from `first` on.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    pub(super) fn store_rows<S: Simd, const ROWS: usize>(
        &self,
        sums: [Vector<S>; ROWS],
        bias: Vector<S>,
        out: &mut Block<'_, f32>,
        first: usize,
    ) {
        if out.columns() == WIDTH {
            for row in 0..ROWS {
                self.store(
                    sums[row],
                    bias,
                    &mut out.row(first + row).as_chunks_mut().0[0],
                );
            }
        } else {
            let mut spilled = [[0.0; WIDTH]; ROWS];
            for row in 0..ROWS {
                sums[row].store_array(&mut spilled[row]);
            }
            self.store_narrow(&spilled, &bias.to_array(), out, first);
        }
    }

    /// Stores the columns from `first` on of one row. `sums` is padded to whole vectors.
    pub fn store_row(&self, sums: &[f32], first: usize, out: &mut [f32]) {
        vectorize!(simd => {
            for (sum, part) in sums.as_chunks().0.iter().zip(pieces(out.len(), WIDTH)) {
                let bias = self.bias(first + part.start..first + part.end);
                let out = &mut out[part];
                match out.first_chunk_mut() {
                    Some(out) => self.store(load(simd, sum), load(simd, &bias), out),
                    None => self.store_partly(load(simd, sum), load(simd, &bias), out),
                }
            }
        });
    }

    /// Stores sums of nothing.
    pub(super) fn store_zeros(&self, out: &mut Block<'_, f32>) {
        for row in 0..out.rows() {
            for part in pieces(out.columns(), WIDTH) {
                self.store_row(&[0.0; WIDTH], part.start, &mut out.row(row)[part]);
            }
        }
    }
}
