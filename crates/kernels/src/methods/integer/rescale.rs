//! From wide integers back to bytes, with either of two roundings.

use fearless_simd::{f32x16, i32x16, prelude::*, u8x16, u8x32};

use super::lanes::{ByteLine, Sign, Sums};
use crate::dtype::DType;
use crate::simd::{WIDTH, at_most};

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
        *x = fixed_one(*x, multipliers[lane], shifts[lane]);
    }
    i32x16::load_array(x.simd, lanes)
}

/// `x` times a [`Factor::Fixed`].
#[inline(always)]
pub fn fixed_one(x: i32, multiplier: i32, shift: i32) -> i32 {
    let high = doubled_high(x.wrapping_shl(shift.max(0).cast_unsigned()), multiplier);
    if shift < 0 {
        shifted_right(high, shift)
    } else {
        high
    }
}

/// `x * multiplier / 2³¹`, with ties up, for a multiplier that is not negative.
#[inline(always)]
pub fn doubled_high(x: i32, multiplier: i32) -> i32 {
    // Twice the multiplier wraps to 2³² less, which adding `x` to the high half makes up for. So no bits of the low half
    // are needed, and a Cortex-M4 has one instruction for it.
    let doubled = multiplier << 1;
    let product = i64::from(x) * i64::from(doubled) + (1 << 31);
    ((product >> 32) as i32).wrapping_add(x & doubled >> 31)
}

/// `x * 2^shift`, with ties away from zero, for a negative shift.
#[inline(always)]
pub fn shifted_right(x: i32, shift: i32) -> i32 {
    // Taking 1 from a negative number turns its ties downwards. The last bit to go decides the rounding.
    let halves = x.wrapping_add(x >> 31).wrapping_shr(!shift.cast_unsigned());
    halves.wrapping_add(1) >> 1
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
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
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

    /// The bytes nearest to `steps` from the zero point, ties to even. A NaN gives the least.
    #[inline(always)]
    pub fn round(self, steps: f32x16<S>) -> ByteLine {
        self.narrow(self.rounded(steps))
    }

    /// As [`Clamp::round`] for at most four vectors, which narrow in fewer steps together.
    #[inline(always)]
    pub fn round_several<const COUNT: usize>(self, steps: [f32x16<S>; COUNT]) -> [ByteLine; COUNT] {
        let mut lines = [[0; WIDTH]; COUNT];
        #[cfg(target_arch = "x86_64")]
        if let fearless_simd::Level::Avx512(avx512) = self.simd.level() {
            let four = crate::simd::array_of(
                #[inline(always)]
                |index| at_most(steps[index.min(COUNT - 1)], self.most as f32).to_array(),
            );
            let signed = nearest_lines(avx512, four, self.zero as i16);
            let least = (self.least + self.zero) as i8;
            let bytes: fearless_simd::u8x64<_> = signed.max(least).bitcast();
            lines.copy_from_slice(&(bytes ^ self.flip).to_array().as_chunks().0[..COUNT]);
            return lines;
        }
        for (lines, &pair) in lines.as_chunks_mut().0.iter_mut().zip(steps.as_chunks().0) {
            *lines = self.round_two(pair);
        }
        if COUNT % 2 == 1 {
            lines[COUNT - 1] = self.round(steps[COUNT - 1]);
        }
        lines
    }

    #[inline(always)]
    fn round_two(self, [a, b]: [f32x16<S>; 2]) -> [ByteLine; 2] {
        #[cfg(target_arch = "x86_64")]
        if let fearless_simd::Level::Avx2(avx2) = self.simd.level() {
            let most = self.most as f32;
            let steps = [at_most(a, most).to_array(), at_most(b, most).to_array()];
            let signed = nearest_bytes(avx2, bytemuck::cast(steps), self.zero as i16);
            let least = (self.least + self.zero) as i8;
            let bytes: u8x32<_> = signed.max(least).bitcast();
            return bytemuck::cast((bytes ^ self.flip).to_array());
        }
        let halves = self.rounded(a).saturating_narrow(self.rounded(b)).split();
        let bytes: u8x32<S> = halves.0.saturating_narrow(halves.1).bitcast();
        bytemuck::cast((bytes ^ self.flip).to_array())
    }

    /// The bytes nearest to `steps` from the zero point.
    #[inline(always)]
    pub fn saturate(self, steps: i32x16<S>) -> ByteLine {
        self.narrow(steps.max(self.least).min(self.most) + self.zero)
    }

    /// The values of signed bytes.
    #[inline(always)]
    fn rounded(self, steps: f32x16<S>) -> i32x16<S> {
        // Where one is NaN, x86's one instruction gives its second operand.
        let raised = if cfg!(target_arch = "x86_64") {
            steps.max(self.least as f32)
        } else {
            steps.max_precise(self.least as f32)
        };
        let steps = at_most(raised, self.most as f32);
        let bits: i32x16<S> = (steps + ROUNDER).bitcast();
        bits + (self.zero - ROUNDER.to_bits().cast_signed())
    }

    #[inline(always)]
    fn narrow(self, signed: i32x16<S>) -> ByteLine {
        let words = signed.split();
        let halves = words.0.saturating_narrow(words.1).split();
        let bytes: u8x16<S> = halves.0.saturating_narrow(halves.1).bitcast();
        (bytes ^ self.flip).to_array()
    }
}

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// `zero` plus the nearest integers, saturated. None is above `i32::MAX`, and a NaN gives the least. It takes half as
    /// many instructions as the portable form, which has no conversion that rounds, and puts the lanes back in order
    /// after each narrowing.
    #[inline(always)]
    fn nearest_bytes(
        avx2: Avx2,
        steps: [[f32; 8]; 4],
        zero: i16,
    ) -> fearless_simd::i8x32<fearless_simd::Avx2> {
        use core::arch::x86_64::*;
        let mut whole = [_mm256_setzero_si256(); 4];
        for (whole, steps) in whole.iter_mut().zip(steps) {
            *whole = _mm256_cvtps_epi32(fearless_simd::f32x8::load_array(avx2, steps).into());
        }
        let zero = _mm256_set1_epi16(zero);
        let low = _mm256_adds_epi16(_mm256_packs_epi32(whole[0], whole[1]), zero);
        let high = _mm256_adds_epi16(_mm256_packs_epi32(whole[2], whole[3]), zero);
        let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
        _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high), order).simd_into(avx2)
    }
);

#[cfg(target_arch = "x86_64")]
fearless_simd::kernel!(
    /// As [`nearest_bytes`], for twice as many.
    #[inline(always)]
    fn nearest_lines(
        avx512: Avx512,
        steps: [[f32; WIDTH]; 4],
        zero: i16,
    ) -> fearless_simd::i8x64<fearless_simd::Avx512> {
        use core::arch::x86_64::*;
        let mut whole = [_mm512_setzero_si512(); 4];
        for (whole, steps) in whole.iter_mut().zip(steps) {
            *whole = _mm512_cvtps_epi32(f32x16::load_array(avx512, steps).into());
        }
        let zero = _mm512_set1_epi16(zero);
        let low = _mm512_adds_epi16(_mm512_packs_epi32(whole[0], whole[1]), zero);
        let high = _mm512_adds_epi16(_mm512_packs_epi32(whole[2], whole[3]), zero);
        let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        _mm512_permutexvar_epi32(order, _mm512_packs_epi16(low, high)).simd_into(avx512)
    }
);
