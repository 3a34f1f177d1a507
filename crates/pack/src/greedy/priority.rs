//! Orders in which to take items.

use std::cmp::Reverse;

use fastrand::Rng;

use super::pressure::Pressure;
use crate::instance::{Instance, Span};

/// Which items go first. Ties go to the larger, the earlier, the longer, and then by index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Priority {
    Largest,
    Earliest,
    Longest,
    /// Size times length.
    Area,
    /// The number of conflicts.
    Degree,
    /// Size times the number of conflicts.
    WeightedDegree,
    /// The highest load during its life, and then its length.
    Contention,
    Pressed(Pressure),
}

impl Priority {
    /// The movable items in this order.
    pub fn order(self, instance: &Instance) -> Vec<u32> {
        let size = |item: usize| u128::from(instance.items[item].size);
        let length = |item: usize| u128::from(instance.hull(item).len());
        match self {
            Self::Largest => sorted(instance, size),
            Self::Earliest => sorted(instance, |item| (!instance.hull(item).start).into()),
            Self::Longest => sorted(instance, length),
            Self::Area => sorted(instance, |item| size(item) * length(item)),
            Self::Degree => sorted(instance, degrees(instance)),
            Self::WeightedDegree => {
                let degree = degrees(instance);
                sorted(instance, |item| size(item) * degree(item))
            }
            Self::Pressed(pressure) => {
                pressure.order(instance, &instance.loads, &mut Rng::with_seed(0))
            }
            Self::Contention => {
                let peak = peaks(&instance.loads);
                sorted(instance, |item| {
                    u128::from(peak(instance.hull(item))) << 32 | length(item)
                })
            }
        }
    }
}

fn sorted(instance: &Instance, key: impl Fn(usize) -> u128) -> Vec<u32> {
    let mut order: Vec<u32> = instance.movable().map(|item| item as u32).collect();
    order.sort_by_cached_key(|&item| {
        let item = item as usize;
        let hull = instance.hull(item);
        Reverse((
            key(item),
            instance.items[item].size,
            Reverse(hull.start),
            hull.end,
        ))
    });
    order
}

fn degrees(instance: &Instance) -> impl Fn(usize) -> u128 {
    // How many hulls start before each boundary between sections, and how many end by it.
    let mut started = vec![0u32; instance.loads.len() + 2];
    let mut ended = vec![0u32; instance.loads.len() + 2];
    for hull in (0..instance.len()).map(|item| instance.hull(item)) {
        started[hull.start as usize + 1] += 1;
        ended[hull.end as usize] += 1;
    }
    for boundary in 1..started.len() {
        started[boundary] += started[boundary - 1];
        ended[boundary] += ended[boundary - 1];
    }
    move |item| match &instance.conflicts {
        Some(conflicts) => conflicts[item].len() as u128,
        None => (started[instance.hull(item).end as usize]
            - ended[instance.hull(item).start as usize])
            .into(),
    }
}

/// Finds the highest of `loads` in a span, by a segment tree.
pub(crate) fn peaks(loads: &[u64]) -> impl Fn(Span) -> u64 + use<> {
    let leaves = loads.len();
    let mut tree = [loads, loads].concat();
    for node in (1..leaves).rev() {
        tree[node] = tree[2 * node].max(tree[2 * node + 1]);
    }
    move |span| span.nodes(leaves).map(|node| tree[node]).fold(0, u64::max)
}
