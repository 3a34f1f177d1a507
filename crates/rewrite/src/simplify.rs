//! Replaces nodes whose results are known, empty, or their operand over again.

use tenure_graph::{Graph, Node, Op, Value, ValueId};

use crate::edits::Edits;

pub(crate) fn edits(graph: &Graph) -> Edits<'_> {
    let mut edits = Edits::none(graph);
    for node in graph
        .nodes()
        .into_iter()
        .filter(|node| node.results().len() == 1 && !node.op().is_control())
    {
        let (result, nothing) = (node.result(0), [] as [ValueId; 0]);
        if let Some(contents) = result.contents() {
            edits.replace(node, nothing, move |new, _| {
                let contents: Vec<_> = contents.iter().map(|dim| new.dim(dim)).collect();
                new.builder.tensor_of(&contents, result.tensor_type())
            });
        } else if result.is_empty()
            && result.dtype().is_plain()
            && !matches!(node.op(), Op::Append(_))
        {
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
    let operand = operands
        .next()
        .filter(|operand| operands.next().is_none() && operand.shape() == result.shape())?;
    (matches!(node.op(), Op::Concat(_)) || node.is_view() && operand.layout() == result.layout())
        .then_some(operand)
}
