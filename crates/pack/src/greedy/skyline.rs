//! Builds from the bottom up: the lowest ledge takes the best item that fits within its time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use super::Allowance;
use crate::instance::{Instance, Span};

/// Ignores gaps, and does not handle pins or listed conflicts.
pub(super) fn skyline(instance: &Instance, order: &[u32], allowance: &mut Allowance) -> Option<Vec<u64>> {
    let mut waiting = Waiting::new(instance, order);
    let mut skyline = Skyline::default();
    skyline.raise(Span { start: 0, end: instance.loads.len() as u32 }, 0);
    let (mut offsets, mut left) = (instance.pins(), order.len());
    while left > 0 {
        let (ledge, height) = skyline.take_lowest()?;
        let Some(item) = waiting.take_best(ledge) else {
            skyline.raise(ledge, skyline.lower_wall(ledge)?);
            continue;
        };
        let (hull, offset) = (instance.hull(item), instance.items[item].align(height));
        let top = offset + instance.items[item].size;
        if top > allowance.ceiling() || !allowance.covers(waiting.work) {
            return None;
        }
        (offsets[item], left) = (offset, left - 1);
        skyline.raise(Span { start: ledge.start, end: hull.start }, height);
        skyline.raise(hull, top);
        skyline.raise(Span { start: hull.end, end: ledge.end }, height);
    }
    Some(offsets)
}

/// The upper outline of the placed items, as level ledges.
#[derive(Default)]
struct Skyline {
    /// The end and height of each ledge, by its start.
    ledges: BTreeMap<u32, (u32, u64)>,
    /// The height and start of each ledge, among stale entries.
    lowest: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Skyline {
    /// Sets the height of a span that no ledge covers.
    fn raise(&mut self, span: Span, height: u64) {
        if span.len() == 0 {
            return;
        }
        match self.ledges.range_mut(..span.start).next_back() {
            Some((_, (end, level))) if *level == height => *end = span.end,
            _ => {
                self.ledges.insert(span.start, (span.end, height));
                self.lowest.push(Reverse((height, span.start)));
            }
        }
    }

    /// Removes the earliest of the lowest ledges, joined with those level with it.
    fn take_lowest(&mut self) -> Option<(Span, u64)> {
        loop {
            let Reverse((height, start)) = self.lowest.pop()?;
            let mut end = start;
            while let Some(&(next, _)) = self.ledges.get(&end).filter(|ledge| ledge.1 == height) {
                self.ledges.remove(&end);
                end = next;
            }
            if end > start {
                return Some((Span { start, end }, height));
            }
        }
    }

    fn lower_wall(&self, span: Span) -> Option<u64> {
        let before = self.ledges.range(..span.start).next_back().map(|(_, ledge)| ledge);
        before.into_iter().chain(self.ledges.get(&span.end)).map(|ledge| ledge.1).min()
    }
}

/// The earliest end and the best rank among some items.
#[derive(Clone, Copy)]
struct Summary {
    end: u32,
    rank: u32,
}

impl Summary {
    const NONE: Self = Self { end: u32::MAX, rank: u32::MAX };
}

/// The unplaced items, as the leaves of a tree in order of their starts.
struct Waiting<'a> {
    order: &'a [u32],
    /// For each boundary between sections, the first leaf that starts there or later.
    first_leaves: Vec<usize>,
    tree: Vec<Summary>,
    work: u64,
}

impl<'a> Waiting<'a> {
    fn new(instance: &Instance, order: &'a [u32]) -> Self {
        let mut hulls: Vec<(Span, u32)> =
            order.iter().map(|&item| instance.hull(item as usize)).zip(0..).collect();
        hulls.sort_unstable();
        let first_leaves = (0..=instance.loads.len() as u32)
            .map(|start| hulls.partition_point(|(hull, _)| hull.start < start))
            .collect();
        let leaves = hulls.len().next_power_of_two();
        let mut waiting = Self { order, first_leaves, tree: vec![Summary::NONE; 2 * leaves], work: 0 };
        for (leaf, (hull, rank)) in waiting.tree[leaves..].iter_mut().zip(hulls) {
            *leaf = Summary { end: hull.end, rank };
        }
        (1..leaves).rev().for_each(|node| waiting.summarize(node));
        waiting
    }

    fn summarize(&mut self, node: usize) {
        let (early, late) = (self.tree[2 * node], self.tree[2 * node + 1]);
        self.tree[node] = Summary { end: early.end.min(late.end), rank: early.rank.min(late.rank) };
    }

    /// Removes the first item of the order that lies within `span`.
    fn take_best(&mut self, span: Span) -> Option<usize> {
        let leaves = self.tree.len() / 2;
        let Range { mut start, mut end } =
            leaves + self.first_leaves[span.start as usize]..leaves + self.first_leaves[span.end as usize];
        let mut best = (u32::MAX, 0);
        while start < end {
            if start % 2 == 1 {
                self.search(start, span.end, &mut best);
            }
            if end % 2 == 1 {
                self.search(end - 1, span.end, &mut best);
            }
            (start, end) = (start.div_ceil(2), end / 2);
        }
        let (rank, leaf) = best;
        let item = *self.order.get(rank as usize)?;
        self.tree[leaf] = Summary::NONE;
        (1..=leaf.ilog2()).for_each(|level| self.summarize(leaf >> level));
        Some(item as usize)
    }

    /// Improves `best`, a rank and its leaf, with the items under `node` that end by `end`.
    fn search(&mut self, node: usize, end: u32, best: &mut (u32, usize)) {
        self.work += 2;
        let summary = self.tree[node];
        if summary.end > end || summary.rank >= best.0 {
            return;
        }
        if 2 * node >= self.tree.len() {
            *best = (summary.rank, node);
            return;
        }
        let better = 2 * node + usize::from(self.tree[2 * node].rank != summary.rank);
        self.search(better, end, best);
        self.search(better ^ 1, end, best);
    }
}
