//! Copies the operands whose strides a kernel cannot take, or a reshape cannot express.

use tenure_graph::ops::{Aliasing, Duplicate, Opaque};
use tenure_graph::{Graph, Op, Target};

use crate::edits::{Edits, Use};

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph
        .nodes()
        .into_iter()
        .filter(|node| !node.is_view() && !matches!(node.op(), Op::Duplicate(_)))
    {
        let reshapes = matches!(
            node.op(),
            Op::Reshape(_)
                | Op::Opaque(Opaque {
                    aliasing: Aliasing::View,
                    ..
                })
        );
        let appends = matches!(node.op(), Op::Append(_));
        for (index, operand) in node.operands().enumerate().skip(appends.into()) {
            let is_refused = || match node.op() {
                Op::ReadDims(_) => true,
                _ => {
                    node.is_kernel()
                        && operand.packing().is_none()
                        && !target.takes_strides(node, index)
                }
            };
            if !operand.is_dense() && (reshapes && index == 0 || is_refused()) {
                tracing::debug!(
                    node = node.name(),
                    operand = operand.name(),
                    "copies an operand"
                );
                edits.detours.insert(
                    Use::Operand(node.id(), index),
                    vec![Duplicate::Dense.into()],
                );
            }
        }
    }
    edits
}
