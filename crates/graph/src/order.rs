//! Topological order, for front ends whose files list nodes in any order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::Direction::Incoming;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::Error;

/// Orders nodes `0..count` so that for each edge `(a, b)`, `a` comes before `b`.
///
/// The lowest ready index always goes next, so a list that is in order stays as it is. A cycle is an error
/// that lists its nodes by `name`.
///
/// # Panics
///
/// If an edge names a node past `count`.
pub fn topological_order(
    count: usize,
    edges: impl IntoIterator<Item = (usize, usize)>,
    name: impl Fn(usize) -> String,
) -> Result<Vec<usize>, Error> {
    let mut graph = DiGraph::<(), ()>::with_capacity(count, count);
    let nodes: Vec<_> = (0..count).map(|_| graph.add_node(())).collect();
    let mut waiting = vec![0_usize; count];
    for (from, to) in edges {
        graph.add_edge(nodes[from], nodes[to], ());
        waiting[to] += 1;
    }
    let mut ready: BinaryHeap<_> = (0..count)
        .filter(|&node| waiting[node] == 0)
        .map(Reverse)
        .collect();
    let mut order = Vec::with_capacity(count);
    while let Some(Reverse(node)) = ready.pop() {
        order.push(node);
        for next in graph.neighbors(nodes[node]).map(NodeIndex::index) {
            waiting[next] -= 1;
            if waiting[next] == 0 {
                ready.push(Reverse(next));
            }
        }
    }
    match waiting.iter().position(|&edges| edges > 0) {
        None => Ok(order),
        Some(stuck) => Err(Error::Cycle {
            nodes: cycle(&graph, &waiting, stuck)
                .into_iter()
                .map(name)
                .collect(),
        }),
    }
}

/// Every stuck node waits for another, so walking back from one must come round.
fn cycle(graph: &DiGraph<(), ()>, waiting: &[usize], stuck: usize) -> Vec<usize> {
    let mut seen_at = vec![None; waiting.len()];
    let mut path = Vec::new();
    let mut node = stuck;
    while seen_at[node].is_none() {
        seen_at[node] = Some(path.len());
        path.push(node);
        let before = graph
            .neighbors_directed(NodeIndex::new(node), Incoming)
            .map(NodeIndex::index);
        node = before
            .filter(|&other| waiting[other] > 0)
            .min()
            .unwrap_or(node);
    }
    let mut cycle = path.split_off(seen_at[node].unwrap_or(0));
    cycle[1..].reverse();
    cycle
}
