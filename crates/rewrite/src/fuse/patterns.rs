//! Small matchers that the fusions share.

use tenure_graph::{Binary, Builder, Dim, Node, Op, Target, TensorType, Term, Unary, Value};

/// The one operation of an elementwise node.
pub(super) fn term(node: Node<'_>) -> Option<Term> {
    match node.op() {
        Op::Map(map) => map.0.as_single(),
        _ => None,
    }
}

/// The operand of `node`, if all that it does is apply `function`.
pub(super) fn unary(node: Node<'_>, function: Unary) -> Option<Value<'_>> {
    if term(node)? != Term::Unary(function, 0) {
        return None;
    }
    Some(node.operand(0))
}

/// The operands of `node`, if all that it does is apply `function`.
pub(super) fn binary(node: Node<'_>, function: Binary) -> Option<[Value<'_>; 2]> {
    if term(node)? != Term::Binary(function, 0, 1) {
        return None;
    }
    Some([node.operand(0), node.operand(1)])
}

/// The operands of a commutative function, both ways round.
pub(super) fn either_way(node: Node<'_>, function: Binary) -> impl Iterator<Item = [Value<'_>; 2]> {
    binary(node, function)
        .into_iter()
        .flat_map(|[a, b]| [[a, b], [b, a]])
}

/// What `node` combines `value` with, if the result has the shape of `value`.
pub(super) fn partner<'g>(node: Node<'g>, function: Binary, value: Value<'g>) -> Option<Value<'g>> {
    let [_, other] = either_way(node, function).find(|[own, _]| *own == value)?;
    (node.result(0).shape() == value.shape()).then_some(other)
}

/// The number in a floating-point weight of one element.
pub(super) fn literal(value: Value<'_>) -> Option<f64> {
    let number = value.as_scalar()?;
    (value.elements() == 1).then_some(number)
}

/// Whether `vector` broadcasts against `tensor` with one element for each position of `axis`.
pub(super) fn runs_along(vector: Value<'_>, tensor: Value<'_>, axis: usize) -> bool {
    // Broadcasting aligns the last axes.
    let Some(own_axis) = (axis + vector.rank()).checked_sub(tensor.rank()) else {
        return false;
    };
    for at in 0..vector.rank() {
        let expected = if at == own_axis {
            tensor.dim(axis)
        } else {
            Dim::ONE
        };
        if vector.dim(at) != expected {
            return false;
        }
    }
    true
}

/// Whether `target` has a kernel for `op` on operands of these types.
pub(super) fn is_supported(
    target: &dyn Target,
    op: impl Into<Op>,
    operands: impl IntoIterator<Item = TensorType>,
) -> bool {
    // A target judges nodes, so this builds a graph of one.
    let mut probe = Builder::new("");
    let mut inputs = Vec::new();
    for (index, tensor) in operands.into_iter().enumerate() {
        match probe.input(&index.to_string(), tensor.dtype, tensor.shape) {
            Ok(input) => inputs.push(input),
            Err(_) => return false,
        }
    }
    let Ok(result) = probe.apply(op, &inputs) else {
        return false;
    };
    let node = probe.value(result).producer();
    node.is_some_and(|node| target.supports(node).is_ok())
}
