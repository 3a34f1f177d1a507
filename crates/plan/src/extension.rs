//! Decides which commands take over the block of a counted operand.

use tenure_graph::{Graph, Target};

use crate::{Action, Count, Counts};

/// Whether the command's first result can start as the block of its first operand, which dies there.
pub(crate) fn extends(graph: &Graph, action: Action, counts: &Counts, target: &dyn Target) -> bool {
    let Action::Launch(id) = action else {
        return false;
    };
    let node = graph.node(id);
    let Some(first) = node.operands().next() else {
        return false;
    };
    let result = node.result(0);
    if !result.is_counted() || !counts.after.contains(&Count::Release(first.root().id())) {
        return false;
    }
    // Strings and objects can be added to, but a kernel expects the ones that it writes to start empty.
    let is_plain = first.dtype().is_plain() && result.dtype().is_plain();
    let is_allowed = node.op().extends_first_operand() || is_plain && node.may_overwrite(0, target);
    let is_read_once = node
        .operands()
        .skip(1)
        .all(|other| other.root() != first.root());
    let lines_up = first.is_dense() && first.layout().offset == 0 && result.is_dense();
    is_allowed && is_read_once && lines_up
}
