//! The largest magnitudes among pixels and weights, by which Winograd's method is allowed or refused.
//!
//! Its rounding error is relative to the largest pixel of a tile and the largest weight of a filter row, where
//! that of the direct method is relative to the products in one window. They agree while those are of a size.

use fearless_simd::{prelude::*, u32x4};

use crate::simd::Register;

/// How many times one peak may be another that it is mixed with. Each doubling costs a bit of the result.
const SPREAD: f32 = 32.0;
/// Up to here no term of a pixel and a weight, and no sum of such terms, can overflow.
const HIGHEST: f32 = 1e16;
/// Below this, other than at zero, the shares of a weight would lose digits.
const LOWEST: f32 = 1e-35;

/// The bits of an absolute value. They are ordered as the values are, with NaN above infinity.
pub type Peak = u32;

/// The [`Peak`] of each lane.
pub type Peaks<S> = <Register<S> as SimdFloat<S>>::Bits;

/// Raises `peaks` to the magnitudes of `numbers`.
#[inline(always)]
pub fn raise<S: Simd>(peaks: &mut Peaks<S>, numbers: Register<S>) {
    *peaks = peaks.max(numbers.abs().to_bits());
}

/// The highest lane of each. Folding them together takes half the steps of folding each.
#[inline(always)]
pub fn of_each<S: Simd>([a, b, c, d]: [Peaks<S>; 4]) -> [Peak; 4] {
    #[inline(always)]
    fn alternate<S: Simd>(even: Peaks<S>, odd: Peaks<S>) -> Peaks<S> {
        let (low, high) = even.interleave(odd);
        low.max(high)
    }
    let all = alternate::<S>(alternate::<S>(a, c), alternate::<S>(b, d));
    let mut highest = u32x4::splat(a.token(), 0);
    for four in all.as_slice().as_chunks().0 {
        highest = highest.max(u32x4::load_array_ref(a.token(), four));
    }
    highest.to_array()
}

/// Whether numbers that reach `high` may be mixed into a result of numbers that only reach `low`.
#[inline(always)]
pub fn may_mix(low: Peak, high: Peak) -> bool {
    let high = f32::from_bits(high);
    high <= HIGHEST && high <= SPREAD * f32::from_bits(low)
}

/// Whether the weights under the taps of one filter row may be mixed, in every lane.
#[inline(always)]
pub fn taps_may_mix<S: Simd>([left, middle, right]: [Peaks<S>; 3]) -> bool {
    let low = Register::<S>::from_bits(left.min(middle).min(right));
    let high = Register::<S>::from_bits(left.max(middle).max(right));
    let is_in_range = high.simd_le(HIGHEST) & (high.simd_ge(LOWEST) | high.simd_eq(0.0));
    (is_in_range & high.simd_le(low * SPREAD)).all_true()
}
