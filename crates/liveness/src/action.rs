//! A graph as one flat list of commands.

use tenure_graph::{Graph, NodeId, Op, Region};

/// What a command does. Regions are the stretches between the markers of their node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Runs a kernel.
    Launch(NodeId),
    /// Reads dimensions from data, or checks a requirement.
    Inspect(NodeId),
    /// Reads the condition, and goes on or skips past the `Else`.
    If(NodeId),
    /// Ends the first branch, and starts the second.
    Else(NodeId),
    /// Ends the second branch.
    EndIf(NodeId),
    /// Starts a loop's body.
    Loop(NodeId),
    /// Ends it, and goes round again or on.
    EndLoop(NodeId),
    /// Hands the outputs to the caller. It is the last command.
    Return,
}

impl Action {
    /// The node that it belongs to. Only the return has none.
    pub fn node(self) -> Option<NodeId> {
        use Action::*;
        match self {
            Launch(node) | Inspect(node) | If(node) | Else(node) | EndIf(node) | Loop(node)
            | EndLoop(node) => Some(node),
            Return => None,
        }
    }

    /// Whether the host carries it out, after all earlier commands and before all later ones.
    pub fn is_fence(self) -> bool {
        !matches!(self, Self::Launch(_))
    }
}

/// The actions of `graph` in source order, with each region between the markers of its node.
pub(crate) fn flatten(graph: &Graph) -> Vec<Action> {
    let mut actions = Vec::with_capacity(graph.node_count() + 1);
    push_region(graph, graph.body(), &mut actions);
    actions.push(Action::Return);
    actions
}

fn push_region(graph: &Graph, region: &Region, actions: &mut Vec<Action>) {
    for &id in &region.nodes {
        let node = graph.node(id);
        let markers: &[Action] = match node.op() {
            Op::If(_) => &[Action::If(id), Action::Else(id), Action::EndIf(id)],
            Op::Loop(_) | Op::Tiles(_) => &[Action::Loop(id), Action::EndLoop(id)],
            op if op.is_control() => &[Action::Inspect(id)],
            _ if node.is_kernel() && !node.is_constant() => &[Action::Launch(id)],
            _ => &[],
        };
        for (index, &marker) in markers.iter().enumerate() {
            actions.push(marker);
            if let Some(inner) = node.regions().get(index) {
                push_region(graph, inner, actions);
            }
        }
    }
}
