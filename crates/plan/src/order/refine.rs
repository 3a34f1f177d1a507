//! Lowers a peak by reordering the tasks around it, again and again.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::dag::{Bytes, Dag};
use super::memory::{Usage, profile};
use super::window::Window;

/// Where a window lies around a peak.
struct Extent {
    /// The tasks in it that precede the peak.
    before: usize,
    length: usize,
}

const SMALL_WINDOW: usize = 32;
/// The windows to try, cheapest first.
const WINDOWS: [Extent; 4] = [
    Extent {
        before: 16,
        length: SMALL_WINDOW,
    },
    Extent {
        before: 64,
        length: Window::MAX_TASKS,
    },
    Extent {
        before: 16,
        length: Window::MAX_TASKS,
    },
    Extent {
        before: 112,
        length: Window::MAX_TASKS,
    },
];
/// The most states for one window.
const WINDOW_STATES: usize = 1_500;
/// Likewise for a graph that fits the first window: enough to visit every set of 15 tasks.
const SMALL_GRAPH_STATES: usize = 40_000;
/// The states for a whole order grow by this much with each task.
const STATES_PER_TASK: usize = 12;

/// Returns an order whose peak is no higher than that of `order`.
pub(super) fn refine(dag: &Dag, order: Vec<u32>, floor: Bytes) -> Vec<u32> {
    let usage = profile(dag, &order);
    let mut peaks: BinaryHeap<(Bytes, usize)> =
        usage.iter().map(|usage| usage.during).zip(0..).collect();
    let mut refiner = Refiner {
        dag,
        deaths: deaths(dag, &order),
        order,
        usage,
        floor,
        states: 4 * WINDOW_STATES + STATES_PER_TASK * dag.len(),
    };

    while let Some((peak, position)) = peaks.pop() {
        // The entry is stale: a window has been reordered over it.
        if refiner.usage[position].during != peak {
            continue;
        }
        // If the highest peak stays, lowering the others gains nothing.
        let Some(changed) = refiner.lower_around(position, peak) else {
            break;
        };
        for position in changed {
            peaks.push((refiner.usage[position].during, position));
        }
    }
    refiner.order
}

/// Finds [`Refiner::deaths`].
fn deaths(dag: &Dag, order: &[u32]) -> Vec<usize> {
    let mut deaths = vec![0; dag.sizes.len()];
    for (position, &task) in order.iter().enumerate() {
        for &block in &dag.node(task).touches {
            deaths[block as usize] = position;
        }
    }
    deaths
}

struct Refiner<'a> {
    dag: &'a Dag,
    order: Vec<u32>,
    /// By position.
    usage: Vec<Usage>,
    /// For each block, the position of its last user.
    deaths: Vec<usize>,
    /// No order has a lower peak.
    floor: Bytes,
    /// The search states that may still be visited.
    states: usize,
}

impl Refiner<'_> {
    /// Tries each window around `position`, and returns the first that it brings under `peak`.
    fn lower_around(&mut self, position: usize, peak: Bytes) -> Option<Range<usize>> {
        let count = self.dag.len();
        let mut previous = 0..0;
        for Extent { before, length } in WINDOWS {
            let start = position
                .saturating_sub(before)
                .min(count.saturating_sub(length));
            let range = start..count.min(start + length);
            // In a small graph, or near either end, the windows coincide.
            if range != previous && self.lower(range.clone(), peak) {
                return Some(range);
            }
            previous = range;
        }
        None
    }

    /// Tries to bring all of `range` under `peak`.
    fn lower(&mut self, range: Range<usize>, peak: Bytes) -> bool {
        if peak <= self.floor || self.states == 0 {
            return false;
        }
        let tasks = self.order[range.clone()].to_vec();
        let dies_within = |block: u32| self.deaths[block as usize] < range.end;
        let window = Window::new(
            self.dag,
            &tasks,
            self.usage[range.start].before,
            dies_within,
        );

        let allowed = if self.dag.len() <= SMALL_WINDOW {
            SMALL_GRAPH_STATES
        } else {
            WINDOW_STATES
        };
        let mut unspent = allowed;
        let found = window.lower_peak(peak, self.floor, &mut unspent);

        // Building the window is charged too, or tasks with very many links would make it quadratic.
        let nodes = tasks.iter().map(|&task| self.dag.node(task));
        let links: usize = nodes
            .map(|node| node.touches.len() + node.children.len())
            .sum();
        self.states = self.states.saturating_sub(allowed - unspent + links / 4);

        let Some(members) = found else {
            return false;
        };
        self.usage[range.clone()].copy_from_slice(&window.profile(&members));
        for (position, member) in range.clone().zip(members) {
            self.order[position] = tasks[member];
            for &block in &self.dag.node(tasks[member]).touches {
                if self.deaths[block as usize] < range.end {
                    self.deaths[block as usize] = position;
                }
            }
        }
        true
    }
}
