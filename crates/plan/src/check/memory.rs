//! A map from bytes to labels: to tenants in the replay, and to commands within a wave.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

/// A block of memory that commands write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Block {
    Arena(usize),
    State(usize),
    NextState(usize),
    Output(usize),
    /// One counted value, by its index.
    Counted(usize),
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Arena(index) => write!(f, "arena {index}"),
            Self::State(index) | Self::NextState(index) => write!(f, "state {index}"),
            Self::Output(index) => write!(f, "output {index}"),
            Self::Counted(_) => f.write_str("the counted store"),
        }
    }
}

/// Some bytes of one block. The range is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub block: Block,
    pub bytes: Range<u64>,
}

/// Bytes that all bear one label.
#[derive(Clone)]
pub(super) struct Span {
    bytes: Range<u64>,
    pub label: usize,
}

/// Labels byte ranges. A later label replaces an earlier one only where they overlap.
#[derive(Default)]
pub(super) struct Labels {
    /// Disjoint, by block and first byte.
    spans: BTreeMap<(Block, u64), Span>,
}

impl Labels {
    /// The spans that overlap `place`, highest first.
    pub fn within(&self, place: &Place) -> impl Iterator<Item = &Span> {
        // Spans are disjoint, so once one ends before the place, all lower ones do.
        let starts = (place.block, 0)..(place.block, place.bytes.end);
        let downwards = self.spans.range(starts).rev().map(|(_, span)| span);
        downwards.take_while(|span| span.bytes.end > place.bytes.start)
    }

    /// Labels `place`, and returns the spans that it covers, wholly or in part.
    pub fn cover(&mut self, place: &Place, label: usize) -> Vec<Span> {
        let covered: Vec<Span> = self.within(place).cloned().collect();
        for old in &covered {
            // What sticks out on either side keeps the old label.
            self.spans.remove(&(place.block, old.bytes.start));
            self.insert(place.block, old.bytes.start..place.bytes.start, old.label);
            self.insert(place.block, place.bytes.end..old.bytes.end, old.label);
        }
        self.insert(place.block, place.bytes.clone(), label);
        covered
    }

    fn insert(&mut self, block: Block, bytes: Range<u64>, label: usize) {
        if !bytes.is_empty() {
            self.spans
                .insert((block, bytes.start), Span { bytes, label });
        }
    }
}
