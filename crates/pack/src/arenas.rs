//! Spreads items over several arenas.

use std::collections::BTreeMap;

use crate::greedy::Occupancy;
use crate::instance::Instance;
use crate::lists::Lists;
use crate::{PackError, Placement, Problem};

/// Puts each item of `order` in the arena that it makes grow least.
pub(crate) fn spread(
    problem: &Problem,
    instance: &Instance,
    order: &[u32],
) -> Result<Vec<Placement>, PackError> {
    let bytes: u64 = instance.items.iter().map(|item| item.size + item.alignment).sum();
    let stride = bytes + instance.items.iter().filter_map(|item| item.pin).max().unwrap_or(0);
    let limit = problem.max_arena_size.unwrap_or(stride);
    let sets = problem.separations.iter().enumerate().flat_map(|(separation, each)| {
        each.sets
            .iter()
            .enumerate()
            .flat_map(move |(set, members)| members.iter().map(move |&item| (item, (separation, set))))
    });
    let memberships = Lists::grouped(instance.len(), sets);
    let mut claims = BTreeMap::new();
    let mut occupancy = Occupancy::new(instance);
    let mut placements = vec![Placement::default(); instance.len()];
    let mut heights = vec![0u64];
    let pinned = (0..instance.len()).filter(|&item| instance.items[item].pin.is_some());
    for item in pinned.chain(order.iter().map(|&item| item as usize)) {
        let size = instance.items[item].size;
        let allowed = |&arena: &usize| {
            memberships[item]
                .iter()
                .all(|&(separation, set)| claims.get(&(separation, arena)).is_none_or(|&owner| owner == set))
        };
        let placement = if let Some(offset) = instance.items[item].pin {
            Placement { arena: 0, offset }
        } else {
            let fits = (0..heights.len())
                .filter(allowed)
                .map(|arena| Placement { arena, offset: occupancy.lowest(item, arena as u64 * stride) });
            let best = fits
                .filter(|fit| fit.offset + size <= limit)
                .min_by_key(|fit| (fit.offset + size).saturating_sub(heights[fit.arena]));
            let best = best.unwrap_or(Placement { arena: heights.len(), offset: 0 });
            let base = stride
                .checked_mul(best.arena as u64 + 1)
                .filter(|&end| end <= 2 * Problem::MAX_BYTES)
                .ok_or(PackError::TooManyBytes { buffer: item })?
                - stride;
            occupancy.place(item, base + best.offset);
            best
        };
        heights.resize(heights.len().max(placement.arena + 1), 0);
        heights[placement.arena] = heights[placement.arena].max(placement.offset + size);
        claims
            .extend(memberships[item].iter().map(|&(separation, set)| ((separation, placement.arena), set)));
        placements[item] = placement;
    }
    Ok(placements)
}
