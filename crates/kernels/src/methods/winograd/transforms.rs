//! The three transforms of Winograd's F(4, 3), which evaluates at 0, ±1, ±2 and infinity.

use fearless_simd::prelude::*;

use super::peaks::{self, Peaks};
use crate::simd::{Line, Register, Vector, WIDTH, lanes};

/// The results of one tile, and its terms.
pub const TILE: usize = 4;
pub const TERMS: usize = 6;
/// The width of a filter, and its greatest height.
pub const TAPS: usize = 3;

/// The most registers that a line takes.
const MOST_REGISTERS: usize = 4;

/// The first and the last term of a filter are its outer weights. The others come in two pairs, which are
/// the sum and the difference of its outer weights and its middle one, in these shares.
pub const SHARES: [[f32; TAPS]; 2] = [[-1.0 / 6.0; TAPS], [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0]];

/// Writes a pair of terms for one row of the filters, and returns whether its weights may mix.
#[inline(always)]
pub fn transform_filters<S: Simd>(
    simd: S,
    [a, b, c]: [&[Line]; TAPS],
    shares: [f32; TAPS],
    out: &mut [Line],
) -> bool {
    let (sums, differences) = out.split_at_mut(a.len());
    let mut peaks = [[Peaks::<S>::splat(simd, 0); TAPS]; MOST_REGISTERS];
    let peaks = &mut peaks[..WIDTH / lanes::<S>()];
    for (((sum, difference), b), (a, c)) in
        sums.iter_mut().zip(differences).zip(b).zip(a.iter().zip(c))
    {
        for (register, peaks) in peaks.iter_mut().enumerate() {
            let part = register * lanes::<S>()..(register + 1) * lanes::<S>();
            let left = Register::<S>::from_slice(simd, &a[part.clone()]);
            let middle = Register::<S>::from_slice(simd, &b[part.clone()]);
            let right = Register::<S>::from_slice(simd, &c[part.clone()]);
            let outer = right.mul_add(shares[2], left * shares[0]);
            middle
                .mul_add(shares[1], outer)
                .store_slice(&mut sum[part.clone()]);
            middle
                .mul_add(-shares[1], outer)
                .store_slice(&mut difference[part]);
            peaks::raise::<S>(&mut peaks[0], left);
            peaks::raise::<S>(&mut peaks[1], middle);
            peaks::raise::<S>(&mut peaks[2], right);
        }
    }
    let mut may_mix = true;
    for peaks in peaks {
        may_mix &= peaks::taps_may_mix::<S>(*peaks);
    }
    may_mix
}

/// The terms of six neighbouring pixels.
#[inline(always)]
pub fn terms_of<S: Simd>([a, b, c, d, e, f]: [Register<S>; TERMS]) -> [Register<S>; TERMS] {
    let even = c.mul_add(-4.0, e);
    let odd = b.mul_add(-4.0, d);
    let outer = e - c;
    let inner = d - b;
    [
        e.mul_add(0.25, c.mul_add(-1.25, a)),
        even + odd,
        even - odd,
        inner.mul_add(2.0, outer),
        inner.mul_add(-2.0, outer),
        b.mul_add(4.0, d.mul_add(-5.0, f)),
    ]
}

/// Four neighbouring results, from the summed products of terms.
#[inline(always)]
pub fn results_of<S: Simd>([a, b, c, d, e, f]: [Vector<S>; TERMS]) -> [Vector<S>; TILE] {
    let near_sum = b + c;
    let near_gap = b - c;
    let far_sum = d + e;
    let far_gap = d - e;
    [
        a + near_sum + far_sum,
        far_gap.mul_add(2.0, near_gap),
        far_sum.mul_add(4.0, near_sum),
        far_gap.mul_add(8.0, near_gap) + f,
    ]
}
