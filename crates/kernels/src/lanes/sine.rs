//! The sine and cosine of `f32` lanes, within two units in the last place.

use core::f32::consts::FRAC_2_PI;

use fearless_simd::prelude::*;

use super::math::polynomial;
use crate::simd::Vector;

/// Up to this size, the number of quarter turns has at most 12 bits.
const LARGEST: f32 = 6400.0;
/// `π / 2` in parts. All but the last have 12 bits, so their multiples are exact.
const QUARTER_TURN: [f32; 4] = [
    3217.0 / (1_u64 << 11) as f32,
    -2391.0 / (1_u64 << 29) as f32,
    -3829.0 / (1_u64 << 42) as f32,
    6.223_372e-14,
];
/// Adding this rounds to an integer, and leaves that in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;

/// Taylor's series of `(sin(r) / r - 1) / r²` and of `(cos(r) - 1) / r²`, in `r²`, for `|r| <= π / 4`.
const SINE: [f32; 4] = [-1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0, 1.0 / 362_880.0];
const COSINE: [f32; 5] = [
    -0.5,
    1.0 / 24.0,
    -1.0 / 720.0,
    1.0 / 40_320.0,
    -1.0 / 3_628_800.0,
];

/// Holds where [`mend_large`] changes nothing.
#[inline(always)]
pub fn sine<S: Simd>(x: Vector<S>) -> Vector<S> {
    shifted_sine(x, 0.0)
}

/// Holds where [`mend_large`] changes nothing.
#[inline(always)]
pub fn cosine<S: Simd>(x: Vector<S>) -> Vector<S> {
    shifted_sine(x, 1.0)
}

/// Replaces the results for the angles that are too large for the vector forms by those of `function`.
#[inline(always)]
pub fn mend_large(x: &[f32], out: &mut [f32], function: fn(f32) -> f32) {
    // Without an early exit, this vectorises.
    if !x.iter().fold(false, |any, x| any | (x.abs() > LARGEST)) {
        return;
    }
    for (out, &x) in out.iter_mut().zip(x) {
        if x.abs() > LARGEST {
            *out = function(x);
        }
    }
}

/// The sine of `x` and some more quarter turns.
#[inline(always)]
fn shifted_sine<S: Simd>(x: Vector<S>, quarters: f32) -> Vector<S> {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let turns = rounded - ROUNDER;
    let mut rest = x;
    for part in QUARTER_TURN {
        rest = turns.mul_add(-part, rest);
    }
    // The steps above would lose the sign of a zero.
    let rest = turns.simd_eq(0.0).select(x, rest);

    let square = rest * rest;
    let odd = rest * square.mul_add(polynomial(&SINE, square), 1.0);
    let even = square.mul_add(polynomial(&COSINE, square), 1.0);
    let quadrant = (rounded + quarters).to_bits();
    let size = (quadrant & 1).simd_eq(0).select(odd, even);
    Vector::from_bits(size.to_bits() ^ ((quadrant >> 1) << 31))
}
