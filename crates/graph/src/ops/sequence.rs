//! Operators in which an element depends on others along one axis.

use super::site::{common_float, ensure, has_axis, one};
use super::{Inferred, Operator, Site};
use crate::{AxisOrder, DType, Dim, Relation, Value};

/// The positions, as `i64`, of the largest or smallest elements along the last axis, the best first.
///
/// Of equal elements the earlier wins, and NaN is larger than any number.
#[derive(Clone, Debug, PartialEq)]
pub struct TopK {
    /// How many.
    pub count: Dim,
    /// Whether the largest are best.
    pub largest: bool,
}

impl Operator for TopK {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(x.dtype().is_number(), "it takes numbers")?;
        let mut shape = x.shape();
        let length = shape.pop().ok_or("it needs an axis")?;
        site.require(&self.count, Relation::AtMost, &length)?;
        one(DType::I64, shape.iter().chain([&self.count]))
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        vec![&mut self.count]
    }
}

/// Running sums along an axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CumSum {
    /// The axis.
    pub axis: usize,
    /// Whether a sum leaves out the element at its own position.
    pub exclusive: bool,
}

impl Operator for CumSum {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        has_axis(x, self.axis)?;
        ensure(x.dtype().is_number(), "it takes numbers")?;
        one(x.dtype(), x.shape())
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
        ensure(self.size > 0, "the window is empty")?;
        one(common_float(&[x])?, x.shape())
    }

    fn order(&self, _: &[Value<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }
}
