//! Which values are the same bytes: a view and its root, and both ends of a planned hand-over.

use petgraph::unionfind::UnionFind;
use tenure_graph::{Graph, Origin, Value, ValueId};

use crate::Error;

/// For each value, the earliest root that it shares its bytes with.
pub(crate) fn owners(graph: &Graph) -> Result<Vec<ValueId>, Error> {
    let mut same_bytes = UnionFind::<usize>::new(graph.values().len());
    for node in graph.nodes() {
        let yields = (0..node.regions().len()).flat_map(|region| node.yields(region));
        for (from, to) in node.entries().chain(yields).chain(node.exits()) {
            // What lies in a state has that for its root already.
            if to.is_empty() || !to.is_root() || from.is_empty() && !to.is_counted() {
                continue;
            }
            if !can_hand_over(from) || from.is_counted() != to.is_counted() {
                return Err(Error::NotLowered(from.name().into()));
            }
            // A counted value is handed over by reference, so each end keeps its own name.
            if !to.is_counted() {
                same_bytes.union(from.id().index(), to.root().id().index());
            }
        }
    }
    require_states_lowered(graph)?;

    // Union-find may pick any member to stand for a set, but the owner must be the earliest.
    let sets = same_bytes.into_labeling();
    let mut earliest = vec![None; sets.len()];
    let mut owners = Vec::with_capacity(sets.len());
    for value in graph.values() {
        let root = value.root().id();
        owners.push(*earliest[sets[root.index()]].get_or_insert(root));
    }
    Ok(owners)
}

/// A next value that does not grow in place is handed to its state's second copy.
fn require_states_lowered(graph: &Graph) -> Result<(), Error> {
    for state in graph.states() {
        let after = graph.value(state.after.value);
        if after.root().id() != state.before && !after.is_empty() && !can_hand_over(after) {
            return Err(Error::NotLowered(after.name().into()));
        }
    }
    Ok(())
}

/// Whether `value` has row-major bytes of its own, which the plan is free to place.
fn can_hand_over(value: Value<'_>) -> bool {
    let made_by_run =
        matches!(value.origin(), Origin::Node(_) | Origin::Parameter) && !value.is_constant();
    made_by_run && value.is_root() && value.is_dense()
}
