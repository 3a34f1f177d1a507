//! Topological order, for front ends whose files list nodes in any order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed, Walker};

use crate::error::Error;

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

    // petgraph's orders break ties by a stack, which would shuffle a file that is already in order.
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

    let Some(stuck) = waiting.iter().position(|&edges| edges > 0) else {
        return Ok(order);
    };
    let cycle = cycle_before(&graph, nodes[stuck]);
    Err(Error::Cycle {
        nodes: cycle.into_iter().map(|node| name(node.index())).collect(),
    })
}

/// A cycle that `stuck` lies on or depends on, from the node where `stuck` meets it.
fn cycle_before(graph: &DiGraph<(), ()>, stuck: NodeIndex) -> Vec<NodeIndex> {
    // Unlike `tarjan_scc`, this does not recurse, so a deep graph cannot overflow the stack.
    let mut is_on_cycle = vec![false; graph.node_count()];
    for component in kosaraju_scc(graph) {
        for &node in &component {
            is_on_cycle[node.index()] = component.len() > 1 || graph.contains_edge(node, node);
        }
    }

    let backwards = Reversed(graph);
    let start = Dfs::new(backwards, stuck)
        .iter(backwards)
        .find(|node| is_on_cycle[node.index()])
        .expect("only a cycle keeps a node waiting");
    let closes = |node| graph.contains_edge(node, start);
    let (_, shortest) =
        astar(graph, start, closes, |_| 1_usize, |_| 0).expect("it lies on a cycle");
    shortest
}
