//! The transposed convolution, which spreads each pixel over a window of the result.

use super::op::Op;
use super::operator::Operator;
use super::parts::{Accumulation, Combine, Need, Needs, Piece, Reach, most_elements};
use super::site::{Inferred, Site, conv_dtype, ensure, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::table::ValueInfo;
use crate::types::AxisOrder;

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

    fn check(&self, site: &mut Site<'_>) -> Result<(), Refusal> {
        ensure(
            self.size > 0 && self.stride > 0 && self.dilation > 0,
            Refusal::WindowNotPositive,
        )?;
        let reach = self.size.max(self.stride).saturating_mul(self.dilation);
        ensure(reach <= Self::MAX_REACH, Refusal::WindowTooLarge)?;

        site.require(&Dim::from(-Self::MAX_REACH), Relation::AtMost, &self.before)?;
        site.require(&self.before, Relation::AtMost, &Self::MAX_REACH.into())?;
        site.require(&Dim::ZERO, Relation::AtMost, &self.length)
    }
}

/// An image `[batch, channels, ...]`, each pixel of which is multiplied by each tap of the filters and added to the
/// pixel of the result where that tap lands. Nothing else is multiplied, so a NaN goes only where its taps do.
///
/// The filters are a matrix `[taps * outputs, channels / groups]`, in whose rows the outputs vary fastest. They may
/// have any type that a [`Conv`](super::Conv)'s may. The result is channels-last.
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
        let dtype = conv_dtype(site.operands)?;
        ensure(dtype.is_float(), Refusal::NotFloats)?;
        let mut shape = site.operands[0].shape();
        let filters = site.operands[1].shape();
        ensure(!self.spreads.is_empty(), Refusal::NoSpatialAxis)?;
        ensure(shape.len() == self.spreads.len() + 2, Refusal::WindowCount)?;
        ensure(filters.len() == 2, Refusal::FiltersNotMatrix)?;
        ensure(self.groups > 0, Refusal::NoGroup)?;

        let mut taps = Dim::ONE;
        for (spread, length) in self.spreads.iter().zip(&mut shape[2..]) {
            spread.check(site)?;
            *length = spread.length.clone();
            taps = taps * spread.size;
        }

        // Rounded down to whole groups, so that the second check fails if they do not divide.
        let outputs = filters[0].floor_div(&taps * self.groups) * self.groups;

        site.equal(&shape[1], &(&filters[1] * self.groups))
            .map_err(Refusal::of_channels)?;
        site.equal(&filters[0], &(taps * &outputs))
            .map_err(Refusal::of_channels)?;
        if self.bias {
            site.same_shape(&site.operands[2].shape(), std::slice::from_ref(&outputs))?;
        }
        shape[1] = outputs;
        one(dtype, shape)
    }

    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
        AxisOrder::ChannelsLast
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.spreads
            .iter_mut()
            .flat_map(|spread| [&mut spread.before, &mut spread.length])
            .collect()
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        let image = match axis {
            0 => Need::same(0),
            1 => return None,
            _ => {
                let Spread {
                    size,
                    stride,
                    dilation,
                    before,
                    ..
                } = &self.spreads[axis - 2];
                let last_tap = Dim::from((size - 1) * dilation);
                let reach = Reach::Near {
                    times: 1,
                    per: *stride,
                    before: (last_tap - before).floor_div(*stride).upper_bound(),
                    after: before.ceil_div(*stride).upper_bound(),
                };
                Need::Part { axis, reach }
            }
        };
        Some(Need::of_first(image, operands.len()))
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        if let Some(spatial) = piece.axis.checked_sub(2) {
            let spread = &mut self.spreads[spatial];
            spread.before = &spread.before + &piece.start - &piece.origin * spread.stride;
            spread.length = piece.length.clone();
        }
    }

    fn accumulations(&self, operands: &[ValueInfo<'_>]) -> Vec<Accumulation> {
        // The sum so far is stored between the parts, which would round it in a narrower type.
        if self.groups > 1 || operands[0].dtype() != DType::F32 {
            return Vec::new();
        }
        let mut needs = Need::of_first(Need::same(1), operands.len());
        needs[1] = Need::Part {
            axis: 1,
            reach: Reach::Fixed,
        };
        vec![Accumulation {
            axis: 1,
            needs,
            combine: Combine::Sum,
        }]
    }

    fn multiply_adds(&self, operands: &[ValueInfo<'_>], _: &[Dim]) -> f64 {
        let image = operands[0].shape();
        most_elements(&image[..1])
            * most_elements(&image[2..])
            * most_elements(&operands[1].shape())
    }
}

impl Op {
    /// For one whose parts [combine as a sum](Combine::Sum): makes it add no bias. Tells whether it did, by its last operand.
    pub fn drop_bias(&mut self) -> bool {
        match self {
            Self::ConvTranspose(op) => std::mem::take(&mut op.bias),
            _ => false,
        }
    }
}
