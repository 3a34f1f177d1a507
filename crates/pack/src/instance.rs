//! The form of a problem that the solvers work on.
//!
//! Time is cut into *sections*, one for each maximal set of buffers that are alive together.

use std::ops::Range;

use crate::Buffer;
use crate::lists::Lists;

/// A half-open run of sections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn len(self) -> u32 {
        self.end - self.start
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// A buffer without its lifetime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Item {
    pub size: u64,
    pub alignment: u64,
    pub pin: Option<u64>,
}

impl Item {
    /// The lowest aligned offset that is at least `offset`.
    pub fn align(&self, offset: u64) -> u64 {
        let mask = self.alignment - 1;
        if self.alignment & mask == 0 {
            (offset + mask) & !mask
        } else {
            offset.next_multiple_of(self.alignment)
        }
    }
}

impl From<&Buffer> for Item {
    fn from(buffer: &Buffer) -> Self {
        Self { size: buffer.size, alignment: buffer.alignment, pin: buffer.pin }
    }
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
        let mut spans: Lists<Span> =
            (0..items.len()).map(|item| times[item].iter().map(|_| Span::default())).collect();
        let sections = number_sections(times.values(), spans.values_mut());
        let mut loads = vec![0u64; sections + 1];
        for (index, item) in items.iter().enumerate() {
            for span in &spans[index] {
                loads[span.start as usize] = loads[span.start as usize].wrapping_add(item.size);
                loads[span.end as usize] = loads[span.end as usize].wrapping_sub(item.size);
            }
        }
        loads.pop();
        (1..sections).for_each(|section| loads[section] = loads[section].wrapping_add(loads[section - 1]));
        Self { items, spans, loads, conflicts: None }
    }

    pub fn from_buffers(buffers: &[Buffer]) -> Self {
        Self::new(buffers.iter().map(Item::from).collect(), &buffers.iter().map(Buffer::spans).collect())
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
            (Some(first), Some(last)) => Span { start: first.start, end: last.end },
            _ => Span::default(),
        }
    }

    /// Where the highest item ends.
    pub fn height(&self, offsets: &[u64]) -> u64 {
        self.items.iter().zip(offsets).map(|(item, offset)| offset + item.size).max().unwrap_or(0)
    }
}

/// Rewrites times as sections, and counts them. A section ends at the first death after a birth.
fn number_sections(times: &[Range<u64>], spans: &mut [Span]) -> usize {
    let sorted = |time: fn(&Range<u64>) -> u64| {
        let mut events: Vec<(u64, u32)> = times.iter().map(time).zip(0..).collect();
        events.sort_unstable_by_key(|event| event.0);
        events.into_iter()
    };
    let mut births = sorted(|time| time.start).peekable();
    let mut sections = 0;
    for (death, dying) in sorted(|time| time.end) {
        let current = sections;
        while let Some((_, born)) = births.next_if(|birth| birth.0 < death) {
            spans[born as usize].start = current;
            sections = current + 1;
        }
        spans[dying as usize].end = sections;
    }
    sections as usize
}
