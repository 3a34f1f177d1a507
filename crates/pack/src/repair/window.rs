//! Searches the items around one moment as a small problem, in which all others are pinned.

use fastrand::Rng;

use super::Moves;
use super::index::TimeIndex;
use crate::context::Context;
use crate::instance::{Instance, Span};
use crate::search::{Aim, Model, Search};

/// A window is left after this many times its model's cost without progress.
const PATIENCE: u64 = 32;
/// The work of copying one item into a window.
const WORK_PER_MEMBER: u64 = 100;

pub(super) struct Window {
    /// The items that may move, sorted.
    free: Vec<u32>,
    /// Those, and all that they may conflict with, sorted.
    members: Vec<u32>,
}

impl Window {
    /// Frees `highest`, and the `count` movable items that live closest to some moment of its life.
    pub fn new(instance: &Instance, index: &TimeIndex, highest: u32, count: usize, random: &mut Rng) -> Self {
        let hull = instance.hull(highest as usize);
        let moment = random.u32(hull.start..hull.end);
        let middle = index.started_before(moment + 1).len();
        let near = &index.by_start[middle.saturating_sub(count)..index.by_start.len().min(middle + count)];
        let mut near: Vec<_> = near
            .iter()
            .filter(|&&(_, item)| instance.items[item as usize].pin.is_none() && item != highest)
            .collect();
        near.sort_by_key(|(hull, _)| hull.start.abs_diff(moment).max(moment.abs_diff(hull.end - 1)));
        near.truncate(count);
        let mut free: Vec<u32> = near.iter().map(|&&(_, item)| item).chain([highest]).collect();
        free.sort_unstable();
        let mut members: Vec<u32> = match &instance.conflicts {
            Some(conflicts) => {
                free.iter().flat_map(|&item| &conflicts[item as usize]).chain(&free).copied().collect()
            }
            None => index
                .overlapping(near.iter().map(|near| near.0).fold(hull, Span::hull))
                .map(|(_, item)| item)
                .collect(),
        };
        members.sort_unstable();
        members.dedup();
        Self { free, members }
    }

    /// Tries to lower the highest of the free items, toward `goal`.
    pub fn lower(
        &self,
        instance: &Instance,
        offsets: &[u64],
        goal: u64,
        seed: u64,
        until: u64,
        context: &mut Context,
    ) -> Option<Moves> {
        let mut local: Vec<u64> = self.members.iter().map(|&item| offsets[item as usize]).collect();
        let mut window = instance.subset(&self.members);
        for ((item, member), &offset) in window.items.iter_mut().zip(&self.members).zip(&local) {
            item.pin = self.free.binary_search(member).is_err().then_some(offset);
        }
        let listed = instance
            .conflicts
            .iter()
            .flat_map(|conflicts| self.members.iter().map(|&item| 4 * conflicts[item as usize].len() as u64));
        context.spend(WORK_PER_MEMBER * self.members.len() as u64 + listed.sum::<u64>());
        let cost = Model::cost(&window);
        if cost > Model::MAX_COST || context.after(cost) > until {
            return None;
        }
        context.spend(cost);
        let model = Model::new(&window);
        let mut search = Search::new(&model, seed);
        let (before, mut aim) = (model.height(&local), Aim { floor: goal, capacity: None });
        let (mut height, mut give_up) = (before, until.min(context.after(PATIENCE * cost)));
        while !aim.is_settled(height) && context.allows(give_up) {
            let lower = search.round(&mut local, &mut aim, give_up, context);
            if std::mem::replace(&mut height, lower) > lower {
                give_up = give_up.max(until.min(context.after(PATIENCE * cost / 4)));
            }
        }
        let moved = |&(item, offset): &(u32, u64)| offsets[item as usize] != offset;
        (height < before).then(|| self.members.iter().copied().zip(local).filter(moved).collect())
    }
}
