//! Operators that combine the elements along axes.

use super::layout::order_of_images;
use super::operator::Operator;
use super::parts::{Accumulation, Combine, Need, Needs, Piece};
use super::site::{Inferred, Site, common_float, ensure, has_axis, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::Binary;
use crate::refusal::Refusal;
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Shape};

/// How a [`Reduce`] combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after the functions")]
pub enum Reduction {
    Sum,
    Mean,
    Product,
    /// NaN if any is.
    Min,
    /// NaN if any is.
    Max,
    /// How many are not zero, as `i64`.
    Count,
}

/// The reverse of a broadcast: combines the elements along each axis that has length 1 in `shape`.
///
/// Saying it by shape, and not by axes, lets the axes depend on data.
#[derive(Clone, Debug, PartialEq)]
pub struct Reduce {
    /// Each takes numbers; `Min`, `Max` and `Count` take bools too.
    pub reduction: Reduction,
    /// The shape of the result, of the operand's rank.
    pub shape: Shape,
}

impl Operator for Reduce {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        let takes_bool = matches!(
            self.reduction,
            Reduction::Min | Reduction::Max | Reduction::Count
        );
        ensure(
            x.dtype().is_number() || takes_bool && x.dtype() == DType::Bool,
            Refusal::NotNumbers,
        )?;
        ensure(self.shape.len() == x.rank(), Refusal::ResultRank)?;
        site.broadcasts_to(&self.shape, &x.shape())?;

        let dtype = match self.reduction {
            Reduction::Count => DType::I64,
            _ => x.dtype(),
        };
        one(dtype, &self.shape)
    }

    fn name(&self) -> Option<String> {
        Some(format!("Reduce{:?}", self.reduction))
    }

    fn fold(&self, operands: &[ValueInfo<'_>], result: &[usize]) -> Option<Vec<Dim>> {
        let is_total = result.iter().all(|&length| length == 1);
        if operands[0].dtype() != DType::I64 || !is_total {
            return None;
        }

        let elements = operands[0].contents()?.iter().cloned();
        let total = match self.reduction {
            Reduction::Sum => elements.sum(),
            Reduction::Product => elements.product(),
            Reduction::Min => elements.reduce(|a, b| a.minimum(b))?,
            Reduction::Max => elements.reduce(|a, b| a.maximum(b))?,
            Reduction::Mean | Reduction::Count => return None,
        };
        Some(vec![total])
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.shape.iter_mut().collect()
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        reduced_needs(operands[0], result, axis)
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        self.shape[piece.axis] = piece.length.clone();
    }

    fn accumulations(&self, operands: &[ValueInfo<'_>]) -> Vec<Accumulation> {
        let dtype = operands[0].dtype();
        let combine = match self.reduction {
            Reduction::Min if dtype.is_number() => Combine::Binary(Binary::Min),
            Reduction::Max if dtype.is_number() => Combine::Binary(Binary::Max),
            // The kernels sum 16-bit floats in 32 bits, which a result so far would not keep.
            _ if matches!(dtype, DType::F16 | DType::BF16) => return Vec::new(),
            Reduction::Sum => Combine::Binary(Binary::Add),
            Reduction::Product => Combine::Binary(Binary::Mul),
            Reduction::Mean if dtype.is_float() => Combine::Mean,
            _ => return Vec::new(),
        };
        accumulations_to(&self.shape, operands[0], combine)
    }
}

/// What `axis` of a reduction's result needs of its operand.
pub(super) fn reduced_needs(operand: ValueInfo<'_>, result: &[Dim], axis: usize) -> Option<Needs> {
    (result[axis] == operand.dim(axis)).then(|| Need::of_first(Need::same(axis), 1))
}

/// One for each axis along which `operand` is reduced to `shape`.
pub(super) fn accumulations_to(
    shape: &[Dim],
    operand: ValueInfo<'_>,
    combine: Combine,
) -> Vec<Accumulation> {
    let reduced = (0..shape.len()).filter(|&axis| shape[axis] == 1 && operand.dim(axis) != 1);
    reduced
        .map(|axis| Accumulation {
            axis,
            needs: Need::of_first(Need::same(axis), 1),
            combine,
        })
        .collect()
}

/// `exp(x) / sum(exp(x))` along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Softmax {
    /// The axis along which the results add up to 1.
    pub axis: usize,
    /// Whether the result is the logarithm of that.
    pub log: bool,
}

impl Operator for Softmax {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        has_axis(x, self.axis)?;
        one(common_float(&[x])?, x.shape())
    }

    fn name(&self) -> Option<String> {
        self.log.then(|| "LogSoftmax".into())
    }

    fn overwrites(&self, _: usize) -> bool {
        true
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        (axis != self.axis).then(|| Need::of_first(Need::same(axis), 1))
    }
}

/// `d / sqrt(mean(d²) + epsilon) * scale + bias` along the last axis, where `d` is `x` or `x - mean(x)`.
///
/// The operands are `x`, then optionally a scale vector, then optionally a bias vector.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Normalize {
    /// Whether the mean is subtracted first.
    pub centered: bool,
    /// What keeps the divisor from zero.
    pub epsilon: f32,
}

impl Operator for Normalize {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let operands = site.operands;
        let dtype = common_float(operands)?;
        ensure(operands.len() <= 3, Refusal::OperandCountAbove(3))?;
        has_axis(operands[0], 0)?;
        let shape = operands[0].shape();
        for vector in &operands[1..] {
            site.same_shape(&vector.shape(), &shape[shape.len() - 1..])?;
        }
        one(dtype, shape)
    }

    fn name(&self) -> Option<String> {
        let name = if self.centered {
            "LayerNorm"
        } else {
            "RmsNorm"
        };
        Some(name.into())
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        // An instance normalisation lies between convolutions, so any other order would cost two transposes.
        if operands.len() == 1 && result.len() == 3 && operands[0].dtype() == DType::F32 {
            order_of_images(operands, result)
        } else {
            AxisOrder::RowMajor
        }
    }

    fn overwrites(&self, operand: usize) -> bool {
        operand == 0
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        (axis + 1 < result.len()).then(|| Need::of_first(Need::same(axis), operands.len()))
    }
}
