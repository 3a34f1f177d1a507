//! Reading a part of a weight from its file, during a run.

use super::op::Op;
use super::operator::Operator;
use super::site::{Inferred, Site, ensure, one};
use crate::constant::Data;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::requirement::Relation;
use crate::types::Shape;

/// A block of a weight that stays in its file, in row-major order.
#[derive(Clone, Debug)]
pub struct Load {
    /// All of the weight's elements.
    pub data: Data,
    /// Their type.
    pub dtype: DType,
    /// One for each of its axes.
    pub axes: Vec<LoadAxis>,
}

/// Which positions along one axis of a weight are [loaded](Load).
#[derive(Clone, Debug, PartialEq)]
pub struct LoadAxis {
    /// The length of the axis in the file.
    pub stored: usize,
    /// What is read of it.
    pub positions: Positions,
}

/// Some positions along an axis.
#[derive(Clone, Debug, PartialEq)]
pub enum Positions {
    /// `start..start + length`. The start of an empty range does not matter.
    #[allow(missing_docs, reason = "named in the formula")]
    Range { start: Dim, length: Dim },
    /// Those that the node's one operand lists, as the indices of a [`Gather`](super::Gather) do.
    Listed,
}

impl Load {
    /// Whether it reads only the rows that its operand lists.
    pub fn is_lookup(&self) -> bool {
        self.listed_length().is_some()
    }

    /// For a lookup, the length of the axis whose positions its operand lists.
    pub fn listed_length(&self) -> Option<usize> {
        let mut axes = self.axes.iter();
        let listed = axes.find(|axis| axis.positions == Positions::Listed)?;
        Some(listed.stored)
    }
}

impl PartialEq for Load {
    fn eq(&self, other: &Self) -> bool {
        self.data.identity() == other.data.identity()
            && self.dtype == other.dtype
            && self.axes == other.axes
    }
}

impl Operator for Load {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(usize::from(self.is_lookup()))?;
        ensure(self.dtype.is_plain(), Refusal::NotPlain)?;

        let mut bytes = Some(self.dtype.bytes());
        let mut shape = Shape::new();
        for axis in &self.axes {
            bytes = bytes.and_then(|bytes| bytes.checked_mul(axis.stored));
            match &axis.positions {
                Positions::Range { start, length } => {
                    let end = length.select(start + length, 0);
                    site.require(&Dim::ZERO, Relation::AtMost, &length.select(start, 0))?;
                    site.require(&end, Relation::AtMost, &axis.stored.into())?;
                    shape.push(length.clone());
                }
                Positions::Listed => {
                    let indices = site.operands[0];
                    let is_index = matches!(indices.dtype(), DType::I32 | DType::I64);
                    ensure(is_index, Refusal::IndexType)?;
                    ensure(
                        indices.rank() == 1,
                        Refusal::UnequalRanks(indices.rank(), 1),
                    )?;
                    shape.push(indices.dim(0));
                }
            }
        }
        if bytes != Some(self.data.len()) {
            let reason = "its data has another length than its axes give";
            return Err(Refusal::Other(reason.into()));
        }
        one(self.dtype, shape)
    }

    fn is_foldable(&self) -> bool {
        false
    }

    fn can_fail(&self) -> bool {
        true
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        let mut dims = Vec::new();
        for axis in &mut self.axes {
            if let Positions::Range { start, length } = &mut axis.positions {
                dims.extend([start, length]);
            }
        }
        dims
    }
}

impl Op {
    /// The axis of its first operand whose positions its second lists, if that is all that it does.
    pub fn looks_up(&self) -> Option<usize> {
        match self {
            Self::Gather(gather) => Some(gather.axis),
            _ => None,
        }
    }
}
