//! Operators in which an element depends on others along one axis.

use super::operator::Operator;
use super::parts::{Need, Needs};
use super::site::{Inferred, Site, common_float, ensure, has_axis, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::table::ValueInfo;
use crate::types::AxisOrder;

/// The positions, as `i64`, of the largest or smallest elements along the last axis, the best first.
///
/// Of equal elements the earlier wins, and NaN is larger than any number.
#[derive(Clone, Debug, PartialEq)]
pub struct TopK {
    /// How many are kept: at most the length of the last axis.
    pub count: Dim,
    /// Whether the largest are best.
    pub largest: bool,
}

impl Operator for TopK {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(x.dtype().is_number(), Refusal::NotNumbers)?;
        let mut shape = x.shape();
        let length = shape.pop().ok_or(Refusal::NoAxis)?;
        site.require(&self.count, Relation::AtMost, &length)?;

        // That requirement does not bound a count that is read from data, but a minimum does.
        shape.push(if self.count.is_run_time() {
            self.count.minimum(length)
        } else {
            self.count.clone()
        });
        one(DType::I64, shape)
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        vec![&mut self.count]
    }

    fn needs(&self, _: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        (axis + 1 < result.len()).then(|| Need::of_first(Need::same(axis), 1))
    }
}

/// Running sums along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CumSum {
    /// The axis that the sums run along, from its first element on.
    pub axis: usize,
    /// Whether a sum leaves out the element at its own position.
    pub exclusive: bool,
}

impl Operator for CumSum {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        has_axis(x, self.axis)?;
        ensure(x.dtype().is_number(), Refusal::NotNumbers)?;
        one(x.dtype(), x.shape())
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        (axis != self.axis).then(|| Need::of_first(Need::same(axis), 1))
    }
}

/// `x / (bias + scale * sum(x²))^power`, summed over a window of channels. The result is channels-last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "named in the formula")]
pub struct LocalNorm {
    /// The channels in a window. If they are even, more come after its own channel than before.
    pub size: usize,
    pub bias: f32,
    pub scale: f32,
    pub power: f32,
}

impl Operator for LocalNorm {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        has_axis(x, 1)?;
        ensure(self.size > 0, Refusal::EmptyWindow)?;
        one(common_float(&[x])?, x.shape())
    }

    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        (axis != 1).then(|| Need::of_first(Need::same(axis), 1))
    }
}
