//! Layer and RMS normalisation, from their spelled-out forms.

use tenure_graph::ops::{Cut, Moments, Normalize, Reduction};
use tenure_graph::{AxisOrder, Binary, Graph, Node, Op, Target, TensorType, Unary, Value, ValueId};

use super::patterns::{binary, either_way, is_supported, literal, partner, runs_along, unary};
use crate::edits::Edits;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    for node in graph.nodes() {
        let Some((x, op)) = normalisation(node) else {
            continue;
        };
        if node.is_constant() || x.shape() != node.result(0).shape() {
            continue;
        }

        if is_over_pixels(x) && is_supported(target, Moments(op), [x.tensor_type()]) {
            tracing::debug!(node = node.name(), "fused the moments of a normalisation");
            edits.replace(node, [x], move |new, given| by_moments(new, op, given[0]));
            continue;
        }

        // A scale may follow, and after a scale a bias.
        let mut last = node;
        let mut operands = vec![x];
        let mut types = vec![x.tensor_type()];
        for function in [Binary::Mul, Binary::Add] {
            let Some((reader, vector)) = vector_after(last.result(0), function, &uses) else {
                break;
            };
            last = reader;
            operands.push(vector);
            types.push(TensorType::new(x.dtype(), [x.dim(x.rank() - 1)]));
        }

        if is_supported(target, op, types) {
            tracing::debug!(node = last.name(), "fused a normalisation");
            edits.replace(last, operands, move |new, given| build(new, op, given));
        }
    }
    edits
}

fn build(new: &mut NewGraph<'_>, op: Normalize, given: &[ValueId]) -> Built {
    let mut operands = vec![given[0]];
    for &vector in &given[1..] {
        operands.push(new.flatten(vector)?);
    }
    new.apply(op, &operands)
}

/// Whether the last axis of `x` holds the pixels of an image that lies between convolutions.
fn is_over_pixels(x: Value<'_>) -> bool {
    x.rank() == 3 && x.axis_order() == AxisOrder::ChannelsLast
}

/// Leaves all but the statistics to elementwise nodes, which join what follows and can be cut into bands.
fn by_moments(new: &mut NewGraph<'_>, op: Normalize, x: ValueId) -> Built {
    let moments = new.apply(Moments(op), &[x])?;
    let b = &mut new.builder;
    let by_channel = b.transpose(moments, &[0, 2, 1])?;
    let factor = b.slice(by_channel, 2, Cut::range(1, 2))?;
    if !op.centered {
        return b.mul(x, factor);
    }
    let mean = b.slice(by_channel, 2, Cut::range(0, 1))?;
    let distance = b.sub(x, mean)?;
    b.mul(distance, factor)
}

/// Matches `d / sqrt(mean(d²) + epsilon)`, and `d = x - mean(x)` if it is that. Returns the input.
fn normalisation(node: Node<'_>) -> Option<(Value<'_>, Normalize)> {
    if let Some([d, deviation]) = binary(node, Binary::Div) {
        return quotient(d, deviation);
    }
    either_way(node, Binary::Mul).find_map(|[d, inverse]| quotient(d, reciprocal_of(inverse)?))
}

fn quotient<'g>(d: Value<'g>, deviation: Value<'g>) -> Option<(Value<'g>, Normalize)> {
    let sum = unary(deviation.producer()?, Unary::Sqrt)?.producer()?;
    let (variance, exact) =
        either_way(sum, Binary::Add).find_map(|[a, b]| Some((a, literal(b)?)))?;
    // The operator holds an `f32`, and a fusion may not change the number.
    let epsilon = exact as f32;
    if f64::from(epsilon) != exact || square_of(mean_of(variance)?)? != d {
        return None;
    }

    let uncentered = before_centering(d);
    let op = Normalize {
        centered: uncentered.is_some(),
        epsilon,
    };
    Some((uncentered.unwrap_or(d), op))
}

/// Matches `x - mean(x)`.
fn before_centering(value: Value<'_>) -> Option<Value<'_>> {
    let [x, mean] = binary(value.producer()?, Binary::Sub)?;
    (mean_of(mean)? == x).then_some(x)
}

fn reciprocal_of(value: Value<'_>) -> Option<Value<'_>> {
    let node = value.producer()?;
    match binary(node, Binary::Div) {
        Some([one, divisor]) if literal(one) == Some(1.0) => Some(divisor),
        _ => unary(node, Unary::Reciprocal),
    }
}

fn square_of(value: Value<'_>) -> Option<Value<'_>> {
    let node = value.producer()?;
    if let Some([base, exponent]) = binary(node, Binary::Pow) {
        return (literal(exponent)? == 2.0).then_some(base);
    }
    let [a, b] = binary(node, Binary::Mul)?;
    (a == b).then_some(a)
}

/// The tensor that `value` is the mean of, along the last axis alone.
fn mean_of(value: Value<'_>) -> Option<Value<'_>> {
    let node = value.producer()?;
    let Op::Reduce(reduce) = node.op() else {
        return None;
    };
    let x = node.operand(0);
    let mut expected = x.shape();
    *expected.last_mut()? = 1.into();
    (reduce.reduction == Reduction::Mean && reduce.shape == expected).then_some(x)
}

/// The one reader of `value`, if it applies `function` with a vector along the last axis, and that
/// vector.
fn vector_after<'g>(
    value: Value<'g>,
    function: Binary,
    uses: &Uses<'g>,
) -> Option<(Node<'g>, Value<'g>)> {
    let reader = uses.sole_reader(value)?;
    let vector = partner(reader, function, value)?;
    runs_along(vector, value, value.rank() - 1).then_some((reader, vector))
}
