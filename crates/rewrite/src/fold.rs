//! Decides which constants are computed at compile time, and defers the others to the run, where they are planned.
//!
//! Constants are judged in groups: those that are computed from one another, with the stored weights that they come
//! from. A group is folded if what the run reads of it is no larger than the stored weights that it replaces, and
//! nothing in it has more elements than those. A filter times a scale passes, and a mask made from a length does not.

use std::collections::{BTreeMap, HashSet};

use tenure_graph::loading::{self, Method};
use tenure_graph::{Data, Graph, Node, Op, Origin, Target, Value};

use crate::Error;
use crate::edits::{self, Edits};

/// What the groups that do not pass may add to the weights, all together, so that small tables cost a run nothing.
const ALLOWANCE_BYTES: u64 = 1 << 20;

/// An operand that is this many times smaller than the result, such as a scale for each channel, is judged apart.
/// Otherwise a vector that many layers share would tie their fates together.
const MINOR_RATIO: u64 = 16;

/// Defers the groups that would make the model larger, the largest first, until the rest are within the allowance.
///
/// A group gets no allowance if any of its values `is_new`: constant only because a length was fixed. Under a bound
/// it would be computed in the run, and a fixed length must not cost more.
pub(crate) fn defer_growth(
    graph: Graph,
    is_new: impl Fn(Value<'_>) -> bool,
) -> Result<Graph, Error> {
    Ok(edits::run(graph, |graph| growth_edits(graph, is_new))?.0)
}

/// Defers the constants whose temporaries would take much more memory while `target` loads than the weights do.
pub(crate) fn defer_temporaries(mut graph: Graph, target: &dyn Target) -> Result<Graph, Error> {
    // What a deferred node reads becomes a weight, which may have the same fault.
    let mut changed = true;
    while changed {
        (graph, changed) = edits::run(graph, |graph| temporary_edits(graph, target))?;
    }
    Ok(graph)
}

fn growth_edits(graph: &Graph, is_new: impl Fn(Value<'_>) -> bool) -> Edits<'_> {
    let mut groups = groups(graph);
    groups.sort_by_cached_key(Group::growth);
    let mut allowance = ALLOWANCE_BYTES;
    let mut allowed = Vec::new();
    let mut deferred = Vec::new();
    for group in groups.into_iter().filter(|group| group.growth() > 0) {
        if group.growth() <= allowance && !group.computed().any(&is_new) {
            allowance -= group.growth();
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
    for job in loading::jobs(graph, &weights, target)
        .into_iter()
        .filter(|job| !job.fits)
    {
        let Method::Whole(nodes) = job.method else {
            continue;
        };
        // Deferring these would keep the second copy for good, and not only while loading.
        let only_packs = nodes.iter().all(|node| matches!(node.op(), Op::Pack(_)));
        let dequantises = nodes
            .iter()
            .flat_map(|node| node.operands())
            .any(|it| is_quantised(it.root()));
        if !only_packs && !dequantises {
            edits.deferred.extend(
                nodes
                    .iter()
                    .filter(|&&node| touches_much(node))
                    .map(|node| node.id()),
            );
        }
    }
    edits
}

/// Constant nodes that stand or fall together.
#[derive(Default)]
struct Group<'g> {
    nodes: Vec<Node<'g>>,
    stored: Vec<Value<'g>>,
    /// The bytes of its results that something outside it reads.
    kept_bytes: u64,
    /// The bytes of its stored weights that nothing outside it reads.
    replaced_bytes: u64,
}

impl<'g> Group<'g> {
    /// Its results, but for the small ones.
    fn computed(&self) -> impl Iterator<Item = Value<'g>> {
        self.nodes
            .iter()
            .flat_map(|node| node.results())
            .filter(|&result| !is_small(result))
    }

    /// The bytes that folding it would cost.
    fn growth(&self) -> u64 {
        let stored = self
            .stored
            .iter()
            .map(|&weight| elements(weight))
            .fold(0, u64::saturating_add);
        let excess = |value| {
            elements(value)
                .saturating_sub(stored)
                .saturating_mul(element_bytes(value))
        };
        let blow_up = self.computed().map(excess).max().unwrap_or(0);
        // Weights that are stored in few bits are held as the floats that kernels read.
        let narrowest = self
            .stored
            .iter()
            .filter(|&&it| is_narrow_weight(it))
            .map(|&it| element_bytes(it))
            .min();
        let widest = self
            .computed()
            .filter(|it| it.dtype().is_float())
            .map(element_bytes)
            .max();
        if narrowest.is_some() && narrowest < widest {
            return blow_up;
        }
        blow_up.max(self.kept_bytes.saturating_sub(self.replaced_bytes))
    }
}

fn groups(graph: &Graph) -> Vec<Group<'_>> {
    let nodes: Vec<_> = graph
        .nodes()
        .into_iter()
        .filter(|node| node.is_constant() && node.is_kernel())
        .collect();
    let mut sets = Sets((0..graph.values().len()).collect());
    for &node in &nodes {
        let result = node.result(0);
        node.results().for_each(|other| sets.join(result, other));
        for root in node
            .operands()
            .map(Value::root)
            .filter(|&root| !is_small(root))
        {
            let is_minor = elements(root).saturating_mul(MINOR_RATIO) <= elements(result);
            if !is_minor || matches!(node.op(), Op::Concat(_)) {
                sets.join(result, root);
            }
        }
    }

    let mut is_read_outside = read_by_run(graph);
    let mut groups: BTreeMap<usize, Group<'_>> = BTreeMap::new();
    for node in nodes {
        let set = sets.find(node.result(0));
        groups.entry(set).or_default().nodes.push(node);
        for root in node.operands().map(Value::root) {
            is_read_outside[root.id().index()] |= sets.find(root) != set;
        }
    }
    for root in graph
        .values()
        .filter(|&value| value.is_constant() && value.is_root() && !is_small(value))
    {
        let Some(group) = groups.get_mut(&sets.find(root)) else {
            continue;
        };
        let is_stored = root.origin() == Origin::Weight;
        if is_stored {
            group.stored.push(root);
        }
        match (is_stored, is_read_outside[root.id().index()]) {
            (true, false) => {
                group.replaced_bytes = group.replaced_bytes.saturating_add(bytes(root))
            }
            (false, true) => group.kept_bytes = group.kept_bytes.saturating_add(bytes(root)),
            _ => {}
        }
    }
    groups.into_values().collect()
}

/// By value: whether it is a constant root that a run reads, and so would be one of the plan's weights.
fn read_by_run(graph: &Graph) -> Vec<bool> {
    let mut read: Vec<_> = graph.results().collect();
    for node in graph
        .nodes()
        .into_iter()
        .filter(|node| !node.is_constant() && !node.is_view())
    {
        read.extend(node.operands());
        read.extend(
            node.regions()
                .iter()
                .flat_map(|region| &region.yields)
                .map(|&id| graph.value(id)),
        );
    }
    let mut is_read = vec![false; graph.values().len()];
    for root in read.into_iter().map(Value::root) {
        is_read[root.id().index()] = root.is_constant();
    }
    is_read
}

/// Disjoint sets of values: for each, another of its set, or itself if it stands for the set.
struct Sets(Vec<usize>);

impl Sets {
    fn find(&mut self, value: Value<'_>) -> usize {
        let mut at = value.id().index();
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }

    fn join(&mut self, a: Value<'_>, b: Value<'_>) {
        let set = self.find(a);
        self.0[set] = self.find(b);
    }
}

fn elements(value: Value<'_>) -> u64 {
    value.tensor_type().max_elements().unwrap_or(u64::MAX)
}

fn element_bytes(value: Value<'_>) -> u64 {
    value.dtype().bytes() as u64
}

fn bytes(value: Value<'_>) -> u64 {
    elements(value).saturating_mul(element_bytes(value))
}

/// Whether it is no larger than a shape, and so always worth folding.
fn is_small(value: Value<'_>) -> bool {
    bytes(value) <= Data::SMALL_BYTES as u64
}

fn touches_much(node: Node<'_>) -> bool {
    node.operands()
        .chain(node.results())
        .any(|value| !is_small(value.root()))
}

fn is_quantised(root: Value<'_>) -> bool {
    is_narrow_weight(root) && root.dtype().is_integer()
}

/// Whether it is a stored weight that is quantised, or in 16 bits.
fn is_narrow_weight(root: Value<'_>) -> bool {
    root.origin() == Origin::Weight
        && root.dtype().is_number()
        && element_bytes(root) <= 2
        && !is_small(root)
}
