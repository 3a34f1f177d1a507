//! Finds items by time.

use crate::instance::{Instance, Span};

/// Items are skipped in blocks of this many.
const BLOCK: usize = 256;

pub(super) struct TimeIndex {
    /// The hulls of the items that hold bytes, by first section.
    pub by_start: Vec<(Span, u32)>,
    /// For each block of `by_start`, the latest end.
    block_ends: Vec<u32>,
}

impl TimeIndex {
    pub fn new(instance: &Instance) -> Self {
        let hulls = (0..instance.len()).map(|item| (instance.hull(item), item as u32));
        let mut by_start: Vec<(Span, u32)> = hulls.filter(|(hull, _)| hull.len() > 0).collect();
        by_start
            .sort_unstable_by_key(|&(hull, item)| u64::from(hull.start) << 32 | u64::from(item));
        let block_ends = by_start
            .chunks(BLOCK)
            .map(|block| block.iter().map(|(hull, _)| hull.end).fold(0, u32::max))
            .collect();
        Self {
            by_start,
            block_ends,
        }
    }

    /// The items that start before `section`.
    pub fn started_before(&self, section: u32) -> &[(Span, u32)] {
        let count = self
            .by_start
            .partition_point(|(hull, _)| hull.start < section);
        &self.by_start[..count]
    }

    pub fn overlapping(&self, span: Span) -> impl Iterator<Item = (Span, u32)> {
        let blocks = self
            .started_before(span.end)
            .chunks(BLOCK)
            .zip(&self.block_ends)
            .filter(move |&(_, &end)| end > span.start);
        blocks
            .flat_map(|(block, _)| block)
            .copied()
            .filter(move |(hull, _)| hull.overlaps(span))
    }
}
