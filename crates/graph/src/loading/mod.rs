//! The order and the manner in which a back end makes its weights, so that it never holds much more than the result.
//!
//! What a weight is computed from exists only for a moment, and takes the room of the weights that come later. A
//! weight for which that room is too small is computed in pieces. One that cannot be is reported, and rewriting
//! then leaves it to the run, where its temporaries are planned.

mod pieces;

use std::cmp::Reverse;

pub use pieces::Pieces;

use crate::{Graph, Node, Target, Value};

/// How far loading may go past the bytes of the weights.
const SPARE_BYTES: u64 = 4 << 20;

/// How one weight comes to be.
#[derive(Debug)]
pub enum Method<'g> {
    /// By running these nodes in order. There are none if it is stored, or was made on the way to an earlier one.
    Whole(Vec<Node<'g>>),
    /// A piece at a time.
    InPieces(Pieces<'g>),
}

/// The making of one weight.
#[derive(Debug)]
pub struct Job<'g> {
    /// A constant that owns its bytes.
    pub weight: Value<'g>,
    /// How it is made.
    pub method: Method<'g>,
    /// Whether that takes no more than the bytes of all weights, and a few MiB.
    pub fits: bool,
}

/// A job for each of `weights`, which are distinct constants of `graph` that own their bytes.
///
/// Operands are taken to be loaded when they are first read, and dropped once the last node has read them.
pub fn jobs<'g>(graph: &'g Graph, weights: &[Value<'g>], target: &dyn Target) -> Vec<Job<'g>> {
    let mut memory = Memory::new(graph, weights, target);
    let total = weights
        .iter()
        .map(|&weight| memory.bytes_of(weight))
        .fold(0, u64::saturating_add);
    let limit = total.saturating_add(SPARE_BYTES);

    // The largest temporaries go first, while there is most room, and stored weights last.
    let largest = largest_on_the_way(graph, target);
    let mut weights = weights.to_vec();
    weights.sort_by_key(|weight| (Reverse(largest[weight.id().index()]), weight.id()));

    let mut is_run = vec![false; graph.node_count()];
    let mut jobs = Vec::with_capacity(weights.len());
    for weight in weights {
        let nodes = claim_nodes(weight, &mut is_run);
        let fits = nodes.is_empty() || memory.peak_of(&nodes) <= limit;
        let pieces = if fits {
            None
        } else {
            Pieces::of(weight, target)
        };
        if let Some(pieces) = pieces {
            nodes
                .iter()
                .for_each(|node| is_run[node.id().index()] = false);
            is_run[nodes[nodes.len() - 1].id().index()] = true;
            jobs.push(Job {
                weight,
                method: Method::InPieces(pieces),
                fits: true,
            });
        } else {
            nodes.iter().for_each(|&node| memory.run(node));
            jobs.push(Job {
                weight,
                method: Method::Whole(nodes),
                fits,
            });
        }
        memory.hold(weight);
    }
    jobs
}

/// The job that makes `weight` whole, and by itself.
pub fn whole(weight: Value<'_>) -> Job<'_> {
    let nodes = claim_nodes(weight, &mut vec![false; weight.graph().node_count()]);
    Job {
        weight,
        method: Method::Whole(nodes),
        fits: true,
    }
}

/// The kernels that `weight` needs and that are not yet marked in `is_run`, in order. It marks them.
fn claim_nodes<'g>(weight: Value<'g>, is_run: &mut [bool]) -> Vec<Node<'g>> {
    let mut nodes = Vec::new();
    let mut pending = vec![weight];
    while let Some(value) = pending.pop() {
        let maker = value
            .root()
            .producer()
            .filter(|node| node.is_kernel() && !value.is_empty());
        if let Some(node) = maker
            && !std::mem::replace(&mut is_run[node.id().index()], true)
        {
            nodes.push(node);
            pending.extend(node.operands());
        }
    }
    nodes.sort_by_key(|node| node.id());
    nodes
}

/// By value: for a computed constant, the bytes of the largest tensor that computing it touches.
fn largest_on_the_way(graph: &Graph, target: &dyn Target) -> Vec<u64> {
    let mut largest = vec![0; graph.values().len()];
    for node in graph
        .nodes()
        .into_iter()
        .filter(|node| node.is_constant() && node.is_kernel())
    {
        let mut most = 0;
        for root in node.operands().chain(node.results()).map(Value::root) {
            most = most
                .max(largest[root.id().index()])
                .max(root.max_bytes(target).unwrap_or(u64::MAX));
        }
        node.results()
            .for_each(|result| largest[result.id().index()] = most);
    }
    largest
}

/// What a back end holds, as the jobs go by. It errs on the side of too much.
struct Memory<'t> {
    target: &'t dyn Target,
    /// By root: the reads that are still to come. Being one of the weights counts as one.
    readers: Vec<usize>,
    is_held: Vec<bool>,
    held: u128,
}

impl<'t> Memory<'t> {
    fn new(graph: &Graph, weights: &[Value<'_>], target: &'t dyn Target) -> Self {
        let mut readers = vec![0; graph.values().len()];
        let mut is_counted = vec![false; graph.node_count()];
        for &weight in weights {
            readers[weight.id().index()] += 1;
            for operand in claim_nodes(weight, &mut is_counted)
                .into_iter()
                .flat_map(Node::operands)
            {
                readers[operand.root().id().index()] += 1;
            }
        }
        Self {
            target,
            is_held: vec![false; readers.len()],
            readers,
            held: 0,
        }
    }

    fn bytes_of(&self, root: Value<'_>) -> u64 {
        root.max_bytes(self.target).unwrap_or(u64::MAX)
    }

    /// The most that would be held while `nodes` ran. Nothing changes.
    fn peak_of(&mut self, nodes: &[Node<'_>]) -> u64 {
        let touched = nodes
            .iter()
            .flat_map(|node| node.operands().chain(node.results()));
        let before: Vec<_> = touched
            .map(|value| value.root().id().index())
            .map(|root| (root, self.readers[root], self.is_held[root]))
            .collect();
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

    fn run(&mut self, node: Node<'_>) {
        self.start(node);
        self.end(node);
    }

    fn start(&mut self, node: Node<'_>) {
        node.operands()
            .chain(node.results())
            .for_each(|value| self.hold(value.root()));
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

    fn hold(&mut self, root: Value<'_>) {
        if !std::mem::replace(&mut self.is_held[root.id().index()], true) {
            self.held += u128::from(self.bytes_of(root));
        }
    }
}
