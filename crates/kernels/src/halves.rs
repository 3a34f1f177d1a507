//! Converting between `f16` and `f32`. The `half` crate makes a call for every eight, which takes longer than they do.

use half::f16;
use half::slice::HalfFloatSliceExt;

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
    use core::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use bytemuck::cast;
    use half::f16;

    fearless_simd::kernel!(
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
