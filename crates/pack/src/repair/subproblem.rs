//! Searches the items around one moment as a small problem, in which all others are pinned.

use fastrand::Rng;

use super::attempt::Moves;
use super::index::TimeIndex;
use crate::context::Context;
use crate::instance::{Instance, Span};
use crate::item::Item;
use crate::search::{Aim, Model, Search};

/// A subproblem is left after this many times its model's cost without progress.
const PATIENCE: u64 = 32;
/// Smaller subproblems are given as long as one of this cost.
const LEAST_COST: u64 = 4_000;
/// The work of copying one item into a subproblem.
const WORK_PER_MEMBER: u64 = 100;

/// What a search of a subproblem achieved.
struct Outcome {
    is_lower: bool,
    /// The goal, or a height above it that the searched items are proved to need.
    floor: u64,
}

pub(super) struct Subproblem {
    /// The items that may move, sorted.
    free: Vec<u32>,
    /// Those, and all that they may conflict with, sorted.
    members: Vec<u32>,
    seed: u64,
}

impl Subproblem {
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
        let mut near = nearest(instance, index, moment, highest, count);
        near.push((hull, highest));

        let mut free: Vec<u32> = near.iter().map(|&(_, item)| item).collect();
        free.sort_unstable();

        let mut members = Vec::new();
        if let Some(conflicts) = &instance.conflicts {
            for &item in &free {
                members.push(item);
                members.extend(&conflicts[item as usize]);
            }
        } else {
            let span = near.iter().map(|&(hull, _)| hull).fold(hull, Span::hull);
            members.extend(index.overlapping(span).map(|(_, item)| item));
        }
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
        let (mut subproblem, mut local) = excerpt(instance, &self.members, offsets, context);
        for ((item, member), &offset) in subproblem.items.iter_mut().zip(&self.members).zip(&local)
        {
            let is_free = self.free.binary_search(member).is_ok();
            let pin = if is_free { None } else { Some(offset) };
            *item = Item::new(item.size, item.alignment, pin);
        }
        if !self
            .search(&subproblem, &mut local, goal, until, context)?
            .is_lower
        {
            return None;
        }
        let mut moves: Moves = self.members.iter().copied().zip(local).collect();
        moves.retain(|&(item, offset)| offsets[item as usize] != offset);
        Some(moves)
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
        let (subproblem, mut local) = excerpt(instance, &self.free, offsets, context);
        let floor = self
            .search(&subproblem, &mut local, goal, until, context)?
            .floor;
        (floor > goal).then_some(floor)
    }

    /// Gives up at once, with `None`, if the model would cost more work than is left.
    fn search(
        &self,
        subproblem: &Instance,
        offsets: &mut [u64],
        goal: u64,
        until: u64,
        context: &mut Context,
    ) -> Option<Outcome> {
        let cost = Model::cost(subproblem);
        if cost > Model::MAX_COST || context.after(cost) > until || context.is_stopped() {
            return None;
        }
        context.spend(cost);
        let model = Model::new(subproblem);
        let mut search = Search::new(&model, self.seed);
        let before = model.height(offsets);
        let mut aim = Aim {
            floor: goal,
            capacity: None,
        };
        let patience = PATIENCE * cost.max(LEAST_COST);

        let mut height = before;
        let mut give_up = until.min(context.after(patience));
        while !aim.is_settled(height) && context.allows(give_up) {
            let new_height = search.round(offsets, &mut aim, give_up, context);
            if new_height < height {
                give_up = give_up.max(until.min(context.after(patience / 4)));
            }
            height = new_height;
        }
        Some(Outcome {
            is_lower: height < before,
            floor: aim.floor,
        })
    }
}

/// Up to `count` movable items other than `except`, with their hulls, that live closest to `moment`.
fn nearest(
    instance: &Instance,
    index: &TimeIndex,
    moment: u32,
    except: u32,
    count: usize,
) -> Vec<(Span, u32)> {
    let middle = index.started_before(moment + 1).len();
    let first = middle.saturating_sub(count);
    let end = index.by_start.len().min(middle + count);
    let mut near = index.by_start[first..end].to_vec();
    near.retain(|&(_, item)| instance.items[item as usize].pin().is_none() && item != except);
    near.sort_by_key(|(hull, _)| {
        moment
            .abs_diff(hull.start)
            .max(moment.abs_diff(hull.end - 1))
    });
    near.truncate(count);
    near
}

/// The instance of just `members`, and their offsets.
fn excerpt(
    instance: &Instance,
    members: &[u32],
    offsets: &[u64],
    context: &mut Context,
) -> (Instance, Vec<u64>) {
    let mut work = WORK_PER_MEMBER * members.len() as u64;
    if let Some(conflicts) = &instance.conflicts {
        for &item in members {
            work += 4 * conflicts[item as usize].len() as u64;
        }
    }
    context.spend(work);

    (
        instance.subset(members),
        members.iter().map(|&item| offsets[item as usize]).collect(),
    )
}
