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
    let mut schedule = Schedule::new(dag, guide);
    let mut ready: BTreeSet<usize> = (0..guide.len())
        .filter(|&position| schedule.memory.is_ready(guide[position]))
        .collect();
    let mut changed = Vec::new();
    while !ready.is_empty() {
        let mut refused = Vec::new();
        while refused.len() < REFUSALS_PER_WAVE
            && let Some(position) = ready.pop_first()
        {
            if schedule.has_room(position, limit) {
                schedule.run(position, &mut changed);
            } else {
                refused.push(position);
            }
        }
        ready.extend(refused);
        let woken = changed
            .drain(..)
            .filter(|&task| schedule.memory.is_ready(task));
        ready.extend(woken.map(|task| schedule.positions[task as usize]));
    }
    schedule.order
}

struct Schedule<'a> {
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

impl<'a> Schedule<'a> {
    fn new(dag: &'a Dag, guide: &'a [u32]) -> Self {
        let forecast: Vec<Bytes> = profile(dag, guide)
            .iter()
            .map(|usage| usage.during)
            .collect();
        let mut users = vec![Vec::new(); dag.sizes.len()];
        for (position, &task) in guide.iter().enumerate() {
            dag.node(task)
                .touches
                .iter()
                .for_each(|&block| users[block as usize].push(position));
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

    fn has_room(&self, position: usize, limit: Bytes) -> bool {
        let task = self.guide[position];
        self.memory.during(task) <= limit
            && self.forecast.max(0..position) + self.memory.growth(task) <= limit
    }

    fn run(&mut self, position: usize, changed: &mut Vec<u32>) {
        let (task, node) = (self.guide[position], self.dag.node(self.guide[position]));
        self.memory.run(task, changed);
        self.order.push(task);
        self.forecast.add(0..position, node.created);
        self.forecast.add(position..position + 1, NOTHING);
        for &block in &node.touches {
            let users = &mut self.users[block as usize];
            if users.last() == Some(&position) {
                while users
                    .pop_if(|user| self.memory.done[self.guide[*user] as usize])
                    .is_some()
                {}
                let dead_from = users.last().map_or(0, |last| last + 1);
                self.forecast
                    .add(dead_from..position, -self.dag.sizes[block as usize]);
            }
        }
    }
}
