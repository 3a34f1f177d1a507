//! Follows the bytes that a back end holds while it makes its weights.

use crate::graph::Graph;
use crate::node::Node;
use crate::target::Target;
use crate::value::Value;

/// What a back end holds, as the jobs go by. It errs on the side of too much.
pub(super) struct Memory<'t> {
    target: &'t dyn Target,
    /// By root: the reads that are still to come. Being one of the weights counts as one.
    readers: Vec<usize>,
    is_held: Vec<bool>,
    /// In bytes. A root without a bound counts as `u64::MAX`, so the sum needs more bits.
    held: u128,
}

impl<'t> Memory<'t> {
    pub fn new(graph: &Graph, weights: &[Value<'_>], target: &'t dyn Target) -> Self {
        let mut readers = vec![0; graph.values().len()];
        let mut is_counted = vec![false; graph.node_count()];
        for &weight in weights {
            readers[weight.id().index()] += 1;
            for node in claim_nodes(weight, &mut is_counted) {
                for operand in node.operands() {
                    readers[operand.root().id().index()] += 1;
                }
            }
        }
        Self {
            target,
            is_held: vec![false; readers.len()],
            readers,
            held: 0,
        }
    }

    pub fn bytes_of(&self, root: Value<'_>) -> u64 {
        root.max_bytes(self.target).unwrap_or(u64::MAX)
    }

    /// The most that would be held while `nodes` ran. Nothing changes.
    pub fn peak_of(&mut self, nodes: &[Node<'_>]) -> u64 {
        let mut before = Vec::new();
        for node in nodes {
            for value in node.operands().chain(node.results()) {
                let root = value.root().id().index();
                before.push((root, self.readers[root], self.is_held[root]));
            }
        }
        let held = self.held;

        let mut peak = held;
        for &node in nodes {
            self.start(node);
            peak = peak.max(self.held + u128::from(self.target.scratch_bytes(node)));
            self.end(node);
        }

        for (root, readers, is_held) in before {
            self.readers[root] = readers;
            self.is_held[root] = is_held;
        }
        self.held = held;
        peak.try_into().unwrap_or(u64::MAX)
    }

    pub fn run(&mut self, node: Node<'_>) {
        self.start(node);
        self.end(node);
    }

    fn start(&mut self, node: Node<'_>) {
        for value in node.operands().chain(node.results()) {
            self.hold(value.root());
        }
    }

    fn end(&mut self, node: Node<'_>) {
        for root in node.operands().map(Value::root) {
            let index = root.id().index();
            self.readers[index] -= 1;
            if self.readers[index] == 0 {
                self.is_held[index] = false;
                self.held -= u128::from(self.bytes_of(root));
            }
        }
    }

    pub fn hold(&mut self, root: Value<'_>) {
        let index = root.id().index();
        if !self.is_held[index] {
            self.is_held[index] = true;
            self.held += u128::from(self.bytes_of(root));
        }
    }
}

/// The kernels that `weight` needs and that are not yet marked in `is_run`, in order. It marks them.
pub(super) fn claim_nodes<'g>(weight: Value<'g>, is_run: &mut [bool]) -> Vec<Node<'g>> {
    let mut nodes = Vec::new();
    let mut pending = vec![weight];
    while let Some(value) = pending.pop() {
        if let Some(node) = value.root().producer()
            && node.is_kernel()
            && !value.is_empty()
            && !is_run[node.id().index()]
        {
            is_run[node.id().index()] = true;
            nodes.push(node);
            pending.extend(node.operands());
        }
    }
    nodes.sort_by_key(|node| node.id());
    nodes
}
