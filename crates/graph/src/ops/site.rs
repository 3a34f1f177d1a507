//! What a shape rule works with.

use smallvec::smallvec;

use super::Inferred;
use crate::{DType, Dim, Relation, Requirement, Shape, TensorType, Value};

/// The operands of a node that is being built, and what its shape rule requires of their dimensions.
pub(crate) struct Site<'g> {
    pub operands: &'g [Value<'g>],
    pub requirements: Vec<Requirement>,
}

impl<'g> Site<'g> {
    pub fn exactly<const N: usize>(&self) -> Result<[Value<'g>; N], String> {
        self.count(N)?;
        Ok(std::array::from_fn(|index| self.operands[index]))
    }

    pub fn count(&self, count: usize) -> Result<(), String> {
        if self.operands.len() == count {
            Ok(())
        } else {
            Err(format!("it takes {count} operands"))
        }
    }

    pub fn require(&mut self, left: &Dim, relation: Relation, right: &Dim) -> Result<(), String> {
        let requirement = Requirement {
            left: left.clone(),
            relation,
            right: right.clone(),
        };
        match requirement.verdict() {
            Some(true) => {}
            Some(false) => return Err(requirement.to_string()),
            None => self.requirements.push(requirement),
        }
        Ok(())
    }

    /// Requires the two to be equal, and returns the one that says more.
    pub fn equal(&mut self, a: &Dim, b: &Dim) -> Result<Dim, String> {
        self.require(a, Relation::Equal, b)?;
        let vagueness = |dim: &&Dim| {
            (
                dim.is_run_time(),
                dim.as_const().is_none(),
                dim.upper_bound(),
            )
        };
        Ok(std::cmp::min_by_key(a, b, vagueness).clone())
    }

    pub fn same_shape(&mut self, a: &[Dim], b: &[Dim]) -> Result<(), String> {
        if a.len() != b.len() {
            return Err(format!("ranks {} and {} must be equal", a.len(), b.len()));
        }
        a.iter()
            .zip(b)
            .try_for_each(|(a, b)| self.require(a, Relation::Equal, b))
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub fn broadcast(&mut self, a: &[Dim], b: &[Dim]) -> Result<Shape, String> {
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut result: Shape = long.into();
        for (dim, other) in result.iter_mut().rev().zip(short.iter().rev()) {
            *dim = dim.broadcast(other);
        }
        self.broadcasts_to(a, &result)?;
        self.broadcasts_to(b, &result)?;
        Ok(result)
    }

    pub fn broadcasts_to(&mut self, shape: &[Dim], target: &[Dim]) -> Result<(), String> {
        if shape.len() > target.len() {
            return Err(format!(
                "rank {} cannot broadcast to rank {}",
                shape.len(),
                target.len()
            ));
        }
        let mut pairs = shape.iter().rev().zip(target.iter().rev());
        pairs.try_for_each(|(dim, wide)| self.require(dim, Relation::BroadcastsTo, wide))
    }
}

pub(super) fn one(dtype: DType, shape: impl IntoIterator<Item = impl Into<Dim>>) -> Inferred {
    Ok(smallvec![TensorType::new(dtype, shape)])
}

pub(super) fn ensure(holds: bool, reason: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(reason.into()) }
}

pub(super) fn has_axis(value: Value<'_>, axis: usize) -> Result<(), String> {
    if axis < value.rank() {
        Ok(())
    } else {
        Err(format!("there is no axis {axis}"))
    }
}

/// The element type that all of `values` share.
pub(super) fn common_dtype(values: &[Value<'_>]) -> Result<DType, String> {
    let dtype = values.first().ok_or("it needs an operand")?.dtype();
    ensure(
        values.iter().all(|value| value.dtype() == dtype),
        "the element types differ",
    )?;
    Ok(dtype)
}

/// As [`common_dtype`], but beside `f32` the second operand, the weights, may be 16-bit floats.
pub(super) fn product_dtype(operands: &[Value<'_>]) -> Result<DType, String> {
    let is_narrow = operands[0].dtype() == DType::F32
        && matches!(operands[1].dtype(), DType::F16 | DType::BF16);
    common_dtype(&[&operands[..1], &operands[1 + usize::from(is_narrow)..]].concat())
}

pub(super) fn common_float(values: &[Value<'_>]) -> Result<DType, String> {
    let dtype = common_dtype(values)?;
    ensure(dtype.is_float(), "it takes floating-point numbers")?;
    Ok(dtype)
}
