//! Recurrent layers, as one product with all the inputs and then a loop over the steps.

mod cell;

pub use cell::{Cell, ForgetGate, Reset};

use super::arithmetic::widened;
use super::error::LoweringError;
use crate::ops::Reduction;
use crate::{
    Binary, Builder, DType, Dim, Error, Iteration, Next, Relation, TensorType, ValueId, Values,
    chain, shape,
};
use cell::Stepper;

/// So few steps, as in the chunks of a stream, take no loop. Its lookups and copies would add a tenth to their time.
const MOST_UNROLLED: i64 = 16;

/// The order in which a recurrence takes the steps of a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the first.
    Forward,
    /// From the last.
    Backward,
}

/// A recurrent layer in one direction. Its weights have `size` rows for each of the [gates](Cell::gates) in turn.
#[derive(Clone, Debug)]
pub struct Recurrence {
    /// What one step computes.
    pub cell: Cell,
    /// Either way, each result lies at the position of its input.
    pub direction: Direction,
    /// `[gates * size, features]`.
    pub input_weights: ValueId,
    /// `[gates * size, size]`.
    pub hidden_weights: ValueId,
    /// `[gates * size]`, added to the product with the input.
    pub input_bias: Option<ValueId>,
    /// `[gates * size]`, added to the product with the hidden values.
    pub hidden_bias: Option<ValueId>,
    /// The hidden values before the first step, `[batch, size]`. They are zeros by default.
    pub first_hidden: Option<ValueId>,
    /// The same for the cell values, which only an LSTM has.
    pub first_cells: Option<ValueId>,
    /// Integers `[batch]`: how many steps each item has, from the front. Its results past those are zeros, and so
    /// are its last values if it has none.
    pub lengths: Option<ValueId>,
    /// The largest size that a gate's sum may have before its activation.
    pub clip: Option<f64>,
}

/// The results of a [`Recurrence`].
#[derive(Clone, Debug)]
pub struct Recurred {
    /// The hidden values after each step, `[steps, batch, size]`.
    pub sequence: ValueId,
    /// The hidden values after the last step and then, for an LSTM, the cell values. Each is `[batch, size]`.
    pub last: Values,
}

/// The steps of one recurrence, with all that does not depend on earlier steps done.
struct Steps {
    stepper: Stepper,
    /// `[steps, batch, gates * size]`.
    input_sums: ValueId,
    /// `i64[batch, 1]`.
    lengths: Option<ValueId>,
}

impl Builder {
    /// Runs `layer` over `x[steps, batch, features]`. Floats of 16 bits are carried from step to step as `f32`.
    pub fn recur(&mut self, x: ValueId, layer: &Recurrence) -> Result<Recurred, LoweringError> {
        let state = check(self, x, layer)?;
        let count = self.value(x).dim(0);
        let wide = TensorType::new(widened(state.dtype), state.shape.clone());
        let mut first = Values::new();
        for &given in &[layer.first_hidden, layer.first_cells][..layer.cell.states()] {
            let values = match given {
                Some(given) => self.cast(given, wide.dtype)?,
                None => self.zeros(wide.clone())?,
            };
            first.push(self.reshape(values, &wide.shape)?);
        }

        let stepper = Stepper::new(self, layer, wide.dtype)?;
        let steps = Steps {
            input_sums: stepper.input_sums(self, layer, x)?,
            stepper,
            lengths: match layer.lengths {
                Some(lengths) => Some(checked_lengths(self, lengths, &count, &state.shape[0])?),
                None => None,
            },
        };
        let mut recurred = match count.as_const() {
            Some(count @ 1..=MOST_UNROLLED) => {
                steps.unrolled(self, count as usize, first, layer.direction)?
            }
            _ => steps.in_loop(self, &first, layer.direction)?,
        };

        recurred.sequence = self.cast(recurred.sequence, state.dtype)?;
        for last in &mut recurred.last {
            if let Some(lengths) = steps.lengths {
                let is_empty = chain!(self, lengths; Equal 0.0);
                let zero = self.zero(wide.dtype)?;
                *last = self.select(is_empty, zero, *last)?;
            }
            *last = self.cast(*last, state.dtype)?;
        }
        Ok(recurred)
    }
}

/// Confirms the types and shapes of the operands, and returns the type of the hidden values.
fn check(b: &mut Builder, x: ValueId, layer: &Recurrence) -> Result<TensorType, LoweringError> {
    let TensorType { dtype, shape } = b.visible(x)?.tensor_type();
    if !dtype.is_float() {
        return Err(LoweringError::NotFloats);
    }
    let hidden_shape = b.visible(layer.hidden_weights)?.shape();
    let ([_, batch, features], [_, size]) = (&shape[..], &hidden_shape[..]) else {
        return Err(LoweringError::NotSequence);
    };

    let rows = size * layer.cell.gates();
    let operands = [
        (Some(layer.input_weights), shape![&rows, features]),
        (Some(layer.hidden_weights), shape![&rows, size]),
        (layer.input_bias, shape![&rows]),
        (layer.hidden_bias, shape![&rows]),
        (layer.first_hidden, shape![batch, size]),
        (layer.first_cells, shape![batch, size]),
        (layer.cell.peepholes(), shape![size * 3]),
    ];
    for (operand, shape) in operands {
        let Some(operand) = operand else { continue };
        b.require_shape(operand, &shape)?;
        if b.value(operand).dtype() != dtype {
            return Err(LoweringError::MixedTypes);
        }
    }
    Ok(TensorType::new(dtype, [batch, size]))
}

/// `lengths` as `i64[batch, 1]`. A run fails if one is negative or more than `count`.
fn checked_lengths(
    b: &mut Builder,
    lengths: ValueId,
    count: &Dim,
    batch: &Dim,
) -> Result<ValueId, LoweringError> {
    b.require_shape(lengths, &shape![batch])?;
    let lengths = b.cast(lengths, DType::I64)?;
    let is_too_long = chain!(b, b.scalar_of(count.clone(), DType::I64)?; Less lengths);
    let is_wrong = chain!(b, lengths; Less 0.0, Or is_too_long);
    let wrong = b.reduce(Reduction::Count, is_wrong, &[0])?;
    // A failing run is reported under this name.
    let wrong = b.name(wrong, "sequence lengths out of range")?;
    let wrong = b.dims_of(wrong)?.remove(0);
    b.require_that("the lengths out of range", wrong, Relation::Equal, 0)?;
    Ok(b.reshape(lengths, [batch, &Dim::ONE])?)
}

impl Steps {
    fn unrolled(
        &self,
        b: &mut Builder,
        count: usize,
        first: Values,
        direction: Direction,
    ) -> Result<Recurred, Error> {
        let mut positions: Vec<_> = (0..count).collect();
        if direction == Direction::Backward {
            positions.reverse();
        }
        let mut rows = vec![first[0]; count];
        let mut last = first;
        for at in positions {
            let sums = b.item(self.input_sums, 0, at)?;
            let position = b.scalar(DType::I64, at as f64)?;
            (rows[at], last) = self.step(b, sums, position, &last)?;
        }
        let sequence = b.stacked(&rows, 0)?;
        Ok(Recurred { sequence, last })
    }

    fn in_loop(
        &self,
        b: &mut Builder,
        first: &[ValueId],
        direction: Direction,
    ) -> Result<Recurred, Error> {
        let count = b.value(self.input_sums).dim(0);
        let last_position = b.scalar_of(&count - 1, DType::I64)?;
        let mut last = b.repeat(Some(count), None, first, |b, iteration| {
            let position = match direction {
                Direction::Forward => iteration.index,
                Direction::Backward => b.sub(last_position, iteration.index)?,
            };
            self.body(b, position, iteration)
        })?;

        let mut sequence = last.remove(first.len());
        if direction == Direction::Backward {
            sequence = b.reversed(sequence, 0)?;
        }
        Ok(Recurred { sequence, last })
    }

    fn body(
        &self,
        b: &mut Builder,
        position: ValueId,
        iteration: Iteration,
    ) -> Result<Next, Error> {
        let sums = b.gather(self.input_sums, position, 0)?;
        let (row, carried) = self.step(b, sums, position, &iteration.carried)?;
        Ok(Next {
            condition: iteration.condition,
            carried,
            rows: Values::from_elem(row, 1),
        })
    }

    /// The result at `position`, and the values for the next step.
    fn step(
        &self,
        b: &mut Builder,
        sums: ValueId,
        position: ValueId,
        before: &[ValueId],
    ) -> Result<(ValueId, Values), Error> {
        let mut after = self.stepper.step(b, sums, before)?;
        // Lengths that are required to be equal may be spelled apart, and a loop would take that for a change.
        for (after, &before) in after.iter_mut().zip(before) {
            *after = b.reshape(*after, b.value(before).shape())?;
        }
        let Some(lengths) = self.lengths else {
            return Ok((after[0], after));
        };

        // Past its length an item keeps its values, so a backward recurrence starts at the item's own end.
        let is_within = b.binary(Binary::Less, position, lengths)?;
        for (after, &before) in after.iter_mut().zip(before) {
            *after = b.select(is_within, *after, before)?;
        }
        let zero = b.zero(b.value(after[0]).dtype())?;
        Ok((b.select(is_within, after[0], zero)?, after))
    }
}
