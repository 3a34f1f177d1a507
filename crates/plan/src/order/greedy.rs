//! Whole orders from simple rules. They make the long moves that a window cannot.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::dag::{Bytes, Dag, positions};
use super::memory::Memory;

/// One order for each rule.
pub(super) fn orders(dag: &Dag) -> Vec<Vec<u32>> {
    let needs = needs(dag);
    let source = dag.source();
    let on_demand = depth_first(dag, |_| 0);
    let neediest_first = depth_first(dag, |task| needs[task as usize]);
    let frees_first = |growth| Bytes::from(growth > 0);
    vec![
        schedule(dag, &source, frees_first),
        schedule(dag, &on_demand, frees_first),
        schedule(dag, &neediest_first, frees_first),
        schedule(dag, &neediest_first, |growth| growth),
        neediest_first,
    ]
}

/// Always runs the ready task whose growth has the least `penalty`; ties follow `guide`.
fn schedule(dag: &Dag, guide: &[u32], penalty: impl Fn(Bytes) -> Bytes) -> Vec<u32> {
    let ranks = positions(guide);
    let mut memory = Memory::new(dag);
    let mut changed: Vec<u32> = guide
        .iter()
        .copied()
        .filter(|&task| memory.is_ready(task))
        .collect();
    let mut ready = BinaryHeap::new();
    let mut order = Vec::with_capacity(dag.len());
    loop {
        // Growth only falls, so a task's newest entry comes out before its stale ones.
        for task in changed.drain(..) {
            let cost = penalty(memory.growth(task));
            ready.push(Reverse((cost, ranks[task as usize])));
        }
        let Some(Reverse((_, rank))) = ready.pop() else {
            return order;
        };
        if memory.is_ready(guide[rank]) {
            memory.run(guide[rank], &mut changed);
            order.push(guide[rank]);
        }
    }
}

/// For each task, the bytes that computing it takes beyond its result, were the graph a tree.
///
/// Computing the neediest operand first is Sethi and Ullman's rule, for results of unequal size.
fn needs(dag: &Dag) -> Vec<Bytes> {
    let memory = Memory::new(dag);
    let kept = |task: u32| memory.growth(task).max(0);
    let mut needs: Vec<Bytes> = Vec::with_capacity(dag.len());
    for (task, node) in (0..).zip(&dag.nodes) {
        let mut parents = node.parents.clone();
        parents.sort_by_key(|&parent| Reverse(needs[parent as usize]));
        let mut held = 0;
        let mut peak = node.footprint;
        for parent in parents {
            held += kept(parent);
            peak = peak.max(held + needs[parent as usize]);
        }
        needs.push(peak - kept(task));
    }
    needs
}

enum Visit {
    /// Its parents are still to be visited.
    Enter(u32),
    /// They have all run.
    Leave(u32),
}

/// Runs each task only when a later one demands it, taking operands by falling `urgency`.
///
/// This is a post-order walk. It is not petgraph's, since the order in which it takes each task's
/// parents is the whole rule, and petgraph takes them as they are stored.
fn depth_first(dag: &Dag, urgency: impl Fn(u32) -> Bytes) -> Vec<u32> {
    // The most urgent goes on the stack last, and of equals the earliest.
    let stacked = |mut tasks: Vec<u32>| {
        tasks.sort_by_key(|&task| (urgency(task), Reverse(task)));
        tasks.into_iter().map(Visit::Enter)
    };
    let mut sinks = dag.source();
    sinks.retain(|&task| dag.node(task).children.is_empty());

    let mut stack: Vec<Visit> = stacked(sinks).collect();
    let mut seen = vec![false; dag.len()];
    let mut order = Vec::with_capacity(dag.len());
    while let Some(visit) = stack.pop() {
        match visit {
            Visit::Leave(task) => order.push(task),
            Visit::Enter(task) if seen[task as usize] => {}
            Visit::Enter(task) => {
                seen[task as usize] = true;
                stack.push(Visit::Leave(task));
                stack.extend(stacked(dag.node(task).parents.clone()));
            }
        }
    }
    order
}
