//! Operators on 8-bit integers that stand for real numbers.

use super::product::matrices;
use super::site::{common_dtype, ensure, one};
use super::{Inferred, Operator, Site};
use crate::{DType, Dim};

/// `round(x / scale) + zero`, with ties to even, clamped to the type of `zero`.
///
/// The operands are an `f32` tensor, an `f32` scalar, and an `i8` or `u8` scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantize;

impl Operator for Quantize {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x, scale, zero] = site.exactly()?;
        ensure(common_dtype(&[x, scale])? == DType::F32, "it takes f32")?;
        ensure(
            matches!(zero.dtype(), DType::I8 | DType::U8),
            "it makes i8 or u8",
        )?;
        ensure(
            scale.rank() == 0 && zero.rank() == 0,
            "the scale and the zero point are scalars",
        )?;
        one(zero.dtype(), x.shape())
    }
}

/// `(left - its zero point)` times `(right - its zero point)`, for `i8` or `u8` matrices, exactly, as `i32`.
///
/// The operands are `[..., m, k]`, `[..., k, n]`, and their zero points, which broadcast to `[..., m, 1]` and
/// `[..., 1, n]`. If a scale follows, and perhaps a bias, both `f32[n]`, the result is `sum * scale + bias`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerMatMul;

impl Operator for IntegerMatMul {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        ensure(
            (4..=6).contains(&site.operands.len()),
            "it takes 4 to 6 operands",
        )?;
        let (bytes, vectors) = site.operands.split_at(4);
        for side in 0..2 {
            let dtype = common_dtype(&[bytes[side], bytes[2 + side]])?;
            ensure(matches!(dtype, DType::I8 | DType::U8), "it takes i8 or u8")?;
        }
        let ((left, m, k), (right, depth, n)) = (matrices(bytes[0])?, matrices(bytes[1])?);
        site.equal(&k, &depth)
            .map_err(|reason| format!("the inner lengths differ: {reason}"))?;
        let batch = site.broadcast(&left, &right)?;
        let stack =
            |rows: &Dim, columns: &Dim| [&batch[..], &[rows.clone(), columns.clone()]].concat();
        site.broadcasts_to(&bytes[2].shape(), &stack(&m, &Dim::ONE))?;
        site.broadcasts_to(&bytes[3].shape(), &stack(&Dim::ONE, &n))?;
        for vector in vectors {
            ensure(
                vector.dtype() == DType::F32,
                "the scale and the bias are f32",
            )?;
            site.same_shape(&vector.shape(), std::slice::from_ref(&n))?;
        }
        one(
            if vectors.is_empty() {
                DType::I32
            } else {
                DType::F32
            },
            stack(&m, &n),
        )
    }
}
