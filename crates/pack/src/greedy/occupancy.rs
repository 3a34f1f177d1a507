//! A layout under construction.

use super::extents::{Extent, lowest_fit};
use super::timeline::Timeline;
use crate::instance::Instance;

const UNPLACED: u64 = u64::MAX;

/// Finds the lowest free offset for an item among those placed so far.
pub(crate) struct Occupancy<'a> {
    instance: &'a Instance,
    /// Absent when the instance lists its conflicts.
    timeline: Option<Timeline>,
    loose: Vec<Extent>,
    pub offsets: Vec<u64>,
    pub work: u64,
}

impl<'a> Occupancy<'a> {
    /// Starts with the pinned items in place.
    pub fn new(instance: &'a Instance) -> Self {
        let timeline = instance.conflicts.is_none().then(|| Timeline::new(instance));
        let mut occupancy =
            Self { instance, timeline, loose: Vec::new(), offsets: vec![UNPLACED; instance.len()], work: 0 };
        for (index, item) in instance.items.iter().enumerate() {
            if let Some(offset) = item.pin {
                occupancy.place(index, offset);
            }
        }
        occupancy
    }

    pub fn place(&mut self, item: usize, offset: u64) {
        self.offsets[item] = offset;
        if let Some(timeline) = &mut self.timeline {
            let extent = Extent { start: offset, end: offset + self.instance.items[item].size };
            self.instance.spans[item].iter().for_each(|&span| timeline.insert(span, extent));
        }
    }

    /// The lowest offset at which `item` fits, counted from `base`, which no placed item may reach.
    pub fn lowest(&mut self, item: usize, base: u64) -> u64 {
        let mut lists = Vec::with_capacity(32);
        self.loose.clear();
        if let Some(timeline) = &self.timeline {
            self.instance.spans[item]
                .iter()
                .for_each(|&span| timeline.collect(span, &mut lists, &mut self.loose));
        }
        if let Some(conflicts) = &self.instance.conflicts {
            let placed = conflicts[item]
                .iter()
                .map(|&other| (self.offsets[other as usize], other))
                .filter(|&(start, _)| start != UNPLACED);
            self.loose.extend(placed.map(|(start, other)| Extent {
                start,
                end: start + self.instance.items[other as usize].size,
            }));
            self.work += conflicts[item].len() as u64;
        }
        self.loose.sort_by_key(|extent| extent.start);
        self.work += 100 + 4 * self.loose.len() as u64;
        lists.push(&self.loose);
        lowest_fit(&mut lists, &self.instance.items[item], base, &mut self.work)
    }
}
