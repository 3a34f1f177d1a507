//! Operators that write over the elements of a state, where [`Append`](super::Append) only adds to them.
//!
//! A run that fails must leave every state as it was. So such a write either has one more operand, a copy of what
//! it replaces, which a session puts back; or it comes after a [`Commit`].

use super::index::ScatterNd;
use super::operator::Operator;
use super::site::{Inferred, Site, common_dtype, ensure, one};
use crate::dim::Dim;
use crate::refusal::Refusal;
use crate::types::{Layout, Shape};

/// The elements that a state would have if it had this shape, whatever its lengths are now.
///
/// The operand is the state, or any part of it with the same strides, such as the result of a write.
#[derive(Clone, Debug, PartialEq)]
pub struct Corner {
    /// It must fit in the state's room.
    pub shape: Shape,
}

impl Operator for Corner {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [state] = site.exactly()?;
        ensure(state.rank() == self.shape.len(), Refusal::RanksDiffer)?;
        one(state.dtype(), &self.shape)
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        Some(Layout {
            offset: Dim::ZERO,
            strides: layout.strides.clone(),
        })
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.shape.iter_mut().collect()
    }
}

/// The second operand, written over the first, which is a [`Corner`] or a slice of one. A third is a copy of the first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overwrite;

impl Operator for Overwrite {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let operands = site.operands;
        ensure(matches!(operands.len(), 2 | 3), Refusal::OperandCount(2))?;
        let shape = operands[0].shape();
        for operand in &operands[1..] {
            site.same_shape(&operand.shape(), &shape)?;
        }
        one(common_dtype(operands)?, shape)
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        Some(layout.clone())
    }

    fn destination(&self) -> Option<usize> {
        Some(0)
    }
}

/// A [`ScatterNd`] whose first operand lies in a state, and is updated there. Each of its slices must lie without
/// gaps. A fourth operand is a copy of the slices that the indices name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScatterInto(pub ScatterNd);

impl Operator for ScatterInto {
    fn can_fail(&self) -> bool {
        true
    }

    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        if let [_, _, updates, saved] = *site.operands {
            common_dtype(&[updates, saved])?;
            site.operands = &site.operands[..3];
        }
        self.0.infer(site)
    }

    fn view(&self, _: &[Dim], layout: &Layout) -> Option<Layout> {
        Some(layout.clone())
    }

    fn destination(&self) -> Option<usize> {
        Some(0)
    }
}

/// Waits for all earlier work, and fails the run if any of that has failed. Nothing after it may fail, and the run
/// can no longer be cancelled.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Commit;

impl Operator for Commit {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(0)?;
        Ok(Default::default())
    }
}
