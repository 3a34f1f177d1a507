//! Builds from the bottom up: each valley of the outline takes the best item that fits its time.
//!
//! Valleys do not affect one another, so they are filled from left to right instead of by height.
//! That needs only two stacks, and keeps the work local in memory.

use crate::instance::{Instance, Span};
use crate::lists::Lists;

/// A query settles for the best item so far after visiting this many nodes, so it is never linear.
const VISITS_PER_QUERY: u32 = 512;

/// A level stretch of the outline.
#[derive(Clone, Copy)]
struct Ledge {
    span: Span,
    height: u64,
}

/// Places the items of `order` on `ground`, a height for each section, ignoring gaps and listed conflicts.
///
/// `go_on` is told where each item ends, and may abandon the pass.
pub(crate) fn skyline(
    instance: &Instance,
    order: &[u32],
    ground: &[u64],
    mut go_on: impl FnMut(u64) -> bool,
) -> Option<Vec<u64>> {
    let mut waiting = Waiting::new(instance, order);
    let mut offsets = instance.pins();
    // The ledges behind step down toward the current one.
    let mut behind: Vec<Ledge> = Vec::new();
    let mut ahead = ledges_from_last(ground);
    while let Some(mut ledge) = ahead.pop() {
        while let Some(level) = ahead
            .pop_if(|next| next.height == ledge.height)
            .or_else(|| behind.pop_if(|last| last.height == ledge.height))
        {
            ledge.span = ledge.span.hull(level.span);
        }

        // Walk downhill to a valley. Fill it if any item fits, and else raise it to its lower wall.
        if let Some(lower) = behind.pop_if(|last| last.height < ledge.height) {
            ahead.extend([ledge, lower]);
        } else if ahead.last().is_some_and(|next| next.height < ledge.height) {
            behind.push(ledge);
        } else if let Some((item, hull)) = waiting.take_best(ledge.span) {
            offsets[item] = instance.items[item].align(ledge.height);
            let top = offsets[item] + instance.items[item].size;
            if !go_on(top) {
                return None;
            }
            let before = Span {
                end: hull.start,
                ..ledge.span
            };
            let after = Span {
                start: hull.end,
                ..ledge.span
            };
            for (span, height) in [(after, ledge.height), (hull, top), (before, ledge.height)] {
                if span.len() > 0 {
                    ahead.push(Ledge { span, height });
                }
            }
        } else if let Some(wall) = behind
            .last()
            .into_iter()
            .chain(ahead.last())
            .map(|wall| wall.height)
            .min()
        {
            ahead.push(Ledge {
                height: wall,
                ..ledge
            });
        }
    }
    Some(offsets)
}

fn ledges_from_last(heights: &[u64]) -> Vec<Ledge> {
    let mut end = heights.len() as u32;
    let mut ledges = Vec::new();
    for level in heights.chunk_by(|a, b| a == b).rev() {
        let start = end - level.len() as u32;
        ledges.push(Ledge {
            span: Span { start, end },
            height: level[0],
        });
        end = start;
    }
    ledges
}

/// The earliest end and the best rank among some items.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Summary {
    end: u32,
    rank: u32,
}

impl Summary {
    const NONE: Self = Self {
        end: u32::MAX,
        rank: u32::MAX,
    };
}

/// The unplaced items, as the leaves of a tree in order of their starts.
struct Waiting<'a> {
    instance: &'a Instance,
    /// For each section, the items that start in it. End to end, they are the leaves.
    births: Lists<u32>,
    /// Node `n` has children `2n` and `2n + 1`; the second half is the leaves.
    tree: Vec<Summary>,
}

/// A search for the best item that ends by `end`.
struct Query {
    end: u32,
    rank: u32,
    node: Option<usize>,
    visits: u32,
}

impl<'a> Waiting<'a> {
    fn new(instance: &'a Instance, order: &[u32]) -> Self {
        let mut ranks = vec![u32::MAX; instance.len()];
        for (rank, &item) in (0..).zip(order) {
            ranks[item as usize] = rank;
        }

        let sections = instance.loads.len();
        let births = Lists::grouped(
            sections,
            instance
                .movable()
                .map(|item| (instance.hull(item).start as usize, item as u32)),
        );

        let mut tree = vec![Summary::NONE; 2 * order.len()];
        for (leaf, &item) in tree[order.len()..].iter_mut().zip(births.values()) {
            *leaf = Summary {
                end: instance.hull(item as usize).end,
                rank: ranks[item as usize],
            };
        }
        let mut waiting = Self {
            instance,
            births,
            tree,
        };
        for node in (1..order.len()).rev() {
            waiting.tree[node] = waiting.summary(node);
        }
        waiting
    }

    /// The number of leaves, which is also the node of the first.
    fn leaves(&self) -> usize {
        self.tree.len() / 2
    }

    fn summary(&self, node: usize) -> Summary {
        let early = self.tree[2 * node];
        let late = self.tree[2 * node + 1];
        Summary {
            end: early.end.min(late.end),
            rank: early.rank.min(late.rank),
        }
    }

    /// Removes the first item of the order that lies within `span`, and returns it with its hull.
    fn take_best(&mut self, span: Span) -> Option<(usize, Span)> {
        let leaves = Span {
            start: self.births.start(span.start as usize) as u32,
            end: self.births.start(span.end as usize) as u32,
        };
        let mut query = Query {
            end: span.end,
            rank: u32::MAX,
            node: None,
            visits: 0,
        };
        for node in leaves.nodes(self.leaves()) {
            self.search(node, &mut query);
        }
        let mut node = query.node?;
        let item = self.births.values()[node - self.leaves()] as usize;

        // Above a summary that stays the same, none changes.
        let mut summary = Summary::NONE;
        while std::mem::replace(&mut self.tree[node], summary) != summary && node > 1 {
            node /= 2;
            summary = self.summary(node);
        }
        Some((item, self.instance.hull(item)))
    }

    #[inline]
    fn search(&self, node: usize, query: &mut Query) {
        let Summary { end, rank } = self.tree[node];
        if end <= query.end && rank < query.rank && query.visits < VISITS_PER_QUERY {
            self.descend(node, query);
        }
    }

    fn descend(&self, node: usize, query: &mut Query) {
        query.visits += 1;
        if node >= self.leaves() {
            query.rank = self.tree[node].rank;
            query.node = Some(node);
        } else {
            // The child with the best rank goes first, so that the other is usually cut off.
            let better = 2 * node + usize::from(self.tree[2 * node].rank != self.tree[node].rank);
            self.search(better, query);
            self.search(better ^ 1, query);
        }
    }
}
