//! Puts each check of a length that depends on data right after the node that sets the length.
//!
//! A run then fails before it does the work in between. A check is also a fence, which no command or tile can
//! cross, so those that stand together leave the rest of the graph free.

use std::collections::HashMap;

use tenure_graph::{Graph, Node, NodeId, Op, Region, Requirement};

use crate::edits::Edits;

/// A requirement, with the name that a message gives as its node.
pub(crate) struct Check {
    pub name: String,
    pub requirement: Requirement,
}

/// Repeats each check at the earliest place in its region. The builder then drops the later one.
pub(crate) fn hoist(graph: &Graph, edits: &mut Edits<'_>) {
    hoist_in(graph, graph.body(), edits);
}

fn hoist_in(graph: &Graph, region: &Region, edits: &mut Edits<'_>) {
    let mut setters = Setters::default();
    for node in region.nodes.iter().map(|&id| graph.node(id)) {
        setters.add(node);
        for inner in node.regions() {
            hoist_in(graph, inner, edits);
        }
        if let Op::Require(require) = node.op()
            && !node.is_unread()
            && let Some(setter) = setters.last_for(&require.0)
        {
            edits.checks.entry(Some(setter)).or_default().push(Check {
                name: node.name().into(),
                requirement: require.0.clone(),
            });
        }
    }
}

/// By the index of a run-time symbol: the node of one region after which it is known.
#[derive(Default)]
pub(crate) struct Setters(HashMap<usize, NodeId>);

impl Setters {
    /// Takes the nodes of the region in order.
    pub fn add(&mut self, node: Node<'_>) {
        if let Op::ReadDims(read) = node.op() {
            for symbol in &read.0 {
                self.0.insert(symbol.index(), node.id());
            }
        } else if node.op().is_control() {
            for dim in node.results().flat_map(|result| result.shape()) {
                if let Some(symbol) = dim.as_symbol()
                    && symbol.is_run_time()
                {
                    self.0.entry(symbol.index()).or_insert(node.id());
                }
            }
        }
    }

    /// `None` if the region sets none of its symbols.
    pub fn last_for(&self, requirement: &Requirement) -> Option<NodeId> {
        let mut last = None;
        for side in [&requirement.left, &requirement.right] {
            side.for_each_symbol(&mut |symbol| {
                last = last.max(self.0.get(&symbol.index()).copied());
            });
        }
        last
    }
}
