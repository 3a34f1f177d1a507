//! The positions of the best elements of each row.

use core::cmp::Ordering;

use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Lane, is_nan, with_lane};
use crate::slices::{elements_mut, pieces};
use crate::tensor::Source;
use crate::walk::Axis;

/// The `i64` positions of the best elements along the last axis, as many as the result has room for, best first.
/// Ties go to the earlier, and NaN counts as the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct TopK {
    /// Whether the largest are best.
    pub largest: bool,
}

impl Kernel for TopK {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        with_lane!(arguments.operands[0].source.dtype, L => self.run_in::<L>(arguments))
    }
}

impl TopK {
    fn run_in<L: Lane>(self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = &operands[0];
        let last = x.rank() - 1;
        let starts = x.walk(0..last);
        let axis = x.axis(last);
        let count = result.shape[last];
        let wins = if self.largest {
            Ordering::Greater
        } else {
            Ordering::Less
        };

        team.share_items(
            result.bytes,
            count * size_of::<i64>(),
            16 * axis.length,
            &|first, out| {
                let mut buffer = [L::default(); CHUNK];
                for (index, best) in (first..).zip(elements_mut(out).chunks_exact_mut(count)) {
                    let row = Row {
                        source: x.source,
                        start: starts.at(index),
                        axis,
                        wins,
                    };
                    row.select(best, &mut buffer);
                }
                Ok(())
            },
        )
    }
}

struct Row<'a> {
    source: Source<'a>,
    start: isize,
    axis: Axis,
    /// How a better element compares with a worse one.
    wins: Ordering,
}

impl Row<'_> {
    /// Keeps the best so far in the result itself, as a heap with the worst of them on top.
    fn select<L: Lane>(&self, best: &mut [i64], buffer: &mut [L]) {
        let count = best.len();
        for (place, index) in best.iter_mut().zip(0..) {
            *place = index;
        }
        for top in (0..count / 2).rev() {
            self.sift_down::<L>(best, top);
        }

        // Most elements lose to the worst that is kept, and cost one comparison.
        let mut worst = self.get::<L>(best[0]);
        for part in pieces(self.axis.length - count, buffer.len()) {
            let first = count + part.start;
            let position = self.start + first as isize * self.axis.stride;
            let values = self
                .source
                .run(position, self.axis.stride, &mut buffer[..part.len()]);
            for (index, &x) in (first as i64..).zip(values) {
                if self.compare(x, worst) == self.wins {
                    best[0] = index;
                    self.sift_down::<L>(best, 0);
                    worst = self.get(best[0]);
                }
            }
        }

        // Heapsort: moving the worst to the end each time leaves the best first.
        for end in (1..count).rev() {
            best.swap(0, end);
            self.sift_down::<L>(&mut best[..end], 0);
        }
    }

    fn sift_down<L: Lane>(&self, heap: &mut [i64], mut at: usize) {
        loop {
            let mut worst = at;
            for child in (2 * at + 1..heap.len()).take(2) {
                if self.beats::<L>(heap[worst], heap[child]) {
                    worst = child;
                }
            }
            if worst == at {
                return;
            }
            heap.swap(at, worst);
            at = worst;
        }
    }

    fn beats<L: Lane>(&self, a: i64, b: i64) -> bool {
        match self.compare::<L>(self.get(a), self.get(b)) {
            Ordering::Equal => a < b,
            order => order == self.wins,
        }
    }

    fn get<L: Lane>(&self, index: i64) -> L {
        self.source
            .get(self.start + index as isize * self.axis.stride)
    }

    #[inline(always)]
    fn compare<L: Lane>(&self, a: L, b: L) -> Ordering {
        let dtype = self.source.dtype;
        match a.ordered(dtype).partial_cmp(&b.ordered(dtype)) {
            Some(order) => order,
            None => is_nan(a).cmp(&is_nan(b)),
        }
    }
}
