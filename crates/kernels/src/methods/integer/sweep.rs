//! The two loops around a [`Dot`], in which integer products and convolutions spend their time. They only multiply
//! and add, so a processor without vectors can be given versions of its own.

#![allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]

use fearless_simd::{i32x16, prelude::*, u8x64, u32x16};

use super::dot::{Dot, Job};
use super::lanes::{QuadLine, Sums};
use crate::simd::prefetch;

/// What a loop does with the sums that it finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Earlier {
    Overwrite,
    Keep,
}

impl Earlier {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, sums: &Sums) -> i32x16<S> {
        match self {
            Self::Overwrite => i32x16::splat(simd, 0),
            Self::Keep => i32x16::load_array_ref(simd, sums),
        }
    }
}

/// Multiplies rows of activations by a panel.
pub struct Sweep<'a> {
    /// For each of the sums, a quad for each line of the weights.
    pub rows: &'a [u32],
    pub weights: &'a [QuadLine],
    /// Weights to fetch meanwhile.
    pub ahead: &'a [QuadLine],
    pub sums: &'a mut [Sums],
    pub earlier: Earlier,
}

impl Job for Sweep<'_> {
    #[inline(always)]
    fn run<D: Dot>(mut self, dot: D) {
        let mut row = 0;
        if D::ROWS >= 12 {
            row = self.tiles::<D, 12>(dot, row);
        }
        if D::ROWS >= 4 {
            row = self.tiles::<D, 4>(dot, row);
        }
        row = self.tiles::<D, 2>(dot, row);
        self.tiles::<D, 1>(dot, row);
    }
}

impl Sweep<'_> {
    /// Does as many tiles of `HEIGHT` rows as fit from `first` on, and returns the row after them.
    #[inline(always)]
    fn tiles<D: Dot, const HEIGHT: usize>(&mut self, dot: D, mut first: usize) -> usize {
        // A panel that is used once is a stream, which the processor fetches ahead by itself.
        let count = self.sums.len() / HEIGHT;
        let share = if HEIGHT == D::ROWS && count > 1 {
            self.ahead.len().div_ceil(count)
        } else {
            0
        };
        while first + HEIGHT <= self.sums.len() {
            let (now, later) = self.ahead.split_at(share.min(self.ahead.len()));
            self.ahead = later;
            for line in now {
                prefetch(line);
            }
            self.tile::<D, HEIGHT>(dot, first);
            first += HEIGHT;
        }
        first
    }

    #[inline(always)]
    fn tile<D: Dot, const HEIGHT: usize>(&mut self, dot: D, first: usize) {
        let simd = dot.simd();
        let depth = self.weights.len();
        let out = &mut self.sums[first..][..HEIGHT];
        let mut sums = [i32x16::splat(simd, 0); HEIGHT];
        let mut rows = [&[][..]; HEIGHT];
        for row in 0..HEIGHT {
            sums[row] = self.earlier.load(simd, &out[row]);
            rows[row] = &self.rows[(first + row) * depth..][..depth];
        }
        for quad in 0..depth {
            let weights = u8x64::load_array_ref(simd, &self.weights[quad]);
            for row in 0..HEIGHT {
                let x = u32x16::splat(simd, rows[row][quad]).bitcast();
                sums[row] = dot.add(sums[row], x, weights);
            }
        }
        for row in 0..HEIGHT {
            sums[row].store_array(&mut out[row]);
        }
    }
}

/// Slides a row of taps along lines of activations, with a channel in each lane.
pub struct Slide<'a> {
    pub lines: &'a [QuadLine],
    /// One for each tap.
    pub weights: &'a [QuadLine],
    /// The lines from one place to the next, and from one tap to the next.
    pub stride: usize,
    pub dilation: usize,
    /// One for each place.
    pub sums: &'a mut [Sums],
    pub earlier: Earlier,
}

impl Job for Slide<'_> {
    #[inline(always)]
    fn run<D: Dot>(mut self, dot: D) {
        let mut tap = 0;
        while tap < self.weights.len() {
            tap += match self.weights.len() - tap {
                1 => self.taps::<D, 1>(dot, tap),
                2 | 4 => self.taps::<D, 2>(dot, tap),
                _ => self.taps::<D, 3>(dot, tap),
            };
            self.earlier = Earlier::Keep;
        }
    }
}

impl Slide<'_> {
    /// Does `COUNT` taps from `first` on, and returns that count.
    #[inline(always)]
    fn taps<D: Dot, const COUNT: usize>(&mut self, dot: D, first: usize) -> usize {
        let simd = dot.simd();
        let travel = (self.sums.len() - 1) * self.stride + 1;
        let mut weights = [u8x64::splat(simd, 0); COUNT];
        let mut lines = [&[][..]; COUNT];
        for tap in 0..COUNT {
            weights[tap] = u8x64::load_array_ref(simd, &self.weights[first + tap]);
            lines[tap] = &self.lines[(first + tap) * self.dilation..][..travel];
        }
        for (place, out) in self.sums.iter_mut().enumerate() {
            let mut sums = self.earlier.load(simd, out);
            for tap in 0..COUNT {
                let x = u8x64::load_array_ref(simd, &lines[tap][place * self.stride]);
                sums = dot.add(sums, x, weights[tap]);
            }
            sums.store_array(out);
        }
        COUNT
    }
}

#[cfg(test)]
mod tests {
    use super::super::dot::{Magnitude, Unit};
    use super::super::lanes::QUAD;
    use super::*;
    use crate::simd::WIDTH;

    /// Kernels use only the best unit, so this is what tests the others.
    #[test]
    fn every_unit_of_this_processor_is_exact_at_the_extremes() {
        const ROWS: usize = 19;
        const DEPTH: usize = 3;
        let bytes = [0_u8, 255, 255, 128, 128, 127, 127, 1, 77];
        let cases = [
            (Magnitude::Any, [-128_i8, -128, 127, 127, 3]),
            (Magnitude::Small, [-64, -64, 64, 64, 3]),
        ];
        for unit in Unit::available() {
            for (magnitude, values) in cases {
                let x = |row: usize, at: usize| bytes[(row + at) % bytes.len()];
                let weight = |lane: usize, at: usize| values[(lane + at) % values.len()];
                let rows: [u32; ROWS * DEPTH] = core::array::from_fn(|quad| {
                    let start = quad % DEPTH * QUAD;
                    u32::from_ne_bytes(core::array::from_fn(|at| x(quad / DEPTH, start + at)))
                });
                let weights: [QuadLine; DEPTH] = core::array::from_fn(|line| {
                    core::array::from_fn(|at| weight(at / QUAD, line * QUAD + at % QUAD) as u8)
                });

                let mut sums = [[5; WIDTH]; ROWS];
                let sweep = Sweep {
                    rows: &rows,
                    weights: &weights,
                    ahead: &weights,
                    sums: &mut sums,
                    earlier: Earlier::Keep,
                };
                unit.run(magnitude, sweep);

                for row in 0..ROWS {
                    for lane in 0..WIDTH {
                        let term = |at| unit.sign().value(x(row, at)) * i32::from(weight(lane, at));
                        let expected = 5 + (0..DEPTH * QUAD).map(term).sum::<i32>();
                        assert_eq!(sums[row][lane], expected, "{unit:?}, {magnitude:?}");
                    }
                }
            }
        }
    }
}
