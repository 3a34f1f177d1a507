//! Attention, as one operator.

use super::operator::Operator;
use super::parts::{Need, Needs, Reach, most_elements};
use super::product::{Matrices, Numbering};
use super::site::{Inferred, Site, common_float, ensure, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::table::ValueInfo;
use crate::types::AxisOrder;

/// `softmax(scores) · values`, where `scores = where(keep, scale * queries · keysᵀ, fill) + bias`.
///
/// The operands are queries `[..., m, d]`, keys `[..., n, d]` and values `[..., n, e]`, whose leading axes
/// broadcast, and then those of scale, keep, bias, starts and ends that are present.
///
/// Starts and ends give each query a *span* of keys, so that a causal or sliding mask need not be stored. Other keys
/// take no part, and a query that meets none gives zeros. Only a value that is not finite may reach a query from the
/// span of another query of its head.
///
/// A kernel must stay finite where the scores and the result are. So a scale below 1 goes on the queries, before
/// the sum, and the weights are normalised before they meet the values.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attention {
    /// A scalar, of the queries' type or `f32`.
    pub scale: bool,
    /// The score where `keep`, a bool tensor that broadcasts to the scores, is false.
    pub fill: Option<f32>,
    /// Whether `fill` is added to the score, and does not replace it.
    pub adds_fill: bool,
    /// A tensor that broadcasts to the scores.
    pub bias: bool,
    /// The first key of each query's span, as `i32` that broadcast to `[..., m, 1]`. It is clamped to the keys.
    pub starts: bool,
    /// The same for the key after the last.
    pub ends: bool,
    /// How many neighbouring heads of the queries share each head of the keys and values. The heads are the third
    /// axis from the end, of at least four.
    pub group: Option<usize>,
    /// Whether a row whose scores are all minus infinity has weights of zero, and not NaN.
    pub masked_as_zero: bool,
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
    pub starts: Option<usize>,
    pub ends: Option<usize>,
}

impl Attention {
    /// Which operand holds each optional part.
    pub fn operands(&self) -> AttentionOperands {
        let mut numbering = Numbering { count: 3 };
        AttentionOperands {
            scale: numbering.next_if(self.scale),
            keep: numbering.next_if(self.fill.is_some()),
            bias: numbering.next_if(self.bias),
            starts: numbering.next_if(self.starts),
            ends: numbering.next_if(self.ends),
        }
    }

    fn operand_count(&self) -> usize {
        let at = self.operands();
        let optional = [at.scale, at.keep, at.bias, at.starts, at.ends];
        3 + optional.iter().flatten().count()
    }

    /// The keys or the values, as if each head were repeated for its group.
    fn repeated(&self, value: ValueInfo<'_>) -> Result<Matrices, Refusal> {
        let mut matrices = Matrices::of(value)?;
        if let Some(group) = self.group {
            ensure(group > 0 && value.rank() >= 4, Refusal::HeadGroups)?;
            let heads = value.rank() - 3;
            matrices.batch[heads] = &matrices.batch[heads] * group;
        }
        Ok(matrices)
    }
}

impl Operator for Attention {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(self.operand_count())?;
        let operands = site.operands;
        let dtype = common_float(&operands[..3])?;

        let queries = Matrices::of(operands[0])?;
        let keys = self.repeated(operands[1])?;
        let values = self.repeated(operands[2])?;
        site.equal(&queries.columns, &keys.columns)?;
        site.equal(&keys.rows, &values.rows)?;
        let batch = site.broadcast(&queries.batch, &keys.batch)?;
        let result = Matrices {
            batch: site.broadcast(&batch, &values.batch)?,
            rows: queries.rows,
            columns: values.columns,
        };

        let at = self.operands();
        let scores = result.stack_of(&result.rows, &keys.rows);
        if let Some(scale) = at.scale.map(|index| operands[index]) {
            ensure(
                [dtype, DType::F32].contains(&scale.dtype()),
                Refusal::TypesDiffer,
            )?;
            site.broadcasts_to(&scale.shape(), &[])?;
        }
        for (index, dtype) in [(at.keep, DType::Bool), (at.bias, dtype)] {
            let Some(index) = index else { continue };
            ensure(operands[index].dtype() == dtype, Refusal::TypesDiffer)?;
            site.broadcasts_to(&operands[index].shape(), &scores)?;
        }
        let rows = result.stack_of(&result.rows, &Dim::ONE);
        for index in at.starts.into_iter().chain(at.ends) {
            ensure(operands[index].dtype() == DType::I32, Refusal::SpanType)?;
            site.broadcasts_to(&operands[index].shape(), &rows)?;
        }
        one(dtype, result.shape())
    }

    // What follows attention joins the heads of each token, which this order makes a view.
    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::HeadsTogether
    }

    fn overwrites(&self, operand: usize) -> bool {
        operand == 0
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        let from_end = result.len() - axis;
        if from_end == 1 {
            return None;
        }
        let mut needs = Needs::new();
        for (index, &operand) in operands.iter().enumerate() {
            let is_keys_or_values = matches!(index, 1 | 2);
            needs.push(match (from_end, self.group) {
                // Every query meets all the keys and values.
                (2, _) if is_keys_or_values => Need::Whole,
                (3, Some(group)) if is_keys_or_values => Need::Part {
                    axis: operand.rank() - 3,
                    reach: Reach::Scaled {
                        times: 1,
                        per: group as i64,
                    },
                },
                _ => Need::broadcast(operand, result, axis)?,
            });
        }
        Some(needs)
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> f64 {
        let queries = most_elements(&result[..result.len() - 1]);
        let matrix = |value: ValueInfo<'_>| most_elements(&value.shape()[value.rank() - 2..]);
        queries * (matrix(operands[1]) + matrix(operands[2]))
    }
}
