//! Chooses the order of the weights, and which are made in pieces.

use std::cmp::Reverse;

use super::memory::{Memory, claim_nodes};
use super::pieces::Pieces;
use crate::graph::Graph;
use crate::node::Node;
use crate::target::Target;
use crate::value::Value;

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
    /// It relies on the earlier jobs having been done.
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
        if !fits && let Some(pieces) = Pieces::of(weight, target) {
            // Only the last result is kept, so a later weight must run the other nodes for itself.
            for node in &nodes[..nodes.len() - 1] {
                is_run[node.id().index()] = false;
            }
            jobs.push(Job {
                weight,
                method: Method::InPieces(pieces),
                fits: true,
            });
        } else {
            for &node in &nodes {
                memory.run(node);
            }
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

/// By value: for a computed constant, the bytes of the largest tensor that computing it touches.
fn largest_on_the_way(graph: &Graph, target: &dyn Target) -> Vec<u64> {
    let mut largest = vec![0; graph.values().len()];
    for node in graph.nodes() {
        if !node.is_constant() || !node.is_kernel() {
            continue;
        }
        let mut most = 0;
        for root in node.operands().chain(node.results()).map(Value::root) {
            most = most
                .max(largest[root.id().index()])
                .max(root.max_bytes(target).unwrap_or(u64::MAX));
        }
        for result in node.results() {
            largest[result.id().index()] = most;
        }
    }
    largest
}
