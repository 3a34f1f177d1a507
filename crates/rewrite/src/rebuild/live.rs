//! Finds the values and nodes that are still needed after the edits.

use tenure_graph::{Dim, Graph, Node, Region, Value, ValueId};

use crate::edits::Edits;

/// What the outputs, states and checks of the edited graph depend on.
pub(super) struct Live {
    /// By value of the old graph.
    values: Vec<bool>,
    keeps_unread: bool,
}

impl Live {
    pub fn new(graph: &Graph, edits: &Edits<'_>) -> Self {
        let mut live = Self {
            values: vec![false; graph.values().len()],
            keeps_unread: edits.keeps_unread,
        };
        live.mark(edits.outputs.iter().map(|output| output.value));
        live.mark(edits.states.iter().map(|state| state.after.value));
        live.mark_region(graph, graph.body(), edits);
        live
    }

    pub fn has_value(&self, value: Value<'_>) -> bool {
        self.values[value.id().index()]
    }

    pub fn has_node(&self, node: Node<'_>) -> bool {
        // Unread work goes with all its checks, unless some of it is kept.
        if node.is_unread() && !self.keeps_unread {
            return false;
        }
        // Reads of symbols are not tracked, so a node that checks them or sets them stays. One
        // without results can do nothing else.
        node.results().len() == 0
            || sets_symbols(node)
            || node.results().any(|result| self.has_value(result))
    }

    fn mark_region(&mut self, graph: &Graph, region: &Region, edits: &Edits<'_>) {
        self.mark(region.yields.iter().copied());
        // Backwards, every reader of a value is seen before its producer.
        for &id in region.nodes.iter().rev() {
            let node = graph.node(id);
            for prelude in edits.preludes.get(&id).into_iter().flatten() {
                self.mark(prelude.operands.iter().copied());
            }
            if let Some(splice) = edits.splices.get(&id) {
                // The nodes that computed its results are no longer needed for them.
                for result in &splice.results {
                    self.values[result.index()] = false;
                }
                self.mark(splice.operands.iter().copied());
                continue;
            }
            if !self.has_node(node) {
                continue;
            }
            for inner in node.regions() {
                self.mark_region(graph, inner, edits);
            }
            match edits.replacements.get(&id) {
                Some(replacement) => self.mark(replacement.operands.iter().copied()),
                None => self.mark(node.operands().chain(node.window()).map(Value::id)),
            }
        }
    }

    fn mark(&mut self, values: impl Iterator<Item = ValueId>) {
        for value in values {
            self.values[value.index()] = true;
        }
    }
}

fn sets_symbols(node: Node<'_>) -> bool {
    node.op().is_control()
        && node
            .results()
            .any(|result| result.shape().iter().any(Dim::is_run_time))
}
