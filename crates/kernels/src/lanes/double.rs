//! `f64` lanes, which can read every plain type.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use half::{bf16, f16};

use super::lane::{CHUNK, Lane, Real, map, real_accumulate, real_accumulate_share};
use super::lane::{real_binary, real_identity, real_rescale};
use crate::dtype::DType;
use crate::error::Outcome;
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::formula::{Binary, Unary};
use crate::slices::{elements, elements_mut};

impl Lane for f64 {
    const DTYPE: DType = DType::F64;

    fn widen(dtype: DType, bytes: &[u8], out: &mut [Self]) {
        match dtype {
            DType::F64 => out.copy_from_slice(elements(bytes)),
            DType::F32 => map(elements::<f32>(bytes), out, f64::from),
            DType::F16 => map(elements(bytes), out, f16::to_f64),
            DType::BF16 => map(elements(bytes), out, bf16::to_f64),
            DType::U64 => map(elements::<u64>(bytes), out, |x| x as f64),
            _ => {
                for (bytes, out) in bytes
                    .chunks(CHUNK * dtype.bytes())
                    .zip(out.chunks_mut(CHUNK))
                {
                    // The integers pass through the lanes that they end up in, which are as wide.
                    i64::widen(dtype, bytes, bytemuck::cast_slice_mut(out));
                    for x in out {
                        *x = x.to_bits() as i64 as f64;
                    }
                }
            }
        }
    }

    fn narrow(dtype: DType, lanes: &[Self], out: &mut [u8]) {
        match dtype {
            DType::F64 => elements_mut(out).copy_from_slice(lanes),
            DType::F32 => map(lanes, elements_mut(out), |x| x as f32),
            DType::F16 => map(lanes, elements_mut(out), f16::from_f64),
            DType::BF16 => map(lanes, elements_mut(out), bf16::from_f64),
            // A count, which was summed here because it may be of any type.
            _ => map(lanes, elements_mut(out), |x| x as i64),
        }
    }

    fn unary(function: Unary, _: DType, x: &[Self], out: &mut [Self]) {
        let function: fn(f64) -> f64 = match function {
            Unary::Abs => f64::abs,
            Unary::Neg => |x| -x,
            Unary::Relu => |x| if x < 0.0 { 0.0 } else { x },
            Unary::Ceil => f64::ceil,
            Unary::Floor => f64::floor,
            Unary::Round => f64::round_ties_even,
            Unary::Sqrt => f64::sqrt,
            Unary::Reciprocal => f64::recip,
            Unary::Exp => f64::exp,
            Unary::Expm1 => f64::exp_m1,
            Unary::Log => f64::ln,
            Unary::Log1p => f64::ln_1p,
            Unary::Sin => f64::sin,
            Unary::Cos => f64::cos,
            Unary::Atan => f64::atan,
            Unary::Erf => libm::erf,
            Unary::Tanh => f64::tanh,
            Unary::Sigmoid => |x| 1.0 / (1.0 + (-x).exp()),
            Unary::Gelu => |x| 0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2)),
            Unary::GeluTanh => gelu_tanh,
            Unary::IsNan | Unary::Not | Unary::Scramble => {
                unreachable!("{function:?} does not give a float")
            }
        };
        map(x, out, function);
    }

    fn binary(function: Binary, _: DType, a: &[Self], b: &[Self], out: &mut [Self]) -> Outcome {
        real_binary(function, a, b, out, f64::powf);
        Ok(())
    }

    fn accumulate(function: Binary, _: DType, x: &[Self], totals: &mut [Self]) {
        real_accumulate(function, x, totals);
    }

    fn accumulate_share(share: f32, x: &[Self], totals: &mut [Self]) {
        real_accumulate_share(share, x, totals);
    }

    fn identity(function: Binary, _: DType) -> Self {
        real_identity(function).into()
    }

    fn divided(self, _: DType, count: f64) -> Self {
        self / count
    }
}

fn gelu_tanh(x: f64) -> f64 {
    let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044_715 * x * x * x);
    0.5 * x * (1.0 + inner.tanh())
}

impl Real for f64 {
    #[inline(always)]
    fn rounded(value: f64) -> Self {
        value
    }

    fn largest(x: &[Self], so_far: Self) -> Self {
        x.iter().copied().fold(so_far, f64::max)
    }

    fn sum(x: &[Self]) -> f64 {
        x.iter().sum()
    }

    fn exponentiate(x: &mut [Self], largest: Self) -> f64 {
        for x in &mut *x {
            *x = (*x - largest).exp();
        }
        Self::sum(x)
    }

    fn rescale(x: &mut [Self], shift: Self, factor: Self) {
        real_rescale(x, shift, factor);
    }
}
