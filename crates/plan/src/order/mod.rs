//! Chooses the order of commands: for few bytes alive at once, for few waves, or for both.
//!
//! This module sees only [`Tasks`] and the sizes of their blocks. Every function returns task
//! indices in a topological order, and takes about linear time.
//!
//! # Panics
//!
//! The functions here panic if an index is out of range, or if a task comes before one that it
//! depends on.

mod dag;
mod greedy;
mod hoist;
mod memory;
mod range_max;
mod refine;
#[cfg(test)]
mod tests;
mod window;

use dag::{Bytes, Dag};
use window::Window;

/// Bytes that live from the task that writes them to the last that reads them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// Its length in bytes.
    pub size: u64,
    /// Whether it lives to the end, and is never overwritten.
    pub pinned: bool,
}

/// One command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// Tasks that must come earlier. The writers of what it reads are implied.
    pub after: Vec<u32>,
    /// Blocks that it reads.
    pub reads: Vec<u32>,
    /// Blocks that it creates, scratch included.
    pub writes: Vec<u32>,
    /// Blocks among `reads` whose bytes `writes[0]` may take, if this task is their last reader.
    pub overwrites: Vec<u32>,
}

/// Commands in source order, which is topological, and the blocks that they touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tasks {
    /// The commands.
    pub tasks: Vec<Task>,
    /// The blocks. One that is read or pinned but never written is alive from the start.
    pub blocks: Vec<Block>,
}

/// The most bytes alive at once in `order`.
pub fn peak(tasks: &Tasks, order: &[u32]) -> u64 {
    u64::try_from(memory::peak(&Dag::new(tasks), order)).unwrap_or(u64::MAX)
}

/// The number of waves in `order`. A wave starts at each task that depends on the current one.
pub fn waves(tasks: &Tasks, order: &[u32]) -> usize {
    Dag::new(tasks).waves(order)
}

/// An order with a low [`peak`]: the source order, unless one with a lower peak is found.
///
/// It is the lowest possible up to 15 tasks, and usually well beyond.
pub fn lowest_peak(tasks: &Tasks) -> Vec<u32> {
    let _span = tracing::debug_span!("lowest_peak", tasks = tasks.tasks.len()).entered();
    minimize_peak(&Dag::new(tasks)).1
}

/// An order with the fewest possible [`waves`]: the source order, if that is one.
pub fn fewest_waves(tasks: &Tasks) -> Vec<u32> {
    let dag = Dag::new(tasks);
    if dag.waves(&dag.source()) == dag.depth() {
        return dag.source();
    }
    let (mut early, mut late) = (dag.source(), dag.source());
    let (depths, heights) = (dag.depths(), dag.heights());
    early.sort_by_key(|&task| depths[task as usize]);
    late.sort_by_key(|&task| std::cmp::Reverse(heights[task as usize]));
    std::cmp::min_by_key(early, late, |order| memory::peak(&dag, order))
}

/// The peak of [`lowest_peak`] or lower, in as few waves as can be found. Source order wins ties.
pub fn balanced(tasks: &Tasks) -> Vec<u32> {
    let _span = tracing::debug_span!("balanced", tasks = tasks.tasks.len()).entered();
    let dag = Dag::new(tasks);
    let (limit, mut best) = minimize_peak(&dag);
    let depth = dag.depth();
    if dag.waves(&best) > depth {
        let hoisted = hoist::hoist(&dag, &best, limit);
        best = std::cmp::min_by_key(best, hoisted, |order| dag.waves(order));
    }
    if dag.waves(&best) > depth && dag.len() <= Window::MAX_TASKS {
        best = Window::whole(&dag)
            .fewer_waves(limit, dag.waves(&best), &dag.heights())
            .unwrap_or(best);
    }
    tracing::debug!(waves = dag.waves(&best), depth, "chose an order");
    best
}

fn minimize_peak(dag: &Dag) -> (Bytes, Vec<u32>) {
    let floor = dag.peak_floor();
    let rated = |order: Vec<u32>| (memory::peak(dag, &order), order);
    let mut best = rated(dag.source());
    let source_peak = best.0;
    if best.0 > floor {
        best = rated(refine::refine(dag, best.1, floor));
    }
    if best.0 > floor {
        let fresh = greedy::orders(dag)
            .into_iter()
            .min_by_key(|order| memory::peak(dag, order));
        let fresh = rated(refine::refine(dag, fresh.unwrap_or_default(), floor));
        best = std::cmp::min_by_key(best, fresh, |rated| rated.0);
    }
    tracing::debug!(source_peak, peak = best.0, floor, "lowered the peak");
    if best.0 < source_peak {
        best
    } else {
        (source_peak, dag.source())
    }
}
