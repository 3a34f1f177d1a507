//! The softmax and its logarithm, from their spelled-out forms.

use tenure_graph::ops::{Reduction, Softmax};
use tenure_graph::{Binary, Graph, Node, Op, Target, Unary, Value};

use super::patterns::{binary, is_supported, unary};
use crate::edits::Edits;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        if !node.is_constant()
            && let Some((x, op)) = softmax(node)
            && is_supported(target, op, [x.tensor_type()])
        {
            tracing::debug!(node = node.name(), "fused a softmax");
            edits.replace(node, [x], move |new, operands| new.apply(op, operands));
        }
    }
    edits
}

/// Matches `exp(d) / sum(exp(d))` and `d - log(sum(exp(d)))`, where `d = x - max(x)`.
fn softmax(node: Node<'_>) -> Option<(Value<'_>, Softmax)> {
    if let Some([weights, sum]) = binary(node, Binary::Div) {
        let sum = SumOfExponentials::of(sum)?;
        let op = Softmax {
            axis: sum.axis,
            log: false,
        };
        return (weights == sum.weights).then_some((sum.x, op));
    }

    let [shifted, logarithm] = binary(node, Binary::Sub)?;
    let sum = SumOfExponentials::of(unary(logarithm.producer()?, Unary::Log)?)?;
    let op = Softmax {
        axis: sum.axis,
        log: true,
    };
    (shifted == sum.shifted).then_some((sum.x, op))
}

/// `sum(weights)` along `axis`, where `weights = exp(shifted)` and `shifted = x - max(x)`.
struct SumOfExponentials<'g> {
    x: Value<'g>,
    shifted: Value<'g>,
    weights: Value<'g>,
    axis: usize,
}

impl<'g> SumOfExponentials<'g> {
    fn of(sum: Value<'g>) -> Option<Self> {
        let (weights, axis) = reduced(sum, Reduction::Sum)?;
        let shifted = unary(weights.producer()?, Unary::Exp)?;
        let [x, largest] = binary(shifted.producer()?, Binary::Sub)?;
        if reduced(largest, Reduction::Max)? != (x, axis) {
            return None;
        }
        Some(Self {
            x,
            shifted,
            weights,
            axis,
        })
    }
}

/// The tensor that `value` is a reduction of, and the one axis that it is along.
fn reduced(value: Value<'_>, reduction: Reduction) -> Option<(Value<'_>, usize)> {
    let node = value.producer()?;
    if !matches!(node.op(), Op::Reduce(op) if op.reduction == reduction) {
        return None;
    }
    let x = node.operand(0);
    let mut axes = (0..value.rank()).filter(|&axis| value.dim(axis) != x.dim(axis));
    let axis = axes.next()?;
    (value.dim(axis) == 1 && axes.next().is_none()).then_some((x, axis))
}
