//! The loops of [`sweep`](super::sweep) for a Cortex-M4 and its kin, which multiply two pairs of `i16` at once.

#![allow(unsafe_code, reason = "the intrinsics are not stable")]

use core::arch::asm;

use super::lanes::{QUAD, QuadLine, Sums};
use super::sweep::{Slide, Start, Sweep};
use crate::simd::WIDTH;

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
    let depth = sweep.weights.len();
    let (pairs, last) = sweep.sums.as_chunks_mut::<2>();
    for (rows, sums) in sweep.rows.chunks_exact(2 * depth).zip(pairs) {
        add_two_rows(rows, sweep.weights, sweep.width, sweep.start, sums);
    }
    if let [sums] = last {
        let row = &sweep.rows[sweep.rows.len() - depth..];
        add_one_row(row, sweep.weights, sweep.width, sweep.start, sums);
    }
}

/// The next quad of two rows at `r0`, which are `r2` apart, times two columns at `r1`, added to `r4` to `r7`.
macro_rules! add_quad {
    () => {
        "ldr r10, [r0, r2]
        ldr r8, [r0], #4
        sxtb16 r9, r8, ror #8
        sxtb16 r8, r8
        sxtb16 r11, r10, ror #8
        sxtb16 r10, r10
        ldr r12, [r1, #4]
        sxtb16 lr, r12, ror #8
        sxtb16 r12, r12
        smlad r5, r8, r12, r5
        smlad r5, r9, lr, r5
        smlad r7, r10, r12, r7
        smlad r7, r11, lr, r7
        ldr r12, [r1], #64
        sxtb16 lr, r12, ror #8
        sxtb16 r12, r12
        smlad r4, r8, r12, r4
        smlad r4, r9, lr, r4
        smlad r6, r10, r12, r6
        smlad r6, r11, lr, r6"
    };
}

/// Two rows by two columns at a time, so that each widened word is used twice. That takes every register, which the
/// compiler does not give.
#[inline(never)]
fn add_two_rows(
    rows: &[u32],
    weights: &[QuadLine],
    width: usize,
    start: Start<'_>,
    sums: &mut [Sums; 2],
) {
    assert!(!weights.is_empty() && rows.len() == 2 * weights.len() && (1..=WIDTH).contains(&width));
    let out = sums.as_mut_ptr();
    let (from, between) = match start {
        Start::From(start) => (core::ptr::from_ref(start), 0),
        Start::SoFar => (out.cast_const(), size_of::<Sums>()),
    };
    // SAFETY: the build script found these instructions. For each of at most eight pairs of columns, it reads the two
    // rows and those columns of each line, as the assertion allows, and reads and writes those columns of the sums. It
    // restores the stack, and the registers that cannot be operands.
    unsafe {
        asm!(
            "push {{r6, r7, r9, r11}}",
            // For each pair of columns. What the inner loop needs the registers of waits on the stack.
            "2:",
            "push {{r0, r1, r3, r4, r5, r8}}",
            "add r5, r3, r5",
            "ldrd r6, r7, [r5]",
            "ldrd r4, r5, [r3]",
            "add r3, r0, r2",
            // Two quads in each turn. An odd count starts with the second.
            "tst r2, #4",
            "bne 4f",
            "3:",
            add_quad!(),
            "4:",
            add_quad!(),
            "cmp r0, r3",
            "bne 3b",
            "ldr r12, [sp, #12]",
            "strd r4, r5, [r12]",
            "strd r6, r7, [r12, #64]",
            "pop {{r0, r1, r3, r4, r5, r8}}",
            "adds r1, #8",
            "adds r3, #8",
            "adds r4, #8",
            "subs r8, #2",
            "bgt 2b",
            "pop {{r6, r7, r9, r11}}",
            inout("r0") rows.as_ptr() => _,
            inout("r1") weights.as_ptr() => _,
            in("r2") QUAD * weights.len(),
            inout("r3") from => _,
            inout("r4") out => _,
            inout("r5") between => _,
            inout("r8") width => _,
            out("r10") _,
            out("r12") _,
            out("lr") _,
        );
    }
}

#[inline(never)]
fn add_one_row(row: &[u32], weights: &[QuadLine], width: usize, start: Start<'_>, sums: &mut Sums) {
    if let Start::From(start) = start {
        *sums = *start;
    }
    let groups = sums.as_chunks_mut::<COLUMNS>().0.iter_mut();
    for (group, out) in groups.enumerate().take(width.div_ceil(COLUMNS)) {
        let mut sums = *out;
        for (&quad, line) in row.iter().zip(weights) {
            let x = Widened::new(quad);
            for (column, sum) in sums.iter_mut().enumerate() {
                *sum = x.add(Widened::of(line, group * COLUMNS + column), *sum);
            }
        }
        *out = sums;
    }
}

#[inline(never)]
pub fn slide(slide: Slide<'_>) {
    if let (Ok(weights), 1, Start::From(start)) =
        (slide.weights.try_into(), slide.dilation, slide.start)
    {
        for (place, sums) in slide.sums.iter_mut().enumerate() {
            let lines = slide.lines[place * slide.stride..]
                .first_chunk()
                .expect("each place has its lines");
            three_taps(lines, weights, start, slide.width, sums);
        }
        return;
    }
    for (place, sums) in slide.sums.iter_mut().enumerate() {
        if let Start::From(start) = slide.start {
            *sums = *start;
        }
        for (tap, weights) in slide.weights.iter().enumerate() {
            let line = &slide.lines[place * slide.stride + tap * slide.dilation];
            for (lane, sum) in sums.iter_mut().enumerate().take(slide.width) {
                *sum = Widened::of(line, lane).add(Widened::of(weights, lane), *sum);
            }
        }
    }
}

/// The usual window. With the loops unrolled, all that it reads lies at fixed offsets.
#[inline(never)]
fn three_taps(
    lines: &[QuadLine; 3],
    weights: &[QuadLine; 3],
    start: &Sums,
    width: usize,
    sums: &mut Sums,
) {
    macro_rules! lanes {
        ($($lane:literal)*) => {$(
            sums[$lane] = lines.iter().zip(weights).fold(start[$lane], |sum, (line, weights)| {
                Widened::of(line, $lane).add(Widened::of(weights, $lane), sum)
            });
        )*};
    }
    lanes!(0 1 2 3 4 5 6 7);
    if width > WIDTH / 2 {
        lanes!(8 9 10 11 12 13 14 15);
    }
}
