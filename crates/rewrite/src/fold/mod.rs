//! Decides which constants are computed at compile time, and defers the others to the run, where they are planned.
//!
//! Constants are judged in groups: those that are computed from one another, with the stored weights that they come
//! from. A group is folded if what the run reads of it is no larger than the stored weights that it replaces, and
//! nothing in it has more elements than those. A filter times a scale passes, and a mask made from a length does not.

mod groups;
mod sizes;

use std::collections::HashSet;

use tenure_graph::loading::{self, Method};
use tenure_graph::{Graph, Node, Op, Target, Value};

use self::groups::{Group, groups, read_by_run};
use self::sizes::{is_narrow_weight, is_small};
use crate::edits::Edits;
use crate::error::Error;
use crate::pass;

/// What the groups that do not pass may add to the weights, all together, so that small tables cost a run nothing.
const ALLOWANCE_BYTES: u64 = 1 << 20;

/// Defers the groups that would make the model larger, the largest first, until the rest are within the allowance.
///
/// A group gets no allowance if any of its values `is_new`: constant only because a length was fixed. Under a bound
/// it would be computed in the run, and a fixed length must not cost more.
pub(crate) fn defer_growth(
    graph: Graph,
    is_new: impl Fn(Value<'_>) -> bool,
) -> Result<Graph, Error> {
    pass::run(graph, |graph| growth_edits(graph, is_new))
}

/// Defers the constants whose temporaries would take much more memory while `target` loads than the weights do.
pub(crate) fn defer_temporaries(graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    // What a deferred node reads becomes a weight, which may have the same fault.
    pass::run_to_fixed_point(graph, |graph| temporary_edits(graph, target))
}

fn growth_edits(graph: &Graph, is_new: impl Fn(Value<'_>) -> bool) -> Edits<'_> {
    let mut groups = groups(graph);
    groups.sort_by_cached_key(Group::growth);
    let mut allowance = ALLOWANCE_BYTES;
    let mut allowed = Vec::new();
    let mut deferred = Vec::new();
    for group in groups {
        let growth = group.growth();
        if growth == 0 {
            continue;
        }
        if growth <= allowance && !group.computed().any(&is_new) {
            allowance -= growth;
            allowed.push(group);
        } else {
            deferred.extend(group.nodes);
        }
    }

    // A small table saves the run nothing that counts, if the run then makes something much larger from it.
    let read: HashSet<_> = deferred
        .iter()
        .flat_map(|node| node.operands())
        .map(|it| it.root().id())
        .collect();
    for group in allowed {
        if group.computed().any(|value| read.contains(&value.id())) {
            deferred.extend(group.nodes);
        }
    }
    Edits {
        deferred: deferred.into_iter().map(Node::id).collect(),
        ..Edits::none(graph)
    }
}

fn temporary_edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let is_read = read_by_run(graph);
    let weights: Vec<_> = graph
        .values()
        .filter(|value| is_read[value.id().index()])
        .collect();

    let mut edits = Edits::none(graph);
    for job in loading::jobs(graph, &weights, target) {
        let Method::Whole(nodes) = job.method else {
            continue;
        };
        if job.fits {
            continue;
        }
        // Deferring these would keep the second copy for good, and not only while loading.
        let only_packs = nodes.iter().all(|node| matches!(node.op(), Op::Pack(_)));
        if only_packs || nodes.iter().any(reads_quantised_weight) {
            continue;
        }
        for &node in &nodes {
            if touches_much(node) {
                edits.deferred.insert(node.id());
            }
        }
    }
    edits
}

fn reads_quantised_weight(node: &Node<'_>) -> bool {
    let mut roots = node.operands().map(Value::root);
    roots.any(|root| is_narrow_weight(root) && !root.dtype().is_float())
}

fn touches_much(node: Node<'_>) -> bool {
    let mut values = node.operands().chain(node.results());
    values.any(|value| !is_small(value.root()))
}
