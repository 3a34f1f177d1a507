//! Reachability in a dependency graph, in about linear space.

use std::cmp::Reverse;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;

use crate::PackError;
use crate::instance::Span;
use crate::lists::Lists;
use crate::validate::check_count;

/// The runs that all steps together may keep. It makes 4,096 steps exact whatever their edges.
const RUN_BUDGET: usize = 1 << 23;
/// The runs that a step may keep however many steps there are.
const MIN_RUNS: usize = 32;

/// Tells whether one step must run before another.
///
/// Steps are ranked by a depth-first walk, which puts most of a step's ancestors in a few runs of
/// consecutive ranks, and each step keeps a bounded number of such runs. The answer is exact up to
/// 4,096 steps, and for larger graphs unless they are badly tangled. Then `true` is still right,
/// but `false` may mean "unknown".
// A transitive closure, such as petgraph's, takes quadratic space.
#[derive(Clone, Debug)]
pub struct Ancestry {
    ranks: Vec<u32>,
    /// For each step, the ranks of itself and its ancestors.
    runs: Lists<Span>,
    exact: bool,
}

impl Ancestry {
    /// Indexes `steps` steps, numbered in a topological order.
    ///
    /// # Errors
    ///
    /// If an edge does not lead from a step to a later one.
    pub fn new(steps: usize, edges: &[(u32, u32)]) -> Result<Self, PackError> {
        check_count("steps", steps)?;
        if let Some(&(from, to)) = edges
            .iter()
            .find(|&&(from, to)| from >= to || to as usize >= steps)
        {
            return Err(PackError::BadEdge { from, to, steps });
        }
        Ok(Self::with_limit(
            steps,
            edges,
            MIN_RUNS.max(RUN_BUDGET / steps.max(1)),
        ))
    }

    fn with_limit(steps: usize, edges: &[(u32, u32)], limit: usize) -> Self {
        let parents = toward_parents(steps, edges);
        let mut ancestry = Self {
            ranks: rank(&parents),
            runs: Lists::default(),
            exact: true,
        };
        let mut runs = Vec::new();
        for step in 0..steps {
            let rank = ancestry.ranks[step];
            for parent in parents.neighbors(NodeIndex::new(step)) {
                runs.extend(&ancestry.runs[parent.index()]);
            }
            runs.push(Span {
                start: rank,
                end: rank + 1,
            });
            coalesce(&mut runs);
            if runs.len() > limit {
                forget(&mut runs, limit);
                ancestry.exact = false;
            }
            ancestry.runs.push(runs.drain(..));
        }
        ancestry
    }

    /// Whether `earlier` is known to be a strict ancestor of `later`. Unknown steps precede nothing.
    pub fn precedes(&self, earlier: u32, later: u32) -> bool {
        if earlier >= later || later as usize >= self.ranks.len() {
            return false;
        }
        let rank = self.ranks[earlier as usize];
        let runs = &self.runs[later as usize];
        runs.get(runs.partition_point(|run| run.end <= rank))
            .is_some_and(|run| run.start <= rank)
    }

    /// Whether [`precedes`](Self::precedes) knows every ancestor.
    pub fn is_exact(&self) -> bool {
        self.exact
    }

    /// For each step, the first later one from which it precedes every step that `matters`.
    pub(crate) fn horizons(&self, matters: &[bool]) -> Vec<u32> {
        let steps = self.ranks.len() as u32;
        let mut by_rank = vec![0; steps as usize];
        // Leads from a rank to the next whose horizon is still open.
        let mut open: Vec<u32> = (0..=steps).collect();
        let sentinel = Span {
            start: steps,
            end: steps,
        };

        // Going backward, the first step that a rank does not precede sets its horizon. Those are the
        // ranks between that step's runs, and each is closed once, so the whole walk is about linear.
        for step in (0..steps).rev() {
            if !matters[step as usize] {
                continue;
            }
            let mut rank = 0;
            for run in self.runs[step as usize].iter().chain([&sentinel]) {
                rank = next_open(&mut open, rank);
                while rank < run.start {
                    by_rank[rank as usize] = step + 1;
                    open[rank as usize] = rank + 1;
                    rank = next_open(&mut open, rank);
                }
                rank = rank.max(run.end);
            }
        }

        self.ranks
            .iter()
            .zip(1..)
            .map(|(&rank, next)| by_rank[rank as usize].max(next))
            .collect()
    }
}

/// A union-find whose root must be the highest rank of its set, which petgraph's does not promise.
fn next_open(open: &mut [u32], mut rank: u32) -> u32 {
    while open[rank as usize] != rank {
        open[rank as usize] = open[open[rank as usize] as usize];
        rank = open[rank as usize];
    }
    rank
}

/// The graph with each edge turned round, so that a step's neighbours are those that it depends on.
fn toward_parents(steps: usize, edges: &[(u32, u32)]) -> DiGraph<(), ()> {
    let mut graph = DiGraph::with_capacity(steps, edges.len());
    for _ in 0..steps {
        graph.add_node(());
    }
    for &(from, to) in edges {
        graph.add_edge(to.into(), from.into(), ());
    }
    graph
}

/// Numbers the steps as a depth-first walk from the last step toward its ancestors leaves them.
fn rank(parents: &DiGraph<(), ()>) -> Vec<u32> {
    let mut ranks = vec![0; parents.node_count()];
    let mut next = 0;
    let mut walk = DfsPostOrder::empty(parents);
    for root in parents.node_indices().rev() {
        walk.move_to(root);
        while let Some(step) = walk.next(parents) {
            ranks[step.index()] = next;
            next += 1;
        }
    }
    ranks
}

fn coalesce(runs: &mut Vec<Span>) {
    // The stable sort merges the sorted lists that `runs` is made of in linear time.
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

/// Keeps the nearest runs, which hold the buffers that died last, and the longest of the rest.
fn forget(runs: &mut Vec<Span>, limit: usize) {
    let nearest = runs.split_off(runs.len() - limit / 2);
    runs.sort_by_key(|run| Reverse(run.len()));
    runs.truncate(limit - nearest.len());
    runs.sort_unstable();
    runs.extend(nearest);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_graph(seed: u64) -> (usize, Vec<(u32, u32)>, Vec<u64>) {
        let mut random = fastrand::Rng::with_seed(seed);
        let steps = random.u32(1..64);
        let mut ancestors = vec![0u64; steps as usize];
        let mut edges = Vec::new();
        for to in 1..steps {
            for _ in 0..random.u32(0..4) {
                let from = random.u32(0..to);
                edges.push((from, to));
                ancestors[to as usize] |= ancestors[from as usize] | 1 << from;
            }
        }
        (steps as usize, edges, ancestors)
    }

    #[test]
    fn matches_the_closure_and_errs_only_toward_false() {
        for seed in 0..100 {
            let (steps, edges, ancestors) = random_graph(seed);
            let exact = Ancestry::new(steps, &edges).unwrap();
            let forgetful = Ancestry::with_limit(steps, &edges, 2);
            for (later, ancestors) in (0..).zip(ancestors) {
                for earlier in 0..steps as u32 {
                    let truth = ancestors >> earlier & 1 == 1;
                    assert_eq!(exact.precedes(earlier, later), truth);
                    assert!(truth || !forgetful.precedes(earlier, later));
                }
            }
        }
    }

    #[test]
    fn a_horizon_follows_the_last_step_that_is_no_descendant() {
        for seed in 0..100 {
            let (steps, edges, _) = random_graph(seed);
            let ancestry = Ancestry::new(steps, &edges).unwrap();
            let matters: Vec<bool> = (0..steps).map(|step| step % 3 != 0).collect();
            for (step, horizon) in (0..).zip(ancestry.horizons(&matters)) {
                let stranger = (step..steps as u32)
                    .rfind(|&later| matters[later as usize] && !ancestry.precedes(step, later));
                assert_eq!(horizon, stranger.unwrap_or(step) + 1);
            }
        }
    }
}
