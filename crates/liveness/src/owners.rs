//! Which values are the same bytes: a view and its root, and both ends of a planned hand-over.

use tenure_graph::{Graph, Origin, Value, ValueId};

use crate::Error;

/// For each value, the earliest value that it shares its bytes with.
pub(crate) fn owners(graph: &Graph) -> Result<Vec<ValueId>, Error> {
    let mut owners: Vec<ValueId> = graph.values().map(|value| value.root().id()).collect();
    for node in graph.nodes() {
        let yields = (0..node.regions().len()).flat_map(|region| node.yields(region));
        for (from, to) in node.entries().chain(yields).chain(node.exits()) {
            if to.is_empty() {
                continue;
            }
            if !can_hand_over(from) || from.is_counted() != to.is_counted() {
                return Err(Error::NotLowered(from.name().into()));
            }
            if !to.is_counted() {
                let (a, b) = (find(&mut owners, from.id()), find(&mut owners, to.id()));
                owners[a.max(b).index()] = a.min(b);
            }
        }
    }
    for state in graph.states() {
        let after = graph.value(state.after.value);
        if after.root().id() != state.before && !after.is_empty() && !can_hand_over(after) {
            return Err(Error::NotLowered(after.name().into()));
        }
    }
    // Links lead only to earlier values, so one pass in order makes them all direct.
    for index in 0..owners.len() {
        owners[index] = owners[owners[index].index()];
    }
    Ok(owners)
}

fn can_hand_over(value: Value<'_>) -> bool {
    let made_by_run =
        matches!(value.origin(), Origin::Node(_) | Origin::Parameter) && !value.is_constant();
    made_by_run && value.is_root() && value.is_dense()
}

fn find(owners: &mut [ValueId], mut value: ValueId) -> ValueId {
    while owners[value.index()] != value {
        let above = owners[owners[value.index()].index()];
        owners[value.index()] = above;
        value = above;
    }
    value
}
