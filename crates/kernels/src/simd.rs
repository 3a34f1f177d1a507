//! The vector type of every kernel, and the choice of instructions at run time.

use fearless_simd::{Level, f32x4, f32x16, prelude::*};

use crate::slices::copy_ends;

/// The `f32` elements of a vector, which fill a cache line. It is also the width of a packed panel.
pub const WIDTH: usize = 16;

/// A microcontroller has no registers for tiles of vectors, and no flash or stack to spare for them.
pub const IS_BARE_METAL: bool = cfg!(target_os = "none");

/// One register with AVX-512, two with AVX2 and four with NEON.
pub type Vector<S> = f32x16<S>;

/// A [`Vector`] or a [`Register`].
pub trait Floats<S: Simd>: SimdFloat<S, Element = f32> {}

impl<S: Simd, V: SimdFloat<S, Element = f32>> Floats<S> for V {}

/// As many `f32` as one register holds.
#[cfg(not(feature = "wide-tiles"))]
pub type Register<S> = <S as Simd>::f32s;
/// A register of AVX-512, made of whatever this processor has.
#[cfg(feature = "wide-tiles")]
pub type Register<S> = Vector<S>;

/// The elements of a [`Register`].
pub const fn lanes<S: Simd>() -> usize {
    <Register<S> as SimdBase<S>>::LEN
}

/// How many [`Register`]s there are.
pub const fn registers<S: Simd>() -> usize {
    if lanes::<S>() == WIDTH || cfg!(target_arch = "aarch64") {
        32
    } else {
        16
    }
}

/// The elements of a [`Vector`], in memory.
pub type Line = [f32; WIDTH];

/// The best instructions that the processor is known to have.
#[inline(always)]
pub fn level() -> Level {
    Level::try_detect().unwrap_or(Level::baseline())
}

/// The vector instructions that kernels use on this processor, for a log.
pub fn instructions() -> impl core::fmt::Debug {
    level()
}

/// Compiles `$body` once for each instruction set, and runs the best that this CPU has.
///
/// All that it calls must be `#[inline(always)]`, closures too, or it is compiled for the baseline.
#[cfg(target_arch = "x86_64")]
macro_rules! vectorize {
    ($simd:pat => $body:expr) => {
        // SSE4.2 has no multiply-add, so it would be a fourth copy of each kernel for little gain.
        match $crate::simd::level() {
            fearless_simd::Level::Avx512(token) => $crate::simd::vectorize!(token, $simd => $body),
            fearless_simd::Level::Avx2(token) => $crate::simd::vectorize!(token, $simd => $body),
            level => {
                let token = level.as_sse2().expect("x86-64 includes SSE2");
                $crate::simd::vectorize!(token, $simd => $body)
            }
        }
    };
    ($token:ident, $simd:pat => $body:expr) => {
        fearless_simd::Simd::vectorize($token, #[inline(always)] || {
            let $simd = $token;
            $body
        })
    };
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! vectorize {
    ($simd:pat => $body:expr) => {
        fearless_simd::dispatch!($crate::simd::level(), $simd => $body)
    };
}

pub(crate) use vectorize;

/// The [`lanes`] of the instructions that [`vectorize`] chooses.
#[inline]
pub fn register_lanes() -> usize {
    #[inline(always)]
    fn lanes_of<S: Simd>(_: S) -> usize {
        lanes::<S>()
    }
    vectorize!(simd => lanes_of(simd))
}

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Vector<S> {
    Vector::splat(simd, value)
}

#[inline(always)]
pub fn load<S: Simd>(simd: S, values: &[f32; WIDTH]) -> Vector<S> {
    Vector::load_array_ref(simd, values)
}

/// `x`, or `low` where that is greater. A NaN passes.
#[inline(always)]
pub fn at_least<S: Simd, V: Floats<S>>(x: V, low: f32) -> V {
    let low = V::splat(x.token(), low);
    // Where one is NaN, x86's one instruction gives its second operand. Others make no such promise.
    if cfg!(target_arch = "x86_64") {
        low.max(x)
    } else {
        x.simd_lt(low).select(low, x)
    }
}

/// `x`, or `high` where that is less. A NaN passes, as in [`at_least`].
#[inline(always)]
pub fn at_most<S: Simd, V: Floats<S>>(x: V, high: f32) -> V {
    let high = V::splat(x.token(), high);
    if cfg!(target_arch = "x86_64") {
        high.min(x)
    } else {
        x.simd_gt(high).select(high, x)
    }
}

/// Fewer values than fill a vector, and then `padding`.
#[inline(always)]
pub fn load_padded<S: Simd>(simd: S, values: &[f32], padding: f32) -> Vector<S> {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx512(avx512) = simd.level() {
        return load(simd, &masked::load(avx512, values, padding));
    }
    let mut padded = [padding; WIDTH];
    copy_few(values, &mut padded[..values.len()]);
    load(simd, &padded)
}

/// The first of `values`, and zeros if there are too few. It is for a part of a vector whose other lanes are dropped.
#[inline(always)]
pub fn load_leading<S: Simd>(simd: S, values: &[f32]) -> Vector<S> {
    match values.first_chunk() {
        Some(whole) => load(simd, whole),
        None => load_padded(simd, values, 0.0),
    }
}

/// Stores as many lanes as `out` has room for.
#[inline(always)]
pub fn store_partly<S: Simd>(vector: Vector<S>, out: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if let Level::Avx512(avx512) = vector.simd.level() {
        return masked::store(avx512, vector.to_array(), out);
    }
    copy_few(&vector.to_array()[..out.len()], out);
}

/// As [`store_partly`], where `out` mostly has room for all.
#[inline(always)]
pub fn store_leading<S: Simd>(vector: Vector<S>, out: &mut [f32]) {
    match out.first_chunk_mut() {
        Some(whole) => vector.store_array(whole),
        None => store_partly(vector, out),
    }
}

/// Whether [`load_padded`] and [`store_partly`] cost no more than a whole vector.
#[inline(always)]
pub fn has_masks<S: Simd>(simd: S) -> bool {
    match simd.level() {
        #[cfg(target_arch = "x86_64")]
        Level::Avx512(_) => true,
        _ => cfg!(feature = "wide-tiles"),
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code, reason = "the vector types lack these instructions")]
mod masked {
    use core::arch::x86_64::{_mm512_mask_loadu_ps, _mm512_mask_storeu_ps};

    use fearless_simd::{Avx512, f32x16, prelude::*};

    use super::{Line, WIDTH};

    /// A bit for each of the first `count` lanes.
    #[inline(always)]
    fn mask(count: usize) -> u16 {
        ((1_u32 << count.min(WIDTH)) - 1) as u16
    }

    #[inline(always)]
    pub fn load(simd: Avx512, values: &[f32], padding: f32) -> Line {
        let padding = f32x16::splat(simd, padding).into();
        // SAFETY: the token proves AVX-512, and lanes outside the mask are not read.
        let loaded = unsafe { _mm512_mask_loadu_ps(padding, mask(values.len()), values.as_ptr()) };
        f32x16::simd_from(simd, loaded).to_array()
    }

    #[inline(always)]
    pub fn store(simd: Avx512, values: Line, out: &mut [f32]) {
        let values = f32x16::load_array(simd, values).into();
        // SAFETY: the token proves AVX-512, and lanes outside the mask are not written.
        unsafe { _mm512_mask_storeu_ps(out.as_mut_ptr(), mask(out.len()), values) }
    }
}

/// Copies at most [`WIDTH`] values as two pieces that overlap, which is quicker than a call.
#[inline(always)]
fn copy_few(from: &[f32], to: &mut [f32]) {
    match from.len() {
        0 => {}
        1 => to[0] = from[0],
        2..4 => copy_ends::<_, 2>(from, to),
        4..8 => copy_ends::<_, 4>(from, to),
        _ => copy_ends::<_, 8>(from, to),
    }
}

/// As [`core::array::from_fn`], which the compiler may leave as a call, and so keep its elements out of registers.
#[inline(always)]
pub fn array_of<T: Copy, const N: usize>(element: impl Fn(usize) -> T) -> [T; N] {
    let mut array = [element(0); N];
    let mut index = 1;
    while index < N {
        array[index] = element(index);
        index += 1;
    }
    array
}

/// The columns of a square of four rows, by two rounds of interleaving.
#[inline(always)]
pub fn transposed<S: Simd>(rows: [f32x4<S>; 4]) -> [f32x4<S>; 4] {
    let even = rows[0].interleave(rows[2]);
    let odd = rows[1].interleave(rows[3]);
    let upper = even.0.interleave(odd.0);
    let lower = even.1.interleave(odd.1);
    [upper.0, upper.1, lower.0, lower.1]
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
#[allow(unsafe_code, reason = "the portable intrinsic is not stable")]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: x86-64 includes SSE, and a prefetch never faults.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
