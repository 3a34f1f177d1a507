//! Activations as bytes, and their products with 4-bit codes.

use fearless_simd::{f32x16, i8x32, i8x64, i16x16, i16x32, i32x8, i32x16, prelude::*};

use crate::simd::{Line, WIDTH, load};

/// The codes in a word, which is also the activations that meet one lane of a vector.
pub(super) const WORD: usize = 8;

/// The even codes of a word.
pub(super) const LOW_NIBBLES: i32 = 0x0F0F_0F0F;

/// The most products of a code and a byte that an `i16` can sum: `16 * 15 * 127` is 30,480.
pub(super) const SAFE_TERMS: usize = 16;

/// What to divide `values` by, so that the largest is ±127. It is not finite unless they all are.
#[inline(always)]
pub(super) fn spacing<S: Simd>(simd: S, values: &[Line]) -> f32 {
    // Magnitudes are ordered as their bits are, and NaN comes last.
    let mut largest = i32x16::splat(simd, 0);
    for line in values {
        largest = largest.max(load(simd, line).bitcast::<i32x16<S>>() & i32::MAX);
    }
    // The least normal number keeps the reciprocal finite.
    let spacing = f32::from_bits(largest.reduce_max().cast_unsigned()) / 127.0;
    if spacing < f32::MIN_POSITIVE {
        f32::MIN_POSITIVE
    } else {
        spacing
    }
}

/// Two words' worth of activations as multiples of `spacing`.
#[derive(Clone, Copy)]
pub(super) struct Rounded {
    /// For each word, the four bytes that meet its low nibbles, and then the four that meet its high ones.
    pub bytes: [[i32; 2]; 2],
    /// The sum of each word's bytes. It is anything if the spacing is not finite.
    pub sums: [i32; 2],
}

#[inline(always)]
pub(super) fn round<S: Simd>(simd: S, values: &Line, reciprocal: f32) -> Rounded {
    const EVENS_THEN_ODDS: [u8; WIDTH] = [0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15];
    let scaled: f32x16<S> = load(simd, values) * reciprocal;
    let integers: i32x16<S> = scaled.round_ties_even().to_int();
    let (first, second) = integers.split();
    let halves = first.saturating_narrow(second);
    let (low, high) = halves.split();
    let bytes = low.saturating_narrow(high).swizzle_dyn(EVENS_THEN_ODDS);
    let sum = |word: i32x8<S>| word.reduce_sum();
    Rounded {
        bytes: bytemuck::cast(bytes.to_array()),
        sums: [sum(first), sum(second)],
    }
}

/// The sums of adjacent products of `codes`, which are 0 to 15, and `factors`.
///
/// x86 has an instruction for this that saturates, but not on codes so small.
#[inline(always)]
pub(super) fn pair_sums<S: Simd>(simd: S, codes: i8x64<S>, factors: i8x64<S>) -> i16x32<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = simd.level().as_avx512() {
        let codes = codes.to_array().simd_into(avx512);
        let factors = factors.to_array().simd_into(avx512);
        let sums = x86::pair_sums(avx512, codes, factors);
        return sums.to_array().simd_into(simd);
    }
    let codes = codes.split();
    let factors = factors.split();
    half_pair_sums(simd, codes.0, factors.0).combine(half_pair_sums(simd, codes.1, factors.1))
}

#[inline(always)]
fn half_pair_sums<S: Simd>(simd: S, codes: i8x32<S>, factors: i8x32<S>) -> i16x16<S> {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = simd.level().as_avx2() {
        let codes = codes.to_array().simd_into(avx2);
        let factors = factors.to_array().simd_into(avx2);
        let sums = x86::half_pair_sums(avx2, codes, factors);
        return sums.to_array().simd_into(simd);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = simd;
    codes.pairwise_dot_product(factors)
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use core::arch::x86_64::{_mm256_maddubs_epi16, _mm512_maddubs_epi16};

    use fearless_simd::{Avx2, Avx512, i8x32, i8x64, i16x16, i16x32, kernel, prelude::*};

    kernel!(
        #[inline(always)]
        pub fn half_pair_sums(
            token: Avx2,
            codes: i8x32<Avx2>,
            factors: i8x32<Avx2>,
        ) -> i16x16<Avx2> {
            _mm256_maddubs_epi16(codes.into(), factors.into()).simd_into(token)
        }
    );

    kernel!(
        #[inline(always)]
        pub fn pair_sums(
            token: Avx512,
            codes: i8x64<Avx512>,
            factors: i8x64<Avx512>,
        ) -> i16x32<Avx512> {
            _mm512_maddubs_epi16(codes.into(), factors.into()).simd_into(token)
        }
    );
}
