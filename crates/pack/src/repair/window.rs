//! Searches the items around one moment as a small problem, in which all others are pinned.

use fastrand::Rng;

use super::Moves;
use super::index::TimeIndex;
use crate::context::Context;
use crate::instance::{Instance, Span};
use crate::search::{Aim, Model, Search};

/// A window is left after this many times its model's cost without progress.
const PATIENCE: u64 = 32;
/// Smaller windows are given as long as one of this cost.
const LEAST_COST: u64 = 4_000;
/// The work of copying one item into a window.
const WORK_PER_MEMBER: u64 = 100;

pub(super) struct Window {
    /// The items that may move, sorted.
    free: Vec<u32>,
    /// Those, and all that they may conflict with, sorted.
    members: Vec<u32>,
    seed: u64,
}

impl Window {
    /// Frees `highest`, and the `count` movable items that live closest to some moment of its life.
    pub fn new(
        instance: &Instance,
        index: &TimeIndex,
        highest: u32,
        count: usize,
        random: &mut Rng,
    ) -> Self {
        let hull = instance.hull(highest as usize);
        let moment = random.u32(hull.start..hull.end);
        let middle = index.started_before(moment + 1).len();
        let near =
            &index.by_start[middle.saturating_sub(count)..index.by_start.len().min(middle + count)];
        let mut near: Vec<_> = near
            .iter()
            .filter(|&&(_, item)| instance.items[item as usize].pin.is_none() && item != highest)
            .collect();
        near.sort_by_key(|(hull, _)| {
            hull.start
                .abs_diff(moment)
                .max(moment.abs_diff(hull.end - 1))
        });
        near.truncate(count);
        let mut free: Vec<u32> = near
            .iter()
            .map(|&&(_, item)| item)
            .chain([highest])
            .collect();
        free.sort_unstable();
        let mut members: Vec<u32> = match &instance.conflicts {
            Some(conflicts) => free
                .iter()
                .flat_map(|&item| &conflicts[item as usize])
                .chain(&free)
                .copied()
                .collect(),
            None => index
                .overlapping(near.iter().map(|near| near.0).fold(hull, Span::hull))
                .map(|(_, item)| item)
                .collect(),
        };
        members.sort_unstable();
        members.dedup();
        Self {
            free,
            members,
            seed: random.u32(..).into(),
        }
    }

    /// Tries to lower the highest of the free items, toward `goal`.
    pub fn lower(
        &self,
        instance: &Instance,
        offsets: &[u64],
        goal: u64,
        until: u64,
        context: &mut Context,
    ) -> Option<Moves> {
        let (mut window, mut local) = excerpt(instance, &self.members, offsets, context);
        for ((item, member), &offset) in window.items.iter_mut().zip(&self.members).zip(&local) {
            item.pin = self.free.binary_search(member).is_err().then_some(offset);
        }
        let (before, after, _) = self.search(&window, &mut local, goal, until, context)?;
        let moved = |&(item, offset): &(u32, u64)| offsets[item as usize] != offset;
        (after < before).then(|| {
            self.members
                .iter()
                .copied()
                .zip(local)
                .filter(moved)
                .collect()
        })
    }

    /// Tries to prove that the free items need more than `goal` even by themselves, and how much.
    pub fn floor(
        &self,
        instance: &Instance,
        offsets: &[u64],
        goal: u64,
        until: u64,
        context: &mut Context,
    ) -> Option<u64> {
        let (window, mut local) = excerpt(instance, &self.free, offsets, context);
        let (_, _, floor) = self.search(&window, &mut local, goal, until, context)?;
        (floor > goal).then_some(floor)
    }

    /// Returns the height before, the height after, and `goal` or a floor above it.
    fn search(
        &self,
        window: &Instance,
        offsets: &mut [u64],
        goal: u64,
        until: u64,
        context: &mut Context,
    ) -> Option<(u64, u64, u64)> {
        let cost = Model::cost(window);
        if cost > Model::MAX_COST || context.after(cost) > until || context.is_stopped() {
            return None;
        }
        context.spend(cost);
        let model = Model::new(window);
        let mut search = Search::new(&model, self.seed);
        let (before, mut aim) = (
            model.height(offsets),
            Aim {
                floor: goal,
                capacity: None,
            },
        );
        let patience = PATIENCE * cost.max(LEAST_COST);
        let (mut height, mut give_up) = (before, until.min(context.after(patience)));
        while !aim.is_settled(height) && context.allows(give_up) {
            let lower = search.round(offsets, &mut aim, give_up, context);
            if std::mem::replace(&mut height, lower) > lower {
                give_up = give_up.max(until.min(context.after(patience / 4)));
            }
        }
        Some((before, height, aim.floor))
    }
}

/// The instance of just `members`, and their offsets.
fn excerpt(
    instance: &Instance,
    members: &[u32],
    offsets: &[u64],
    context: &mut Context,
) -> (Instance, Vec<u64>) {
    let conflicts = |item: u32| {
        instance
            .conflicts
            .as_ref()
            .map_or(0, |lists| lists[item as usize].len() as u64)
    };
    context.spend(
        members
            .iter()
            .map(|&item| WORK_PER_MEMBER + 4 * conflicts(item))
            .sum(),
    );
    (
        instance.subset(members),
        members.iter().map(|&item| offsets[item as usize]).collect(),
    )
}
