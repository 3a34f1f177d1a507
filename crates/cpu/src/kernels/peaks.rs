//! The largest magnitudes among pixels and weights, by which Winograd's method is allowed or refused.
//!
//! Its rounding error is relative to the largest pixel of a tile and the largest weight of a filter row, where
//! that of the direct method is relative to the products in one window. They agree while those are of a size.

use fearless_simd::{prelude::*, u32x16};

use crate::simd::{Line, Vector, load};

/// How many times one peak may be another that it is mixed with. Each doubling costs a bit of the result.
const SPREAD: f32 = 32.0;
/// Up to here no term of a pixel and a weight, and no sum of such terms, can overflow.
const HIGHEST: f32 = 1e16;
/// Below this, other than at zero, the shares of a weight would lose digits.
const LOWEST: f32 = 1e-35;

/// The bits of an absolute value. They are ordered as the values are, with NaN above infinity.
pub type Peak = u32;

/// The peak of each lane.
#[inline(always)]
pub fn of_lanes<S: Simd>(simd: S, lines: &[Line]) -> u32x16<S> {
    let mut peaks = u32x16::splat(simd, 0);
    for line in lines {
        peaks = peaks.max(load(simd, line).abs().to_bits());
    }
    peaks
}

/// Whether numbers that reach `high` may be mixed into a result of numbers that only reach `low`.
#[inline(always)]
pub fn may_mix(low: Peak, high: Peak) -> bool {
    let high = f32::from_bits(high);
    high <= HIGHEST && high <= SPREAD * f32::from_bits(low)
}

/// Whether the weights under the taps of one filter row may be mixed, in every lane.
#[inline(always)]
pub fn taps_may_mix<S: Simd>(simd: S, [left, middle, right]: [&[Line]; 3]) -> bool {
    let [left, middle, right] = [of_lanes(simd, left), of_lanes(simd, middle), of_lanes(simd, right)];
    let low = Vector::from_bits(left.min(middle).min(right));
    let high = Vector::from_bits(left.max(middle).max(right));
    let is_in_range = high.simd_le(HIGHEST) & (high.simd_ge(LOWEST) | high.simd_eq(0.0));
    (is_in_range & high.simd_le(low * SPREAD)).all_true()
}
