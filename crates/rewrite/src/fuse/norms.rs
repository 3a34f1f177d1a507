//! Layer and RMS normalisation, from their spelled-out forms.

use tenure_graph::ops::{Normalize, Reduction};
use tenure_graph::{Binary, Graph, Node, Op, Target, TensorType, Unary, Value};

use super::patterns::{binary, either_way, is_supported, literal, partner, runs_along, unary};
use crate::edits::Edits;
use crate::uses::Uses;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let (mut edits, uses) = (Edits::none(graph), Uses::new(graph));
    for node in graph.nodes().into_iter().filter(|node| !node.is_constant()) {
        let Some((x, op)) =
            normalisation(node).filter(|(x, _)| x.shape() == node.result(0).shape())
        else {
            continue;
        };
        let (mut last, mut operands) = (node, vec![x]);
        for function in [Binary::Mul, Binary::Add] {
            let Some((reader, vector)) = vector_after(last.result(0), function, &uses) else {
                break;
            };
            last = reader;
            operands.push(vector);
        }
        let row = TensorType::new(x.dtype(), [x.dim(x.rank() - 1)]);
        if is_supported(
            target,
            op,
            [x.tensor_type()]
                .into_iter()
                .chain(vec![row; operands.len() - 1]),
        ) {
            tracing::debug!(node = last.name(), "fused a normalisation");
            edits.replace(last, operands, move |new, operands| {
                let mut operands = operands.to_vec();
                for vector in &mut operands[1..] {
                    *vector = new
                        .builder
                        .reshape(*vector, [new.builder.value(*vector).elements()])?;
                }
                new.apply(op, &operands)
            });
        }
    }
    edits
}

/// Matches `d / sqrt(mean(d²) + epsilon)`, and `d = x - mean(x)` if it is that.
fn normalisation(node: Node<'_>) -> Option<(Value<'_>, Normalize)> {
    let by_reciprocal =
        either_way(node, Binary::Mul).filter_map(|[d, inverse]| Some([d, reciprocal_of(inverse)?]));
    binary(node, Binary::Div)
        .into_iter()
        .chain(by_reciprocal)
        .find_map(|[d, deviation]| {
            let sum = unary(deviation.producer()?, Unary::Sqrt)?.producer()?;
            let (variance, epsilon) =
                either_way(sum, Binary::Add).find_map(|[a, b]| Some((a, literal(b)?)))?;
            let epsilon = Some(epsilon as f32).filter(|&short| f64::from(short) == epsilon)?;
            (square_of(mean_of(variance)?)? == d).then_some(())?;
            let centered = d
                .producer()
                .and_then(|node| binary(node, Binary::Sub))
                .filter(|[x, mean]| mean_of(*mean) == Some(*x));
            Some((
                centered.map_or(d, |[x, _]| x),
                Normalize {
                    centered: centered.is_some(),
                    epsilon,
                },
            ))
        })
}

fn reciprocal_of(value: Value<'_>) -> Option<Value<'_>> {
    let node = value.producer()?;
    let quotient = binary(node, Binary::Div).filter(|[one, _]| literal(*one) == Some(1.0));
    unary(node, Unary::Reciprocal).or(quotient.map(|[_, divisor]| divisor))
}

fn square_of(value: Value<'_>) -> Option<Value<'_>> {
    let node = value.producer()?;
    let power = binary(node, Binary::Pow).filter(|[_, exponent]| literal(*exponent) == Some(2.0));
    power
        .or(binary(node, Binary::Mul).filter(|[a, b]| a == b))
        .map(|[base, _]| base)
}

/// The tensor that `value` is the mean of, along the last axis alone.
fn mean_of(value: Value<'_>) -> Option<Value<'_>> {
    let node = value.producer()?;
    let Op::Reduce(reduce) = node.op() else {
        return None;
    };
    let (mut expected, x) = (node.operand(0).shape(), node.operand(0));
    *expected.last_mut()? = 1.into();
    (reduce.reduction == Reduction::Mean && reduce.shape == expected).then_some(x)
}

fn vector_after<'g>(
    value: Value<'g>,
    function: Binary,
    uses: &Uses<'g>,
) -> Option<(Node<'g>, Value<'g>)> {
    let reader = uses.sole_reader(value)?;
    let vector = partner(reader, function, value)?;
    runs_along(vector, value, value.rank() - 1).then_some((reader, vector))
}
