//! A sequence of numbers, with additions and maxima over ranges in logarithmic time.

use std::ops::Range;

use super::dag::Bytes;

/// Below every real value, however much is added to it.
pub(super) const NOTHING: Bytes = Bytes::MIN / 4;

/// A segment tree. Node `n` has children `2n` and `2n + 1`.
pub(super) struct RangeMax {
    leaves: usize,
    /// The maximum under a node, without what was added to its ancestors.
    maxima: Vec<Bytes>,
    /// What was added to everything under a node.
    added: Vec<Bytes>,
}

impl RangeMax {
    pub fn new(values: &[Bytes]) -> Self {
        let leaves = values.len().next_power_of_two();
        let mut maxima = vec![NOTHING; 2 * leaves];
        maxima[leaves..][..values.len()].copy_from_slice(values);
        for node in (1..leaves).rev() {
            maxima[node] = maxima[2 * node].max(maxima[2 * node + 1]);
        }
        Self {
            leaves,
            maxima,
            added: vec![0; 2 * leaves],
        }
    }

    pub fn add(&mut self, range: Range<usize>, amount: Bytes) {
        self.add_under(1, 0..self.leaves, &range, amount);
    }

    pub fn max(&self, range: Range<usize>) -> Bytes {
        self.max_under(1, 0..self.leaves, &range)
    }

    fn add_under(&mut self, node: usize, span: Range<usize>, range: &Range<usize>, amount: Bytes) {
        if range.start <= span.start && span.end <= range.end {
            self.added[node] += amount;
            self.maxima[node] += amount;
        } else if range.start < span.end && span.start < range.end {
            let middle = span.start.midpoint(span.end);
            self.add_under(2 * node, span.start..middle, range, amount);
            self.add_under(2 * node + 1, middle..span.end, range, amount);
            self.maxima[node] =
                self.added[node] + self.maxima[2 * node].max(self.maxima[2 * node + 1]);
        }
    }

    fn max_under(&self, node: usize, span: Range<usize>, range: &Range<usize>) -> Bytes {
        if range.start <= span.start && span.end <= range.end {
            self.maxima[node]
        } else if range.start < span.end && span.start < range.end {
            let middle = span.start.midpoint(span.end);
            let early = self.max_under(2 * node, span.start..middle, range);
            self.added[node] + early.max(self.max_under(2 * node + 1, middle..span.end, range))
        } else {
            NOTHING
        }
    }
}
