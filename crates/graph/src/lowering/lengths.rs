//! Lengths as dimensions, so that one lowering serves those that are constant, symbolic or read from data.

use super::error::LoweringError;
use crate::ops::Duplicate;
use crate::{
    Builder, DType, Dim, Error, MAX_RANK, Relation, Requirement, Shape, TensorType, ValueId,
};

impl Builder {
    /// As [`Builder::require`]. If no run could meet the requirement, the error begins with `what`.
    pub fn require_that(
        &mut self,
        what: &'static str,
        left: impl Into<Dim>,
        relation: Relation,
        right: impl Into<Dim>,
    ) -> Result<(), LoweringError> {
        let requirement = Requirement {
            left: left.into(),
            relation,
            right: right.into(),
        };
        if requirement.verdict() == Some(false) {
            return Err(LoweringError::Unmet {
                what,
                requirement: Box::new(requirement),
            });
        }
        Ok(self.require(requirement)?)
    }

    /// Requires that `operand` has this shape.
    pub fn require_shape(&mut self, operand: ValueId, shape: &[Dim]) -> Result<(), LoweringError> {
        let own = self.visible(operand)?.shape();
        self.require_that("an operand's rank", own.len(), Relation::Equal, shape.len())?;
        for (own, wanted) in own.iter().zip(shape) {
            self.require_that("an operand's length", own, Relation::Equal, wanted)?;
        }
        Ok(())
    }

    /// `number` as the length of an axis. A run in which it is negative fails.
    pub fn length(&mut self, number: Dim) -> Result<Dim, LoweringError> {
        self.require_length(&number)?;
        Ok(bounded_by_zero(number))
    }

    /// The elements of an integer tensor as a shape. A run in which one is negative fails.
    pub fn lengths_of(&mut self, tensor: ValueId) -> Result<Shape, LoweringError> {
        let numbers = self.dims_of(tensor)?;
        if numbers.len() > MAX_RANK {
            return Err(LoweringError::TooManyAxes);
        }
        numbers
            .into_iter()
            .map(|number| self.length(number))
            .collect()
    }

    /// Gives each expression of data a symbol of its own, so that what is built on it stays small.
    pub fn symbolize(&mut self, mut dims: Shape) -> Result<Shape, Error> {
        let is_complex = |dim: &Dim| dim.is_run_time() && dim.as_symbol().is_none();
        let complex: Vec<_> = dims.iter().filter(|dim| is_complex(dim)).cloned().collect();
        if complex.is_empty() {
            return Ok(dims);
        }

        let vector = self.tensor_of(&complex, TensorType::new(DType::I64, [complex.len()]))?;
        // The builder does not look through a copy.
        let copy = self.apply(Duplicate::Fresh, &[vector])?;
        let symbols = self.dims_of(copy)?;
        for (dim, symbol) in dims.iter_mut().filter(|dim| is_complex(dim)).zip(symbols) {
            *dim = symbol;
        }
        Ok(dims)
    }

    /// As [`Builder::symbolize`], for numbers that are known not to be negative.
    pub fn symbolize_lengths(&mut self, lengths: Shape) -> Result<Shape, Error> {
        Ok(self
            .symbolize(lengths)?
            .into_iter()
            .map(bounded_by_zero)
            .collect())
    }

    pub(super) fn require_length(&mut self, number: &Dim) -> Result<(), LoweringError> {
        self.require_that("a length is negative", 0, Relation::AtMost, number)
    }
}

/// A symbol that is read from data has no lower bound of its own.
fn bounded_by_zero(length: Dim) -> Dim {
    if length.is_run_time() {
        length.maximum(0)
    } else {
        length
    }
}
