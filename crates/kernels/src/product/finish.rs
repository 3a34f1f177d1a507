//! Storing the sums of a product, with what can be done to them while they are in registers.

use core::ops::Range;

use fearless_simd::prelude::*;

use crate::dtype::DType;
use crate::simd::{
    Floats, Line, Vector, WIDTH, at_least, at_most, has_masks, load, load_padded, store_partly,
    vectorize,
};
use crate::slices::{elements, pieces};
use crate::team::Block;
use crate::tensor::Reader;

/// The part of an epilogue that is done in registers: `scale * sum + bias`, plus what is there, within bounds.
#[derive(Clone, Copy, Debug)]
pub struct Finish<'a> {
    pub scale: f32,
    pub bias: Option<&'a Reader<'a>>,
    /// The index in the bias of the first column.
    pub first_column: usize,
    pub accumulates: bool,
    pub low: Option<f32>,
    pub high: Option<f32>,
}

impl Finish<'_> {
    /// Stores the sums as they are.
    pub const PLAIN: Self = Self {
        scale: 1.0,
        bias: None,
        first_column: 0,
        accumulates: false,
        low: None,
        high: None,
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
        let is_last = depths.end == depth;
        Self {
            bias: if is_first { self.bias } else { None },
            accumulates: self.accumulates || !is_first,
            low: if is_last { self.low } else { None },
            high: if is_last { self.high } else { None },
            ..self
        }
    }

    /// The bias of at most one vector of columns.
    #[inline]
    pub fn bias(&self, columns: Range<usize>) -> Line {
        let mut values = [0.0; WIDTH];
        let Some(bias) = self.bias else {
            return values;
        };
        let first = self.first_column + columns.start;
        // This is what `read` would find, but a product of few terms cannot wait for its calls.
        if bias.source.dtype == DType::F32
            && let Some(bytes) = bias.adjacent(first, columns.len())
            && let Some(line) = elements(bytes).first_chunk()
        {
            return *line;
        }
        bias.read(first, &mut values[..columns.len()]);
        values
    }

    /// Stores one vector of sums.
    #[inline(always)]
    pub fn store<S: Simd>(&self, sum: Vector<S>, bias: Vector<S>, out: &mut Line) {
        self.store_whole([[sum * self.scale]], [bias], &mut Block::new(out, 1, WIDTH));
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

    /// As [`Finish::store_partly`], where `out` mostly has room for all.
    #[inline(always)]
    fn store_leading<S: Simd>(&self, sum: Vector<S>, bias: Vector<S>, out: &mut [f32]) {
        match out.first_chunk_mut() {
            Some(out) => self.store(sum, bias, out),
            None => self.store_partly(sum, bias, out),
        }
    }

    /// Stores as much of a tile as `out` has rows and columns for. `bias` covers it in whole lines.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    pub fn store_tile<S: Simd, V: Floats<S>, const ROWS: usize, const ACROSS: usize>(
        &self,
        sums: [[V; ACROSS]; ROWS],
        bias: &[f32],
        out: &mut Block<'_, f32>,
    ) {
        let simd = sums[0][0].token();
        let fewest_columns = if is_masked::<S, V>(simd) {
            (ACROSS - 1) * V::LEN + 1
        } else {
            ACROSS * V::LEN
        };
        // A scale is rare, and a step for it would cost every tile its place in the registers.
        if out.rows() == ROWS && out.columns() >= fewest_columns && self.scale == 1.0 {
            let mut biases = sums[0];
            for index in 0..ACROSS {
                biases[index] = V::from_slice(simd, &bias[index * V::LEN..][..V::LEN]);
            }
            return self.store_whole(sums, biases, out);
        }
        let mut spilled = [[[0.0; WIDTH]; ACROSS]; ROWS];
        for row in 0..ROWS {
            let place = spilled[row].as_flattened_mut();
            for index in 0..ACROSS {
                sums[row][index].store_slice(&mut place[index * V::LEN..][..V::LEN]);
            }
        }
        // A block of its own, so that `out` need not be in memory on the usual path.
        let mut out = out.band(0..out.rows());
        self.store_spilled(spilled.as_flattened(), ACROSS, bias, &mut out);
    }

    /// Stores sums that are scaled already. Each step is taken for the whole tile, so that its condition is tested once.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    fn store_whole<S: Simd, V: Floats<S>, const ROWS: usize, const ACROSS: usize>(
        &self,
        mut sums: [[V; ACROSS]; ROWS],
        biases: [V; ACROSS],
        out: &mut Block<'_, f32>,
    ) {
        let simd = biases[0].token();
        let partial = is_masked::<S, V>(simd).then_some(ACROSS - 1);
        macro_rules! each {
            (|$sum:ident, $row:pat_param, $index:pat_param| $body:expr) => {
                for row in 0..ROWS {
                    for index in 0..ACROSS {
                        let $sum = &mut sums[row][index];
                        let $row = row;
                        let $index = index;
                        $body;
                    }
                }
            };
        }
        each!(|sum, _, index| *sum += biases[index]);
        if self.accumulates {
            each!(|sum, row, index| {
                let place = &out.row(row)[index * V::LEN..];
                *sum += if Some(index) == partial {
                    V::from_slice(
                        simd,
                        load_padded(simd, &place[..place.len().min(WIDTH)], 0.0).as_slice(),
                    )
                } else {
                    V::from_slice(simd, &place[..V::LEN])
                }
            });
        }
        if let Some(low) = self.low {
            each!(|sum, _, _| *sum = at_least(*sum, low));
        }
        if let Some(high) = self.high {
            each!(|sum, _, _| *sum = at_most(*sum, high));
        }
        each!(|sum, row, index| {
            let place = &mut out.row(row)[index * V::LEN..];
            if Some(index) == partial {
                let count = place.len().min(WIDTH);
                store_partly(
                    Vector::from_slice(simd, sum.as_slice()),
                    &mut place[..count],
                );
            } else {
                sum.store_slice(&mut place[..V::LEN]);
            }
        });
    }

    /// Stores any tile from memory, where its rows are `pitch` lines apart. Inlined, each shape would have a copy.
    #[inline(never)]
    fn store_spilled(self, sums: &[Line], pitch: usize, bias: &[f32], out: &mut Block<'_, f32>) {
        vectorize!(simd => for (line, part) in pieces(out.columns(), WIDTH).enumerate() {
            let bias = load(simd, &bias.as_chunks().0[line]);
            for row in 0..out.rows() {
                let sum = load(simd, &sums[row * pitch + line]);
                self.store_leading(sum, bias, &mut out.row(row)[part.clone()]);
            }
        });
    }

    /// Stores the columns from `first` on of one row. `sums` is padded to whole vectors.
    pub fn store_row(&self, sums: &[f32], first: usize, out: &mut [f32]) {
        vectorize!(simd => {
            for (sum, part) in sums.as_chunks().0.iter().zip(pieces(out.len(), WIDTH)) {
                let bias = self.bias(first + part.start..first + part.end);
                self.store_leading(load(simd, sum), load(simd, &bias), &mut out[part]);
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

/// Whether the last `V` of a row can be stored in part, straight from its register.
#[inline(always)]
fn is_masked<S: Simd, V: Floats<S>>(simd: S) -> bool {
    V::LEN == WIDTH && has_masks(simd)
}
