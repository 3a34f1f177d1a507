//! Converting between `f16` and `f32`. The `half` crate makes a call for every eight, which takes longer than they do.

use fearless_simd::prelude::*;
use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::simd::{Register, WIDTH, lanes};

/// Converts `halves` to as many `singles`.
pub fn widen(halves: &[f16], singles: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::simd::level().as_avx2() {
        let (whole, rest) = halves.as_chunks();
        let (out, last) = singles.as_chunks_mut();
        x86::widen(avx2, whole, out);
        if !rest.is_empty() {
            rest.convert_to_f32_slice(last);
        }
        return;
    }
    halves.convert_to_f32_slice(singles);
}

/// Processors whose registers have this many lanes widen one in an instruction.
pub const LEAST_LANES: usize = 8;

/// A register of the first of `halves`.
#[inline(always)]
pub fn load<S: Simd>(simd: S, halves: &[f16]) -> Register<S> {
    let halves = &halves[..lanes::<S>()];
    let singles = &mut [0.0; WIDTH][..lanes::<S>()];
    match simd.level() {
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx512(avx512) => {
            x86::widen_lines(avx512, halves.as_chunks().0, singles.as_chunks_mut().0)
        }
        #[cfg(target_arch = "x86_64")]
        fearless_simd::Level::Avx2(avx2) => {
            x86::widen(avx2, halves.as_chunks().0, singles.as_chunks_mut().0)
        }
        _ => halves.convert_to_f32_slice(singles),
    }
    Register::<S>::from_slice(simd, singles)
}

/// Rounds `singles` to as many `halves`, with ties going to even.
pub fn narrow(singles: &[f32], halves: &mut [f16]) {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::simd::level().as_avx2() {
        let (whole, rest) = singles.as_chunks();
        let (out, last) = halves.as_chunks_mut();
        x86::narrow(avx2, whole, out);
        if !rest.is_empty() {
            last.convert_from_f32_slice(rest);
        }
        return;
    }
    halves.convert_from_f32_slice(singles);
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use core::arch::x86_64::{
        _MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph, _mm512_cvtph_ps,
    };

    use bytemuck::cast;
    use fearless_simd::{f32x16, prelude::*};
    use half::f16;

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn widen_lines(avx512: Avx512, halves: &[[f16; 16]], singles: &mut [[f32; 16]]) {
            for (halves, singles) in halves.iter().zip(singles) {
                f32x16::simd_from(avx512, _mm512_cvtph_ps(cast(*halves))).store_array(singles);
            }
        }
    );

    fearless_simd::kernel!(
        #[inline(always)]
        pub fn widen(_avx2: Avx2, halves: &[[f16; 8]], singles: &mut [[f32; 8]]) {
            for (halves, singles) in halves.iter().zip(singles) {
                *singles = cast(_mm256_cvtph_ps(cast(*halves)));
            }
        }
    );

    fearless_simd::kernel!(
        pub fn narrow(_avx2: Avx2, singles: &[[f32; 8]], halves: &mut [[f16; 8]]) {
            for (singles, halves) in singles.iter().zip(halves) {
                *halves = cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(*singles)));
            }
        }
    );
}
