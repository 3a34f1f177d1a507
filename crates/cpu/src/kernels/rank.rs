//! The positions of the best elements of each row.

use std::cmp::Ordering;

use tenure_graph::ops::TopK;

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Lane, is_nan, with_lane};
use crate::tensor::{Axis, Source, Walk, elements_mut, pieces};

impl Kernel for TopK {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let x = call.operands.tensor(0);
        let (last, source) = (x.rank() - 1, x.source);
        let (starts, axis, count) = (
            Walk::new(x.offset, x.axes(0..last)),
            x.axis(last),
            call.result.shape[last],
        );
        let wins = if self.largest {
            Ordering::Greater
        } else {
            Ordering::Less
        };
        call.team.share_items(
            call.result.bytes,
            count * size_of::<i64>(),
            16 * axis.length,
            &|first, out| {
                with_lane!(source.dtype, L => {
                    let mut buffer = [L::default(); CHUNK];
                    for (row, best) in (first..).zip(elements_mut(out).chunks_exact_mut(count)) {
                        Row { source, start: starts.at(row), axis, wins }.select(best, &mut buffer);
                    }
                });
                Ok(())
            },
        )
    }
}

struct Row<'a> {
    source: Source<'a>,
    start: isize,
    axis: Axis,
    wins: Ordering,
}

impl Row<'_> {
    /// Keeps the best so far in the result itself, as a heap with the worst of them on top.
    fn select<L: Lane>(&self, best: &mut [i64], buffer: &mut [L]) {
        let count = best.len();
        best.iter_mut()
            .zip(0..)
            .for_each(|(place, index)| *place = index);
        (0..count / 2)
            .rev()
            .for_each(|top| self.sink::<L>(best, top));
        let mut worst = self.get::<L>(best[0]);
        for part in pieces(self.axis.length - count, buffer.len()) {
            let first = count + part.start;
            let position = self.start + first as isize * self.axis.stride;
            for (index, &x) in (first as i64..).zip(self.source.run(
                position,
                self.axis.stride,
                &mut buffer[..part.len()],
            )) {
                if self.compare(x, worst) == self.wins {
                    best[0] = index;
                    self.sink::<L>(best, 0);
                    worst = self.get(best[0]);
                }
            }
        }
        for end in (1..count).rev() {
            best.swap(0, end);
            self.sink::<L>(&mut best[..end], 0);
        }
    }

    fn sink<L: Lane>(&self, heap: &mut [i64], mut at: usize) {
        let beats = |a: i64, b: i64| match self.compare::<L>(self.get(a), self.get(b)) {
            Ordering::Equal => a < b,
            order => order == self.wins,
        };
        loop {
            let children = (2 * at + 1..heap.len()).take(2);
            let worst = children.fold(at, |worst, child| {
                if beats(heap[worst], heap[child]) {
                    child
                } else {
                    worst
                }
            });
            if worst == at {
                return;
            }
            heap.swap(std::mem::replace(&mut at, worst), worst);
        }
    }

    fn get<L: Lane>(&self, index: i64) -> L {
        self.source.run(
            self.start + index as isize * self.axis.stride,
            1,
            &mut [L::default()],
        )[0]
    }

    #[inline(always)]
    fn compare<L: Lane>(&self, a: L, b: L) -> Ordering {
        let dtype = self.source.dtype;
        a.ordered(dtype)
            .partial_cmp(&b.ordered(dtype))
            .unwrap_or_else(|| is_nan(a).cmp(&is_nan(b)))
    }
}
