//! Gathers the constants that are computed from one another, and prices the folding of each group.

use std::collections::BTreeMap;

use petgraph::unionfind::UnionFind;
use tenure_graph::{Graph, Node, Op, Origin, Value};

use super::sizes::{bytes, element_bytes, elements, is_narrow_weight, is_small};

/// An operand that is this many times smaller than the result, such as a scale for each channel, is
/// judged apart. Otherwise a vector that many layers share would tie their fates together.
const MINOR_RATIO: u64 = 16;

/// Constant nodes that are folded together or deferred together.
#[derive(Default)]
pub(super) struct Group<'g> {
    pub nodes: Vec<Node<'g>>,
    stored: Vec<Value<'g>>,
    /// The bytes of its results that something outside it reads.
    kept_bytes: u64,
    /// The bytes of its stored weights that nothing outside it reads.
    replaced_bytes: u64,
}

impl<'g> Group<'g> {
    /// Its results, but for the small ones.
    pub fn computed(&self) -> impl Iterator<Item = Value<'g>> {
        let results = self.nodes.iter().flat_map(|node| node.results());
        results.filter(|&result| !is_small(result))
    }

    /// The bytes that folding it would cost.
    pub fn growth(&self) -> u64 {
        // Weights that are stored in few bits are held as the floats that kernels read.
        if self.widens_weights() {
            return self.blow_up();
        }
        let added = self.kept_bytes.saturating_sub(self.replaced_bytes);
        added.max(self.blow_up())
    }

    /// The most bytes that one result takes for its elements beyond those of all the weights.
    fn blow_up(&self) -> u64 {
        let stored = self.stored.iter().copied().map(elements);
        let stored = stored.fold(0, u64::saturating_add);
        let mut most = 0;
        for value in self.computed() {
            let excess = elements(value).saturating_sub(stored);
            most = most.max(excess.saturating_mul(element_bytes(value)));
        }
        most
    }

    fn widens_weights(&self) -> bool {
        let narrow = self
            .stored
            .iter()
            .copied()
            .filter(|&it| is_narrow_weight(it));
        let Some(narrowest) = narrow.map(element_bytes).min() else {
            return false;
        };
        self.computed()
            .any(|value| value.dtype().is_float() && element_bytes(value) > narrowest)
    }
}

/// The groups, in the order of their sources. See [`Partition`].
pub(super) fn groups(graph: &Graph) -> Vec<Group<'_>> {
    let mut nodes = graph.nodes();
    nodes.retain(|node| node.is_constant() && node.is_kernel());
    let partition = Partition::new(graph, &nodes);

    let mut is_read_outside = read_by_run(graph);
    let mut groups: BTreeMap<usize, Group<'_>> = BTreeMap::new();
    for node in nodes {
        let source = partition.source(node.result(0));
        groups.entry(source).or_default().nodes.push(node);
        for root in node.operands().map(Value::root) {
            is_read_outside[root.id().index()] |= partition.source(root) != source;
        }
    }

    for root in graph.values() {
        if !root.is_constant() || !root.is_root() || is_small(root) {
            continue;
        }
        let Some(group) = groups.get_mut(&partition.source(root)) else {
            continue;
        };
        let is_kept = is_read_outside[root.id().index()];
        if root.origin() == Origin::Weight {
            group.stored.push(root);
            if !is_kept {
                group.replaced_bytes = group.replaced_bytes.saturating_add(bytes(root));
            }
        } else if is_kept {
            group.kept_bytes = group.kept_bytes.saturating_add(bytes(root));
        }
    }
    groups.into_values().collect()
}

/// Which values are in one group.
///
/// A group is known by its source: the value that its last operands lead back to. Groups of equal
/// growth get the allowance in that order, so a plan does not depend on which representative the
/// union-find picks.
struct Partition {
    sets: UnionFind<usize>,
    /// By representative: the index of the source.
    sources: Vec<usize>,
}

impl Partition {
    fn new(graph: &Graph, nodes: &[Node<'_>]) -> Self {
        let count = graph.values().len();
        let mut partition = Self {
            sets: UnionFind::new(count),
            sources: (0..count).collect(),
        };
        for node in nodes {
            let result = node.result(0);
            for other in node.results() {
                partition.join(result, other);
            }
            for root in node.operands().map(Value::root) {
                let is_minor = elements(root).saturating_mul(MINOR_RATIO) <= elements(result);
                // Each of many parts is minor, though together they are the whole.
                let is_part = matches!(node.op(), Op::Concat(_));
                if !is_small(root) && (is_part || !is_minor) {
                    partition.join(result, root);
                }
            }
        }
        partition
    }

    fn source(&self, value: Value<'_>) -> usize {
        self.sources[self.sets.find(value.id().index())]
    }

    fn join(&mut self, result: Value<'_>, operand: Value<'_>) {
        let source = self.source(operand);
        self.sets.union(result.id().index(), source);
        self.sources[self.sets.find(source)] = source;
    }
}

/// By value: whether it is a constant root that a run reads, and so one of the plan's weights.
pub(super) fn read_by_run(graph: &Graph) -> Vec<bool> {
    let mut read: Vec<_> = graph.results().collect();
    for node in graph.nodes() {
        if node.is_constant() || node.is_view() {
            continue;
        }
        read.extend(node.operands());
        for region in node.regions() {
            read.extend(region.yields.iter().map(|&id| graph.value(id)));
        }
    }

    let mut is_read = vec![false; graph.values().len()];
    for root in read.into_iter().map(Value::root) {
        is_read[root.id().index()] = root.is_constant();
    }
    is_read
}
