//! A layout under construction.

use std::ops::Range;

use super::timeline::Timeline;
use crate::PackError;
use crate::extents::Extent;
use crate::instance::Instance;
use crate::item::Item;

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
        for (pin, item) in instance.pinned() {
            occupancy.place(item, pin);
        }
        occupancy
    }

    pub fn place(&mut self, item: usize, address: u64) {
        self.addresses[item] = address;
        if let Some(timeline) = &mut self.timeline {
            let extent = self.instance.items[item].at(address);
            for &span in &self.instance.spans[item] {
                timeline.insert(span, extent);
            }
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
            for &span in &spans[item] {
                timeline.collect(span, &mut lists, &mut self.loose);
            }
        }
        if let Some(conflicts) = conflicts {
            for &other in &conflicts[item] {
                let address = self.addresses[other as usize];
                if address != UNPLACED {
                    self.loose.push(items[other as usize].at(address));
                }
            }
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
        // The occupancy tells quickly whether there is a collision. Only then is the other item looked for.
        let bytes = pin..pin + instance.items[item].size;
        if occupancy.lowest(item, bytes).is_none() {
            for &(start, other) in &pinned[..count] {
                if start + instance.items[other].size > pin && instance.in_conflict(other, item) {
                    return Err(PackError::CollidingPins {
                        first: item.min(other),
                        second: item.max(other),
                    });
                }
            }
        }
        occupancy.place(item, pin);
    }
    Ok(())
}

/// The lowest address in `room` at which `item` meets none of `lists`, each sorted by start.
///
/// Alignment is counted from the start of `room`.
fn lowest_fit(
    lists: &mut [&[Extent]],
    item: &Item,
    room: Range<u64>,
    work: &mut u64,
) -> Option<u64> {
    if room.start > 0 {
        for list in lists.iter_mut() {
            *list = &list[list.partition_point(|extent| extent.end <= room.start)..];
        }
    }

    // Moving past one list may run into another, so all are walked until none moves the start.
    let mut start = room.start;
    while start + item.size <= room.end {
        let before = start;
        for list in lists.iter_mut() {
            while let Some((extent, rest)) = list.split_first()
                && extent.start < room.end.min(start + item.size)
            {
                if extent.end > start {
                    start = room.start + item.align(extent.end - room.start);
                }
                *list = rest;
                *work += 1;
            }
        }
        *work += lists.len() as u64;
        if start == before {
            return Some(start);
        }
    }
    None
}
