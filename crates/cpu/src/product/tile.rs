//! The innermost loop: a few rows times one panel, with the sums in registers.

use fearless_simd::prelude::*;

use super::Finish;
use crate::simd::{Line, Vector, load, prefetch, splat, vectorize};
use crate::threads::Block;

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

/// The panel that comes next, which the tiles of this one fetch from memory a little at a time.
struct Ahead {
    address: *const u8,
    step: usize,
}

/// Multiplies every row of `table` by `panel`. `next` is where the following panel lies.
pub fn sweep(
    table: &[&[f32]],
    panel: &[Line],
    next: *const u8,
    finish: (&Finish<'_>, &Line),
    out: &mut Block<'_, f32>,
) {
    vectorize!(simd => sweep_with(simd, table, panel, next, finish, out));
}

#[inline(always)]
fn sweep_with<S: Simd>(
    simd: S,
    table: &[&[f32]],
    panel: &[Line],
    next: *const u8,
    (finish, bias): (&Finish<'_>, &Line),
    out: &mut Block<'_, f32>,
) {
    let (rows, segments) = (out.rows(), table.len() / out.rows());
    // Tiles of nearly equal height, since a very low one cannot keep the multipliers busy.
    let tiles = rows.div_ceil(most_rows::<S>());
    let (low, higher) = (rows / tiles, rows % tiles);
    let mut ahead =
        Ahead { address: next, step: (UNROLL * size_of::<Line>()).div_ceil(tiles).min(size_of::<Line>()) };
    let mut first = 0;
    for index in 0..tiles {
        let height = low + usize::from(index < higher);
        let table = &table[first * segments..];
        macro_rules! heights {
            ($($rows:literal)*) => {
                match height {
                    $($rows if const { $rows <= most_rows::<S>() } => {
                        let sums = tile::<S, $rows>(simd, table, segments, panel, &mut ahead);
                        finish.store_rows(sums, load(simd, bias), out, first);
                    })*
                    _ => unreachable!("no tile has {height} rows"),
                }
            };
        }
        heights!(1 2 3 4 5 6 7 8 9 10 11 12);
        first += height;
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]
fn tile<S: Simd, const ROWS: usize>(
    simd: S,
    table: &[&[f32]],
    segments: usize,
    mut panel: &[Line],
    ahead: &mut Ahead,
) -> [Vector<S>; ROWS] {
    let mut sums = [splat(simd, 0.0); ROWS];
    let length = table[0].len();
    for segment in 0..segments {
        let (lines, rest) = panel.split_at(length);
        panel = rest;
        let mut rows = [&[][..]; ROWS];
        for row in 0..ROWS {
            rows[row] = &table[row * segments + segment][..length];
        }
        let (groups, remainder) = lines.as_chunks::<UNROLL>();
        for (index, group) in groups.iter().enumerate() {
            prefetch(ahead.address);
            ahead.address = ahead.address.wrapping_add(ahead.step);
            for step in 0..UNROLL {
                let line = load(simd, &group[step]);
                for row in 0..ROWS {
                    sums[row] = line.mul_add(rows[row].as_chunks::<UNROLL>().0[index][step], sums[row]);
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
