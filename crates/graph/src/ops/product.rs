//! Matrix products, and what can be fused into them.

use super::site::{common_float, ensure, one, product_dtype};
use super::{Inferred, Operator, Site};
use crate::{AxisOrder, DType, Dim, Formula, Shape, Term, Value};

/// What happens to each sum of a product or convolution before it is stored:
/// `activation(scale * sum + bias + residual)`.
///
/// The parts that are present follow the node's first two operands, in that order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epilogue {
    /// A scalar.
    pub scale: bool,
    /// A vector, with an element for each column or output channel.
    pub bias: bool,
    /// A tensor of the result's shape, which the result may overwrite.
    pub residual: bool,
    /// A formula of one operand, every step of which has the result's type.
    pub activation: Option<Formula>,
}

/// Which operand holds each part of an [`Epilogue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in `Epilogue`")]
pub struct EpilogueOperands {
    pub scale: Option<usize>,
    pub bias: Option<usize>,
    pub residual: Option<usize>,
}

/// Numbers the optional operands that follow `first` fixed ones, and counts them all.
fn optional<const N: usize>(first: usize, present: [bool; N]) -> ([Option<usize>; N], usize) {
    let mut count = first;
    let indices = present.map(|present| {
        count += usize::from(present);
        present.then(|| count - 1)
    });
    (indices, count)
}

impl Epilogue {
    /// Which operand holds each part.
    pub fn operands(&self) -> EpilogueOperands {
        let ([scale, bias, residual], _) = optional(2, [self.scale, self.bias, self.residual]);
        EpilogueOperands {
            scale,
            bias,
            residual,
        }
    }

    pub(super) fn operand_count(&self) -> usize {
        optional(2, [self.scale, self.bias, self.residual]).1
    }

    pub(super) fn check(
        &self,
        site: &mut Site<'_>,
        result: &[Dim],
        channels: &Dim,
    ) -> Result<(), String> {
        let (at, operands) = (self.operands(), site.operands);
        for (index, shape) in [
            (at.scale, &[][..]),
            (at.bias, std::slice::from_ref(channels)),
            (at.residual, result),
        ] {
            index.map_or(Ok(()), |index| {
                site.same_shape(&operands[index].shape(), shape)
            })?;
        }
        let mut steps = self.activation.iter().flat_map(Formula::steps);
        let closed = steps.all(|step| {
            step.dtype == operands[0].dtype() && !matches!(step.term, Term::Operand(1..))
        });
        let has_result = self
            .activation
            .as_ref()
            .is_none_or(|formula| formula.dtype().is_some());
        ensure(
            closed && has_result,
            "the activation must be a formula of the sum alone",
        )
    }

    pub(super) fn suffix(&self) -> String {
        let parts = [
            (self.scale, "+Scale"),
            (self.bias, "+Bias"),
            (self.residual, "+Add"),
        ];
        let parts: String = parts
            .into_iter()
            .filter_map(|(present, name)| present.then_some(name))
            .collect();
        self.activation.iter().fold(parts, |parts, formula| {
            format!("{parts}+{}", formula.name())
        })
    }
}

/// `[..., m, k]` times `[..., k, n]`. The leading axes broadcast. Beside `f32`, the right may be 16-bit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MatMul {
    /// What follows the product.
    pub epilogue: Epilogue,
}

/// The leading axes of a stack of matrices, its rows and its columns.
pub(super) fn matrices(value: Value<'_>) -> Result<(Shape, Dim, Dim), String> {
    let mut shape = value.shape();
    let (columns, rows) = shape
        .pop()
        .zip(shape.pop())
        .ok_or("it takes at least two axes")?;
    Ok((shape, rows, columns))
}

impl Operator for MatMul {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(self.epilogue.operand_count())?;
        let dtype = product_dtype(site.operands)?;
        ensure(dtype.is_number(), "it takes numbers")?;
        let ((left, m, k), (right, depth, n)) =
            (matrices(site.operands[0])?, matrices(site.operands[1])?);
        site.equal(&k, &depth)
            .map_err(|reason| format!("the inner lengths differ: {reason}"))?;
        let mut shape = site.broadcast(&left, &right)?;
        shape.extend([m, n.clone()]);
        self.epilogue.check(site, &shape, &n)?;
        one(dtype, shape)
    }

    fn name(&self) -> Option<String> {
        Some(format!("MatMul{}", self.epilogue.suffix()))
    }

    fn overwrites(&self, operand: usize) -> bool {
        self.epilogue.operands().residual == Some(operand)
    }
}

/// `softmax(scores) · values`, where `scores = where(keep, scale * queries · keysᵀ, fill) + bias`.
///
/// The operands are queries `[..., m, d]`, keys `[..., n, d]` and values `[..., n, e]`, whose leading axes
/// broadcast, and then those of scale, keep and bias that are present.
///
/// A kernel must stay finite where the scores and the result are. So a scale below 1 goes on the queries, before
/// the sum, and the weights are normalised before they meet the values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attention {
    /// A scalar.
    pub scale: bool,
    /// The score where `keep`, a bool tensor that broadcasts to the scores, is false.
    pub fill: Option<f32>,
    /// A tensor that broadcasts to the scores.
    pub bias: bool,
    /// Whether weights that the softmax makes NaN, as in a fully masked row, count as zero.
    pub nan_as_zero: bool,
}

/// Which operand holds each optional part of an [`Attention`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in `Attention`")]
pub struct AttentionOperands {
    pub scale: Option<usize>,
    pub keep: Option<usize>,
    pub bias: Option<usize>,
}

impl Attention {
    /// Which operand holds each optional part.
    pub fn operands(&self) -> AttentionOperands {
        let ([scale, keep, bias], _) = optional(3, self.present());
        AttentionOperands { scale, keep, bias }
    }

    fn present(&self) -> [bool; 3] {
        [self.scale, self.fill.is_some(), self.bias]
    }
}

impl Operator for Attention {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(optional(3, self.present()).1)?;
        let (at, operands) = (self.operands(), site.operands);
        let dtype = common_float(&operands[..3])?;
        let ((queries, m, d), (keys, n, key_width)) =
            (matrices(operands[0])?, matrices(operands[1])?);
        let (values, value_count, e) = matrices(operands[2])?;
        site.equal(&d, &key_width)?;
        site.equal(&n, &value_count)?;
        let batch = site.broadcast(&queries, &keys)?;
        let batch = site.broadcast(&batch, &values)?;
        let scores: Shape = batch.iter().chain([&m, &n]).cloned().collect();
        for (index, dtype, shape) in [
            (at.scale, dtype, &[][..]),
            (at.keep, DType::Bool, &scores),
            (at.bias, dtype, &scores),
        ] {
            let Some(index) = index else { continue };
            ensure(operands[index].dtype() == dtype, "the element types differ")?;
            site.broadcasts_to(&operands[index].shape(), shape)?;
        }
        one(dtype, batch.into_iter().chain([m, e]))
    }

    // What follows attention joins the heads of each token, which this order makes a view.
    fn order(&self, _: &[Value<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::HeadsTogether
    }

    fn overwrites(&self, operand: usize) -> bool {
        operand == 0
    }
}
