//! Sets of bytes.

use crate::instance::Item;

/// A half-open range of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Extent {
    pub start: u64,
    pub end: u64,
}

/// Sorted extents that neither overlap nor touch.
#[derive(Clone, Debug, Default)]
pub(super) struct Extents(pub Vec<Extent>);

impl Extents {
    /// Adds `new`, and tells whether that changed the set.
    pub fn insert(&mut self, new: Extent) -> bool {
        let first = self.0.partition_point(|extent| extent.end < new.start);
        let touched = self.0[first..].iter().take_while(|extent| extent.start <= new.end).count();
        if touched == 0 {
            self.0.insert(first, new);
            return true;
        }
        let old = self.0[first];
        self.0[first] =
            Extent { start: old.start.min(new.start), end: self.0[first + touched - 1].end.max(new.end) };
        self.0.drain(first + 1..first + touched);
        self.0[first] != old
    }
}

/// The lowest offset from `base` at which `item` meets none of `lists`, each sorted by start.
pub(super) fn lowest_fit(lists: &mut [&[Extent]], item: &Item, base: u64, work: &mut u64) -> u64 {
    if base > 0 {
        lists.iter_mut().for_each(|list| *list = &list[list.partition_point(|extent| extent.start < base)..]);
    }
    let mut start = base;
    loop {
        let before = start;
        for list in lists.iter_mut() {
            while let Some((extent, rest)) =
                list.split_first().filter(|(extent, _)| extent.start < start + item.size)
            {
                if extent.end > start {
                    start = base + item.align(extent.end - base);
                }
                *list = rest;
                *work += 1;
            }
        }
        *work += lists.len() as u64;
        if start == before {
            return start - base;
        }
    }
}
