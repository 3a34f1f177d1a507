//! From wide integers back to bytes, with either of two roundings.

use fearless_simd::{f32x16, i32x16, prelude::*, u8x16};

use super::lanes::{ByteLine, Sign, Sums};
use crate::dtype::DType;
use crate::simd::WIDTH;

/// Adding this to a small `f32` rounds it to the nearest integer, ties to even, and leaves that in its low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// A real number by which integers are multiplied, and with it how the product is rounded.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Factor {
    /// As ONNX has it: a product in `f32`, rounded to the nearest integer, ties to even.
    Real(f32),
    /// As TensorFlow Lite Micro has it: `multiplier * 2^(shift - 31)`, in integers alone. The high half of the doubled
    /// product is rounded with ties up, and a shift to the right then rounds again, with ties away from zero.
    Fixed {
        /// It is not negative.
        multiplier: i32,
        /// From -31 to 31.
        shift: i32,
    },
}

impl Factor {
    /// `x` times this and over `count`, which is positive, as bytes of `range`.
    #[inline(always)]
    pub(super) fn mean<S: Simd>(self, x: i32x16<S>, count: i64, range: Clamp<S>) -> ByteLine {
        match self {
            Self::Real(factor) => range.round(x.to_float::<f32x16<S>>() * factor / count as f32),
            Self::Fixed { multiplier, shift } => {
                // The multiplier keeps as many digits as the shift has room for.
                let digits = (count.ilog2() as i32).min(32).min(shift + 31).max(0);
                let divided = Self::Fixed {
                    multiplier: ((i64::from(multiplier) << digits) / count) as i32,
                    shift: shift - digits,
                };
                divided.rescale(x, range)
            }
        }
    }

    /// `x` times this, as bytes of `range`.
    #[inline(always)]
    pub(super) fn rescale<S: Simd>(self, x: i32x16<S>, range: Clamp<S>) -> ByteLine {
        match self {
            Self::Real(factor) => range.round(x.to_float::<f32x16<S>>() * factor),
            Self::Fixed { multiplier, shift } => {
                range.saturate(fixed(x, &[multiplier; WIDTH], &[shift; WIDTH]))
            }
        }
    }
}

/// Each lane times its own [`Factor::Fixed`].
#[inline(always)]
pub fn fixed<S: Simd>(x: i32x16<S>, multipliers: &Sums, shifts: &Sums) -> i32x16<S> {
    let mut lanes = x.to_array();
    for (lane, x) in lanes.iter_mut().enumerate() {
        let left = shifts[lane].clamp(0, 31);
        let right = -shifts[lane].clamp(-31, 0);
        let product = i64::from(*x << left) * i64::from(multipliers[lane]);
        let high = ((product + (1 << 30)) >> 31) as i32;

        let mask = ((1_u32 << right) - 1).cast_signed();
        let half = (mask >> 1) + i32::from(high < 0);
        *x = (high >> right) + i32::from(high & mask > half);
    }
    i32x16::load_array(x.simd, lanes)
}

/// The bytes that a result may take, as values of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct ByteRange {
    /// The one that stands for zero.
    pub zero: i32,
    /// The least, which an activation may have raised.
    pub least: i32,
    /// The most. It is at least `least`.
    pub most: i32,
}

/// A [`ByteRange`] in vectors. Its limits count from the zero point.
#[derive(Clone, Copy)]
pub struct Clamp<S: Simd> {
    simd: S,
    least: i32,
    most: i32,
    /// The zero point, and then the flip, for a result that is first made signed.
    zero: i32,
    flip: u8,
}

impl<S: Simd> Clamp<S> {
    #[inline(always)]
    pub fn new(simd: S, range: ByteRange, dtype: DType) -> Self {
        let flip = Sign::Signed.flip(dtype);
        Self {
            simd,
            least: range.least - range.zero,
            most: range.most - range.zero,
            zero: range.zero - i32::from(flip),
            flip,
        }
    }

    /// The bytes nearest to `steps` from the zero point, ties to even. NaN becomes the least.
    #[inline(always)]
    pub fn round(self, steps: f32x16<S>) -> ByteLine {
        let least = f32x16::splat(self.simd, self.least as f32);
        let steps = steps
            .simd_gt(least)
            .select(steps, least)
            .min(self.most as f32);
        let bits: i32x16<S> = (steps + ROUNDER).bitcast();
        self.narrow(bits + (self.zero - ROUNDER.to_bits().cast_signed()))
    }

    /// The bytes nearest to `steps` from the zero point.
    #[inline(always)]
    pub fn saturate(self, steps: i32x16<S>) -> ByteLine {
        self.narrow(steps.max(self.least).min(self.most) + self.zero)
    }

    #[inline(always)]
    fn narrow(self, signed: i32x16<S>) -> ByteLine {
        let words = signed.split();
        let halves = words.0.saturating_narrow(words.1).split();
        let bytes: u8x16<S> = halves.0.saturating_narrow(halves.1).bitcast();
        (bytes ^ u8x16::splat(self.simd, self.flip)).to_array()
    }
}
