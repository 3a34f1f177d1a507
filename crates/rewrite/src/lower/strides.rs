//! Copies the operands whose strides a kernel cannot take, or a reshape cannot express.

use tenure_graph::ops::{Aliasing, Duplicate, Opaque};
use tenure_graph::{Graph, Node, Op, Target};

use crate::edits::{Edits, Use};

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        if node.is_view() {
            continue;
        }
        for (index, operand) in node.operands().enumerate() {
            if !operand.is_dense() && needs_dense(node, index, target) {
                tracing::debug!(
                    node = node.name(),
                    operand = operand.name(),
                    "copies an operand"
                );
                edits.convert(Use::Operand(node.id(), index), Duplicate::Dense);
            }
        }
    }
    edits
}

/// Whether a node that is not a view needs its operand at `index` in row-major order.
fn needs_dense(node: Node<'_>, index: usize, target: &dyn Target) -> bool {
    match node.op() {
        // This is the copy, so every target takes any strides for it.
        Op::Duplicate(_) => false,
        // A state grows where it is.
        _ if node.destination() == Some(node.operand(index)) => false,
        // These become views once their operand is dense.
        Op::Reshape(_)
        | Op::Opaque(Opaque {
            aliasing: Aliasing::View,
            ..
        }) if index == 0 => true,
        Op::ReadDims(_) => true,
        _ => {
            let is_packed = node.operand(index).packing().is_some();
            node.is_kernel() && !is_packed && !node.takes_strides(index, target)
        }
    }
}
