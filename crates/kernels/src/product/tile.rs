//! The innermost loop: a few rows times a few registers of columns, with the sums in registers.

use fearless_simd::prelude::*;

use super::finish::Finish;
use crate::simd::{Line, Register, WIDTH, lanes, prefetch, register_lanes, registers, vectorize};
use crate::team::Block;

/// What the rows of a task are a multiple of, so that tiles are full.
pub const UNIT: usize = 6;
/// The most panels under one tile.
pub const PANELS: usize = 4;
/// The fewest rows whose sums, in two registers each, keep the multipliers busy.
const LOWEST: usize = 4;
const UNROLL: usize = 4;

/// The most registers across a tile: 4 with AVX-512, NEON and SSE2, and 2 with AVX2.
const fn widest<S: Simd>() -> usize {
    if lanes::<S>() == WIDTH {
        PANELS
    } else {
        WIDTH / lanes::<S>()
    }
}

/// The most rows of a tile that is `across` registers wide.
const fn highest<S: Simd>(across: usize) -> usize {
    if across == 1 {
        // Two multipliers take four cycles each, and more rows would have no registers for their addresses.
        return 8;
    }
    // Without a multiply-add, products need registers of their own.
    if registers::<S>() < 32 && lanes::<S>() < 8 {
        return 8 / across;
    }
    UNIT
}

/// How many panels [`sweep`] takes at once on this processor.
pub fn panels_at_once() -> usize {
    if register_lanes() == WIDTH { PANELS } else { 1 }
}

/// The left operand of one pass. Each row is the same number of equally long segments.
#[derive(Clone, Copy, Debug)]
pub struct Segments<'a> {
    /// Segment `s` of row `r` is entry `s * pitch + r`.
    pub table: &'a [&'a [f32]],
    pub pitch: usize,
    pub count: usize,
}

/// One vector's width of the right operand.
#[derive(Clone, Copy, Debug)]
pub struct Panel<'a> {
    pub lines: &'a [Line],
    /// The panel that will take its place, which the tiles fetch from memory a little at a time.
    pub next: *const Line,
}

/// The right operand of one pass.
#[derive(Clone, Copy, Debug)]
pub struct Panels<'a> {
    /// At most [`panels_at_once`].
    pub panels: &'a [Panel<'a>],
    /// One for each panel.
    pub biases: &'a [Line],
    /// How far apart the lines for two segments of a row start, in these panels and in the next.
    pub pitch: usize,
    pub next_pitch: usize,
}

/// Fills `out` with the product of `left` and `right`.
pub fn sweep(
    left: &Segments<'_>,
    right: &Panels<'_>,
    finish: &Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    // A narrow layer takes only the registers that hold its columns.
    match out.columns().div_ceil(register_lanes()) {
        1 => sweep_across::<1>(left, right, finish, out),
        2 => sweep_across::<2>(left, right, finish, out),
        3 => sweep_across::<3>(left, right, finish, out),
        _ => sweep_across::<4>(left, right, finish, out),
    }
}

#[inline(never)]
fn sweep_across<const ACROSS: usize>(
    left: &Segments<'_>,
    right: &Panels<'_>,
    finish: &Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    vectorize!(simd => sweep_with::<_, ACROSS>(simd, left, right, finish, out));
}

#[inline(always)]
fn sweep_with<S: Simd, const ACROSS: usize>(
    simd: S,
    left: &Segments<'_>,
    right: &Panels<'_>,
    finish: &Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    // Copies, which the compiler knows that no store to `out` changes.
    let left = *left;
    let finish = *finish;
    let mut out = out.band(0..out.rows());
    let length = left.table[0].len();
    let panels = &right.panels[..const { (ACROSS * lanes::<S>()).div_ceil(WIDTH) }];
    let biases = right.biases[..panels.len()].as_flattened();
    let mut lines = [&[][..]; ACROSS];
    for (register, lines) in lines.iter_mut().enumerate() {
        *lines = panels[register * lanes::<S>() / WIDTH].lines;
    }
    let pitch = right.pitch;
    let next_pitch = right.next_pitch;

    // Tiles of nearly equal height, since a very low one cannot keep the multipliers busy.
    let tiles = out.rows().div_ceil(highest::<S>(ACROSS));
    let low = out.rows() / tiles;
    let higher = out.rows() % tiles;

    // The tiles take turns at the next panels. Each fetches its share of one, at most a line for each turn of its loop.
    let step = (UNROLL * size_of::<Line>() * panels.len())
        .div_ceil(tiles)
        .min(size_of::<Line>());
    let share = length / UNROLL * step;

    let mut first = 0;
    for index in 0..tiles {
        let height = low + usize::from(index < higher);
        let next = panels[index % panels.len()].next;
        let ahead = next.wrapping_byte_add(index / panels.len() * share);
        // The rows must be a constant for the sums to stay in registers.
        macro_rules! compute {
            ($rows:literal, $height:expr) => {{
                let tile = Tile {
                    left: Segments {
                        table: &left.table[first..],
                        ..left
                    },
                    height: $height,
                    length,
                    lines,
                    pitch,
                    ahead,
                    step,
                    next_pitch,
                };
                let sums = tile.multiply::<S, $rows>(simd);
                finish.store_tile(sums, biases, &mut out.band(first..first + $height));
            }};
        }
        // Conditions that are constant drop the shapes that this instruction set never uses.
        if const { ACROSS > widest::<S>() } {
            unreachable!("more panels than a tile takes");
        } else if const { highest::<S>(ACROSS) == 8 } {
            compute!(8, height);
        } else if const { highest::<S>(ACROSS) == 2 } {
            compute!(2, height);
        } else if const { highest::<S>(ACROSS) == LOWEST } {
            compute!(4, height);
        } else {
            match height {
                6 => compute!(6, 6),
                5 => compute!(5, 5),
                _ => compute!(4, height),
            }
        }
        first += height;
    }
}

/// Some rows of a product.
struct Tile<'a, const ACROSS: usize> {
    left: Segments<'a>,
    height: usize,
    /// That of each segment.
    length: usize,
    /// The panel of each register.
    lines: [&'a [Line]; ACROSS],
    pitch: usize,
    /// What it fetches first, and how many bytes further each next fetch is.
    ahead: *const Line,
    step: usize,
    next_pitch: usize,
}

impl<const ACROSS: usize> Tile<'_, ACROSS> {
    /// The sums. Rows past the tile's height repeat its first.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    fn multiply<S: Simd, const ROWS: usize>(&self, simd: S) -> [[Register<S>; ACROSS]; ROWS] {
        let mut sums = [[Register::<S>::splat(simd, 0.0); ACROSS]; ROWS];
        let length = self.length;
        for segment in 0..self.left.count {
            // All are cut to one length here, so that the loops below need no bounds checks.
            let listed = &self.left.table[segment * self.left.pitch..][..self.height];
            let mut rows = [&[][..]; ROWS];
            for row in 0..ROWS {
                rows[row] = &listed.get(row).unwrap_or(&listed[0])[..length];
            }
            let mut lines = self.lines;
            for lines in &mut lines {
                *lines = &lines[segment * self.pitch..][..length];
            }

            let mut ahead = self.ahead.wrapping_add(segment * self.next_pitch);
            for turn in 0..length / UNROLL {
                prefetch(ahead);
                ahead = ahead.wrapping_byte_add(self.step);
                let mut turn_rows = [&[][..]; ROWS];
                for row in 0..ROWS {
                    turn_rows[row] = &rows[row].as_chunks::<UNROLL>().0[turn];
                }
                let mut turn_lines = [&[][..]; ACROSS];
                for register in 0..ACROSS {
                    turn_lines[register] = &lines[register].as_chunks::<UNROLL>().0[turn];
                }
                for depth in 0..UNROLL {
                    add_products(simd, &turn_rows, &turn_lines, depth, &mut sums);
                }
            }
            for depth in length / UNROLL * UNROLL..length {
                add_products(simd, &rows, &lines, depth, &mut sums);
            }
        }
        sums
    }
}

/// Adds the products at one `depth`. `lines` has the panel of each register.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]
fn add_products<S: Simd, const ROWS: usize, const ACROSS: usize>(
    simd: S,
    rows: &[&[f32]; ROWS],
    lines: &[&[Line]; ACROSS],
    depth: usize,
    sums: &mut [[Register<S>; ACROSS]; ROWS],
) {
    let mut weights = [Register::<S>::splat(simd, 0.0); ACROSS];
    for register in 0..ACROSS {
        let part = &lines[register][depth][register * lanes::<S>() % WIDTH..][..lanes::<S>()];
        weights[register] = Register::<S>::from_slice(simd, part);
    }
    for row in 0..ROWS {
        let factor = Register::<S>::splat(simd, rows[row][depth]);
        for register in 0..ACROSS {
            sums[row][register] = weights[register].mul_add(factor, sums[row][register]);
        }
    }
}
