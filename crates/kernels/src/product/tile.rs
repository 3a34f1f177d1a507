//! The innermost loop: a few rows times one panel, with the sums in registers.

use fearless_simd::prelude::*;

use super::finish::Finish;
use crate::simd::{Line, Vector, load, prefetch, splat, vectorize};
use crate::team::Block;

/// What the rows of a task are a multiple of, so that tiles are full.
pub const UNIT: usize = 6;
const UNROLL: usize = 4;

/// The rows whose sums fill three quarters of the registers, or all that can be addressed.
const fn most_rows<S: Simd>() -> usize {
    match <S::f32s as SimdBase<S>>::LEN {
        16 => 2 * UNIT,
        8 => UNIT,
        _ if cfg!(target_arch = "aarch64") => UNIT,
        _ => 2,
    }
}

/// The right operand of one pass, one vector wide.
#[derive(Clone, Copy, Debug)]
pub struct Panel<'a> {
    pub lines: &'a [Line],
    /// How far apart the lines for two segments of a row start.
    pub pitch: usize,
    /// The panel that comes next, which the tiles of this one fetch from memory a little at a time.
    pub next: *const Line,
    pub next_pitch: usize,
}

/// Multiplies every row of `table` by `panel`.
pub fn sweep(
    table: &[&[f32]],
    panel: Panel<'_>,
    finish: &Finish<'_>,
    bias: &Line,
    out: &mut Block<'_, f32>,
) {
    vectorize!(simd => sweep_with(simd, table, panel, finish, bias, out));
}

#[inline(always)]
fn sweep_with<S: Simd>(
    simd: S,
    table: &[&[f32]],
    mut panel: Panel<'_>,
    finish: &Finish<'_>,
    bias: &Line,
    out: &mut Block<'_, f32>,
) {
    let rows = out.rows();
    let segments = table.len() / rows;

    // Tiles of nearly equal height, since a very low one cannot keep the multipliers busy.
    let tiles = rows.div_ceil(most_rows::<S>());
    let low = rows / tiles;
    let higher = rows % tiles;

    // Each tile fetches its share of the next panel, at most a line for each turn of its loop.
    let step = (UNROLL * size_of::<Line>())
        .div_ceil(tiles)
        .min(size_of::<Line>());
    let mut first = 0;
    for index in 0..tiles {
        let height = low + usize::from(index < higher);
        let table = &table[first * segments..];
        // The height must be a constant for the sums to stay in registers. The guard drops the heights that this
        // instruction set never uses.
        macro_rules! heights {
            ($($rows:literal)*) => {
                match height {
                    $($rows if const { $rows <= most_rows::<S>() } => {
                        let sums = tile::<S, $rows>(simd, table, segments, &panel, step);
                        finish.store_rows(sums, load(simd, bias), out, first);
                    })*
                    _ => unreachable!("no tile has {height} rows"),
                }
            };
        }
        heights!(1 2 3 4 5 6 7 8 9 10 11 12);
        first += height;
        panel.next = panel.next.wrapping_byte_add(table[0].len() / UNROLL * step);
    }
}

#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]
fn tile<S: Simd, const ROWS: usize>(
    simd: S,
    table: &[&[f32]],
    segments: usize,
    panel: &Panel<'_>,
    fetch_step: usize,
) -> [Vector<S>; ROWS] {
    let mut sums = [splat(simd, 0.0); ROWS];
    let length = table[0].len();
    for segment in 0..segments {
        let lines = &panel.lines[segment * panel.pitch..][..length];
        let mut ahead = panel.next.wrapping_add(segment * panel.next_pitch);
        // Cut to one length here, so that the loops below need no bounds checks.
        let mut rows = [&[][..]; ROWS];
        for row in 0..ROWS {
            rows[row] = &table[row * segments + segment][..length];
        }
        let (groups, remainder) = lines.as_chunks::<UNROLL>();
        for (index, group) in groups.iter().enumerate() {
            prefetch(ahead);
            ahead = ahead.wrapping_byte_add(fetch_step);
            for step in 0..UNROLL {
                let line = load(simd, &group[step]);
                for row in 0..ROWS {
                    sums[row] =
                        line.mul_add(rows[row].as_chunks::<UNROLL>().0[index][step], sums[row]);
                }
            }
        }
        for depth in length - remainder.len()..length {
            let line = load(simd, &lines[depth]);
            for row in 0..ROWS {
                sums[row] = line.mul_add(rows[row][depth], sums[row]);
            }
        }
    }
    sums
}
