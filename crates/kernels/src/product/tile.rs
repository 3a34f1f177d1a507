//! The innermost loop: a few rows times a few registers of columns, with the sums in registers.

use core::ops::Range;

use arrayvec::ArrayVec;
use bytemuck::Pod;
use fearless_simd::prelude::*;
use half::f16;

use super::finish::Finish;
use super::left::SEGMENTS;
use crate::dtype::DType;
use crate::halves;
use crate::simd::{
    Line, Register, WIDTH, array_of, lanes, prefetch, register_lanes, registers, vectorize,
};
use crate::team::Block;

/// What the rows of a task are a multiple of, so that tiles are full.
pub const UNIT: usize = 6;
/// The most panels under one tile.
pub const PANELS: usize = 4;
const UNROLL: usize = 4;
/// The rows of a tile that is one register wide: two multipliers take four cycles each. More would have no
/// registers for their addresses.
const HIGHEST: usize = 8;

/// The heights of the tiles that are `across` registers wide. It is empty if there are too few registers.
const fn heights<S: Simd, W: Weight>(across: usize) -> Range<usize> {
    let lanes = lanes::<S>();
    if across == 1 {
        // Where code is not scarce, one lower too, which fits the 49 pixels that networks end with.
        (if lanes >= 8 { HIGHEST - 1 } else { HIGHEST })..HIGHEST + 1
    } else if lanes < WIDTH && across * lanes > WIDTH {
        0..0
    } else if lanes < 8 && registers::<S>() < 32 {
        // Without a multiply-add, products need registers of their own.
        8 / across..8 / across + 1
    } else if registers::<S>() < 32 && size_of::<W>() < size_of::<f32>() {
        // The compiler widens weights ahead of their use, and would find the room by spilling a sum.
        4..UNIT
    } else {
        // Lower ones could not keep the multipliers busy.
        4..UNIT + 1
    }
}

/// How many panels [`sweep`] takes at once on this processor.
pub fn panels_at_once() -> usize {
    if register_lanes() == WIDTH { PANELS } else { 1 }
}

/// An element of a panel, which tiles load as `f32`.
pub trait Weight: Pod {
    const DTYPE: DType;
    /// The fewest lanes with which that is quick. Tiles with fewer do not exist.
    const LEAST_LANES: usize;

    /// A register of the first of `weights`.
    fn load<S: Simd>(simd: S, weights: &[Self]) -> Register<S>;
}

impl Weight for f32 {
    const DTYPE: DType = DType::F32;
    const LEAST_LANES: usize = 1;

    #[inline(always)]
    fn load<S: Simd>(simd: S, weights: &[Self]) -> Register<S> {
        Register::<S>::from_slice(simd, &weights[..lanes::<S>()])
    }
}

impl Weight for f16 {
    const DTYPE: DType = DType::F16;
    const LEAST_LANES: usize = halves::LEAST_LANES;

    #[inline(always)]
    fn load<S: Simd>(simd: S, weights: &[Self]) -> Register<S> {
        halves::load(simd, weights)
    }
}

/// The left operand of one pass. Each row is the same number of equally long segments.
#[derive(Clone, Copy, Debug)]
pub struct Segments<'a> {
    /// Segment `s` of row `r` is entry `s * pitch + r`.
    pub table: &'a [&'a [f32]],
    pub pitch: usize,
    pub count: usize,
    /// Where a segment starts in its entry, and its length.
    pub start: usize,
    pub length: usize,
}

impl<'a> Segments<'a> {
    /// All of a table of `rows` rows, each `depth` long.
    pub fn of(table: &'a [&'a [f32]], rows: usize, depth: usize) -> Self {
        let count = table.len() / rows;
        Self {
            table,
            pitch: rows,
            count,
            start: 0,
            length: depth / count,
        }
    }

    /// The same for the rows from `row` on.
    pub fn from(self, row: usize) -> Self {
        Self {
            table: &self.table[row..],
            ..self
        }
    }
}

/// One vector's width of the right operand.
#[derive(Clone, Copy, Debug)]
pub struct Panel<'a, W = f32> {
    pub lines: &'a [[W; WIDTH]],
    /// The panel that will take its place, which the tiles fetch from memory a little at a time.
    pub next: *const [W; WIDTH],
}

/// The right operand of one pass.
#[derive(Clone, Copy, Debug)]
pub struct Panels<'a, W = f32> {
    /// At most [`panels_at_once`].
    pub panels: &'a [Panel<'a, W>],
    /// One for each panel.
    pub biases: &'a [Line],
    /// How far apart the lines for two segments of a row start, in these panels and in the next.
    pub pitch: usize,
    pub next_pitch: usize,
}

/// Fills `out` with the product of `left` and `right`.
pub fn sweep<W: Weight>(
    left: &Segments<'_>,
    right: &Panels<'_, W>,
    finish: &Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    #[inline(always)]
    fn heights_of<S: Simd, W: Weight>(_: S, across: usize) -> Range<usize> {
        heights::<S, W>(across)
    }
    // A narrow layer takes only the registers that hold its columns.
    let across = out.columns().div_ceil(register_lanes());
    let heights = vectorize!(simd => heights_of::<_, W>(simd, across));

    // Tiles of nearly equal height if there are such, and otherwise full ones and one for the rest.
    let rows = out.rows();
    let highest = heights.end - 1;
    let tiles = rows.div_ceil(highest);
    let series = if rows / tiles >= heights.start {
        [
            (rows / tiles + 1, rows % tiles),
            (rows / tiles, tiles - rows % tiles),
        ]
    } else {
        [(highest, tiles - 1), (rows - (tiles - 1) * highest, 1)]
    };

    // The tiles take turns at the next panels. Each fetches its share of one, at most a line for each turn of its loop.
    let fetch_step = (UNROLL * size_of::<[W; WIDTH]>() * right.panels.len()).div_ceil(tiles);
    let mut first = 0;
    let mut first_tile = 0;
    for (height, count) in series {
        if count == 0 {
            continue;
        }
        let tiles = Tiles {
            left: left.from(first),
            right,
            finish,
            numbers: first_tile..first_tile + count,
            fetch_step: fetch_step.min(size_of::<Line>()),
        };
        let mut out = out.band(first..first + height * count);
        if height >= heights.start {
            tiles.run(height, across, &mut out);
        } else {
            tiles.run_padded(height, heights.start, across, &mut out);
        }
        first += height * count;
        first_tile += count;
    }
}

/// Tiles of one height, one under another.
#[derive(Clone)]
struct Tiles<'a, W> {
    left: Segments<'a>,
    right: &'a Panels<'a, W>,
    finish: &'a Finish<'a>,
    /// Which they are of all the tiles under these panels.
    numbers: Range<usize>,
    /// The bytes from one fetch to the next.
    fetch_step: usize,
}

impl<W: Weight> Tiles<'_, W> {
    /// Computes one tile of too few `rows` as one of `height`, by repeating the last.
    #[inline(never)]
    fn run_padded(&self, rows: usize, height: usize, across: usize, out: &mut Block<'_, f32>) {
        debug_assert_eq!(self.numbers.len(), 1);
        let mut table = ArrayVec::<&[f32], { SEGMENTS * HIGHEST }>::new();
        for segment in 0..self.left.count {
            let listed = &self.left.table[segment * self.left.pitch..];
            table.extend((0..height).map(|row| listed[row.min(rows - 1)]));
        }
        let left = Segments {
            table: &table,
            pitch: height,
            ..self.left
        };
        Tiles {
            left,
            ..self.clone()
        }
        .run(height, across, out);
    }

    fn run(&self, height: usize, across: usize, out: &mut Block<'_, f32>) {
        // The shape must be a constant for the sums to stay in registers.
        macro_rules! shapes {
            ($($rows:literal x $across:literal),*) => {
                match (height, across) {
                    $(($rows, $across) => vectorize!(simd => self.run_if_used::<_, $rows, $across>(simd, out)),)*
                    _ => unreachable!("no tile is {height} by {across}"),
                }
            };
        }
        shapes!(7 x 1, 8 x 1, 4 x 2, 5 x 2, 6 x 2, 2 x 3, 4 x 3, 5 x 3, 6 x 3, 2 x 4, 4 x 4, 5 x 4, 6 x 4);
    }

    #[inline(always)]
    fn run_if_used<S: Simd, const ROWS: usize, const ACROSS: usize>(
        &self,
        simd: S,
        out: &mut Block<'_, f32>,
    ) {
        // The constant condition drops the shapes that this instruction set never uses.
        if const {
            let heights = heights::<S, W>(ACROSS);
            heights.start <= ROWS && ROWS < heights.end && lanes::<S>() >= W::LEAST_LANES
        } {
            self.run_shape::<S, ROWS, ACROSS>(simd, out);
        } else {
            unreachable!("the tile does not suit these instructions");
        }
    }

    #[inline(always)]
    fn run_shape<S: Simd, const ROWS: usize, const ACROSS: usize>(
        &self,
        simd: S,
        out: &mut Block<'_, f32>,
    ) {
        // Copies, which the compiler knows that no store to `out` changes.
        let finish = *self.finish;
        let mut out = out.band(0..out.rows());
        let panels = &self.right.panels[..const { (ACROSS * lanes::<S>()).div_ceil(WIDTH) }];
        let biases = self.right.biases[..panels.len()].as_flattened();
        let mut tile = Tile {
            left: self.left,
            lines: [&[][..]; ACROSS],
            pitch: self.right.pitch,
            next_pitch: self.right.next_pitch,
            fetch_step: self.fetch_step,
        };
        for (register, lines) in tile.lines.iter_mut().enumerate() {
            *lines = panels[register * lanes::<S>() / WIDTH].lines;
        }

        let share = tile.left.length / UNROLL * tile.fetch_step;
        let mut first = 0;
        for number in self.numbers.clone() {
            let next = panels[number % panels.len()].next;
            let ahead = next.wrapping_byte_add(number / panels.len() * share);
            let sums = tile.multiply::<S, ROWS>(simd, first, ahead);
            finish.store_tile(sums, biases, &mut out.spaced(first, 1, ROWS));
            first += ROWS;
        }
    }
}

/// What the tiles of one shape have in common.
struct Tile<'a, W, const ACROSS: usize> {
    left: Segments<'a>,
    /// The panel of each register.
    lines: [&'a [[W; WIDTH]]; ACROSS],
    pitch: usize,
    next_pitch: usize,
    fetch_step: usize,
}

impl<W: Weight, const ACROSS: usize> Tile<'_, W, ACROSS> {
    /// The sums of the rows from `first` on. Meanwhile it fetches from `ahead` on.
    #[inline(always)]
    fn multiply<S: Simd, const ROWS: usize>(
        &self,
        simd: S,
        first: usize,
        ahead: *const [W; WIDTH],
    ) -> [[Register<S>; ACROSS]; ROWS] {
        let mut sums = [[Register::<S>::splat(simd, 0.0); ACROSS]; ROWS];
        let length = self.left.length;
        let turns = length / UNROLL;
        for segment in 0..self.left.count.max(1) {
            let (rows, lines) = self.segment::<ROWS>(segment, first);
            let mut ahead = ahead.wrapping_add(segment * self.next_pitch);
            for turn in 0..turns {
                prefetch(ahead);
                ahead = ahead.wrapping_byte_add(self.fetch_step);
                let rows = array_of(
                    #[inline(always)]
                    |row| &rows[row].as_chunks::<UNROLL>().0[turn][..],
                );
                let lines = array_of(
                    #[inline(always)]
                    |index| &lines[index].as_chunks::<UNROLL>().0[turn][..],
                );
                for depth in 0..UNROLL {
                    add_products(simd, &rows, &lines, depth, &mut sums);
                }
            }
        }
        // Apart, since to keep the rows for it would cost every segment above a spill of their addresses.
        if turns * UNROLL < length {
            for segment in 0..self.left.count {
                let (rows, lines) = self.segment::<ROWS>(segment, first);
                for depth in turns * UNROLL..length {
                    add_products(simd, &rows, &lines, depth, &mut sums);
                }
            }
        }
        sums
    }

    /// One segment of the rows from `first` on, and its lines. All have one length, so loops need no bounds checks.
    #[inline(always)]
    fn segment<const ROWS: usize>(
        &self,
        segment: usize,
        first: usize,
    ) -> ([&[f32]; ROWS], [&[[W; WIDTH]]; ACROSS]) {
        let Segments { start, length, .. } = self.left;
        let listed = &self.left.table[segment * self.left.pitch + first..][..ROWS];
        let rows = array_of(
            #[inline(always)]
            |row| &listed[row][start..start + length][..length],
        );
        let lines = array_of(
            #[inline(always)]
            |index| &self.lines[index][segment * self.pitch..][..length],
        );
        (rows, lines)
    }
}

/// Adds the products at one `depth`. `lines` has the panel of each register.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]
fn add_products<S: Simd, W: Weight, const ROWS: usize, const ACROSS: usize>(
    simd: S,
    rows: &[&[f32]; ROWS],
    lines: &[&[[W; WIDTH]]; ACROSS],
    depth: usize,
    sums: &mut [[Register<S>; ACROSS]; ROWS],
) {
    let mut weights = [Register::<S>::splat(simd, 0.0); ACROSS];
    for register in 0..ACROSS {
        let part = &lines[register][depth][register * lanes::<S>() % WIDTH..];
        weights[register] = W::load(simd, part);
    }
    for row in 0..ROWS {
        let factor = Register::<S>::splat(simd, rows[row][depth]);
        for register in 0..ACROSS {
            sums[row][register] = weights[register].mul_add(factor, sums[row][register]);
        }
    }
}
