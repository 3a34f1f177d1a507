//! Operators on 8-bit integers that stand for real numbers.

use super::operator::Operator;
use super::parts::most_elements;
use super::parts::{Need, Needs};
use super::product::Matrices;
use super::product::stacked_needs;
use super::site::{Inferred, Site, common_dtype, ensure, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::table::ValueInfo;

/// `round(x / scale) + zero`, with ties to even, clamped to the type of `zero`.
///
/// The operands are an `f32` tensor, an `f32` scalar, and an `i8` or `u8` scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantize;

impl Operator for Quantize {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x, scale, zero] = site.exactly()?;
        ensure(common_dtype(&[x, scale])? == DType::F32, Refusal::NotF32)?;
        ensure(
            matches!(zero.dtype(), DType::I8 | DType::U8),
            Refusal::ZeroPointType,
        )?;
        ensure(
            scale.rank() == 0 && zero.rank() == 0,
            Refusal::ScaleNotScalar,
        )?;
        one(zero.dtype(), x.shape())
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        Some(Need::of_first(Need::same(axis), operands.len()))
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
            Refusal::OperandCountOutside { least: 4, most: 6 },
        )?;
        let (bytes, vectors) = site.operands.split_at(4);
        let (factors, zero_points) = bytes.split_at(2);
        for (&factor, &zero_point) in factors.iter().zip(zero_points) {
            let dtype = common_dtype(&[factor, zero_point])?;
            ensure(matches!(dtype, DType::I8 | DType::U8), Refusal::NotBytes)?;
        }

        let product = Matrices::product(site, factors[0], factors[1])?;
        site.broadcasts_to(
            &zero_points[0].shape(),
            &product.stack_of(&product.rows, &Dim::ONE),
        )?;
        site.broadcasts_to(
            &zero_points[1].shape(),
            &product.stack_of(&Dim::ONE, &product.columns),
        )?;
        for vector in vectors {
            ensure(vector.dtype() == DType::F32, Refusal::ScaleType)?;
            site.same_shape(&vector.shape(), std::slice::from_ref(&product.columns))?;
        }

        let dtype = if vectors.is_empty() {
            DType::I32
        } else {
            DType::F32
        };
        one(dtype, product.shape())
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        if axis + 1 == result.len() {
            return None;
        }
        let mut needs = stacked_needs(operands, result, axis)?;
        for &operand in &operands[2..] {
            needs.push(Need::broadcast(operand, result, axis)?);
        }
        Some(needs)
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> f64 {
        most_elements(result) * most_elements(&operands[0].shape()[operands[0].rank() - 1..])
    }
}
