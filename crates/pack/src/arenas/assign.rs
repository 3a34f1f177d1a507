//! First fit over several arenas: each item goes to the one that it makes grow least.

use std::collections::HashMap;

use fastrand::Rng;

use super::rules::{Membership, Rules, Spread};
use crate::context::Context;
use crate::greedy::Occupancy;
use crate::instance::Instance;
use crate::{PackError, Placement, Problem};

/// An item is offered this many arenas from each place where a good one is likely.
const OFFERS: usize = 8;
/// The work of looking up and recording one membership.
const WORK_PER_MEMBERSHIP: u64 = 100;

/// One way to assign items.
pub(super) struct Recipe {
    pub order: Vec<u32>,
    /// Whether to open an arena rather than grow one by the item's whole size. That costs the same
    /// now, and keeps parallel branches from entangling their arenas.
    pub opens_freely: bool,
}

/// Whether an assignment gives up when time is up. The first may not, so that there is a layout to return.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Deadline {
    Heeded,
    Ignored,
}

/// Places the movable items by `recipe`, and then the rest.
pub(super) fn assign(
    rules: &Rules,
    recipe: &Recipe,
    context: &mut Context,
    deadline: Deadline,
) -> Result<Option<Spread>, PackError> {
    let Instance { items, spans, .. } = rules.instance;
    let mut assignment = Assignment::new(rules);
    for (offset, item) in rules.instance.pinned() {
        assignment.record(item, Placement { arena: 0, offset });
    }

    let idle =
        (0..items.len()).filter(|&item| items[item].pin().is_none() && spans[item].is_empty());
    for (count, item) in recipe
        .order
        .iter()
        .map(|&item| item as usize)
        .chain(idle)
        .enumerate()
    {
        if deadline == Deadline::Heeded && count % 256 == 0 && context.is_stopped() {
            return Ok(None);
        }
        assignment.place(item, recipe)?;
        context.spend(WORK_PER_MEMBERSHIP * (1 + rules.memberships(item).len() as u64));
    }
    context.spend(assignment.occupancy.work);
    Ok(Some(assignment.spread))
}

/// Which set of each separation has taken which arena.
#[derive(Default)]
struct Claims {
    /// The set that holds an arena, by separation and arena.
    owners: HashMap<(usize, usize), usize>,
    /// The arena that each set took last.
    latest: HashMap<Membership, usize>,
    /// For each separation, the first arena that no set has taken.
    unclaimed: HashMap<usize, usize>,
}

impl Claims {
    fn allow(&self, memberships: &[Membership], arena: usize) -> bool {
        memberships.iter().all(|&Membership { separation, set }| {
            self.owners
                .get(&(separation, arena))
                .is_none_or(|&owner| owner == set)
        })
    }

    fn add(&mut self, membership: Membership, arena: usize) {
        let Membership { separation, set } = membership;
        self.owners.insert((separation, arena), set);
        self.latest.insert(membership, arena);
        let unclaimed = self.unclaimed.entry(separation).or_default();
        while self.owners.contains_key(&(separation, *unclaimed)) {
            *unclaimed += 1;
        }
    }

    /// The arenas worth trying out of `count`: all that are allowed, unless there are very many.
    fn offers(&self, memberships: &[Membership], count: usize, random: &mut Rng) -> Vec<usize> {
        let is_allowed = |&arena: &usize| self.allow(memberships, arena);
        if count <= 4 * OFFERS {
            return (0..count).filter(is_allowed).collect();
        }
        let unclaimed = memberships
            .iter()
            .filter_map(|membership| self.unclaimed.get(&membership.separation).copied())
            .max()
            .unwrap_or(0);
        let runs = [0, unclaimed, count - OFFERS]
            .into_iter()
            .flat_map(|first| first..count.min(first + OFFERS));
        let own = memberships
            .iter()
            .take(OFFERS)
            .filter_map(|membership| self.latest.get(membership).copied());
        let drawn = (0..4 * OFFERS).map(|_| random.u32(0..count as u32) as usize);
        let mut offers: Vec<usize> = runs
            .chain(own)
            .filter(is_allowed)
            .chain(drawn.filter(is_allowed).take(OFFERS))
            .collect();
        offers.sort_unstable();
        offers.dedup();
        offers
    }
}

struct Assignment<'a> {
    /// The largest arena. Arena `n` is modelled as the addresses from `n * (limit + 1)` up.
    limit: u64,
    rules: &'a Rules<'a>,
    occupancy: Occupancy<'a>,
    claims: Claims,
    random: Rng,
    spread: Spread,
}

impl<'a> Assignment<'a> {
    fn new(rules: &'a Rules) -> Self {
        let items = &rules.instance.items;
        let bytes: u64 = items
            .iter()
            .map(|item| item.size + item.alignment - 1)
            .sum();
        let stacked = bytes
            + items
                .iter()
                .filter_map(|item| item.pin())
                .max()
                .unwrap_or(0);
        Self {
            limit: rules
                .max_arena_size
                .map_or(stacked, |limit| limit.min(stacked)),
            rules,
            occupancy: Occupancy::new(rules.instance),
            claims: Claims::default(),
            random: Rng::with_seed(0),
            spread: Spread {
                placements: vec![Placement::default(); items.len()],
                heights: vec![0],
            },
        }
    }

    fn place(&mut self, item: usize, recipe: &Recipe) -> Result<(), PackError> {
        let limit = self.limit;
        let size = self.rules.instance.items[item].size;
        let heights = &self.spread.heights;
        let base = |arena: usize| arena as u64 * (limit + 1);

        // The item opens a new arena unless an old one grows by less than this.
        let mut least_growth = if recipe.opens_freely {
            size.max(1)
        } else {
            u64::MAX
        };
        let mut placement = Placement {
            arena: heights.len(),
            offset: 0,
        };
        for arena in self.claims.offers(
            self.rules.memberships(item),
            heights.len(),
            &mut self.random,
        ) {
            let Some(address) = self
                .occupancy
                .lowest(item, base(arena)..base(arena) + limit)
            else {
                continue;
            };
            let offset = address - base(arena);
            let growth = (offset + size).saturating_sub(heights[arena]);
            if growth < least_growth {
                least_growth = growth;
                placement = Placement { arena, offset };
            }
            if growth == 0 {
                break;
            }
        }

        if base(placement.arena) > 2 * Problem::MAX_BYTES {
            return Err(PackError::TooManyBytes { buffer: item });
        }
        self.occupancy
            .place(item, base(placement.arena) + placement.offset);
        self.record(item, placement);
        Ok(())
    }

    fn record(&mut self, item: usize, placement: Placement) {
        let Spread {
            placements,
            heights,
        } = &mut self.spread;
        heights.resize(heights.len().max(placement.arena + 1), 0);
        heights[placement.arena] =
            heights[placement.arena].max(placement.offset + self.rules.instance.items[item].size);
        placements[item] = placement;
        for &membership in self.rules.memberships(item) {
            self.claims.add(membership, placement.arena);
        }
    }
}
