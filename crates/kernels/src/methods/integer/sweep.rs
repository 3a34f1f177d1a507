//! The two loops around a [`Dot`], in which integer products and convolutions spend their time. They only multiply
//! and add, so a processor without vectors can be given versions of its own.

#![allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]

use fearless_simd::{i32x16, prelude::*, u8x64};

use super::dot::{Dot, Job};
use super::lanes::{QuadLine, Sums, repeat};
use super::panel::QuickSteps;
use crate::simd::prefetch;

/// What a loop adds its products to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start<'a> {
    /// These, for every row.
    From(&'a Sums),
    /// The sums that it finds.
    SoFar,
}

impl Start<'_> {
    #[inline(always)]
    fn load<S: Simd>(self, simd: S, so_far: &Sums) -> i32x16<S> {
        let sums = match self {
            Self::From(sums) => sums,
            Self::SoFar => so_far,
        };
        i32x16::load_array_ref(simd, sums)
    }
}

/// Multiplies rows of activations by a panel.
pub struct Sweep<'a> {
    /// For each of the sums, a quad for each line of the weights.
    pub rows: &'a [u32],
    pub weights: &'a [QuadLine],
    pub quick_steps: QuickSteps,
    /// Weights to fetch meanwhile.
    pub ahead: &'a [QuadLine],
    pub sums: &'a mut [Sums],
    /// The lanes that count.
    #[cfg_attr(
        not(packed_arithmetic),
        allow(dead_code, reason = "vectors do all at once")
    )]
    pub width: usize,
    pub start: Start<'a>,
}

impl Job for Sweep<'_> {
    #[cfg(packed_arithmetic)]
    fn run_on_cortex_m(self) {
        super::cortex_m::sweep(self);
    }

    #[inline(always)]
    fn run<D: Dot>(mut self, dot: D) {
        let mut row = 0;
        if D::ROWS >= 12 {
            row = self.tiles::<D, 12>(dot, row);
        }
        if D::ROWS >= 4 {
            row = self.tiles::<D, 4>(dot, row);
        }
        if D::ROWS == 3 {
            row = self.tiles::<D, 3>(dot, row);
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
            sums[row] = self.start.load(simd, &out[row]);
            rows[row] = &self.rows[(first + row) * depth..][..depth];
        }

        let mut joined = 0;
        if D::HAS_QUICK_STEPS && HEIGHT > 1 {
            let steps = self.weights.as_chunks().0;
            for (steps, &are_quick) in steps
                .chunks(QuickSteps::PER_WORD)
                .zip(self.quick_steps.0.iter().cycle())
            {
                let mut quads = [&[][..]; HEIGHT];
                for row in 0..HEIGHT {
                    quads[row] = &rows[row][joined..].as_chunks().0[..steps.len()];
                }
                sums = add_steps(dot, sums, quads, steps, are_quick);
                joined += 2 * steps.len();
            }
        }
        for quad in joined..depth {
            let weights = line(simd, &self.weights[quad]);
            for row in 0..HEIGHT {
                sums[row] = dot.add(sums[row], repeat(simd, rows[row][quad]), weights);
            }
        }

        for row in 0..HEIGHT {
            sums[row].store_array(&mut out[row]);
        }
    }
}

/// Adds at most 64 steps of two lines. Each has a bit in `are_quick`.
#[inline(always)]
fn add_steps<D: Dot, const HEIGHT: usize>(
    dot: D,
    mut sums: [i32x16<D::Simd>; HEIGHT],
    rows: [&[[u32; 2]]; HEIGHT],
    steps: &[[QuadLine; 2]],
    mut are_quick: u64,
) -> [i32x16<D::Simd>; HEIGHT] {
    if D::SORTS_STEPS {
        let all = u64::MAX >> (QuickSteps::PER_WORD - steps.len());
        for step in set_bits(all & are_quick) {
            sums = add_step::<D, HEIGHT, true>(dot, sums, rows, steps, step);
        }
        for step in set_bits(all & !are_quick) {
            sums = add_step::<D, HEIGHT, false>(dot, sums, rows, steps, step);
        }
        return sums;
    }
    for step in 0..steps.len() {
        sums = if are_quick & 1 == 1 {
            add_step::<D, HEIGHT, true>(dot, sums, rows, steps, step)
        } else {
            add_step::<D, HEIGHT, false>(dot, sums, rows, steps, step)
        };
        are_quick >>= 1;
    }
    sums
}

#[inline(always)]
fn add_step<D: Dot, const HEIGHT: usize, const IS_QUICK: bool>(
    dot: D,
    mut sums: [i32x16<D::Simd>; HEIGHT],
    rows: [&[[u32; 2]]; HEIGHT],
    steps: &[[QuadLine; 2]],
    step: usize,
) -> [i32x16<D::Simd>; HEIGHT] {
    let simd = dot.simd();
    if IS_QUICK {
        let weights = [line(simd, &steps[step][0]), line(simd, &steps[step][1])];
        for row in 0..HEIGHT {
            let [first, second] = &rows[row][step];
            let x = [repeat(simd, *first), repeat(simd, *second)];
            sums[row] = dot.add_quick(sums[row], x, weights);
        }
        return sums;
    }
    for half in 0..2 {
        let weights = line(simd, &steps[step][half]);
        for row in 0..HEIGHT {
            sums[row] = dot.add(sums[row], repeat(simd, rows[row][step][half]), weights);
        }
    }
    sums
}

#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let lowest = core::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(lowest as usize)
    })
}

#[inline(always)]
fn line<S: Simd>(simd: S, line: &QuadLine) -> u8x64<S> {
    u8x64::load_array_ref(simd, line)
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
    /// The lanes that count.
    #[cfg_attr(
        not(packed_arithmetic),
        allow(dead_code, reason = "vectors do all at once")
    )]
    pub width: usize,
    pub start: Start<'a>,
}

impl Job for Slide<'_> {
    #[cfg(packed_arithmetic)]
    fn run_on_cortex_m(self) {
        super::cortex_m::slide(self);
    }

    #[inline(always)]
    fn run<D: Dot>(mut self, dot: D) {
        let mut tap = 0;
        while tap < self.weights.len() {
            tap += match self.weights.len() - tap {
                1 => self.taps::<D, 1>(dot, tap),
                2 | 4 => self.taps::<D, 2>(dot, tap),
                _ => self.taps::<D, 3>(dot, tap),
            };
            self.start = Start::SoFar;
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
            weights[tap] = line(simd, &self.weights[first + tap]);
            lines[tap] = &self.lines[(first + tap) * self.dilation..][..travel];
        }
        for (place, out) in self.sums.iter_mut().enumerate() {
            let mut sums = self.start.load(simd, out);
            for tap in 0..COUNT {
                let x = line(simd, &lines[tap][place * self.stride]);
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
    use super::super::panel::{Columns, HEADER, Panel};
    use super::*;
    use crate::dtype::DType;
    use crate::simd::WIDTH;
    use crate::tensor::Source;

    const ROWS: usize = 19;
    // More steps than have bits of their own.
    const QUADS: usize = 911;
    const DEPTH: usize = QUAD * QUADS;

    /// Kernels use only the best unit, so this is what tests the others.
    #[test]
    fn every_unit_of_this_processor_is_exact_at_the_extremes() {
        // Each is just past what the next kind allows, in one column of one step.
        check(Magnitude::MostlySmall, 64, 65);
        check(Magnitude::MostlySmall, -64, -128);
        check(Magnitude::Any, -128, -128);
        check(Magnitude::Small, 64, 64);
        check(Magnitude::Small, -64, -64);
        check(Magnitude::MostlyTiny, 32, 33);
        check(Magnitude::MostlyTiny, -32, -64);
    }

    fn check(magnitude: Magnitude, usual: i8, rare: i8) {
        let x = |row: usize, at: usize| [255, 128, 127, (at * 7) as u8][row % 4];
        let weight = |lane: usize, at: usize| match (lane, at) {
            (5, 9 | 530 | 3601) => rare,
            (0..8, _) => usual,
            _ => ((lane * at % 64) as i8) - 32,
        };
        let rows: [u32; ROWS * QUADS] = core::array::from_fn(|quad| {
            let start = quad % QUADS * QUAD;
            u32::from_ne_bytes(core::array::from_fn(|at| x(quad / QUADS, start + at)))
        });
        let bytes: [u8; DEPTH * WIDTH] =
            core::array::from_fn(|at| weight(at % WIDTH, at / WIDTH) as u8);
        let columns = Columns {
            source: Source {
                dtype: DType::I8,
                bytes: &bytes,
            },
            stride: 1,
            width: WIDTH,
        };
        let mut lines = [[0; QUAD * WIDTH]; HEADER + QUADS];
        columns.pack(|row| Some((row * WIDTH) as isize), &mut lines);
        let panel = Panel(&lines);
        assert_eq!(panel.magnitude(), magnitude);

        for unit in Unit::available() {
            let mut sums = [[5; WIDTH]; ROWS];
            let sweep = Sweep {
                rows: &rows,
                weights: panel.weights(),
                quick_steps: panel.quick_steps(),
                ahead: &lines,
                sums: &mut sums,
                width: WIDTH,
                start: Start::SoFar,
            };
            unit.run(magnitude, sweep);
            for row in 0..ROWS {
                for lane in 0..WIDTH {
                    let term = |at| unit.sign().value(x(row, at)) * i32::from(weight(lane, at));
                    let expected = 5 + (0..DEPTH).map(term).sum::<i32>();
                    assert_eq!(sums[row][lane], expected, "{unit:?}, {magnitude:?}");
                }
            }
        }
    }
}
