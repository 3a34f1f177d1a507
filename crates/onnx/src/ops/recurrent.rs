//! Recurrent layers. Their operands have an axis for the directions, and each direction is a layer of its own.

use tenure_graph::lowering::{Cell, Direction, ForgetGate, Function, Recurrence, Reset};
use tenure_graph::{Builder, DType, Dim, Relation, ValueId, Values};

use super::activations::Parameters;
use super::quantization::Scaled;
use crate::Result;
use crate::reader::NodeReader;

/// The two operands that hold the weights: `[directions, gates * size, features or size]`.
#[derive(Clone, Copy)]
struct Weights {
    input: ValueId,
    hidden: ValueId,
}

impl Weights {
    fn of(node: &NodeReader<'_, '_>) -> Result<Self> {
        Ok(Self {
            input: node.operand(1)?,
            hidden: node.operand(2)?,
        })
    }
}

pub(super) fn rnn(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let functions = activations(node, ["Tanh"])?;
    let cells: Vec<_> = functions
        .into_iter()
        .map(|[function]| Cell::Simple(function))
        .collect();
    layer(b, node, Weights::of(node)?, &cells)
}

pub(super) fn gru(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let reset = match node.or("linear_before_reset", 0_i64)? {
        0 => Reset::BeforeProduct,
        _ => Reset::AfterProduct,
    };
    let mut cells = Vec::new();
    for [gate, candidate] in activations(node, ["Sigmoid", "Tanh"])? {
        cells.push(Cell::Gru {
            gate,
            candidate,
            reset,
        });
    }
    layer(b, node, Weights::of(node)?, &cells)
}

pub(super) fn lstm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    lstm_with(b, node, Weights::of(node)?)
}

/// ONNX Runtime's LSTM with weights of 8 bits. That quantises the input and the hidden values too, which stay floats here.
pub(super) fn quantized_lstm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let weights = Weights {
        input: dequantized(b, node, 1, 8)?,
        hidden: dequantized(b, node, 2, 10)?,
    };
    lstm_with(b, node, weights)
}

/// The weights at operand `at`, which are stored transposed. Their scales and then their zero points are the operands
/// from `scales_at` on, with a number for each direction or for each of its sums.
fn dequantized(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    at: usize,
    scales_at: usize,
) -> Result<ValueId> {
    let scaled = Scaled {
        x: node.operand(at)?,
        scale: as_rows(b, node, scales_at)?,
        zero: Some(as_rows(b, node, scales_at + 1)?),
    };
    let floats = scaled.dequantized(b, node, DType::F32)?;
    Ok(b.transpose(floats, &[0, 2, 1])?)
}

/// An operand as one row for each direction.
fn as_rows(b: &mut Builder, node: &NodeReader<'_, '_>, at: usize) -> Result<ValueId> {
    let operand = node.operand(at)?;
    let columns: Dim = b.value(operand).shape().iter().skip(1).product();
    Ok(b.reshape(operand, [directions(node)?.len().into(), Dim::ONE, columns])?)
}

/// An LSTM whose other operands are the node's own.
fn lstm_with(b: &mut Builder, node: &NodeReader<'_, '_>, weights: Weights) -> Result<Values> {
    let forget = if node.flag("input_forget")? {
        ForgetGate::Coupled
    } else {
        ForgetGate::Separate
    };
    let functions = activations(node, ["Sigmoid", "Tanh", "Tanh"])?;
    let mut cells = Vec::new();
    for (index, [gate, candidate, output]) in functions.into_iter().enumerate() {
        let peepholes = node.optional(7).map(|all| part(b, node, all, 0, index));
        cells.push(Cell::Lstm {
            gate,
            candidate,
            output,
            peepholes: peepholes.transpose()?,
            forget,
        });
    }
    layer(b, node, weights, &cells)
}

fn directions(node: &NodeReader<'_, '_>) -> Result<&'static [Direction]> {
    let options: [(_, &[_]); 3] = [
        ("forward", &[Direction::Forward]),
        ("reverse", &[Direction::Backward]),
        ("bidirectional", &[Direction::Forward, Direction::Backward]),
    ];
    node.choice("direction", &options)
}

/// Runs a cell in each direction, and returns the sequence and the last values.
fn layer(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    weights: Weights,
    cells: &[Cell],
) -> Result<Values> {
    let mut x = node.operand(0)?;
    node.ensure(b.value(x).rank() == 3, "its input must have three axes")?;
    let is_batch_first = node.flag("layout")?;
    if is_batch_first {
        x = b.transpose(x, &[1, 0, 2])?;
    }
    let state_axis = usize::from(is_batch_first);

    let mut sequences = Values::new();
    let mut lasts = Vec::new();
    for (index, &cell) in cells.iter().enumerate() {
        let recurrence = recurrence(b, node, weights, cell, index, state_axis)?;
        let recurred = node.lowered(b.recur(x, &recurrence))?;
        sequences.push(recurred.sequence);
        lasts.push(recurred.last);
    }

    // Models mostly go on to join the directions of each item, which is then only a view.
    let sequence = b.stacked(&sequences, 2)?;
    let axes = if is_batch_first {
        [1, 0, 2, 3]
    } else {
        [0, 2, 1, 3]
    };
    let mut results = Values::from_elem(b.transpose(sequence, &axes)?, 1);
    for state in 0..lasts[0].len() {
        let parts: Values = lasts.iter().map(|last| last[state]).collect();
        results.push(b.stacked(&parts, state_axis)?);
    }
    Ok(results)
}

/// The direction of this `index`. The first values list the directions along `state_axis`.
fn recurrence(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    weights: Weights,
    cell: Cell,
    index: usize,
    state_axis: usize,
) -> Result<Recurrence> {
    let hidden_weights = part(b, node, weights.hidden, 0, index)?;
    let [rows, size] = &b.value(hidden_weights).shape()[..] else {
        return Err(node.refuse("its weights must have three axes"));
    };
    if let Some(stated) = node.get::<i64>("hidden_size")? {
        node.require(b, "its hidden_size", stated, Relation::Equal, size)?;
    }
    let clip = node.get::<f32>("clip")?.map(f64::from);
    node.ensure(
        clip.is_none_or(|limit| limit > 0.0),
        "clip must be positive",
    )?;

    let mut biases = Values::new();
    if let Some(all) = node.optional(3) {
        let both = part(b, node, all, 0, index)?;
        biases = b.split(both, 0, &[rows.clone(), rows.clone()])?;
    }
    let first_hidden = node
        .optional(5)
        .map(|all| part(b, node, all, state_axis, index));
    let first_cells = node
        .optional(6)
        .map(|all| part(b, node, all, state_axis, index));
    Ok(Recurrence {
        cell,
        direction: directions(node)?[index],
        input_weights: part(b, node, weights.input, 0, index)?,
        hidden_weights,
        input_bias: biases.first().copied(),
        hidden_bias: biases.last().copied(),
        first_hidden: first_hidden.transpose()?,
        first_cells: first_cells.transpose()?,
        lengths: node.optional(4),
        clip,
    })
}

/// What belongs to one direction, of an operand that lists them along `axis`.
fn part(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    all: ValueId,
    axis: usize,
    index: usize,
) -> Result<ValueId> {
    let listed = b.value(all).shape().get(axis).cloned().unwrap_or(Dim::ZERO);
    node.require(
        b,
        "an operand's directions",
        listed,
        Relation::Equal,
        directions(node)?.len(),
    )?;
    Ok(b.item(all, axis, index)?)
}

/// The functions of each direction.
fn activations<const N: usize>(
    node: &NodeReader<'_, '_>,
    defaults: [&str; N],
) -> Result<Vec<[Function; N]>> {
    let count = directions(node)?.len();
    let defaults = defaults.repeat(count);
    let names = node.get::<&[&str]>("activations")?.unwrap_or(&defaults);
    // The specification's own default for RNN lists two, whatever the direction.
    if names.len() != N * count && names.len() != N * 2 {
        return Err(node.refuse(format!("it takes {N} activations for each direction")));
    }

    let mut parameters = Parameters::new(
        node.or("activation_alpha", Vec::new())?,
        node.or("activation_beta", Vec::new())?,
    );
    let mut functions = Vec::new();
    for name in &names[..N * count] {
        let Some(function) = parameters.function(name) else {
            return Err(node.refuse(format!("activation `{name}` is not supported")));
        };
        functions.push(function);
    }
    Ok(functions.as_chunks().0.into())
}
