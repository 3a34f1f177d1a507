//! One step of a recurrence.

use smallvec::smallvec;

use super::Recurrence;
use crate::lowering::Function;
use crate::ops::Cut;
use crate::{Builder, DType, Dim, Error, ValueId, Values, chain};

type Built = Result<ValueId, Error>;

/// What one step of a recurrence computes, with its activation functions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    /// One gate, whose activation is the new hidden values.
    Simple(Function),
    /// A gated recurrent unit. Its gates are update, reset and candidate.
    Gru {
        /// Of the first two gates: usually the sigmoid.
        gate: Function,
        /// Usually `tanh`.
        candidate: Function,
        /// What the reset gate multiplies.
        reset: Reset,
    },
    /// A long short-term memory. Its gates are input, output, forget and candidate.
    Lstm {
        /// Of the first three gates: usually the sigmoid.
        gate: Function,
        /// Usually `tanh`.
        candidate: Function,
        /// Of the cell values, on their way to the output gate: usually `tanh`.
        output: Function,
        /// `[3 * size]`: how much of the cell values each of the first three gates sees.
        peepholes: Option<ValueId>,
        /// What decides how much of the cell values stays.
        forget: ForgetGate,
    },
}

/// What the reset gate of a GRU multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reset {
    /// The hidden values, before their product with the candidate's weights.
    BeforeProduct,
    /// That product with its bias, as in PyTorch.
    AfterProduct,
}

/// The forget gate of an LSTM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ForgetGate {
    /// It has weights of its own.
    Separate,
    /// It is one less the input gate, and its weights go unused.
    Coupled,
}

impl Cell {
    /// How many sums a step takes for each hidden value.
    pub fn gates(&self) -> i64 {
        match self {
            Self::Simple(_) => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// How many tensors one step hands to the next.
    pub(super) fn states(&self) -> usize {
        if let Self::Lstm { .. } = self { 2 } else { 1 }
    }

    pub(super) fn peepholes(&self) -> Option<ValueId> {
        match self {
            Self::Lstm { peepholes, .. } => *peepholes,
            _ => None,
        }
    }

    /// Whether the two products and their biases are only ever added.
    fn adds_biases(&self) -> bool {
        !matches!(
            self,
            Self::Gru {
                reset: Reset::AfterProduct,
                ..
            }
        )
    }
}

/// A cell with the weights that each step reads.
pub(super) struct Stepper {
    cell: Cell,
    size: Dim,
    /// The type that is computed in.
    dtype: DType,
    /// `[size, gates * size]`.
    weights: ValueId,
    /// The hidden bias, unless it is among the [input sums](Stepper::input_sums).
    bias: Option<ValueId>,
    peepholes: Option<ValueId>,
    clip: Option<f64>,
}

impl Stepper {
    pub fn new(b: &mut Builder, layer: &Recurrence, dtype: DType) -> Result<Self, Error> {
        let bias = layer.hidden_bias.filter(|_| !layer.cell.adds_biases());
        let peepholes = layer.cell.peepholes();
        Ok(Self {
            cell: layer.cell,
            size: b.value(layer.hidden_weights).dim(1),
            dtype,
            weights: b.transpose(layer.hidden_weights, &[1, 0])?,
            bias: bias.map(|bias| b.cast(bias, dtype)).transpose()?,
            peepholes: peepholes.map(|it| b.cast(it, dtype)).transpose()?,
            clip: layer.clip,
        })
    }

    /// What the input and the biases add to each gate, for all steps in one product.
    pub fn input_sums(&self, b: &mut Builder, layer: &Recurrence, x: ValueId) -> Built {
        let hidden_bias = layer.hidden_bias.filter(|_| self.cell.adds_biases());
        let mut total = None;
        for bias in [layer.input_bias, hidden_bias].into_iter().flatten() {
            let bias = b.cast(bias, self.dtype)?;
            total = Some(plus(b, bias, total)?);
        }

        // One matrix, since a stack would be one product with a single row for each step.
        let shape = b.value(x).shape();
        let rows = b.reshape(x, [&shape[0] * &shape[1], shape[2].clone()])?;
        let rows = b.cast(rows, self.dtype)?;
        let weights = b.transpose(layer.input_weights, &[1, 0])?;
        let product = b.matmul(rows, weights)?;
        let sums = plus(b, product, total)?;
        b.reshape(sums, [&shape[0], &shape[1], &b.value(weights).dim(1)])
    }

    /// The hidden values, and any cell values, after a step whose input adds `inputs` to the gates.
    pub fn step(
        &self,
        b: &mut Builder,
        inputs: ValueId,
        before: &[ValueId],
    ) -> Result<Values, Error> {
        let hidden = before[0];
        match self.cell {
            Cell::Simple(function) => {
                let sums = chain!(b, b.matmul(hidden, self.weights)?; Add inputs);
                Ok(smallvec![self.activate(b, function, sums)?])
            }
            Cell::Gru {
                gate,
                candidate,
                reset,
            } => {
                let [update, sums] = match reset {
                    Reset::BeforeProduct => self.reset_before(b, gate, inputs, hidden)?,
                    Reset::AfterProduct => self.reset_after(b, gate, inputs, hidden)?,
                };
                let fresh = self.activate(b, candidate, sums)?;
                Ok(smallvec![
                    chain!(b, hidden; Sub fresh, Mul update, Add fresh)
                ])
            }
            Cell::Lstm {
                gate,
                candidate,
                output,
                forget,
                ..
            } => {
                let sums = chain!(b, b.matmul(hidden, self.weights)?; Add inputs);
                let taken = self.peeping_gate(b, gate, sums, 0, before[1])?;
                let kept = match forget {
                    ForgetGate::Separate => self.peeping_gate(b, gate, sums, 2, before[1])?,
                    ForgetGate::Coupled => chain!(b, b.neg(taken)?; Add 1.0),
                };
                let fresh = self.gate(b, sums, 3)?;
                let fresh = chain!(b, self.activate(b, candidate, fresh)?; Mul taken);
                let cells = chain!(b, before[1]; Mul kept, Add fresh);
                let shown = self.peeping_gate(b, gate, sums, 1, cells)?;
                Ok(smallvec![
                    chain!(b, b.function(output, cells)?; Mul shown),
                    cells
                ])
            }
        }
    }

    /// A GRU's update gate, and the sums of its candidate.
    fn reset_before(
        &self,
        b: &mut Builder,
        function: Function,
        inputs: ValueId,
        hidden: ValueId,
    ) -> Result<[ValueId; 2], Error> {
        let first_two = Cut::range(0, &self.size * 2);
        let weights = b.slice(self.weights, 1, first_two.clone())?;
        let sums = chain!(b, b.matmul(hidden, weights)?; Add b.slice(inputs, 1, first_two)?);
        let gates = self.activate(b, function, sums)?;

        let remembered = chain!(b, self.gate(b, gates, 1)?; Mul hidden);
        let weights = self.gate(b, self.weights, 2)?;
        let sums = chain!(b, b.matmul(remembered, weights)?; Add self.gate(b, inputs, 2)?);
        Ok([self.gate(b, gates, 0)?, sums])
    }

    /// As [`Stepper::reset_before`], in one product.
    fn reset_after(
        &self,
        b: &mut Builder,
        function: Function,
        inputs: ValueId,
        hidden: ValueId,
    ) -> Result<[ValueId; 2], Error> {
        let product = b.matmul(hidden, self.weights)?;
        let product = plus(b, product, self.bias)?;
        let first_two = Cut::range(0, &self.size * 2);
        let sums = b.slice(product, 1, first_two.clone())?;
        let sums = chain!(b, sums; Add b.slice(inputs, 1, first_two)?);
        let gates = self.activate(b, function, sums)?;

        let remembered = chain!(b, self.gate(b, product, 2)?; Mul self.gate(b, gates, 1)?);
        let sums = chain!(b, remembered; Add self.gate(b, inputs, 2)?);
        Ok([self.gate(b, gates, 0)?, sums])
    }

    /// One of an LSTM's first three gates, which may see `cells`.
    fn peeping_gate(
        &self,
        b: &mut Builder,
        function: Function,
        sums: ValueId,
        index: i64,
        cells: ValueId,
    ) -> Built {
        let mut own = self.gate(b, sums, index)?;
        if let Some(peepholes) = self.peepholes {
            own = chain!(b, cells; Mul self.gate(b, peepholes, index)?, Add own);
        }
        self.activate(b, function, own)
    }

    /// The part of the last axis that belongs to one gate.
    fn gate(&self, b: &mut Builder, all: ValueId, index: i64) -> Built {
        let cut = Cut::range(&self.size * index, &self.size * (index + 1));
        b.slice(all, b.value(all).rank() - 1, cut)
    }

    fn activate(&self, b: &mut Builder, function: Function, mut sums: ValueId) -> Built {
        if let Some(limit) = self.clip {
            sums = chain!(b, sums; Max -limit, Min limit);
        }
        b.function(function, sums)
    }
}

fn plus(b: &mut Builder, x: ValueId, addend: Option<ValueId>) -> Built {
    match addend {
        Some(addend) => b.add(x, addend),
        None => Ok(x),
    }
}
