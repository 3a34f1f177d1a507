//! Padding and resizing, as one operator that is told by tables where each element comes from.

use super::layout::order_of_images;
use super::operator::Operator;
use super::parts::{Need, Needs, Piece, Reach, whole_ratio};
use super::site::{Inferred, Site, common_dtype, ensure, has_axis, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::table::ValueInfo;
use crate::types::AxisOrder;

/// A tensor read, along each of some axes, at the positions that a table lists.
///
/// The operands are the tensor, then the fill if there is one, and then for each axis an `i64[length, taps]` of
/// positions and, if `weighted`, as many `f32` weights. An element of the result is the sum, over one tap of each axis,
/// of the element at those positions times their weights. Without weights there is one tap, and it is a copy.
#[derive(Clone, Debug, PartialEq)]
pub struct Resample {
    /// The axes that have tables, in rising order.
    pub axes: Vec<usize>,
    /// Whether taps have weights. The tensor must then hold floats.
    pub weighted: bool,
    /// Whether a scalar stands in for each element with a tap out of range. If not, taps are clamped.
    pub fill: bool,
    /// For each of `axes`, where its positions lie. Along an axis without one, the result cannot be made in parts.
    pub localities: Vec<Option<Locality>>,
}

/// What the maker of a table knows of its positions: those of row `i` lie from `i * from / to - before` up to
/// `(i + 1) * from / to + after`, once they are clamped to the axis or known to read the fill.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "named in the formula")]
pub struct Locality {
    pub from: Dim,
    pub to: Dim,
    pub before: Dim,
    pub after: Dim,
    /// Both margins are wider by this many times `from / to`, rounded up.
    pub widening: i64,
}

impl Locality {
    /// `None` unless `from / to` is the same for all lengths.
    fn reach(&self) -> Option<Reach> {
        let (times, per) = if let Some(per) = whole_ratio(&self.to, &self.from) {
            (1, per)
        } else if let Some(times) = whole_ratio(&self.from, &self.to) {
            (times, 1)
        } else {
            (self.from.as_const()?, self.to.as_const()?)
        };
        if times <= 0 || per <= 0 {
            return None;
        }
        let wider = Dim::from(times).ceil_div(per) * self.widening;
        Some(Reach::Near {
            times,
            per,
            before: (&self.before + &wider).upper_bound(),
            after: (&self.after + &wider).upper_bound(),
        })
    }
}

impl Resample {
    /// Which operand holds the positions for `self.axes[nth]`. Their weights are the next.
    pub fn positions(&self, nth: usize) -> usize {
        1 + usize::from(self.fill) + nth * (1 + usize::from(self.weighted))
    }
}

impl Operator for Resample {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(self.positions(self.axes.len()))?;
        let operands = site.operands;
        let dtype = common_dtype(&operands[..self.positions(0)])?;
        let takes_type = if self.weighted {
            dtype.is_float()
        } else {
            dtype.is_plain()
        };
        ensure(takes_type, Refusal::ResampleType)?;
        ensure(
            !self.fill || operands[1].rank() == 0,
            Refusal::FillNotScalar,
        )?;
        ensure(
            !self.axes.is_empty() && self.axes.is_sorted_by(|a, b| a < b),
            Refusal::AxesNotRising,
        )?;

        let mut shape = operands[0].shape();
        for (nth, &axis) in self.axes.iter().enumerate() {
            has_axis(operands[0], axis)?;
            let positions = operands[self.positions(nth)];
            ensure(
                positions.dtype() == DType::I64 && positions.rank() == 2,
                Refusal::PositionsNotMatrix,
            )?;
            if self.weighted {
                let weights = operands[self.positions(nth) + 1];
                ensure(weights.dtype() == DType::F32, Refusal::TapWeightType)?;
                site.same_shape(&weights.shape(), &positions.shape())?;
            } else {
                site.equal(&positions.dim(1), &Dim::ONE)?;
            }
            if !self.fill {
                // A tap is clamped to the axis, so that needs an element unless the result has none.
                site.require(&positions.dim(0).minimum(1), Relation::AtMost, &shape[axis])
                    .map_err(|_| Refusal::EmptyAxis)?;
            }
            shape[axis] = positions.dim(0);
        }
        one(dtype, shape)
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(&operands[..1], result)
    }

    fn needs(&self, operands: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        let Some(nth) = self.axes.iter().position(|&own| own == axis) else {
            return Some(Need::of_first(Need::same(axis), operands.len()));
        };
        let reach = self.localities.get(nth)?.as_ref()?.reach()?;
        let mut needs = Need::of_first(Need::Part { axis, reach }, operands.len());
        needs[self.positions(nth)] = Need::Positions { of: 0 };
        if self.weighted {
            needs[self.positions(nth) + 1] = Need::same(0);
        }
        Some(needs)
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        // A part's rows and positions count from its own start, where the locality no longer holds.
        for (&axis, locality) in self.axes.iter().zip(&mut self.localities) {
            if axis == piece.axis {
                *locality = None;
            }
        }
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        let localities = self.localities.iter_mut().flatten();
        localities
            .flat_map(|it| [&mut it.from, &mut it.to, &mut it.before, &mut it.after])
            .collect()
    }
}
