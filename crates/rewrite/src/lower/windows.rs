//! Gives bytes of its own, and a copy, to a kernel that cannot write its window.

use tenure_graph::ops::Duplicate;
use tenure_graph::{Graph, Node, Target, WindowKind};

use crate::edits::Edits;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    staging(graph, |node| {
        WindowKind::of_result(node) > target.writes_windows(node)
    })
}

/// Does so for each kernel that has a window and `is_chosen`.
pub(super) fn staging<'g>(graph: &'g Graph, is_chosen: impl Fn(Node<'_>) -> bool) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        let Some(window) = node.window() else {
            continue;
        };
        if !is_chosen(node) {
            continue;
        }
        tracing::debug!(node = node.name(), "copies its result to its window");
        edits.replace(
            node,
            node.operands().chain([window]),
            move |new, operands| {
                let (&window, operands) = operands.split_last().expect("the window comes last");
                let result = new.apply(node.op().clone(), operands)?;
                new.builder.suggest_name(result, node.result(0).name())?;
                new.builder.apply_into(Duplicate::Dense, &[result], window)
            },
        );
    }
    edits
}
