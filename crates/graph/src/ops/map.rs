//! Operators that compute each element from the same element of their operands.

use super::layout::{order_of_images, positions};
use super::operator::Operator;
use super::parts::{Need, Needs};
use super::site::{Inferred, Site, ensure, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::formula::{Binary, Formula, Step, Term};
use crate::packing::Packing;
use crate::refusal::Refusal;
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Shape};

/// A [`Formula`] at each position of its operands, which broadcast against each other.
#[derive(Clone, Debug, PartialEq)]
pub struct Map(pub Formula);

impl Operator for Map {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let operands = site.operands;
        ensure(
            operands.len() <= Formula::MAX_STEPS,
            Refusal::TooManyOperands,
        )?;
        for step in self.0.steps() {
            if let Term::Operand(index) = step.term {
                let matches = operands
                    .get(index)
                    .is_some_and(|operand| operand.dtype() == step.dtype);
                ensure(matches, Refusal::FormulaOperands)?;
            }
        }

        let mut shape = Shape::new();
        for operand in operands {
            shape = site.broadcast(&shape, &operand.shape())?;
        }
        one(self.0.dtype().ok_or(Refusal::EmptyFormula)?, shape)
    }

    fn name(&self) -> Option<String> {
        Some(self.0.name())
    }

    fn can_fail(&self) -> bool {
        self.0.steps().iter().any(step_can_fail)
    }

    fn order(&self, operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn overwrites(&self, _: usize) -> bool {
        true
    }

    fn fold(&self, operands: &[ValueInfo<'_>], result: &[usize]) -> Option<Vec<Dim>> {
        let mut columns = Vec::with_capacity(operands.len());
        for &operand in operands {
            columns.push(broadcast_contents(operand, result)?);
        }

        let mut contents = Vec::new();
        for at in 0..result.iter().product() {
            let elements: Vec<&Dim> = columns.iter().map(|column| column[at]).collect();
            contents.push(self.0.fold(&elements)?);
        }
        Some(contents)
    }

    fn needs(&self, operands: &[ValueInfo<'_>], result: &[Dim], axis: usize) -> Option<Needs> {
        operands
            .iter()
            .map(|&operand| Need::broadcast(operand, result, axis))
            .collect()
    }
}

/// Integers may be divided by zero, and strings need memory that a run may lack.
fn step_can_fail(step: &Step) -> bool {
    let divides = matches!(step.term, Term::Binary(Binary::Div | Binary::Pow, ..));
    divides && step.dtype.is_integer() || step.dtype == DType::String
}

/// The element of `operand` at each position of `result`, if its contents are known.
fn broadcast_contents<'g>(operand: ValueInfo<'g>, result: &[usize]) -> Option<Vec<&'g Dim>> {
    let contents = operand.contents()?;
    let shape = operand.tensor_type().fixed_shape()?;

    let mut strides = vec![0; result.len()];
    let mut dense_stride = 1;
    for (stride, &length) in strides.iter_mut().rev().zip(shape.iter().rev()) {
        if length != 1 {
            *stride = dense_stride;
        }
        dense_stride *= length as i64;
    }
    let positions = positions(result, &strides, 0);
    Some(positions.into_iter().map(|at| &contents[at]).collect())
}

/// A row-major copy that owns its bytes. Lowering inserts these; the variants tell the planner why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duplicate {
    /// For a reader that cannot take the operand's strides.
    Dense,
    /// For bytes that will be handed over and overwritten, so made anew each time even from a weight.
    Fresh,
    /// As `Fresh`, but in the counted store, whatever its size.
    Counted,
}

impl Operator for Duplicate {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        one(x.dtype(), x.shape())
    }

    fn name(&self) -> Option<String> {
        Some("Copy".into())
    }

    fn overwrites(&self, _: usize) -> bool {
        true
    }

    fn is_foldable(&self) -> bool {
        *self == Self::Dense
    }

    fn needs(&self, _: &[ValueInfo<'_>], _: &[Dim], axis: usize) -> Option<Needs> {
        // The others exist to own their bytes, which a tensor that is written in windows does not.
        (*self == Self::Dense).then(|| Need::of_first(Need::same(axis), 1))
    }
}

/// The operand in a back end's own arrangement. The result keeps its shape, but its strides mean nothing,
/// so only the kernel that asked for it may read it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pack(pub Packing);

impl Operator for Pack {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(x.tensor_type().is_placeable(), Refusal::SizeFromData)?;
        one(x.dtype(), x.shape())
    }
}
