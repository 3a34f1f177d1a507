//! Making bytes that stand for real numbers, and multiplying them.

use super::layout::order_of_images;
use super::operator::Operator;
use super::parts::{Need, Needs, Piece, most_elements};
use super::product::{Matrices, stacked_needs};
use super::rescale::is_byte;
use super::site::{Inferred, Site, common_dtype, ensure, one};
use super::window::{self, Window};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::table::ValueInfo;
use crate::types::AxisOrder;

/// `round(x / scale) + zero`, with ties to even, clamped to the type of `zero`.
///
/// The operands are an `f32` tensor, an `f32` scalar, and an `i8` or `u8` scalar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantize;

impl Operator for Quantize {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x, scale, zero] = site.exactly()?;
        ensure(common_dtype(&[x, scale])? == DType::F32, Refusal::NotF32)?;
        ensure(is_byte(zero.dtype()), Refusal::ZeroPointType)?;
        ensure(
            scale.rank() == 0 && zero.rank() == 0,
            Refusal::ScaleNotScalar,
        )?;
        one(zero.dtype(), x.shape())
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        Some(Need::of_first(Need::same(axis), operands.len()))
    }
}

/// `(left - its zero point)` times `(right - its zero point)`, for `i8` or `u8` matrices, exactly, as `i32`.
///
/// The operands are `[..., m, k]`, `[..., k, n]`, and their zero points, which broadcast to `[..., m, 1]` and
/// `[..., 1, n]`. Up to three more finish the sums:
///
/// | Operand | |
/// |---|---|
/// | Factors | For each column a [`Factor`](super::Factor): `f32[n]`, or `i32[n, 2]` with multipliers and shifts. Without a range they are real, and the result is `f32` |
/// | Bias | `i32[n]`, which is added before the factor, or `f32[n]`, which is added after a real one |
/// | Range | The [three bytes](crate::Builder::byte_range) of a [`ByteRange`](super::ByteRange), whose type the result has |
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntegerMatMul;

impl Operator for IntegerMatMul {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let (factors, zero_points) = byte_operands(site)?;
        let product = Matrices::product(site, factors[0], factors[1])?;
        site.broadcasts_to(
            &zero_points[0].shape(),
            &product.stack_of(&product.rows, &Dim::ONE),
        )?;
        site.broadcasts_to(
            &zero_points[1].shape(),
            &product.stack_of(&Dim::ONE, &product.columns),
        )?;
        one(finished_dtype(site, &product.columns)?, product.shape())
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        let mut needs = stacked_needs(operands, result, axis)?;
        for &operand in &operands[2..4] {
            needs.push(Need::broadcast(operand, result, axis)?);
        }
        add_finishing_needs(&mut needs, operands.len(), axis, result.len() - 1);
        Some(needs)
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> f64 {
        most_elements(result) * most_elements(&operands[0].shape()[operands[0].rank() - 1..])
    }
}

/// A [`Conv`](super::Conv) of `i8` or `u8`, less their zero points, exactly, as `i32`. Padding counts as zeros.
///
/// The operands are the image, the filters, the image's zero point as a scalar, and that of the filters, which
/// broadcasts to `[outputs]`. Those that finish the sums of an [`IntegerMatMul`] may follow.
#[derive(Clone, Debug, PartialEq)]
pub struct IntegerConv {
    /// One for each spatial axis.
    pub windows: Vec<Window>,
    /// How many independent groups the channels form.
    pub groups: i64,
}

impl Operator for IntegerConv {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let (_, zero_points) = byte_operands(site)?;
        let shape = window::convolved(site, &self.windows, self.groups)?;
        ensure(zero_points[0].rank() == 0, Refusal::ScaleNotScalar)?;
        site.broadcasts_to(&zero_points[1].shape(), &shape[1..2])?;
        one(finished_dtype(site, &shape[1])?, shape)
    }

    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        window::paddings(&mut self.windows).collect()
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        let mut needs = window::convolved_needs(&self.windows, self.groups, operands[1], axis)?;
        needs.resize(4, Need::Whole);
        if axis == 1 {
            needs[3] = Need::broadcast(operands[3], &result[1..2], 0)?;
        }
        add_finishing_needs(&mut needs, operands.len(), axis, 1);
        Some(needs)
    }

    fn restrict(&mut self, piece: &Piece, operands: &[ValueInfo<'_>]) {
        window::restrict_convolution(piece, operands, &mut self.windows, &mut self.groups);
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> f64 {
        most_elements(result) * most_elements(&operands[1].shape()[1..])
    }
}

/// Adds what `axis` of a result, whose channels lie along `channels`, needs of the rest of `count` operands.
fn add_finishing_needs(needs: &mut Needs, count: usize, axis: usize, channels: usize) {
    if axis == channels {
        // The factors and the bias.
        needs.resize(count.min(6), Need::same(0));
    }
    needs.resize(count, Need::Whole);
}

/// The two factors of an integer product, and their zero points.
fn byte_operands<'g>(
    site: &Site<'g>,
) -> Result<(&'g [ValueInfo<'g>], &'g [ValueInfo<'g>]), Refusal> {
    ensure(
        (4..=7).contains(&site.operands.len()),
        Refusal::OperandCountOutside { least: 4, most: 7 },
    )?;
    let (factors, zero_points) = site.operands[..4].split_at(2);
    for (&factor, &zero_point) in factors.iter().zip(zero_points) {
        ensure(
            is_byte(common_dtype(&[factor, zero_point])?),
            Refusal::NotBytes,
        )?;
    }
    Ok((factors, zero_points))
}

/// The type that the operands after those give to the sums for this many `channels`.
fn finished_dtype(site: &mut Site<'_>, channels: &Dim) -> Result<DType, Refusal> {
    let operands = site.operands;
    let Some(factors) = operands.get(4) else {
        return Ok(DType::I32);
    };
    let range = operands.get(6);
    let is_fixed = factors.dtype() == DType::I32 && range.is_some();
    if is_fixed {
        site.same_shape(&factors.shape(), &[channels.clone(), 2.into()])?;
    } else {
        ensure(factors.dtype() == DType::F32, Refusal::ScaleType)?;
        site.same_shape(&factors.shape(), std::slice::from_ref(channels))?;
    }
    if let Some(bias) = operands.get(5) {
        ensure(
            [DType::I32, factors.dtype()].contains(&bias.dtype()),
            Refusal::BiasType,
        )?;
        site.same_shape(&bias.shape(), std::slice::from_ref(channels))?;
    }
    let Some(range) = range else {
        return Ok(DType::F32);
    };
    ensure(is_byte(range.dtype()), Refusal::ZeroPointType)?;
    site.same_shape(&range.shape(), &[3.into()])?;
    Ok(range.dtype())
}
