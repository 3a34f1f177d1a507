//! The loops of [`sweep`](super::sweep) for a Cortex-M4 and its kin, which multiply two pairs of `i16` at once.

#![allow(unsafe_code, reason = "the intrinsics are not stable")]

use core::arch::asm;

use super::lanes::{QUAD, QuadLine};
use super::sweep::{Slide, Start, Sweep};

/// The columns whose sums stay in registers.
const COLUMNS: usize = 4;

/// Four signed bytes as two pairs of `i16`.
#[derive(Clone, Copy)]
struct Widened {
    even: u32,
    odd: u32,
}

impl Widened {
    #[inline(always)]
    fn new(quad: u32) -> Self {
        let even;
        let odd;
        // SAFETY: the build script found these instructions, which touch only their registers.
        unsafe {
            asm!("sxtb16 {}, {}", lateout(reg) even, in(reg) quad, options(pure, nomem, nostack, preserves_flags));
            asm!("sxtb16 {}, {}, ror #8", lateout(reg) odd, in(reg) quad, options(pure, nomem, nostack, preserves_flags));
        }
        Self { even, odd }
    }

    #[inline(always)]
    fn of(line: &QuadLine, lane: usize) -> Self {
        Self::new(u32::from_ne_bytes(line.as_chunks::<QUAD>().0[lane]))
    }

    /// `sum` plus the dot product with `other`, which wraps.
    #[inline(always)]
    fn add(self, other: Self, mut sum: i32) -> i32 {
        for (a, b) in [(self.even, other.even), (self.odd, other.odd)] {
            // SAFETY: as above. It may also set the flag for saturation.
            unsafe {
                asm!("smlad {0}, {1}, {2}, {0}", inout(reg) sum, in(reg) a, in(reg) b, options(pure, nomem, nostack));
            }
        }
        sum
    }
}

#[inline(never)]
pub fn sweep(sweep: Sweep<'_>) {
    let groups = sweep.width.div_ceil(COLUMNS);
    for (row, sums) in sweep.rows.chunks_exact(sweep.weights.len()).zip(sweep.sums) {
        if let Start::From(start) = sweep.start {
            *sums = *start;
        }
        for (group, sums) in sums.as_chunks_mut().0.iter_mut().take(groups).enumerate() {
            add_columns(row, sweep.weights, group, sums);
        }
    }
}

// Apart, so that it has all the registers.
#[inline(never)]
fn add_columns(row: &[u32], weights: &[QuadLine], group: usize, out: &mut [i32; COLUMNS]) {
    let first = group % COLUMNS * COLUMNS;
    let mut sums = *out;
    for (&quad, line) in row.iter().zip(weights) {
        let x = Widened::new(quad);
        for (column, sum) in sums.iter_mut().enumerate() {
            *sum = x.add(Widened::of(line, first + column), *sum);
        }
    }
    *out = sums;
}

#[inline(never)]
pub fn slide(slide: Slide<'_>) {
    let lanes = slide.width.min(size_of::<QuadLine>() / QUAD);
    for (place, sums) in slide.sums.iter_mut().enumerate() {
        if let Start::From(start) = slide.start {
            *sums = *start;
        }
        let under = |tap: usize| &slide.lines[place * slide.stride + tap * slide.dilation];
        let (threes, rest) = slide.weights.as_chunks::<3>();
        for (index, weights) in threes.iter().enumerate() {
            let lines = [under(3 * index), under(3 * index + 1), under(3 * index + 2)];
            add_taps(lines, weights, &mut sums[..lanes]);
        }
        for (tap, weights) in (3 * threes.len()..).zip(rest) {
            add_taps(
                [under(tap)],
                core::array::from_ref(weights),
                &mut sums[..lanes],
            );
        }
    }
}

#[inline(always)]
fn add_taps<const TAPS: usize>(
    lines: [&QuadLine; TAPS],
    weights: &[QuadLine; TAPS],
    sums: &mut [i32],
) {
    for (lane, out) in sums.iter_mut().enumerate() {
        let mut sum = *out;
        for (line, weights) in lines.iter().zip(weights) {
            sum = Widened::of(line, lane).add(Widened::of(weights, lane), sum);
        }
        *out = sum;
    }
}
