//! Normalisation over the pixels of a channels-last image.

use std::num::NonZeroUsize;

use super::operator::Operator;
use super::parts::{Need, Needs};
use super::reduce::Normalize;
use super::site::{Inferred, Site, ensure, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::table::ValueInfo;
use crate::types::AxisOrder;

/// What a [`Normalize`] of `f32[batch, channels, pixels]` subtracts from each channel, and then multiplies it by:
/// `f32[batch, 2, channels]`.
///
/// With these known, the rest of the normalisation is elementwise, and can be cut along the pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments(pub Normalize);

impl Operator for Moments {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        check_image(x)?;
        one(DType::F32, [x.dim(0), Dim::from(2), x.dim(1)])
    }
}

/// Normalises `f32[batch, channels, pixels]` over the pixels of neighbouring channels, to a channels-last result.
///
/// It is a [`Normalize`] of `[batch, groups, members * pixels]`, which a channels-last image has no view of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NormalizeGroups {
    /// What is done to each group.
    pub normalize: Normalize,
    /// The channels of a group. The last may have fewer.
    pub members: NonZeroUsize,
}

impl Operator for NormalizeGroups {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        check_image(x)?;
        one(DType::F32, x.shape())
    }

    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }

    fn overwrites(&self, _: usize) -> bool {
        true
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        (axis == 0).then(|| Need::of_first(Need::same(axis), 1))
    }
}

/// Whether `x` is `f32[batch, channels, pixels]`.
fn check_image(x: ValueInfo<'_>) -> Result<(), Refusal> {
    ensure(x.dtype() == DType::F32, Refusal::NotFloats)?;
    ensure(x.rank() == 3, Refusal::UnequalRanks(x.rank(), 3))
}
