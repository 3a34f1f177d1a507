//! First fit: each item in turn takes the lowest offset that is free throughout its life.

mod extents;
mod occupancy;
mod timeline;

pub(crate) use occupancy::Occupancy;

use std::cmp::Reverse;

use crate::instance::Instance;

/// Which items go first. Ties go by index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Priority {
    Largest,
    Earliest,
    Longest,
    Area,
}

impl Priority {
    pub const ALL: [Self; 4] = [Self::Largest, Self::Earliest, Self::Longest, Self::Area];

    /// The items that are not pinned, in this order.
    pub fn order(self, instance: &Instance) -> Vec<u32> {
        let mut order: Vec<u32> =
            (0..instance.len() as u32).filter(|&item| instance.items[item as usize].pin.is_none()).collect();
        order.sort_by_cached_key(|&item| {
            let (size, hull) = (instance.items[item as usize].size, instance.hull(item as usize));
            Reverse(match self {
                Self::Largest => (size, 0),
                Self::Earliest => (u64::from(!hull.start), size),
                Self::Longest => (u64::from(hull.len()), size),
                Self::Area => (size.saturating_mul(hull.len().into()), 0),
            })
        });
        order
    }
}

pub(crate) fn first_fit(instance: &Instance, order: &[u32]) -> Vec<u64> {
    let mut occupancy = Occupancy::new(instance);
    for &item in order {
        let offset = occupancy.lowest(item as usize, 0);
        occupancy.place(item as usize, offset);
    }
    occupancy.offsets
}
