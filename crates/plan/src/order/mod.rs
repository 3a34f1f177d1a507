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
mod task;
#[cfg(test)]
mod tests;
mod window;

use std::cmp::{Reverse, min_by_key};

use dag::{Bytes, Dag};
pub use task::{Block, Task, Tasks};
use window::Window;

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
    minimize_peak(&Dag::new(tasks)).order
}

/// An order with the fewest possible [`waves`]: the source order, if that is one.
pub fn fewest_waves(tasks: &Tasks) -> Vec<u32> {
    let dag = Dag::new(tasks);
    if dag.waves(&dag.source()) == dag.depth() {
        return dag.source();
    }

    // Running every task as early as it can, or as late, both reach the depth.
    let depths = dag.depths();
    let mut early = dag.source();
    early.sort_by_key(|&task| depths[task as usize]);

    let heights = dag.heights();
    let mut late = dag.source();
    late.sort_by_key(|&task| Reverse(heights[task as usize]));

    min_by_key(early, late, |order| memory::peak(&dag, order))
}

/// The peak of [`lowest_peak`] or lower, in as few waves as can be found. Source order wins ties.
pub fn balanced(tasks: &Tasks) -> Vec<u32> {
    let _span = tracing::debug_span!("balanced", tasks = tasks.tasks.len()).entered();
    let dag = Dag::new(tasks);
    let lowest = minimize_peak(&dag);
    let limit = lowest.peak;
    let depth = dag.depth();

    let mut best = lowest.order;
    if dag.waves(&best) > depth {
        let hoisted = hoist::hoist(&dag, &best, limit);
        best = min_by_key(best, hoisted, |order| dag.waves(order));
    }
    if dag.waves(&best) > depth && dag.len() <= Window::MAX_TASKS {
        let whole = Window::whole(&dag);
        if let Some(order) = whole.fewer_waves(limit, dag.waves(&best), &dag.heights()) {
            best = order;
        }
    }
    tracing::debug!(waves = dag.waves(&best), depth, "chose an order");
    best
}

/// An order, with its peak.
struct Rated {
    peak: Bytes,
    order: Vec<u32>,
}

impl Rated {
    fn new(dag: &Dag, order: Vec<u32>) -> Self {
        Self {
            peak: memory::peak(dag, &order),
            order,
        }
    }
}

fn minimize_peak(dag: &Dag) -> Rated {
    let floor = dag.peak_floor();
    let source = Rated::new(dag, dag.source());
    if source.peak <= floor {
        return source;
    }

    let mut best = Rated::new(dag, refine::refine(dag, dag.source(), floor));
    if best.peak > floor {
        // Refining makes only short moves, so a start far from the source order may end lower.
        let starts = greedy::orders(dag).into_iter();
        let start = starts
            .min_by_key(|order| memory::peak(dag, order))
            .expect("there are several rules");
        let other = Rated::new(dag, refine::refine(dag, start, floor));
        best = min_by_key(best, other, |rated| rated.peak);
    }
    tracing::debug!(
        source_peak = source.peak,
        peak = best.peak,
        floor,
        "lowered the peak"
    );
    min_by_key(source, best, |rated| rated.peak)
}
