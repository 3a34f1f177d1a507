//! Decides how many arenas there are and what goes in each, keeping their sum small.

mod assign;
mod rules;

pub(crate) use rules::{Membership, Rules, Spread, memberships};

use std::cmp::Reverse;

use fastrand::Rng;

use crate::context::Context;
use crate::greedy::Priority;
use crate::instance::Instance;
use crate::lists::Lists;
use crate::minimize::minimize;
use crate::{Effort, PackError};
use assign::{Deadline, Recipe, assign};

/// Assignments in varied orders end after this many in a row that gain nothing.
const PATIENCE: usize = 200;
/// The most effort for each of several arenas, lest the first take all of an unlimited effort.
const MAX_EFFORT_PER_ARENA: u64 = 10 * Effort::DEFAULT.0;

/// Returns the best placements found, and a total that none are below.
pub(crate) fn arrange(
    rules: &Rules,
    capacity: Option<u64>,
    effort: Effort,
    context: &mut Context,
) -> Result<(Spread, u64), PackError> {
    let until = context.after(effort.0);
    let peak = rules.instance.peak();
    let limit = rules.max_arena_size.unwrap_or(u64::MAX);
    if rules.memberships.is_none() && peak <= limit {
        let is_limited = rules.max_arena_size.is_some();
        // Some effort is kept for the case that one arena will not do.
        let effort = if is_limited {
            Effort(MAX_EFFORT_PER_ARENA.min(effort.0 / 2))
        } else {
            effort
        };
        context.ceiling = limit;
        let (layout, floor) = minimize(
            rules.instance,
            capacity.map(|capacity| capacity.min(limit)),
            effort,
            context,
        );
        context.ceiling = u64::MAX;
        if layout.height <= limit {
            // Several arenas could add up to less than the lowest single one.
            return Ok((layout.into(), if is_limited { peak } else { floor }));
        }
    }
    let goal = peak.max(capacity.unwrap_or(0));
    let mut spread = choose_arenas(rules, goal, context.work().midpoint(until), context)?;
    tighten(rules.instance, &mut spread, goal, until, context);
    Ok((spread, peak))
}

/// Tries orders of items until one meets `goal`, or the count of work reaches `until`.
fn choose_arenas(
    rules: &Rules,
    goal: u64,
    until: u64,
    context: &mut Context,
) -> Result<Spread, PackError> {
    let instance = rules.instance;
    let mut recipe = Recipe {
        order: Priority::Largest.order(instance),
        opens_freely: false,
    };
    let mut best = assign(rules, &recipe, context, Deadline::Ignored)?
        .expect("the first assignment is never interrupted");
    let is_separated = rules.memberships.is_some();
    let mut others = [
        Priority::Largest,
        Priority::WeightedDegree,
        Priority::Area,
        Priority::Earliest,
    ]
    .into_iter()
    .skip(usize::from(!is_separated));
    let mut random = Rng::with_seed(0);
    let mut tried = 0;
    let mut fruitless = 0;
    // The first alternative can be several times smaller, so it is tried at any effort.
    while best.total() > goal
        && fruitless < PATIENCE.min(4 * instance.len())
        && (tried == 0 || context.allows(until))
    {
        context.report(best.total());
        let order = match others.next() {
            Some(priority) => priority.order(instance),
            None => promote(&recipe.order, &best, instance, &mut random),
        };
        // Under separations, every eighth try opens arenas the other way than the best so far.
        let next = Recipe {
            order,
            opens_freely: is_separated && recipe.opens_freely != (tried % 8 == 0),
        };
        let Some(spread) = assign(rules, &next, context, Deadline::Heeded)? else {
            break;
        };

        tried += 1;
        if spread.total() < best.total() {
            fruitless = 0;
        } else {
            fruitless += 1;
        }
        if (spread.total(), spread.heights.len()) <= (best.total(), best.heights.len()) {
            best = spread;
            recipe = next;
        }
    }
    context.report(best.total());
    tracing::debug!(
        arenas = best.heights.len(),
        total = best.total(),
        "chose arenas"
    );
    Ok(best)
}

/// Moves to an earlier turn the items that set the height of one arena, and a few at random.
fn promote(order: &[u32], spread: &Spread, instance: &Instance, random: &mut Rng) -> Vec<u32> {
    let arena = random.u32(0..spread.heights.len() as u32) as usize;
    let mut turns: Vec<(u32, Reverse<u32>, u32)> = Vec::with_capacity(order.len());
    let luck = random.u32(0..=order.len() as u32);
    for (turn, &item) in (0..).zip(order) {
        let placement = spread.placements[item as usize];
        let is_highest = placement.arena == arena
            && placement.offset + instance.items[item as usize].size == spread.heights[arena];
        let is_drawn = random.u32(0..order.len() as u32) < 2;
        let new_turn = if is_highest || is_drawn {
            (u64::from(turn) * u64::from(luck) / order.len() as u64) as u32
        } else {
            turn
        };
        turns.push((new_turn, Reverse(turn), item));
    }
    turns.sort_unstable();
    turns.into_iter().map(|(_, _, item)| item).collect()
}

/// Packs each arena again by itself, with an even share of the effort that is left.
fn tighten(instance: &Instance, spread: &mut Spread, goal: u64, until: u64, context: &mut Context) {
    let count = spread.heights.len();
    let mut total = spread.total();
    let members = Lists::grouped(
        count,
        spread
            .placements
            .iter()
            .map(|placement| placement.arena)
            .zip(0..),
    );
    for arena in 0..count {
        if total <= goal || context.is_stopped() {
            break;
        }
        let alone = instance.subset(&members[arena]);
        if alone.peak() == spread.heights[arena] {
            continue;
        }
        let share = until.saturating_sub(context.work()) / (count - arena) as u64;
        context.elsewhere = total - spread.heights[arena];
        let (layout, _) = minimize(
            &alone,
            None,
            Effort(share.min(MAX_EFFORT_PER_ARENA)),
            context,
        );
        if layout.height < spread.heights[arena] {
            spread.heights[arena] = layout.height;
            total = context.elsewhere + layout.height;
            for (&item, offset) in members[arena].iter().zip(layout.offsets) {
                spread.placements[item as usize].offset = offset;
            }
        }
    }
}
