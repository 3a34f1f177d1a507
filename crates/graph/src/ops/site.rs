//! What a shape rule works with.

use smallvec::{SmallVec, smallvec};

use crate::dim::Dim;
use crate::dtype::DType;
use crate::refusal::Refusal;
use crate::requirement::{Relation, Requirement};
use crate::table::ValueInfo;
use crate::types::{Shape, TensorType};

/// The types of a node's results, or why its operands will not do.
pub(crate) type Inferred = Result<SmallVec<[TensorType; 1]>, Refusal>;

/// The operands of a node that is being built, and what its shape rule requires of their dimensions.
pub(crate) struct Site<'g> {
    pub operands: &'g [ValueInfo<'g>],
    pub requirements: Vec<Requirement>,
}

impl<'g> Site<'g> {
    pub fn exactly<const N: usize>(&self) -> Result<[ValueInfo<'g>; N], Refusal> {
        self.count(N)?;
        Ok(std::array::from_fn(|index| self.operands[index]))
    }

    pub fn count(&self, count: usize) -> Result<(), Refusal> {
        ensure(self.operands.len() == count, Refusal::OperandCount(count))
    }

    /// Refuses now if the relation cannot hold, and leaves it to the run if that depends on the symbols.
    pub fn require(&mut self, left: &Dim, relation: Relation, right: &Dim) -> Result<(), Refusal> {
        let requirement = Requirement::new(left.clone(), relation, right.clone());
        match requirement.verdict() {
            Some(true) => {}
            Some(false) => return Err(Refusal::Unmet(Box::new(requirement))),
            None => self.requirements.push(requirement),
        }
        Ok(())
    }

    /// Requires the two to be equal, and returns the one that says more.
    pub fn equal(&mut self, a: &Dim, b: &Dim) -> Result<Dim, Refusal> {
        self.require(a, Relation::Equal, b)?;

        Ok(std::cmp::min_by_key(a, b, |dim| vagueness(dim)).clone())
    }

    pub fn same_shape(&mut self, a: &[Dim], b: &[Dim]) -> Result<(), Refusal> {
        ensure(a.len() == b.len(), Refusal::UnequalRanks(a.len(), b.len()))?;
        for (a, b) in a.iter().zip(b) {
            self.require(a, Relation::Equal, b)?;
        }
        Ok(())
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub fn broadcast(&mut self, a: &[Dim], b: &[Dim]) -> Result<Shape, Refusal> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut result: Shape = long.into();
        for (dim, other) in result.iter_mut().rev().zip(short.iter().rev()) {
            *dim = dim.broadcast(other);
        }
        self.broadcasts_to(a, &result)?;
        self.broadcasts_to(b, &result)?;
        Ok(result)
    }

    pub fn broadcasts_to(&mut self, shape: &[Dim], target: &[Dim]) -> Result<(), Refusal> {
        if shape.len() > target.len() {
            return Err(Refusal::BroadcastRank {
                from: shape.len(),
                to: target.len(),
            });
        }
        for (dim, wide) in shape.iter().rev().zip(target.iter().rev()) {
            self.require(dim, Relation::BroadcastsTo, wide)?;
        }
        Ok(())
    }
}

/// Of two equal lengths the less vague is kept: a constant, then one known before the run, then the tighter bound.
fn vagueness(dim: &Dim) -> impl Ord + use<> {
    (
        dim.is_run_time(),
        dim.as_const().is_none(),
        dim.upper_bound(),
    )
}

/// The types of an operator that has one result.
pub(super) fn one(dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Inferred {
    Ok(smallvec![TensorType::new(dtype, shape)])
}

pub(super) fn ensure(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(otherwise) }
}

pub(super) fn has_axis(value: ValueInfo<'_>, axis: usize) -> Result<(), Refusal> {
    ensure(axis < value.rank(), Refusal::NoSuchAxis(axis))
}

/// The element type that all of `values` share.
pub(super) fn common_dtype(values: &[ValueInfo<'_>]) -> Result<DType, Refusal> {
    let dtype = values.first().ok_or(Refusal::NoOperand)?.dtype();
    ensure(
        values.iter().all(|value| value.dtype() == dtype),
        Refusal::TypesDiffer,
    )?;
    Ok(dtype)
}

/// As [`common_dtype`], but beside `f32` the second operand, the weights, may be 16-bit floats.
pub(super) fn product_dtype(operands: &[ValueInfo<'_>]) -> Result<DType, Refusal> {
    let mut alike = operands.to_vec();
    if operands[0].dtype() == DType::F32 && matches!(operands[1].dtype(), DType::F16 | DType::BF16)
    {
        alike.remove(1);
    }
    common_dtype(&alike)
}

/// As [`product_dtype`], and beside `f32` the filters may be `i8` too.
pub(super) fn conv_dtype(operands: &[ValueInfo<'_>]) -> Result<DType, Refusal> {
    if operands[0].dtype() == DType::F32 && operands[1].dtype() == DType::I8 {
        return common_dtype(&[&operands[..1], &operands[2..]].concat());
    }
    product_dtype(operands)
}

pub(super) fn common_float(values: &[ValueInfo<'_>]) -> Result<DType, Refusal> {
    let dtype = common_dtype(values)?;
    ensure(dtype.is_float(), Refusal::NotFloats)?;
    Ok(dtype)
}
