//! Replaces nodes whose results are known, empty, or their operand over again.

use tenure_graph::{Graph, Node, Op, Value, ValueId};

use crate::edits::Edits;

pub(crate) fn edits(graph: &Graph) -> Edits<'_> {
    let mut edits = Edits::none(graph);
    let nothing: [ValueId; 0] = [];
    for node in graph.nodes() {
        if node.results().len() != 1 || node.op().is_control() {
            continue;
        }
        let result = node.result(0);
        if let Some(contents) = result.contents() {
            edits.replace(node, nothing, move |new, _| {
                let contents: Vec<_> = contents.iter().map(|dim| new.dim(dim)).collect();
                new.builder.tensor_of(&contents, result.tensor_type())
            });
        } else if result.is_empty() && result.dtype().is_plain() && node.destination().is_none() {
            edits.replace(node, nothing, move |new, _| {
                let zero = new.builder.scalar(result.dtype(), 0.0)?;
                new.builder.broadcast(zero, new.shape(result))
            });
        } else if let Some(operand) = unchanged(node) {
            edits.bypass(node, operand);
        }
    }
    edits
}

/// The operand that is the result already.
fn unchanged(node: Node<'_>) -> Option<Value<'_>> {
    let result = node.result(0);
    let mut operands = node.operands().filter(|operand| !operand.is_empty());
    let operand = operands.next()?;
    if operands.next().is_some() || operand.shape() != result.shape() {
        return None;
    }

    let joins_one_part = matches!(node.op(), Op::Concat(_));
    let is_same_view = node.is_view() && operand.layout() == result.layout();
    (joins_one_part || is_same_view).then_some(operand)
}
