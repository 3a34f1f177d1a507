//! Which bytes are taken when.
//!
//! A segment tree over time whose nodes hold *merged* extents. Tightly packed neighbours melt into
//! a few extents, so a query costs far less than the number of buffers that it meets.

use crate::extents::{Extent, Extents};
use crate::instance::{Instance, Span};

/// The most span ends that may fall inside a leaf. They are kept one by one.
const ENDS_PER_LEAF: u32 = 48;

#[derive(Clone, Default)]
struct Node {
    /// Taken throughout this node's time, by spans that do not cover its parent.
    throughout: Extents,
    /// Taken at some point in this node's time, by spans that do not cover its parent.
    sometime: Extents,
}

pub(super) struct Timeline {
    /// The first section of each leaf, and the end of the last.
    bounds: Vec<u32>,
    leaf_of_section: Vec<u32>,
    /// For each leaf, the spans that cover only part of it, by offset.
    fragments: Vec<Vec<(Span, Extent)>>,
    /// Node `n` of level `k` spans leaves `n << k .. (n + 1) << k`. Levels end where no span could fill a node.
    levels: Vec<Vec<Node>>,
}

impl Timeline {
    pub fn new(instance: &Instance) -> Self {
        let sections = instance.loads.len();
        let mut ends = vec![0u32; sections + 1];
        for span in instance.spans.values() {
            ends[span.start as usize] += 1;
            ends[span.end as usize] += 1;
        }
        let mut bounds = Vec::new();
        let mut leaf_of_section = Vec::with_capacity(sections);
        let mut inside = 0;
        for (section, &ends) in (0..).zip(&ends[..sections]) {
            inside += ends;
            if section == 0 || inside > ENDS_PER_LEAF {
                bounds.push(section);
                inside = 0;
            }
            leaf_of_section.push(bounds.len() as u32 - 1);
        }

        let leaves = bounds.len();
        bounds.push(sections as u32);
        let mut timeline = Self {
            bounds,
            leaf_of_section,
            fragments: vec![Vec::new(); leaves],
            levels: Vec::new(),
        };

        let longest = instance
            .spans
            .values()
            .iter()
            .map(|&span| timeline.leaves_of(span).whole.len())
            .max();
        let levels = 0..=longest.unwrap_or(0).max(1).ilog2();
        timeline.levels = levels
            .map(|level| vec![Node::default(); (leaves >> level) + 1])
            .collect();
        timeline
    }

    fn leaves_of(&self, span: Span) -> Leaves {
        let first = self.leaf_of_section[span.start as usize] as usize;
        let last = self.leaf_of_section[span.end as usize - 1] as usize;
        let start = first + usize::from(self.bounds[first] < span.start);
        let end = last + usize::from(self.bounds[last + 1] == span.end);
        Leaves {
            first,
            last,
            whole: start..end.max(start),
        }
    }

    pub fn insert(&mut self, span: Span, extent: Extent) {
        let leaves = self.leaves_of(span);
        for leaf in leaves.partial_leaves() {
            let fragments = &mut self.fragments[leaf];
            fragments.insert(
                fragments.partition_point(|(_, other)| other.start < extent.start),
                (span, extent),
            );
        }
        for (level, nodes) in self.levels.iter_mut().enumerate() {
            leaves.for_each_node(level, |index, covered| {
                nodes[index].sometime.insert(extent);
                if covered {
                    nodes[index].throughout.insert(extent);
                }
            });
        }
    }

    /// Adds all that is taken at some point of `span`: sorted lists to `lists`, the rest to `loose`.
    pub fn collect<'a>(
        &'a self,
        span: Span,
        lists: &mut Vec<&'a [Extent]>,
        loose: &mut Vec<Extent>,
    ) {
        let leaves = self.leaves_of(span);
        for leaf in leaves.partial_leaves() {
            for &(other, extent) in &self.fragments[leaf] {
                if other.overlaps(span) {
                    loose.push(extent);
                }
            }
        }
        for (level, nodes) in self.levels.iter().enumerate() {
            leaves.for_each_node(level, |index, covered| {
                let node = &nodes[index];
                // If the span covers the node, it meets all that the node ever holds. If not, it
                // surely meets what lasts throughout, and the nodes below answer for the rest.
                let extents = if covered {
                    &node.sometime.0
                } else {
                    &node.throughout.0
                };
                if !extents.is_empty() {
                    lists.push(extents);
                }
            });
        }
    }
}

/// The leaves that a span meets, and those of them that it covers.
struct Leaves {
    first: usize,
    last: usize,
    whole: std::ops::Range<usize>,
}

impl Leaves {
    fn partial_leaves(&self) -> impl Iterator<Item = usize> {
        let ends = [self.first, self.last]
            .into_iter()
            .take(1 + usize::from(self.first < self.last));
        ends.filter(|leaf| !self.whole.contains(leaf))
    }

    /// Visits the nodes of a level that the span meets but whose parent it does not cover, and
    /// says whether it covers them. There are at most two at each end.
    fn for_each_node(&self, level: usize, mut visit: impl FnMut(usize, bool)) {
        let covers = |level: usize, node: usize| {
            self.whole.start <= node << level && (node + 1) << level <= self.whole.end
        };
        let first = self.first >> level;
        let last = self.last >> level;
        let early = first..=last.min(first + 1);
        let late = last.saturating_sub(1).max(first + 2)..=last;
        for node in early
            .chain(late)
            .filter(|node| !covers(level + 1, node / 2))
        {
            visit(node, covers(level, node));
        }
    }
}
