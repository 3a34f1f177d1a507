//! Finds the states whose old elements would be read after they have been written over.

use std::collections::{HashMap, HashSet};

use tenure_graph::{Graph, Node, NodeId, Region, Value, ValueId};

use super::trace::{Step, Update};

/// The indices of the `updates` that cannot be made in place for that reason.
pub(super) fn states(graph: &Graph, updates: &[Update<'_>]) -> HashSet<usize> {
    let mut walk = Walk {
        graph,
        state_of: HashMap::new(),
        scatters: HashMap::new(),
        overwrites: HashMap::new(),
        stale: HashSet::new(),
    };
    for update in updates {
        for version in &update.versions {
            walk.state_of.insert(version.id(), update.index);
        }
        for step in &update.steps {
            match step {
                Step::Scatter { node, .. } => _ = walk.scatters.insert(node.id(), update),
                Step::Overwrite { side, value } => {
                    let end = (side.node.id(), side.region);
                    walk.overwrites
                        .entry(end)
                        .or_default()
                        .push((update, *value));
                }
                Step::Append { .. } | Step::Keep { .. } => {}
            }
        }
    }

    let mut lost = HashSet::new();
    walk.region(graph.body(), &mut lost);
    for result in graph.results() {
        walk.read(result, &lost);
    }
    walk.stale
}

/// The versions whose elements may have been written over.
type Lost = HashSet<ValueId>;

struct Walk<'a, 'g> {
    graph: &'g Graph,
    /// By version: the index of its state.
    state_of: HashMap<ValueId, usize>,
    scatters: HashMap<NodeId, &'a Update<'g>>,
    /// By branch and side: the states that it ends by writing over, each with the new value.
    overwrites: HashMap<(NodeId, usize), Vec<(&'a Update<'g>, Value<'g>)>>,
    stale: HashSet<usize>,
}

impl Walk<'_, '_> {
    fn region(&mut self, region: &Region, lost: &mut Lost) {
        for &id in &region.nodes {
            let node = self.graph.node(id);
            for operand in node.operands() {
                self.read(operand, lost);
            }
            if let Some(update) = self.scatters.get(&id) {
                let earlier = update
                    .versions
                    .iter()
                    .filter(|it| it.id() < node.result(0).id());
                lost.extend(earlier.map(|version| version.id()));
                // The kernel would read its indices and updates while it writes.
                for operand in node.operands().skip(1) {
                    self.read(operand, lost);
                }
            }
            self.regions_of(node, lost);
        }
    }

    fn regions_of(&mut self, node: Node<'_>, lost: &mut Lost) {
        let mut lost_in_any = Lost::new();
        for (index, region) in node.regions().iter().enumerate() {
            let mut lost_here = lost.clone();
            self.region(region, &mut lost_here);

            // Any yield may be copied at the very end. One that goes over its own state is set aside first.
            let mut yields = region.yields.clone();
            for (update, value) in self
                .overwrites
                .remove(&(node.id(), index))
                .unwrap_or_default()
            {
                if value.root() == update.state
                    && let Some(at) = yields.iter().position(|&id| id == value.id())
                {
                    self.read(self.graph.value(yields.remove(at)), &lost_here);
                }
                lost_here.insert(update.state.id());
            }
            for id in yields {
                self.read(self.graph.value(id), &lost_here);
            }
            lost_in_any.extend(lost_here);
        }
        lost.extend(lost_in_any);
    }

    fn read(&mut self, value: Value<'_>, lost: &Lost) {
        let root = value.root().id();
        if lost.contains(&root) {
            self.stale.insert(self.state_of[&root]);
        }
    }
}
