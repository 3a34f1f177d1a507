//! A layout under construction.

use std::ops::Range;

use super::timeline::Timeline;
use crate::PackError;
use crate::extents::{Extent, lowest_fit};
use crate::instance::Instance;

const UNPLACED: u64 = u64::MAX;
/// The work of walking the timeline for one item, apart from the extents that it meets.
const WORK_PER_QUERY: u64 = 100;

/// Finds the lowest free address for an item among those placed so far.
pub(crate) struct Occupancy<'a> {
    instance: &'a Instance,
    /// Absent when the instance lists its conflicts.
    timeline: Option<Timeline>,
    addresses: Vec<u64>,
    loose: Vec<Extent>,
    pub work: u64,
}

impl<'a> Occupancy<'a> {
    fn empty(instance: &'a Instance) -> Self {
        let timeline = instance
            .conflicts
            .is_none()
            .then(|| Timeline::new(instance));
        Self {
            instance,
            timeline,
            addresses: vec![UNPLACED; instance.len()],
            loose: Vec::new(),
            work: 0,
        }
    }

    /// Starts with the pinned items in place.
    pub fn new(instance: &'a Instance) -> Self {
        let mut occupancy = Self::empty(instance);
        instance
            .pinned()
            .into_iter()
            .for_each(|(pin, item)| occupancy.place(item, pin));
        occupancy
    }

    pub fn place(&mut self, item: usize, address: u64) {
        self.addresses[item] = address;
        if let Some(timeline) = &mut self.timeline {
            let extent = self.instance.items[item].at(address);
            self.instance.spans[item]
                .iter()
                .for_each(|&span| timeline.insert(span, extent));
        }
    }

    /// The lowest address in `room` at which `item` fits, aligned from the start of `room`.
    pub fn lowest(&mut self, item: usize, room: Range<u64>) -> Option<u64> {
        let Instance {
            items,
            spans,
            conflicts,
            ..
        } = self.instance;
        let mut lists = Vec::with_capacity(32);
        self.loose.clear();
        if let Some(timeline) = &self.timeline {
            spans[item]
                .iter()
                .for_each(|&span| timeline.collect(span, &mut lists, &mut self.loose));
        }
        if let Some(conflicts) = conflicts {
            let placed = conflicts[item]
                .iter()
                .map(|&other| other as usize)
                .filter(|&other| self.addresses[other] != UNPLACED);
            self.loose
                .extend(placed.map(|other| items[other].at(self.addresses[other])));
            self.work += conflicts[item].len() as u64;
        }
        self.loose
            .retain(|extent| extent.end > room.start && extent.start < room.end);
        self.loose.sort_by_key(|extent| extent.start);
        self.work += WORK_PER_QUERY + 4 * self.loose.len() as u64;
        lists.push(&self.loose);
        lowest_fit(&mut lists, &items[item], room, &mut self.work)
    }
}

/// Confirms that no two pinned items collide.
pub(crate) fn check_pins(instance: &Instance) -> Result<(), PackError> {
    let pinned = instance.pinned();
    if pinned.len() < 2 {
        return Ok(());
    }
    let mut occupancy = Occupancy::empty(instance);
    for (count, &(pin, item)) in pinned.iter().enumerate() {
        let collides = |&&(start, other): &&(u64, usize)| {
            start + instance.items[other].size > pin && instance.in_conflict(other, item)
        };
        if occupancy
            .lowest(item, pin..pin + instance.items[item].size)
            .is_none()
            && let Some(&(_, other)) = pinned[..count].iter().find(collides)
        {
            return Err(PackError::CollidingPins {
                first: item.min(other),
                second: item.max(other),
            });
        }
        occupancy.place(item, pin);
    }
    Ok(())
}
