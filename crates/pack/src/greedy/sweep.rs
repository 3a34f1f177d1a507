//! Best fit in order of time, as an allocator would run. It takes `n log n` on any input.

use std::collections::{BTreeMap, BTreeSet};

use crate::extents::Extent;
use crate::instance::{Instance, Item};
use crate::lists::Lists;

/// How many holes that are large enough are tried, should alignment spoil them.
const HOLES_TRIED: usize = 4;

/// Ignores gaps and listed conflicts, and leaves the bytes up to the highest pin alone.
pub(super) fn sweep(instance: &Instance) -> Vec<u64> {
    let sections = instance.loads.len();
    let births = Lists::grouped(
        sections,
        instance.movable().map(|item| (instance.hull(item).start as usize, item as u32)),
    );
    let deaths = Lists::grouped(
        sections,
        instance.movable().map(|item| (instance.hull(item).end as usize - 1, item as u32)),
    );
    let top = instance.items.iter().filter_map(|item| Some(item.pin? + item.size)).max().unwrap_or(0);
    let mut heap = Heap { top, ..Heap::default() };
    let (mut offsets, mut born) = (instance.pins(), Vec::new());
    for section in 0..sections {
        births[section].clone_into(&mut born);
        // Items that die last go lowest, so that the holes of the others join.
        born.sort_by_key(|&item| {
            std::cmp::Reverse((instance.hull(item as usize).end, instance.items[item as usize].size))
        });
        for item in born.iter().map(|&item| item as usize) {
            offsets[item] = heap.allocate(&instance.items[item]);
        }
        for item in deaths[section].iter().map(|&item| item as usize) {
            heap.free(instance.items[item].at(offsets[item]));
        }
    }
    offsets
}

#[derive(Default)]
struct Heap {
    /// Everything from here up is free.
    top: u64,
    /// The start of each hole, by its end.
    by_end: BTreeMap<u64, u64>,
    /// The length and start of each hole.
    by_length: BTreeSet<(u64, u64)>,
}

impl Heap {
    fn allocate(&mut self, item: &Item) -> u64 {
        let holes = self.by_length.range((item.size, 0)..).take(HOLES_TRIED);
        let roomy =
            std::iter::once_with(|| self.by_length.range((item.size + item.alignment - 1, 0)..).next())
                .flatten();
        let mut holes = holes.chain(roomy).map(|&(length, start)| Extent { start, end: start + length });
        let hole = holes.find(|hole| item.align(hole.start) + item.size <= hole.end);
        let start = hole.map_or(self.top, |hole| hole.start);
        let taken = item.at(item.align(start));
        match hole {
            Some(hole) => {
                self.remove(hole);
                self.insert(Extent { start: taken.end, end: hole.end });
            }
            None => self.top = taken.end,
        }
        self.insert(Extent { start, end: taken.start });
        taken.start
    }

    fn free(&mut self, freed: Extent) {
        let mut nearby =
            self.by_end.range(freed.start..).map(|(&end, &start)| Extent { start, end }).peekable();
        let below = nearby.next_if(|hole| hole.end == freed.start);
        let above = nearby.next_if(|hole| hole.start == freed.end);
        below.into_iter().chain(above).for_each(|hole| self.remove(hole));
        let hole = Extent { start: below.unwrap_or(freed).start, end: above.unwrap_or(freed).end };
        if hole.end == self.top {
            self.top = hole.start;
        } else {
            self.insert(hole);
        }
    }

    fn insert(&mut self, hole: Extent) {
        if hole.start < hole.end {
            self.by_end.insert(hole.end, hole.start);
            self.by_length.insert((hole.end - hole.start, hole.start));
        }
    }

    fn remove(&mut self, hole: Extent) {
        self.by_end.remove(&hole.end);
        self.by_length.remove(&(hole.end - hole.start, hole.start));
    }
}
