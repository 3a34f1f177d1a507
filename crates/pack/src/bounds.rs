//! Heights that no layout can go below.

use std::cmp::Reverse;

use crate::instance::Instance;
use crate::lists::Lists;

/// The best bound that is cheap to find.
pub(crate) fn floor(instance: &Instance) -> u64 {
    let highest = instance
        .items
        .iter()
        .map(|item| item.pin().unwrap_or(0) + item.size)
        .max()
        .unwrap_or(0);
    let clique = instance
        .conflicts
        .as_ref()
        .map_or(0, |conflicts| heavy_clique(instance, conflicts));
    highest.max(padded_peak(instance)).max(clique)
}

/// The number that divides every offset.
pub(crate) fn common_alignment(instance: &Instance) -> u64 {
    instance
        .items
        .iter()
        .fold(0, |common, item| gcd(common, item.alignment))
        .max(1)
}

/// The number that divides the height of every layout in which no item could lie lower.
pub(crate) fn grain(instance: &Instance) -> u64 {
    let mut of_sizes = 0;
    for item in &instance.items {
        of_sizes = gcd(gcd(of_sizes, item.size), item.pin().unwrap_or(0));
    }

    // Rounding up to a divisor of the grain changes nothing; any other alignment refines it.
    let mut grain = of_sizes;
    for item in &instance.items {
        if !of_sizes.is_multiple_of(item.alignment) {
            grain = gcd(grain, item.alignment);
        }
    }

    let holds = instance
        .items
        .iter()
        .all(|item| grain.is_multiple_of(item.alignment) || item.alignment.is_multiple_of(grain));
    if holds { grain.max(1) } else { 1 }
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if a == 0 { b } else { gcd(b % a, a) }
}

/// Of the items alive together, all but the highest are padded to the common alignment.
fn padded_peak(instance: &Instance) -> u64 {
    let unit = common_alignment(instance);
    let padding =
        |item: usize| instance.items[item].size.next_multiple_of(unit) - instance.items[item].size;
    if unit == 1 {
        return instance.peak();
    }
    let loads = instance.totals(|item| instance.items[item].size + padding(item));
    let Some((load, section)) = loads.into_iter().zip(0..).max() else {
        return 0;
    };
    let spared = instance.alive_in(section).map(padding).max().unwrap_or(0);
    instance.peak().max(load - spared)
}

/// The bytes of a set of items that all conflict, grown greedily from the most promising seeds.
fn heavy_clique(instance: &Instance, conflicts: &Lists<u32>) -> u64 {
    let size = |item: &u32| instance.items[*item as usize].size;
    let promise = |item: u32| size(&item) + conflicts[item as usize].iter().map(size).sum::<u64>();
    let mut seeds: Vec<(u64, u32)> = (0..instance.len() as u32)
        .map(|item| (promise(item), item))
        .collect();
    seeds.sort_unstable_by_key(|&seed| Reverse(seed));

    // Every clique gives a bound, so stopping early only weakens it.
    let mut work_left = 4 * conflicts.values().len() + 10_000;
    // An item conflicts with the newest member if its mark is the current stamp.
    let mut marks = vec![0usize; instance.len()];
    let mut stamp = 0;
    let mut best = 0;
    for (promise, seed) in seeds {
        if promise <= best || work_left == 0 {
            break;
        }
        let mut candidates = conflicts[seed as usize].to_vec();
        candidates.sort_by_key(size);
        let mut bytes = size(&seed);
        while let Some(member) = candidates.pop() {
            bytes += size(&member);
            stamp += 1;
            for &other in &conflicts[member as usize] {
                marks[other as usize] = stamp;
            }
            candidates.retain(|&other| marks[other as usize] == stamp);
            work_left = work_left.saturating_sub(conflicts[member as usize].len());
        }
        best = best.max(bytes);
    }
    best
}
