//! The arithmetic on a strip: as many queries as a tile has lanes, each in one of them.
//!
//! A strip's queries, scores and means have a row of lanes for each element or key. So both products read the keys
//! and the values where they lie, one number at a time, and the softmax never combines the lanes of a vector.

use fearless_simd::prelude::*;

use super::operand::Rows;
use crate::lanes::math::decay;
use crate::simd::{self, Line, Vector, WIDTH, load, splat, vectorize};

const MOST_LINES: usize = 2;
/// The most that [`lanes`] can be.
pub(super) const MOST_LANES: usize = MOST_LINES * WIDTH;

/// The vectors of a strip. Where one is a single register, a tile of one would load a number for each multiply-add.
const fn lines<S: Simd>() -> usize {
    if simd::lanes::<S>() == WIDTH {
        MOST_LINES
    } else {
        1
    }
}

#[inline(always)]
fn lines_of<S: Simd>(_: S) -> usize {
    lines::<S>()
}

/// The queries of a strip on this processor.
pub(super) fn lanes() -> usize {
    vectorize!(simd => lines_of(simd)) * WIDTH
}

/// What is known of the scores of a strip's queries so far.
#[derive(Clone, Copy)]
pub(super) struct Running {
    pub largest: [f32; MOST_LANES],
    pub sums: [f32; MOST_LANES],
    /// The share of all weights that those before the latest block have.
    earlier: [f32; MOST_LANES],
}

impl Running {
    pub const START: Self = Self {
        largest: [f32::NEG_INFINITY; MOST_LANES],
        sums: [0.0; MOST_LANES],
        earlier: [0.0; MOST_LANES],
    };

    /// Turns a block of scores into weights that add up to 1 with the earlier ones. To divide only at the end
    /// would let the sum of large values overflow.
    pub fn weigh(&mut self, scores: &mut [f32]) {
        vectorize!(simd => for line in 0..lines_of(simd) {
            self.weigh_line(simd, line, scores.as_chunks_mut().0);
        });
    }

    #[inline(always)]
    fn weigh_line<S: Simd>(&mut self, simd: S, line: usize, scores: &mut [Line]) {
        let largest = &mut self.largest.as_chunks_mut().0[line];
        let sums = &mut self.sums.as_chunks_mut().0[line];
        let before = load(simd, largest);
        let mut peak = before;
        for key in scores.chunks_exact(lines::<S>()) {
            peak = peak.max(load(simd, &key[line]));
        }
        peak.store_array(largest);

        // While every score is minus infinity, a later block may still give the row a meaning.
        let shift = peak
            .simd_eq(f32::NEG_INFINITY)
            .select(splat(simd, 0.0), peak);
        let mut added = splat(simd, 0.0);
        for key in scores.chunks_exact_mut(lines::<S>()) {
            let weights = decay(load(simd, &key[line]) - shift);
            weights.store_array(&mut key[line]);
            added += weights;
        }
        let earlier = load(simd, sums) * decay(before - shift);
        let sum = earlier + added;
        sum.store_array(sums);

        let one = splat(simd, 1.0);
        let divisor = sum.simd_gt(0.0).select(sum, one);
        (earlier / divisor).store_array(&mut self.earlier.as_chunks_mut().0[line]);
        let factor = one / divisor;
        for key in scores.chunks_exact_mut(lines::<S>()) {
            (load(simd, &key[line]) * factor).store_array(&mut key[line]);
        }
    }

    /// Takes the block of `values` that was weighed last into the `means`.
    pub fn mix(&self, weights: &[f32], values: &Rows<'_>, means: &mut [f32]) {
        let product = Means {
            weights,
            values,
            earlier: self.earlier.as_chunks().0,
        };
        vectorize!(simd => multiply(simd, &product, means));
    }
}

/// Whether a product's sums replace what its result holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pass {
    First,
    Later,
}

/// Multiplies a strip of `queries` with each of `keys`.
pub(super) fn score(queries: &[f32], keys: &Rows<'_>, pass: Pass, scores: &mut [f32]) {
    let product = Scores {
        queries,
        keys,
        pass,
    };
    vectorize!(simd => multiply(simd, &product, scores));
}

/// A product whose result has rows of lanes.
trait Product {
    /// Computes the rows from `first` on.
    fn tile<S: Simd, const LINES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first: usize,
        out: &mut [[Line; LINES]; ROWS],
    );
}

#[inline(always)]
fn multiply<S: Simd>(simd: S, product: &impl Product, out: &mut [f32]) {
    let out = out.as_chunks_mut().0;
    // The sums of a tile fill half to three quarters of the registers.
    if const { lines::<S>() == MOST_LINES } {
        in_tiles::<S, MOST_LINES, 8>(simd, product, out.as_chunks_mut().0);
    } else if const { simd::lanes::<S>() == 8 || cfg!(target_arch = "aarch64") } {
        in_tiles::<S, 1, 6>(simd, product, out.as_chunks_mut().0);
    } else {
        in_tiles::<S, 1, 2>(simd, product, out.as_chunks_mut().0);
    }
}

#[inline(always)]
fn in_tiles<S: Simd, const LINES: usize, const ROWS: usize>(
    simd: S,
    product: &impl Product,
    out: &mut [[Line; LINES]],
) {
    let mut done = tiles_of::<S, LINES, ROWS>(simd, product, 0, out);
    if const { ROWS > 4 } {
        done = tiles_of::<S, LINES, 4>(simd, product, done, out);
    }
    if const { ROWS > 2 } {
        done = tiles_of::<S, LINES, 2>(simd, product, done, out);
    }
    tiles_of::<S, LINES, 1>(simd, product, done, out);
}

/// Computes as many whole tiles as there are from row `first` on, and returns the row after them.
#[inline(always)]
fn tiles_of<S: Simd, const LINES: usize, const ROWS: usize>(
    simd: S,
    product: &impl Product,
    mut first: usize,
    out: &mut [[Line; LINES]],
) -> usize {
    for tile in out[first..].as_chunks_mut::<ROWS>().0 {
        product.tile(simd, first, tile);
        first += ROWS;
    }
    first
}

/// Adds `lanes` times each of `factors` to a row of `sums`.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]
fn add_multiples<S: Simd, const LINES: usize, const ROWS: usize>(
    simd: S,
    lanes: &[Line; LINES],
    factors: impl Fn(usize) -> f32,
    sums: &mut [[Vector<S>; LINES]; ROWS],
) {
    for row in 0..ROWS {
        let factor = splat(simd, factors(row));
        for line in 0..LINES {
            sums[row][line] = load(simd, &lanes[line]).mul_add(factor, sums[row][line]);
        }
    }
}

struct Scores<'a> {
    queries: &'a [f32],
    keys: &'a Rows<'a>,
    pass: Pass,
}

impl Product for Scores<'_> {
    #[inline(always)]
    fn tile<S: Simd, const LINES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first: usize,
        out: &mut [[Line; LINES]; ROWS],
    ) {
        let queries: &[[Line; LINES]] = self.queries.as_chunks().0.as_chunks().0;
        // Cut to one length here, so that the loop below needs no bounds checks.
        let mut keys = [&[][..]; ROWS];
        for (row, key) in keys.iter_mut().enumerate() {
            *key = self.keys.part(first + row, 0, queries.len());
        }

        let mut sums = [[splat(simd, 0.0); LINES]; ROWS];
        for (depth, lanes) in queries.iter().enumerate() {
            add_multiples(simd, lanes, |row| keys[row][depth], &mut sums);
        }
        for (sums, out) in sums.into_iter().zip(out) {
            for (mut sum, out) in sums.into_iter().zip(out) {
                if self.pass == Pass::Later {
                    sum += load(simd, out);
                }
                sum.store_array(out);
            }
        }
    }
}

struct Means<'a> {
    weights: &'a [f32],
    values: &'a Rows<'a>,
    /// What the means so far are multiplied by.
    earlier: &'a [Line],
}

impl Product for Means<'_> {
    #[inline(always)]
    fn tile<S: Simd, const LINES: usize, const ROWS: usize>(
        &self,
        simd: S,
        first: usize,
        out: &mut [[Line; LINES]; ROWS],
    ) {
        let weights: &[[Line; LINES]] = self.weights.as_chunks().0.as_chunks().0;
        let mut sums = [[splat(simd, 0.0); LINES]; ROWS];
        for (key, lanes) in weights.iter().enumerate() {
            let value = self.values.part(key, first, ROWS);
            add_multiples(simd, lanes, |row| value[row], &mut sums);
        }
        for (sums, out) in sums.into_iter().zip(out) {
            for ((sum, out), earlier) in sums.into_iter().zip(out).zip(self.earlier) {
                let mean = load(simd, out).mul_add(load(simd, earlier), sum);
                mean.store_array(out);
            }
        }
    }
}
