//! Spreads items over several arenas, keeping the sum of the arenas small.

use std::cmp::Reverse;
use std::collections::HashMap;

use fastrand::Rng;

use crate::context::Context;
use crate::greedy::{Occupancy, Priority};
use crate::instance::Instance;
use crate::lists::Lists;
use crate::{PackError, Placement, Problem};

/// An item is offered this many arenas from each place where a good one is likely.
const OFFERS: usize = 12;
/// Attempts in shuffled orders end after this many in a row that gain nothing.
const PATIENCE: usize = 200;

/// A place for every item.
#[derive(Clone)]
pub(crate) struct Spread {
    pub placements: Vec<Placement>,
    pub heights: Vec<u64>,
}

impl Spread {
    pub fn total(&self) -> u64 {
        self.heights.iter().sum()
    }
}

/// Tries orders of items until one meets `goal`, or the count of work reaches `until`.
pub(crate) fn spread(
    problem: &Problem,
    instance: &Instance,
    goal: u64,
    until: u64,
    context: &mut Context,
) -> Result<Spread, PackError> {
    let rules = Rules::new(problem, instance);
    let mut order = Priority::Largest.order(instance);
    let mut best = rules.attempt(&order, context, false)?.expect("the first attempt is never interrupted");
    let mut others = [Priority::WeightedDegree, Priority::Area, Priority::Earliest].into_iter();
    let (mut random, mut fruitless) = (Rng::with_seed(0), 0);
    while best.total() > goal && fruitless < PATIENCE.min(4 * order.len()) && context.allows(until) {
        context.report(best.total());
        let next = others.next().map_or_else(
            || promote(&order, &best, instance, &mut random),
            |priority| priority.order(instance),
        );
        let Some(spread) = rules.attempt(&next, context, true)? else { break };
        fruitless = if spread.total() < best.total() { 0 } else { fruitless + 1 };
        if spread.total() <= best.total() {
            (best, order) = (spread, next);
        }
    }
    context.report(best.total());
    tracing::debug!(arenas = best.heights.len(), total = best.total(), "chose arenas");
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

/// A separation, and one of its sets.
type Membership = (usize, usize);

struct Rules<'a> {
    instance: &'a Instance,
    memberships: Lists<Membership>,
    separations: usize,
    /// The largest arena. Arena `n` is modelled as the addresses from `n * (limit + 1)` up.
    limit: u64,
}

impl<'a> Rules<'a> {
    fn new(problem: &Problem, instance: &'a Instance) -> Self {
        let sets = problem.separations.iter().enumerate().flat_map(|(separation, each)| {
            each.sets
                .iter()
                .enumerate()
                .flat_map(move |(set, members)| members.iter().map(move |&item| (item, (separation, set))))
        });
        let bytes: u64 = instance.items.iter().map(|item| item.size + item.alignment - 1).sum();
        let stacked = bytes + instance.items.iter().filter_map(|item| item.pin).max().unwrap_or(0);
        let limit = problem.max_arena_size.map_or(stacked, |limit| limit.min(stacked));
        Self {
            instance,
            memberships: Lists::grouped(instance.len(), sets),
            separations: problem.separations.len(),
            limit,
        }
    }

    /// Puts each item of `order` in the arena that it makes grow least. Those left out of `order`
    /// hold no bytes or are pinned.
    fn attempt(
        &self,
        order: &[u32],
        context: &mut Context,
        may_stop: bool,
    ) -> Result<Option<Spread>, PackError> {
        let Instance { items, spans, .. } = self.instance;
        let spread = Spread { placements: vec![Placement::default(); items.len()], heights: vec![0] };
        let claims =
            Claims { owners: HashMap::new(), latest: HashMap::new(), unclaimed: vec![0; self.separations] };
        let mut attempt = Attempt { rules: self, occupancy: Occupancy::new(self.instance), claims, spread };
        for (item, offset) in items.iter().enumerate().filter_map(|(index, item)| Some((index, item.pin?))) {
            attempt.record(item, Placement { arena: 0, offset });
        }
        let idle = (0..items.len()).filter(|&item| items[item].pin.is_none() && spans[item].is_empty());
        for (count, item) in order.iter().map(|&item| item as usize).chain(idle).enumerate() {
            if may_stop && count % 256 == 0 && context.is_stopped() {
                return Ok(None);
            }
            attempt.place(item)?;
        }
        context.spend(attempt.occupancy.work + 50 * self.memberships.values().len() as u64);
        Ok(Some(attempt.spread))
    }
}

/// Which set of each separation has taken which arena.
struct Claims {
    /// The set that holds an arena, by separation and arena.
    owners: HashMap<(usize, usize), usize>,
    /// The arena that each set took last.
    latest: HashMap<Membership, usize>,
    /// For each separation, the first arena that no set has taken.
    unclaimed: Vec<usize>,
}

impl Claims {
    fn allow(&self, memberships: &[Membership], arena: usize) -> bool {
        memberships
            .iter()
            .all(|&(separation, set)| self.owners.get(&(separation, arena)).is_none_or(|&owner| owner == set))
    }

    fn add(&mut self, (separation, set): Membership, arena: usize) {
        self.owners.insert((separation, arena), set);
        self.latest.insert((separation, set), arena);
        while self.owners.contains_key(&(separation, self.unclaimed[separation])) {
            self.unclaimed[separation] += 1;
        }
    }

    /// The arenas worth trying out of `count`: all of them, unless there are very many.
    fn offers(&self, memberships: &[Membership], count: usize) -> Vec<usize> {
        let unclaimed =
            memberships.iter().map(|&(separation, _)| self.unclaimed[separation]).max().unwrap_or(0);
        let runs = [0, unclaimed, count.saturating_sub(OFFERS)]
            .into_iter()
            .flat_map(|first| first..count.min(first + OFFERS));
        let own =
            memberships.iter().take(OFFERS).filter_map(|membership| self.latest.get(membership).copied());
        let mut offers: Vec<usize> = runs.chain(own).collect();
        offers.sort_unstable();
        offers.dedup();
        offers.retain(|&arena| self.allow(memberships, arena));
        offers
    }
}

struct Attempt<'a> {
    rules: &'a Rules<'a>,
    occupancy: Occupancy<'a>,
    claims: Claims,
    spread: Spread,
}

impl Attempt<'_> {
    fn place(&mut self, item: usize) -> Result<(), PackError> {
        let (limit, size, heights) =
            (self.rules.limit, self.rules.instance.items[item].size, &self.spread.heights);
        let base = |arena: usize| arena as u64 * (limit + 1);
        let mut best = (u64::MAX, Placement { arena: heights.len(), offset: 0 });
        for arena in self.claims.offers(&self.rules.memberships[item], heights.len()) {
            let Some(address) = self.occupancy.lowest(item, base(arena)..base(arena) + limit) else {
                continue;
            };
            let offset = address - base(arena);
            let growth = (offset + size).saturating_sub(heights[arena]);
            if growth < best.0 {
                best = (growth, Placement { arena, offset });
            }
            if growth == 0 {
                break;
            }
        }
        let placement = best.1;
        if base(placement.arena) > 2 * Problem::MAX_BYTES {
            return Err(PackError::TooManyBytes { buffer: item });
        }
        self.occupancy.place(item, base(placement.arena) + placement.offset);
        self.record(item, placement);
        Ok(())
    }

    fn record(&mut self, item: usize, placement: Placement) {
        let Spread { placements, heights } = &mut self.spread;
        heights.resize(heights.len().max(placement.arena + 1), 0);
        heights[placement.arena] =
            heights[placement.arena].max(placement.offset + self.rules.instance.items[item].size);
        placements[item] = placement;
        self.rules.memberships[item]
            .iter()
            .for_each(|&membership| self.claims.add(membership, placement.arena));
    }
}
