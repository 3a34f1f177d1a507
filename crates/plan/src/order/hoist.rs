//! Fills each wave with later tasks for which there is room.
//!
//! A guide order that keeps the limit is known. A task moves up only if the rest of the guide
//! still keeps the limit afterwards, so the schedule can never get stuck.

use std::collections::BTreeSet;

use super::dag::{Bytes, Dag, positions};
use super::memory::{Memory, profile};
use super::range_max::{NOTHING, RangeMax};

/// A wave closes once this many tasks found no room, which keeps wide graphs linear.
const REFUSALS_PER_WAVE: usize = 8;

/// Reorders `guide` for fewer waves, within `limit` bytes, which `guide` must keep.
pub(super) fn hoist(dag: &Dag, guide: &[u32], limit: Bytes) -> Vec<u32> {
    let mut hoister = Hoister::new(dag, guide);
    let mut ready: BTreeSet<usize> = (0..guide.len())
        .filter(|&position| hoister.memory.is_ready(guide[position]))
        .collect();
    let mut changed = Vec::new();
    while !ready.is_empty() {
        let mut refused = Vec::new();
        while refused.len() < REFUSALS_PER_WAVE
            && let Some(position) = ready.pop_first()
        {
            if hoister.has_room(position, limit) {
                hoister.run(position, &mut changed);
            } else {
                refused.push(position);
            }
        }

        // What this wave woke depends on it, so it can join only the next.
        ready.extend(refused);
        for task in changed.drain(..) {
            if hoister.memory.is_ready(task) {
                ready.insert(hoister.positions[task as usize]);
            }
        }
    }
    hoister.order
}

/// An order under construction. Tasks are named by their positions in the guide.
struct Hoister<'a> {
    dag: &'a Dag,
    guide: &'a [u32],
    positions: Vec<usize>,
    memory: Memory<'a>,
    /// At least the bytes alive during each remaining task, if they follow the guide from here.
    forecast: RangeMax,
    /// For each block, the positions of its users in order, up to the last that has not run.
    users: Vec<Vec<usize>>,
    order: Vec<u32>,
}

impl<'a> Hoister<'a> {
    fn new(dag: &'a Dag, guide: &'a [u32]) -> Self {
        let forecast: Vec<Bytes> = profile(dag, guide)
            .iter()
            .map(|usage| usage.during)
            .collect();
        let mut users = vec![Vec::new(); dag.sizes.len()];
        for (position, &task) in guide.iter().enumerate() {
            for &block in &dag.node(task).touches {
                users[block as usize].push(position);
            }
        }
        Self {
            dag,
            guide,
            positions: positions(guide),
            memory: Memory::new(dag),
            forecast: RangeMax::new(&forecast),
            users,
            order: Vec::new(),
        }
    }

    /// Whether a task fits now, and what it leaves alive fits beside each task that it overtakes.
    fn has_room(&self, position: usize, limit: Bytes) -> bool {
        let task = self.guide[position];
        self.memory.during(task) <= limit
            && self.forecast.max(0..position) + self.memory.growth(task) <= limit
    }

    fn run(&mut self, position: usize, changed: &mut Vec<u32>) {
        let task = self.guide[position];
        let node = self.dag.node(task);
        self.memory.run(task, changed);
        self.order.push(task);

        // What it creates is now alive during the tasks that it overtook.
        self.forecast.add(0..position, node.created);
        self.forecast.add(position..position + 1, NOTHING);

        // A block that it was the last to use now dies with the last user that is left.
        for &block in &node.touches {
            let users = &mut self.users[block as usize];
            if users.last() != Some(&position) {
                continue;
            }
            while let Some(&last) = users.last()
                && self.memory.done[self.guide[last] as usize]
            {
                users.pop();
            }
            let dead_from = users.last().map_or(0, |last| last + 1);
            let size = self.dag.sizes[block as usize];
            self.forecast.add(dead_from..position, -size);
        }
    }
}
