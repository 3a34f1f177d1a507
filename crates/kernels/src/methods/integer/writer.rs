//! Finishing a tile of sums while it is in registers.

#![allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]

use fearless_simd::{f32x16, i32x16, prelude::*};

use super::finish::Finish;
use super::lanes::QuadLine;
use super::rescale::Clamp;
use crate::simd::{WIDTH, array_of};
use crate::team::Block;

/// A [real](Finish::is_real) finish for rows of `ACROSS` vectors that are in registers. The last may be narrow.
pub struct RowWriter<S: Simd, const ACROSS: usize> {
    scales: [f32x16<S>; ACROSS],
    biases: Option<[f32x16<S>; ACROSS]>,
    clamp: Option<Clamp<S>>,
}

impl<S: Simd, const ACROSS: usize> RowWriter<S, ACROSS> {
    /// For the channels from `first` on, which take `bytes` of each row.
    #[inline(always)]
    pub fn new(simd: S, finish: &Finish<'_>, first: usize, bytes: usize) -> Self {
        let width = bytes / finish.dtype.bytes();
        let mut scales = [f32x16::splat(simd, 0.0); ACROSS];
        let mut biases = None;
        for index in 0..ACROSS {
            let column = index * WIDTH;
            let scaling = finish.scaling(simd, first + column, WIDTH.min(width - column));
            scales[index] = scaling.scale;
            if let Some(bias) = scaling.bias {
                biases.get_or_insert([bias; ACROSS])[index] = bias;
            }
        }
        let clamp = finish
            .range
            .map(|range| Clamp::new(simd, range, finish.dtype));
        Self {
            scales,
            biases,
            clamp,
        }
    }

    /// Fills `out`, which has a row for each of `sums`.
    #[inline(always)]
    pub fn write<const ROWS: usize>(
        &self,
        sums: [[i32x16<S>; ACROSS]; ROWS],
        out: &mut Block<'_, u8>,
    ) {
        let mut reals = [self.scales; ROWS];
        for row in 0..ROWS {
            for index in 0..ACROSS {
                reals[row][index] *= sums[row][index].to_float::<f32x16<S>>();
            }
        }
        if let Some(biases) = &self.biases {
            for row in 0..ROWS {
                for index in 0..ACROSS {
                    reals[row][index] += biases[index];
                }
            }
        }

        if let Some(clamp) = self.clamp {
            let lines: [_; ROWS] = array_of(
                #[inline(always)]
                |row| clamp.round_several(reals[row]),
            );
            store_rows(lines, out);
        } else {
            let mut lines = [[[0; size_of::<QuadLine>()]; ACROSS]; ROWS];
            for row in 0..ROWS {
                for index in 0..ACROSS {
                    lines[row][index] = bytemuck::cast(reals[row][index].to_array());
                }
            }
            store_rows(lines, out);
        }
    }
}

/// Stores as much of each row as `out` has room for.
#[inline(always)]
fn store_rows<const N: usize, const ACROSS: usize, const ROWS: usize>(
    rows: [[[u8; N]; ACROSS]; ROWS],
    out: &mut Block<'_, u8>,
) {
    if out.columns() == ACROSS * N {
        for row in 0..ROWS {
            out.row(row).copy_from_slice(rows[row].as_flattened());
        }
        return;
    }
    // Only this copy has its address taken, so whole rows stay in registers.
    let copy = core::hint::black_box(rows);
    for (row, lines) in copy.iter().enumerate() {
        let out = out.row(row);
        out.copy_from_slice(&lines.as_flattened()[..out.len()]);
    }
}
