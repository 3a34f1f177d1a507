//! The form of a problem that the solvers work on.
//!
//! Time is cut into *sections*, one for each maximal set of buffers that are alive together.

use std::ops::Range;

use crate::Buffer;
use crate::item::Item;
use crate::lists::Lists;

/// A half-open run of sections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The nodes that together cover exactly this span, in a tree over `leaves` sections in which
    /// node `n` has children `2n` and `2n + 1`, and the second half is the leaves.
    pub fn nodes(self, leaves: usize) -> impl Iterator<Item = usize> {
        let mut start = leaves + self.start as usize;
        let mut end = leaves + self.end as usize;
        std::iter::from_fn(move || {
            while start < end {
                if start % 2 == 1 {
                    start += 1;
                    return Some(start - 1);
                } else if end % 2 == 1 {
                    end -= 1;
                    return Some(end);
                }
                start /= 2;
                end /= 2;
            }
            None
        })
    }

    /// The shortest span that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }

    pub fn len(self) -> u32 {
        self.end - self.start
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// An offset for each item of one arena.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub offsets: Vec<u64>,
    /// Where the highest item ends.
    pub height: u64,
}

/// Items, and which of them conflict: that is, may not share bytes.
#[derive(Clone, Debug)]
pub(crate) struct Instance {
    pub items: Vec<Item>,
    /// For each item, the sections in which it is alive. Items that share a section conflict.
    pub spans: Lists<Span>,
    /// For each section, the bytes alive in it.
    pub loads: Vec<u64>,
    /// For each item, all that it conflicts with, if sections do not tell the whole story.
    pub conflicts: Option<Lists<u32>>,
}

impl Instance {
    /// Takes each item's stretches of time, which must be ordered, apart and not empty.
    pub fn new(items: Vec<Item>, times: &Lists<Range<u64>>) -> Self {
        let (spans, sections) = in_sections(times);
        Self::from_sections(items, spans, sections)
    }

    pub fn from_sections(items: Vec<Item>, spans: Lists<Span>, sections: usize) -> Self {
        let mut instance = Self {
            items,
            spans,
            loads: vec![0; sections],
            conflicts: None,
        };
        instance.loads = instance.totals(|item| instance.items[item].size);
        instance
    }

    /// For each section, the sum of `weight` over the items alive in it.
    pub fn totals(&self, weight: impl Fn(usize) -> u64) -> Vec<u64> {
        let mut changes = vec![0i64; self.loads.len() + 1];
        for item in 0..self.len() {
            for span in &self.spans[item] {
                changes[span.start as usize] += weight(item) as i64;
                changes[span.end as usize] -= weight(item) as i64;
            }
        }
        changes.pop();

        let mut totals = Vec::with_capacity(changes.len());
        let mut total = 0;
        for change in changes {
            total += change;
            totals.push(total as u64);
        }
        totals
    }

    pub fn alive_in(&self, section: usize) -> impl Iterator<Item = usize> {
        (0..self.len()).filter(move |&item| {
            self.spans[item]
                .iter()
                .any(|span| span.range().contains(&section))
        })
    }

    pub fn from_buffers(buffers: &[Buffer]) -> Self {
        // Sorting the times takes much memory, so the items are made after it.
        let (spans, sections) = in_sections(&buffers.iter().map(Buffer::spans).collect());
        Self::from_sections(buffers.iter().map(Item::from).collect(), spans, sections)
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// The most bytes alive at once.
    pub fn peak(&self) -> u64 {
        self.loads.iter().copied().max().unwrap_or(0)
    }

    /// From the item's first section to its last, gaps included.
    pub fn hull(&self, item: usize) -> Span {
        match (self.spans[item].first(), self.spans[item].last()) {
            (Some(first), Some(last)) => Span {
                start: first.start,
                end: last.end,
            },
            _ => Span::default(),
        }
    }

    /// Whether two items conflict exactly when their hulls overlap.
    pub fn is_plain(&self) -> bool {
        self.conflicts.is_none() && (0..self.len()).all(|item| self.spans[item].len() <= 1)
    }

    /// The items that are not pinned and hold bytes at some time. Only they need a decision.
    pub fn movable(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.len())
            .filter(|&item| self.items[item].pin().is_none() && !self.spans[item].is_empty())
    }

    /// Each pin with its item, lowest first, in which order extents are cheap to merge.
    pub fn pinned(&self) -> Vec<(u64, usize)> {
        let mut pinned: Vec<_> = self
            .items
            .iter()
            .enumerate()
            .filter_map(|(index, item)| Some((item.pin()?, index)))
            .collect();
        pinned.sort_unstable();
        pinned
    }

    /// Every item at its pin, or else at 0.
    pub fn pins(&self) -> Vec<u64> {
        self.items
            .iter()
            .map(|item| item.pin().unwrap_or(0))
            .collect()
    }

    /// The instance of just `members`, which must be sorted.
    pub fn subset(&self, members: &[u32]) -> Self {
        let items = members
            .iter()
            .map(|&item| self.items[item as usize])
            .collect();
        let times = members.iter().map(|&item| {
            self.spans[item as usize]
                .iter()
                .map(|span| span.start.into()..span.end.into())
        });
        let renumber = |item: &u32| members.binary_search(item).ok().map(|index| index as u32);
        let conflicts = self.conflicts.as_ref().map(|lists| {
            members
                .iter()
                .map(|&item| lists[item as usize].iter().filter_map(renumber))
                .collect()
        });
        Self {
            conflicts,
            ..Self::new(items, &times.collect())
        }
    }

    /// Whether two different items may not share bytes.
    pub fn in_conflict(&self, a: usize, b: usize) -> bool {
        if let Some(conflicts) = &self.conflicts {
            return conflicts[a].contains(&(b as u32));
        }
        let others = &self.spans[b];
        for span in &self.spans[a] {
            let next = others.partition_point(|other| other.end <= span.start);
            if next < others.len() && others[next].overlaps(*span) {
                return true;
            }
        }
        false
    }

    /// Where `item` ends, given an offset for every item.
    pub fn top(&self, item: u32, offsets: &[u64]) -> u64 {
        offsets[item as usize] + self.items[item as usize].size
    }

    pub fn layout(&self, offsets: Vec<u64>) -> Layout {
        Layout {
            height: self.height(&offsets),
            offsets,
        }
    }

    /// Where the highest item ends.
    fn height(&self, offsets: &[u64]) -> u64 {
        self.items
            .iter()
            .zip(offsets)
            .map(|(item, offset)| offset + item.size)
            .max()
            .unwrap_or(0)
    }
}

/// Rewrites `times` as spans, and counts the sections. A section ends at the first death after a birth.
fn in_sections(times: &Lists<Range<u64>>) -> (Lists<Span>, usize) {
    let mut spans = vec![Span::default(); times.values().len()];
    let mut births = sorted_events(times.values(), |time| time.start).peekable();
    let mut sections = 0;
    for (death, dying) in sorted_events(times.values(), |time| time.end) {
        let current = sections;
        while let Some((_, born)) = births.next_if(|&(birth, _)| birth < death) {
            spans[born as usize].start = current;
            sections = current + 1;
        }
        spans[dying as usize].end = sections;
    }
    (times.with_values(spans), sections as usize)
}

/// One end of each of `times` with its index, earliest first.
fn sorted_events(
    times: &[Range<u64>],
    end: fn(&Range<u64>) -> u64,
) -> std::vec::IntoIter<(u64, u32)> {
    let mut events: Vec<(u64, u32)> = times.iter().map(end).zip(0..).collect();
    events.sort_unstable_by_key(|&(time, _)| time);
    events.into_iter()
}
