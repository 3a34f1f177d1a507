//! Tensors that are written window by window.
//!
//! A [`Room`] owns bytes that hold nothing yet. [`Narrow`] names a window of it, which
//! [`Builder::apply_into`](crate::Builder::apply_into) has a node write. [`Join`] is the room once its windows are
//! written, and so is a result of [`Tiles`]. Reads and writes of one room take place in the order of their nodes.

use std::sync::Arc;

use smallvec::smallvec;

use super::operator::Operator;
use super::parts::{Need, Needs, Piece, Reach};
use super::site::{Inferred, Site, ensure, has_axis, one};
use crate::dim::{Dim, Symbol};
use crate::refusal::Refusal;
use crate::requirement::{Relation, Requirement};
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Layout, TensorType};

/// A tensor that no command computes as a whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Room {
    /// Its type, which holds numbers or bools in a size that a plan can [place](TensorType::is_placeable).
    pub tensor: TensorType,
    /// The axis along which its windows lie.
    pub axis: usize,
    /// How its axes are nested.
    pub order: AxisOrder,
}

impl Operator for Room {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(0)?;
        ensure(self.tensor.dtype.is_plain(), Refusal::NotPlain)?;
        ensure(self.tensor.is_placeable(), Refusal::SizeFromData)?;
        ensure(
            self.axis < self.tensor.rank(),
            Refusal::NoSuchAxis(self.axis),
        )?;
        one(self.tensor.dtype, &self.tensor.shape)
    }

    fn order(&self, _: &[ValueInfo<'_>], _: &[Dim]) -> AxisOrder {
        self.order
    }

    fn is_foldable(&self) -> bool {
        false
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.tensor.shape.iter_mut().collect()
    }
}

/// `length` positions of an axis from `start` on. Unlike a [`Slice`](super::Slice) it clamps nothing, so its
/// shape is as simple as `length` is, and a run that would leave the axis fails.
#[derive(Clone, Debug, PartialEq)]
pub struct Narrow {
    /// The axis.
    pub axis: usize,
    /// The first position, which does not matter where `length` is zero.
    pub start: Dim,
    /// How many positions.
    pub length: Dim,
}

impl Operator for Narrow {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        has_axis(x, self.axis)?;
        let mut shape = x.shape();
        let start = self.length.select(&self.start, 0);
        let end = self.length.select(&self.start + &self.length, 0);
        site.require(&Dim::ZERO, Relation::AtMost, &start)?;
        site.require(&end, Relation::AtMost, &shape[self.axis])?;
        shape[self.axis] = self.length.clone();
        one(x.dtype(), shape)
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        Some(layout.from(self.axis, &self.start))
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        vec![&mut self.start, &mut self.length]
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        let offset = if axis == self.axis {
            self.start.clone()
        } else {
            Dim::ZERO
        };
        let reach = Reach::Shifted(offset);
        Some(smallvec![Need::Part { axis, reach }])
    }

    fn restrict(&mut self, piece: &Piece, _: &[ValueInfo<'_>]) {
        if piece.axis == self.axis {
            self.start = Dim::ZERO;
            self.length = piece.length.clone();
        }
    }
}

/// The first operand, a [`Room`], once the others are written. Those must be its windows, side by side from
/// one end to the other.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Join {
    /// The room's axis.
    pub axis: usize,
}

impl Operator for Join {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let (&room, parts) = site.operands.split_first().ok_or(Refusal::NoOperand)?;
        has_axis(room, self.axis)?;
        let mut start = Dim::ZERO;
        for &part in parts {
            has_axis(part, self.axis)?;
            let is_next =
                part.root() == room.id() && part.layout() == room.layout().from(self.axis, &start);
            ensure(is_next || part.is_empty(), Refusal::NotSideBySide)?;
            start = start + part.dim(self.axis);
        }
        site.equal(&start, &room.dim(self.axis))?;
        one(room.dtype(), room.shape())
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        Some(layout.clone())
    }
}

/// Runs its region `trips` times, to fill or update its operands, each of which is all of a [`Room`].
///
/// Its results are those rooms afterwards. The region takes nothing, and yields the windows that it writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Tiles {
    /// How many iterations there are.
    pub trips: Dim,
    /// The iteration's number, from zero.
    pub index: Symbol,
    /// Symbols that each iteration sets first, in this order. Each must come out within its range.
    pub definitions: Vec<(Symbol, Dim)>,
    /// What the region needs of those, each with the name of the node that does.
    pub requirements: Vec<(Arc<str>, Requirement)>,
}

impl Operator for Tiles {
    fn infer(&self, _: &mut Site<'_>) -> Inferred {
        Err(Refusal::MadeByMethod("tiles"))
    }
}
