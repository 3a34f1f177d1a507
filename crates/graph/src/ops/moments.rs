//! The statistics of an instance normalisation.

use super::operator::Operator;
use super::reduce::Normalize;
use super::site::{Inferred, Site, ensure, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;

/// What a [`Normalize`] of `f32[batch, channels, pixels]` subtracts from each channel, and then multiplies it by:
/// `f32[batch, 2, channels]`.
///
/// With these known, the rest of the normalisation is elementwise, and can be cut along the pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments(pub Normalize);

impl Operator for Moments {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(x.dtype() == DType::F32, Refusal::NotFloats)?;
        ensure(x.rank() == 3, Refusal::UnequalRanks(x.rank(), 3))?;
        one(DType::F32, [x.dim(0), Dim::from(2), x.dim(1)])
    }
}
