//! The transposed convolution, which spreads each pixel over a window of the result.

use super::site::{common_float, ensure, one};
use super::{Inferred, Operator, Site};
use crate::{AxisOrder, Dim, Relation, Value};

/// Where the taps of a [`ConvTranspose`] land along one axis: tap `t` of element `i` adds to element
/// `i * stride + t * dilation - before` of the result, if there is one.
#[derive(Clone, Debug, PartialEq)]
pub struct Spread {
    /// The number of taps.
    pub size: i64,
    /// The distance between the windows of neighbouring elements.
    pub stride: i64,
    /// The distance between taps.
    pub dilation: i64,
    /// How much is cut off before the first element of the result.
    pub before: Dim,
    /// The length of the result.
    pub length: Dim,
}

impl Spread {
    /// What `size * dilation`, `stride * dilation` and `before` stay within, so that kernels can index with 32 bits.
    pub const MAX_REACH: i64 = 1 << 28;
}

/// An image `[batch, channels, ...]`, each pixel of which is multiplied by each tap of the filters and added to the
/// pixel of the result where that tap lands. Nothing else is multiplied, so a NaN goes only where its taps do.
///
/// The filters are a matrix `[taps * outputs, channels / groups]`, in whose rows the outputs vary fastest. The
/// result is channels-last.
#[derive(Clone, Debug, PartialEq)]
pub struct ConvTranspose {
    /// One for each spatial axis.
    pub spreads: Vec<Spread>,
    /// How many independent groups the channels form.
    pub groups: i64,
    /// Whether a third operand has a number to add for each output.
    pub bias: bool,
}

impl Operator for ConvTranspose {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(2 + usize::from(self.bias))?;
        let dtype = common_float(site.operands)?;
        let mut shape = site.operands[0].shape();
        let filters = site.operands[1].shape();
        ensure(!self.spreads.is_empty(), "it needs a spatial axis")?;
        ensure(
            shape.len() == self.spreads.len() + 2,
            "it needs a window for each spatial axis",
        )?;
        ensure(filters.len() == 2, "the filters must be a matrix")?;
        ensure(self.groups > 0, "it needs at least one group")?;

        let mut taps = Dim::ONE;
        for (spread, length) in self.spreads.iter().zip(&mut shape[2..]) {
            let &Spread {
                size,
                stride,
                dilation,
                ..
            } = spread;
            ensure(
                size > 0 && stride > 0 && dilation > 0,
                "sizes, strides and dilations must be positive",
            )?;
            ensure(
                size.max(stride).saturating_mul(dilation) <= Spread::MAX_REACH,
                "its window is too large",
            )?;
            site.require(
                &Dim::from(-Spread::MAX_REACH),
                Relation::AtMost,
                &spread.before,
            )?;
            site.require(&spread.before, Relation::AtMost, &Spread::MAX_REACH.into())?;
            site.require(&Dim::ZERO, Relation::AtMost, &spread.length)?;
            *length = spread.length.clone();
            taps = taps * size;
        }

        let outputs = filters[0].floor_div(&taps * self.groups) * self.groups;
        let channels = |reason| format!("the channels do not match: {reason}");
        site.equal(&shape[1], &(&filters[1] * self.groups))
            .map_err(channels)?;
        site.equal(&filters[0], &(taps * &outputs))
            .map_err(channels)?;
        if self.bias {
            site.same_shape(&site.operands[2].shape(), std::slice::from_ref(&outputs))?;
        }
        shape[1] = outputs;
        one(dtype, shape)
    }

    fn order(&self, _: &[Value<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.spreads
            .iter_mut()
            .flat_map(|spread| [&mut spread.before, &mut spread.length])
            .collect()
    }
}
