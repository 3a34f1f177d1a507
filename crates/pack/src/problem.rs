//! What is to be packed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// Bytes that are needed from time `lower` up to, but not including, time `upper`.
///
/// A buffer with no bytes or no lifetime conflicts with nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// The first time at which the buffer is alive.
    pub lower: u64,
    /// The first time at which it is dead.
    pub upper: u64,
    /// In bytes. Nothing is added for alignment.
    pub size: u64,
    /// Its offset is a multiple of this, which need not be a power of two.
    pub alignment: u64,
    /// The offset that it must have, in arena 0.
    pub pin: Option<u64>,
    /// Stretches of its lifetime in which it needs no bytes. A [`Guard`] overrides them.
    pub gaps: Vec<Range<u64>>,
    /// Stretches in which it needs only some of its bytes. Where several overlap, it needs what they all
    /// keep. A [`Guard`] overrides them too.
    pub partial_gaps: Box<[Holding]>,
}

/// Some bytes of a buffer, for some time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holding {
    /// When they are needed.
    pub time: Range<u64>,
    /// Counted from the buffer's first byte.
    pub bytes: Range<u64>,
}

impl Buffer {
    /// A buffer that may lie anywhere.
    pub fn new(lifetime: Range<u64>, size: u64) -> Self {
        Self {
            lower: lifetime.start,
            upper: lifetime.end,
            size,
            alignment: 1,
            pin: None,
            gaps: Vec::new(),
            partial_gaps: Box::default(),
        }
    }

    /// Requires an offset that is a multiple of `alignment`.
    #[must_use]
    pub fn aligned(self, alignment: u64) -> Self {
        Self { alignment, ..self }
    }

    /// Requires exactly this offset, in arena 0.
    #[must_use]
    pub fn pinned(self, offset: u64) -> Self {
        Self {
            pin: Some(offset),
            ..self
        }
    }

    /// Lends the bytes to other buffers during `gap`.
    #[must_use]
    pub fn with_gap(mut self, gap: Range<u64>) -> Self {
        self.gaps.push(gap);
        self
    }

    /// Lends the bytes outside `window` to other buffers during `gap`.
    #[must_use]
    pub fn with_partial_gap(self, gap: Range<u64>, window: Range<u64>) -> Self {
        let mut partial_gaps = self.partial_gaps.into_vec();
        partial_gaps.push(Holding {
            time: gap,
            bytes: window,
        });
        Self {
            partial_gaps: partial_gaps.into(),
            ..self
        }
    }

    /// Exactly which bytes the buffer holds when, in order of time.
    pub fn holdings(&self) -> Vec<Holding> {
        let mut waiting: Vec<&Holding> = self.partial_gaps.iter().collect();
        waiting.sort_by_key(|gap| Reverse(gap.time.start));
        // The edges of the windows that have opened, innermost on top, each with the time at which it closes.
        let mut starts = BinaryHeap::new();
        let mut ends = BinaryHeap::new();
        let mut holdings: Vec<Holding> = Vec::new();
        for span in self.spans() {
            let mut time = span.start;
            while time < span.end {
                while let Some(gap) = waiting.pop_if(|gap| gap.time.start <= time) {
                    starts.push((gap.bytes.start, gap.time.end));
                    ends.push((Reverse(gap.bytes.end), gap.time.end));
                }

                // The bytes held stay the same until a window opens, or an innermost edge closes.
                let (start, start_closes) = innermost(&mut starts, time).unwrap_or((0, u64::MAX));
                let (Reverse(end), end_closes) =
                    innermost(&mut ends, time).unwrap_or((Reverse(self.size), u64::MAX));
                let next_opens = waiting.last().map_or(u64::MAX, |gap| gap.time.start);
                let until = span.end.min(start_closes).min(end_closes).min(next_opens);
                match holdings.last_mut() {
                    Some(last) if last.time.end == time && last.bytes == (start..end) => {
                        last.time.end = until
                    }
                    _ if start < end => holdings.push(Holding {
                        time: time..until,
                        bytes: start..end,
                    }),
                    _ => {}
                }
                time = until;
            }
        }
        holdings
    }

    /// The stretches of time between its [`gaps`](Self::gaps), in order, unless it has no bytes.
    pub fn spans(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let mut gaps = self.gaps.clone();
        gaps.retain(|gap| !gap.is_empty());
        gaps.sort_unstable_by_key(|gap| gap.start);
        let upper = if self.size == 0 {
            self.lower
        } else {
            self.upper
        };

        // An empty gap at the very end closes the last span.
        let mut time = self.lower;
        gaps.into_iter()
            .chain(std::iter::once(upper..upper))
            .filter_map(move |gap| {
                let span = time..gap.start.min(upper);
                time = time.max(gap.end);
                (!span.is_empty()).then_some(span)
            })
    }
}

/// The top of `edges`, once those that have closed by `time` are off it.
fn innermost<Edge: Copy + Ord>(
    edges: &mut BinaryHeap<(Edge, u64)>,
    time: u64,
) -> Option<(Edge, u64)> {
    while edges.peek()?.1 <= time {
        edges.pop();
    }
    edges.peek().copied()
}

/// Makes a layout right in every order of steps that respects `edges`.
///
/// Buffer B may take A's bytes only when their lifetimes are apart and every step that touches A
/// is a strict ancestor of step `B.lower`. Step `A.lower` always counts as touching A, and every
/// other step that touches A is taken to depend on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Guard {
    /// How many steps there are. They are numbered in a topological order.
    pub steps: usize,
    /// Pairs of an earlier step and a later one that depends on it.
    pub edges: Vec<(u32, u32)>,
    /// For each buffer, the steps that touch it.
    pub touches: Vec<Vec<u32>>,
}

/// Buffers in different sets must lie in different arenas; those in one set may share an arena.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Separation {
    /// Disjoint sets of indices into [`Problem::buffers`].
    pub sets: Vec<Vec<usize>>,
}

/// Buffers, and the constraints among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Problem {
    /// Everything else names a buffer by its index here.
    pub buffers: Vec<Buffer>,
    /// Restricts sharing to what dependencies alone make safe.
    pub guard: Option<Guard>,
    /// Buffers that must lie in different arenas.
    pub separations: Vec<Separation>,
    /// No arena grows past this; more arenas are opened instead.
    pub max_arena_size: Option<u64>,
}

impl Problem {
    /// The most buffers, spans between gaps, or steps that a problem may have.
    pub const MAX_COUNT: usize = 1 << 30;
    /// The most that all sizes and alignments, plus the highest pin, may add up to. Each partial gap counts
    /// its buffer twice more.
    pub const MAX_BYTES: u64 = 1 << 62;

    /// Buffers for one arena, with no guard.
    pub fn new(buffers: Vec<Buffer>) -> Self {
        Self {
            buffers,
            ..Self::default()
        }
    }
}
