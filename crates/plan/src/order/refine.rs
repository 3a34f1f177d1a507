//! Lowers a peak by reordering the tasks around it, again and again.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::dag::{Bytes, Dag, positions};
use super::memory::{Usage, profile};
use super::window::Window;

/// The windows tried around a peak: how many tasks before it, and how many in all.
const WINDOWS: [(usize, usize); 4] = [
    (16, 32),
    (64, Window::MAX_TASKS),
    (16, Window::MAX_TASKS),
    (112, Window::MAX_TASKS),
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
    let positions = positions(&order);
    let deaths = dag.users.iter().map(|users| {
        users
            .iter()
            .map(|&user| positions[user as usize])
            .max()
            .unwrap_or(0)
    });
    let states = 4 * WINDOW_STATES + STATES_PER_TASK * dag.len();
    let mut refiner = Refiner {
        dag,
        deaths: deaths.collect(),
        order,
        usage,
        floor,
        states,
    };
    while let Some((peak, position)) = peaks.pop() {
        if refiner.usage[position].during != peak {
            continue;
        }
        let mut ranges = Vec::from(WINDOWS.map(|(before, length)| {
            let start = position
                .saturating_sub(before)
                .min(dag.len().saturating_sub(length));
            start..dag.len().min(start + length)
        }));
        ranges.dedup();
        let Some(changed) = ranges
            .into_iter()
            .find(|range| refiner.lower(range.clone(), peak))
        else {
            break;
        };
        peaks.extend(changed.map(|position| (refiner.usage[position].during, position)));
    }
    refiner.order
}

struct Refiner<'a> {
    dag: &'a Dag,
    order: Vec<u32>,
    usage: Vec<Usage>,
    /// For each block, the position of its last user.
    deaths: Vec<usize>,
    floor: Bytes,
    states: usize,
}

impl Refiner<'_> {
    /// Tries to bring all of `range` under `peak`.
    fn lower(&mut self, range: Range<usize>, peak: Bytes) -> bool {
        if peak <= self.floor || self.states == 0 {
            return false;
        }
        let tasks = self.order[range.clone()].to_vec();
        let window = Window::new(self.dag, &tasks, self.usage[range.start].before, |block| {
            self.deaths[block as usize] < range.end
        });
        let allowed = if self.dag.len() <= WINDOWS[0].1 {
            SMALL_GRAPH_STATES
        } else {
            WINDOW_STATES
        };
        let mut unspent = allowed;
        let steps = window.lower_peak(peak, self.floor, &mut unspent);
        let links: usize = tasks
            .iter()
            .map(|&task| self.dag.node(task))
            .map(|node| node.touches.len() + node.children.len())
            .sum();
        self.states = self.states.saturating_sub(allowed - unspent + links / 4);
        let Some(steps) = steps else { return false };
        self.usage[range.clone()].copy_from_slice(&window.profile(&steps));
        for (position, step) in range.clone().zip(steps) {
            self.order[position] = tasks[step];
            for &block in &self.dag.node(tasks[step]).touches {
                if self.deaths[block as usize] < range.end {
                    self.deaths[block as usize] = position;
                }
            }
        }
        true
    }
}
