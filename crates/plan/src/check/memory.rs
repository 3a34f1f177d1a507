//! Which value each byte holds.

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub block: Block,
    pub bytes: Range<u64>,
}

/// Labels byte ranges. A later label replaces an earlier one only where they overlap.
#[derive(Default)]
pub(super) struct Labels(BTreeMap<(Block, u64), (u64, usize)>);

impl Labels {
    /// The labels within `place`, each with the whole range that still bears it.
    pub fn within(&self, place: &Place) -> impl Iterator<Item = (Range<u64>, usize)> {
        let before_end = self
            .0
            .range((place.block, 0)..(place.block, place.bytes.end))
            .rev();
        let found = before_end.map(|(&(_, start), &(end, label))| (start..end, label));
        found.take_while(|(bytes, _)| bytes.end > place.bytes.start)
    }

    /// Labels `place`, and returns the labels that it covers.
    pub fn cover(&mut self, place: &Place, label: usize) -> Vec<usize> {
        let Place { block, bytes } = place;
        let covered: Vec<_> = self.within(place).collect();
        for (old, old_label) in &covered {
            self.0.remove(&(*block, old.start));
            for rest in [old.start..bytes.start, bytes.end..old.end]
                .into_iter()
                .filter(|rest| !rest.is_empty())
            {
                self.0.insert((*block, rest.start), (rest.end, *old_label));
            }
        }
        self.0.insert((*block, bytes.start), (bytes.end, label));
        covered.into_iter().map(|(_, label)| label).collect()
    }
}
