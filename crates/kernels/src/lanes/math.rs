//! Vector `exp`, `erf` and `tanh`, and what is made of them.
//!
//! The coefficients are minimax fits for relative error. Limits are applied by comparing and selecting, which
//! lets a NaN through on every instruction set, as `min` and `max` do not.

use fearless_simd::prelude::*;

use crate::simd::{Vector, splat};

/// `(exp(r) - 1 - r) / r²` for `|r| <= ln(2) / 2`.
const EXP: [f32; 5] = [
    0.499_999_94,
    0.166_665_21,
    0.041_668_39,
    0.008_368_736,
    0.001_381_456,
];
/// `ln(2)` in two parts, the first so short that its multiples are exact.
const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
/// Adding this rounds to an integer, and leaves that plus the exponent bias in the low bits.
const ROUNDER: f32 = (3 << 22) as f32 + 127.0;

/// `P`, where the normal distribution has `(1 + 2 t P(t))⁻¹⁶ / 2` beyond `t >= 0`.
const TAIL: [f32; 8] = [
    2.493_393_2e-2,
    1.056_837_8e-2,
    1.643_998_7e-3,
    1.435_382_1e-5,
    2.517_857_5e-5,
    3.790_936_3e-6,
    -5.708_504e-7,
    7.937_410_4e-8,
];

/// `x P(x²) / Q(x²)`, and ±1 past `limit`.
struct OddRational<const N: usize> {
    above: [f32; N],
    below: [f32; N],
    limit: f32,
}

const ERF: OddRational<6> = OddRational {
    above: [
        core::f32::consts::FRAC_2_SQRT_PI,
        0.190_406_98,
        0.052_748_796,
        0.003_765_64,
        2.848_834_3e-4,
        2.050_085_9e-6,
    ],
    below: [
        1.0,
        0.502_076_5,
        0.114_109_33,
        0.014_969_262,
        0.001_162_541_4,
        3.809_173_7e-5,
    ],
    limit: 3.92,
};

const TANH: OddRational<5> = OddRational {
    above: [
        1.0,
        0.133_810_27,
        0.003_495_589_6,
        2.060_910_4e-5,
        1.335_468_9e-8,
    ],
    below: [1.0, 0.467_143_42, 0.025_876_988, 3.285_637e-4, 7.776_57e-7],
    limit: 9.0,
};

impl<const N: usize> OddRational<N> {
    #[inline(always)]
    fn at<S: Simd>(&self, x: Vector<S>) -> Vector<S> {
        let square = x * x;
        let one = splat(x.simd, 1.0);
        let ratio = x * polynomial(&self.above, square) / polynomial(&self.below, square);
        square
            .simd_gt(self.limit * self.limit)
            .select(one.copysign(x), ratio)
    }
}

#[inline(always)]
pub(super) fn polynomial<S: Simd, const N: usize>(
    coefficients: &[f32; N],
    x: Vector<S>,
) -> Vector<S> {
    // The even and the odd powers apart, which halves the chain of dependent steps.
    let square = x * x;
    let mut sums = [splat(x.simd, 0.0); 2];
    for power in (0..N).rev() {
        let coefficient = splat(x.simd, coefficients[power]);
        sums[power % 2] = if power + 2 < N {
            sums[power % 2].mul_add(square, coefficient)
        } else {
            coefficient
        };
    }
    sums[1].mul_add(x, sums[0])
}

/// `n` and `r`, where `x = n ln(2) + r`. `n` still has [`ROUNDER`] added.
#[inline(always)]
fn split<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let rounded = x.mul_add(core::f32::consts::LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    (rounded, n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], x)))
}

/// As [`split`], with `exp(r)`. Horner's rule has the fewest steps, and their number limits a loop over many values.
#[inline(always)]
fn reduce<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    let (rounded, r) = split(x);
    let mut fraction = r.mul_add(EXP[4], EXP[3]);
    for coefficient in &[EXP[2], EXP[1], EXP[0], 1.0, 1.0] {
        fraction = fraction.mul_add(r, *coefficient);
    }
    (rounded, fraction)
}

#[inline(always)]
fn power_of_two<S: Simd>(rounded: Vector<S>) -> Vector<S> {
    Vector::from_bits(rounded.to_bits() << 23)
}

#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    // Past these limits the result is infinite or zero, and `n` would overflow the exponent.
    let x = x.simd_gt(89.0).select(splat(x.simd, 89.0), x);
    let vanishes = x.simd_lt(-104.0);
    let (rounded, r) = split(vanishes.select(splat(x.simd, 0.0), x));
    // Adding the largest terms last rounds less than `reduce` does.
    let fraction = polynomial(&EXP, r).mul_add(r * r, r) + 1.0;
    // In two factors, since 2ⁿ itself is out of range at both ends.
    let half = (rounded - ROUNDER).mul_add(0.5, ROUNDER);
    let result = fraction * power_of_two(half) * power_of_two(rounded - (half - ROUNDER));
    vanishes.select(splat(x.simd, 0.0), result)
}

/// `exp(x)` for `x <= 0`. What would be subnormal is zero, as such weights slow the products that follow.
#[inline(always)]
pub fn decay<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (rounded, fraction) = reduce(x);
    x.simd_lt(-87.3)
        .select(splat(x.simd, 0.0), fraction * power_of_two(rounded))
}

#[inline(always)]
pub fn erf<S: Simd>(x: Vector<S>) -> Vector<S> {
    within_one(ERF.at(x))
}

#[inline(always)]
pub fn tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    within_one(TANH.at(x))
}

/// Rounding can carry a ratio just past 1, where `sqrt(1 - y²)` or `ln(1 - y)` would be NaN.
#[inline(always)]
fn within_one<S: Simd>(y: Vector<S>) -> Vector<S> {
    y.abs()
        .simd_gt(1.0)
        .select(splat(y.simd, 1.0).copysign(y), y)
}

#[inline(always)]
pub fn sigmoid<S: Simd>(x: Vector<S>) -> Vector<S> {
    // By symmetry only `exp(-|x|)` is needed, which cannot overflow.
    let small = decay(-x.abs());
    x.simd_lt(0.0).select(small, splat(x.simd, 1.0)) / (small + 1.0)
}

/// `x * sigmoid(x)`.
#[inline(always)]
pub fn swish<S: Simd>(x: Vector<S>) -> Vector<S> {
    // At the upper limit the power is infinite, and so the result zero. A NaN comes through the dividend.
    let (rounded, fraction) = reduce((-x).max(-87.0).min(88.7));
    x / fraction.mul_add(power_of_two(rounded), 1.0)
}

#[inline(always)]
pub fn gelu<S: Simd>(x: Vector<S>) -> Vector<S> {
    // Here the tail is already zero, and further out the polynomial would subtract infinities.
    let distance = x.abs().simd_lt(20.0).select(x.abs(), splat(x.simd, 20.0));
    // `1 + erf` would cancel for negative `x`. The leading 1 stays out of three squarings, which keeps the
    // digits near zero: the powers are `1 + 2 first`, `1 + 4 second`, `1 + 16 fourth` and `eighth`.
    let first = distance * polynomial(&TAIL, distance);
    let second = first.mul_add(first, first);
    let fourth = second * (second + 0.5);
    let eighth = (fourth * (fourth + 0.125)).mul_add(256.0, 1.0);
    let tail = splat(x.simd, 0.5) / (eighth * eighth);
    x * x.simd_lt(0.0).select(tail, splat(x.simd, 1.0) - tail)
}

#[inline(always)]
pub fn gelu_tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    const SLOPE: f32 = core::f32::consts::FRAC_2_SQRT_PI * core::f32::consts::FRAC_1_SQRT_2;
    x * TANH
        .at(x * (x * x).mul_add(0.044_715 * SLOPE, SLOPE))
        .mul_add(0.5, 0.5)
}
