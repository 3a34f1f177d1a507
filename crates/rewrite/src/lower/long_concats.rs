//! Replaces each concatenation of more operands than a target takes by a tree of shorter ones.

use tenure_graph::ops::Concat;
use tenure_graph::{Builder, Graph, Node, Op, Target, ValueId};

use crate::edits::Edits;
use crate::new_graph::Built;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        if let &Op::Concat(op) = node.op()
            && target.supports(node).is_err()
            && let Some(most) = most_operands(node, target)
        {
            tracing::debug!(node = node.name(), most, "splits a concatenation");
            edits.replace(node, node.operands(), move |new, operands| {
                tree(&mut new.builder, operands, op.axis, most)
            });
        }
    }
    edits
}

/// The most operands that the target takes, if their number is why it refuses `node`.
fn most_operands(node: Node<'_>, target: &dyn Target) -> Option<usize> {
    let dtype = node.result(0).dtype();
    let mut probe = Builder::new("trial");
    let mut parts = Vec::new();
    for accepted in 0..node.operands().len() {
        parts.push(probe.input(&accepted.to_string(), dtype, [1]).ok()?);
        let joined = probe.apply(Concat { axis: 0 }, &parts).ok()?;
        if target.supports(probe.value(joined).producer()?).is_err() {
            // A tree needs at least two to a node.
            return (accepted > 1).then_some(accepted);
        }
    }
    None
}

fn tree(builder: &mut Builder, operands: &[ValueId], axis: usize, most: usize) -> Built {
    let mut level = operands.to_vec();
    while level.len() > 1 {
        let mut joined = Vec::new();
        for parts in level.chunks(most) {
            joined.push(match *parts {
                [alone] => alone,
                _ => builder.concat(parts, axis)?,
            });
        }
        level = joined;
    }
    Ok(level[0])
}
