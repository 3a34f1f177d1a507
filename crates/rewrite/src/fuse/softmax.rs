//! The softmax and its logarithm, from their spelled-out forms.

use tenure_graph::ops::{Reduction, Softmax};
use tenure_graph::{Binary, Graph, Node, Op, Target, Unary, Value};

use super::patterns::{binary, is_supported, unary};
use crate::edits::Edits;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes().into_iter().filter(|node| !node.is_constant()) {
        if let Some((x, op)) =
            softmax(node).filter(|(x, op)| is_supported(target, *op, [x.tensor_type()]))
        {
            tracing::debug!(node = node.name(), "fused a softmax");
            edits.replace(node, [x], move |new, operands| new.apply(op, operands));
        }
    }
    edits
}

/// Matches `exp(d) / sum(exp(d))` and `d - log(sum(exp(d)))`, where `d = x - max(x)`.
fn softmax(node: Node<'_>) -> Option<(Value<'_>, Softmax)> {
    let logarithm = binary(node, Binary::Sub)
        .and_then(|[d, log]| Some([d, unary(log.producer()?, Unary::Log)?]));
    let [first, sum] = logarithm.or(binary(node, Binary::Div))?;
    let (weights, axis) = reduced(sum, Reduction::Sum)?;
    let shifted = unary(weights.producer()?, Unary::Exp)?;
    let [x, largest] = binary(shifted.producer()?, Binary::Sub)?;
    let log = logarithm.is_some();
    let is_closed = first == if log { shifted } else { weights };
    (is_closed && reduced(largest, Reduction::Max)? == (x, axis))
        .then_some((x, Softmax { axis, log }))
}

/// The tensor that `value` is a reduction of, and the one axis that it is along.
fn reduced(value: Value<'_>, reduction: Reduction) -> Option<(Value<'_>, usize)> {
    let node = value
        .producer()
        .filter(|node| matches!(node.op(), Op::Reduce(op) if op.reduction == reduction))?;
    let mut axes = (0..value.rank()).filter(|&axis| value.dim(axis) != node.operand(0).dim(axis));
    let axis = axes.next().filter(|&axis| value.dim(axis) == 1)?;
    axes.next().is_none().then(|| (node.operand(0), axis))
}
