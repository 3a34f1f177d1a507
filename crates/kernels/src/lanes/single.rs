//! `f32` lanes, which also stand for `f16` and `bf16`.

use fearless_simd::prelude::*;
use half::bf16;

use super::lane::{Lane, Real, map, real_accumulate, real_accumulate_share};
use super::lane::{real_binary, real_identity, real_rescale};
use super::{math, sine};
use crate::dtype::DType;
use crate::error::Outcome;
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::formula::{Binary, Unary};
use crate::halves;
use crate::simd::{Vector, WIDTH, load, load_padded, splat, store_partly, vectorize};
use crate::slices::{elements, elements_mut};

impl Lane for f32 {
    const DTYPE: DType = DType::F32;

    fn widen(dtype: DType, bytes: &[u8], out: &mut [Self]) {
        match dtype {
            DType::F16 => halves::widen(elements(bytes), out),
            DType::BF16 => map(elements::<u16>(bytes), out, |bits| {
                f32::from_bits(u32::from(bits) << 16)
            }),
            DType::I8 => vectorize!(_ => map(elements::<i8>(bytes), out, f32::from)),
            _ => out.copy_from_slice(elements(bytes)),
        }
    }

    fn narrow(dtype: DType, lanes: &[Self], out: &mut [u8]) {
        match dtype {
            DType::F16 => halves::narrow(lanes, elements_mut(out)),
            DType::BF16 => map(lanes, elements_mut(out), bf16::from_f32),
            _ => elements_mut(out).copy_from_slice(lanes),
        }
    }

    fn unary(function: Unary, _: DType, x: &[Self], out: &mut [Self]) {
        match function {
            Unary::Log => map(x, out, f32::ln),
            Unary::Log1p => map(x, out, f32::ln_1p),
            Unary::Expm1 => map(x, out, f32::exp_m1),
            Unary::Atan => map(x, out, f32::atan),
            _ => vectorize!(simd => vector_unary(simd, function, x, out)),
        }
    }

    fn binary(function: Binary, _: DType, a: &[Self], b: &[Self], out: &mut [Self]) -> Outcome {
        vectorize!(_ => real_binary(function, a, b, out, f32::powf));
        Ok(())
    }

    fn accumulate(function: Binary, _: DType, x: &[Self], totals: &mut [Self]) {
        vectorize!(simd => vector_accumulate(simd, function, x, totals));
    }

    fn accumulate_share(share: f32, x: &[Self], totals: &mut [Self]) {
        vectorize!(_ => real_accumulate_share(share, x, totals));
    }

    fn identity(function: Binary, _: DType) -> Self {
        real_identity(function)
    }

    fn divided(self, _: DType, count: f64) -> Self {
        self / count as f32
    }
}

#[inline(always)]
fn vector_accumulate<S: Simd>(simd: S, function: Binary, x: &[f32], totals: &mut [f32]) {
    let length = x.len().min(totals.len());
    let (whole, rest) = x[..length].as_chunks();
    let (totals, last) = totals[..length].as_chunks_mut();
    for (x, totals) in whole.iter().zip(totals) {
        combine(function, load(simd, totals), load(simd, x)).store_array(totals);
    }
    if !rest.is_empty() {
        real_accumulate(function, rest, last);
    }
}

#[inline(always)]
fn combine<S: Simd>(function: Binary, total: Vector<S>, x: Vector<S>) -> Vector<S> {
    match function {
        Binary::Add => total + x,
        Binary::Mul => total * x,
        Binary::Min => (total.simd_lt(x) | total.is_nan()).select(total, x),
        _ => (total.simd_gt(x) | total.is_nan()).select(total, x),
    }
}

#[inline(always)]
fn vector_unary<S: Simd>(simd: S, function: Unary, x: &[f32], out: &mut [f32]) {
    // A macro, since a function passed by name might not be inlined, and would lose the instruction set.
    macro_rules! each {
        ($function:expr) => {{
            let (whole, rest) = x.as_chunks();
            let (out, last) = out.as_chunks_mut();
            for (x, out) in whole.iter().zip(out) {
                $function(load(simd, x)).store_array(out);
            }
            if !rest.is_empty() {
                store_partly($function(load_padded(simd, rest, 0.0)), last);
            }
        }};
    }
    match function {
        Unary::Abs => map(x, out, f32::abs),
        Unary::Neg => map(x, out, |x| -x),
        Unary::Relu => map(x, out, |x| if x < 0.0 { 0.0 } else { x }),
        Unary::Ceil => map(x, out, f32::ceil),
        Unary::Floor => map(x, out, f32::floor),
        Unary::Round => map(x, out, f32::round_ties_even),
        Unary::Sqrt => map(x, out, f32::sqrt),
        Unary::Reciprocal => map(x, out, f32::recip),
        Unary::Exp => each!(math::exp),
        Unary::Sin => {
            each!(sine::sine);
            sine::mend_large(x, out, f32::sin);
        }
        Unary::Cos => {
            each!(sine::cosine);
            sine::mend_large(x, out, f32::cos);
        }
        Unary::Erf => each!(math::erf),
        Unary::Tanh => each!(math::tanh),
        Unary::Sigmoid => each!(math::sigmoid),
        Unary::Gelu => each!(math::gelu),
        Unary::GeluTanh => each!(math::gelu_tanh),
        _ => unreachable!("{function:?} has no vector form"),
    }
}

impl Real for f32 {
    #[inline(always)]
    fn rounded(value: f64) -> Self {
        value as f32
    }

    fn largest(x: &[Self], so_far: Self) -> Self {
        vectorize!(simd => {
            let (whole, rest) = x.as_chunks();
            let mut largest = splat(simd, so_far);
            for x in whole {
                largest = largest.max(load(simd, x));
            }
            rest.iter().fold(largest.reduce_max(), |a, &b| a.max(b))
        })
    }

    fn sum(x: &[Self]) -> f64 {
        vectorize!(simd => {
            let (whole, rest) = x.as_chunks();
            let mut sums = splat(simd, 0.0);
            for x in whole {
                sums += load(simd, x);
            }
            total(sums, rest.iter().copied())
        })
    }

    fn exponentiate(x: &mut [Self], largest: Self) -> f64 {
        vectorize!(simd => {
            let (whole, rest) = x.as_chunks_mut::<WIDTH>();
            let mut sums = splat(simd, 0.0);
            for x in whole {
                let weights = math::decay(load(simd, x) - largest);
                weights.store_array(x);
                sums += weights;
            }
            if !rest.is_empty() {
                store_partly(math::decay(load_padded(simd, rest, largest) - largest), rest);
            }
            total(sums, rest.iter().copied())
        })
    }

    fn rescale(x: &mut [Self], shift: Self, factor: Self) {
        vectorize!(_ => real_rescale(x, shift, factor));
    }
}

#[inline(always)]
fn total<S: Simd>(sums: Vector<S>, rest: impl Iterator<Item = f32>) -> f64 {
    rest.fold(sums.reduce_sum(), |sum, x| sum + x).into()
}
