//! Operators that compute each element from the same element of their operands.

use super::site::{ensure, one};
use super::{Inferred, Operator, Site, order_of_images, positions};
use crate::{AxisOrder, Binary, DType, Dim, Formula, Packing, Shape, Step, Term, Value};

/// A [`Formula`] at each position of its operands, which broadcast against each other.
#[derive(Clone, Debug, PartialEq)]
pub struct Map(pub Formula);

impl Operator for Map {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let operands = site.operands;
        ensure(
            operands.len() <= Formula::MAX_STEPS,
            "it has too many operands",
        )?;
        for step in self.0.steps() {
            if let Term::Operand(index) = step.term {
                let matches = operands
                    .get(index)
                    .is_some_and(|operand| operand.dtype() == step.dtype);
                ensure(matches, "the formula is for other operands")?;
            }
        }
        let shape = operands
            .iter()
            .try_fold(Shape::new(), |shape, x| site.broadcast(&shape, &x.shape()))?;
        one(self.0.dtype().ok_or("the formula is empty")?, shape)
    }

    fn name(&self) -> Option<String> {
        Some(self.0.name())
    }

    fn can_fail(&self) -> bool {
        let divides = |step: &Step| {
            matches!(step.term, Term::Binary(Binary::Div | Binary::Pow, ..))
                && step.dtype.is_integer()
        };
        self.0
            .steps()
            .iter()
            .any(|step| divides(step) || step.dtype == DType::String)
    }

    fn order(&self, operands: &[Value<'_>], result: &[Dim]) -> AxisOrder {
        order_of_images(operands, result)
    }

    fn overwrites(&self, _: usize) -> bool {
        true
    }

    fn fold(&self, operands: &[Value<'_>], result: &[usize]) -> Option<Vec<Dim>> {
        let broadcast = |operand: &Value<'_>| {
            let (contents, shape) = (operand.contents()?, operand.tensor_type().fixed_shape()?);
            let (mut strides, mut step) = (vec![0; result.len()], 1);
            for (stride, &length) in strides.iter_mut().rev().zip(shape.iter().rev()) {
                *stride = if length == 1 { 0 } else { step };
                step *= length as i64;
            }
            Some(
                positions(result, &strides, 0)
                    .into_iter()
                    .map(|at| contents[at].clone())
                    .collect::<Vec<_>>(),
            )
        };
        let columns: Vec<_> = operands.iter().map(broadcast).collect::<Option<_>>()?;
        let element = |at| {
            self.0
                .fold(&columns.iter().map(|column| &column[at]).collect::<Vec<_>>())
        };
        (0..result.iter().product()).map(element).collect()
    }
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
}

/// The operand in a back end's own arrangement. The result keeps its shape, but its strides mean nothing,
/// so only the kernel that asked for it may read it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pack(pub Packing);

impl Operator for Pack {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        let [x] = site.exactly()?;
        ensure(
            !x.shape().iter().any(Dim::is_run_time),
            "its size must be known before the run",
        )?;
        one(x.dtype(), x.shape())
    }
}
