//! Reductions. Floats are combined in `f64`, so that a long sum does not drift.

use std::cmp::Reverse;

use smallvec::SmallVec;
use tenure_graph::ops::{Reduce, Reduction};
use tenure_graph::{Binary, DType, MAX_RANK};

use super::{Kernel, is_single};
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Lane};
use crate::tensor::{Axis, Reader, Walk, pieces};

/// Fewer elements than this are not worth a pass of their own.
const SHORT: usize = 16;

impl Kernel for Reduce {
    fn run(&self, call: Call<'_>) -> Outcome {
        if self.reduction == Reduction::Count {
            reduce::<f64>(self.reduction, call, |lanes| {
                lanes.iter_mut().for_each(|x| *x = (*x != 0.0).into())
            })
        } else if is_single(call.result.dtype)
            && matches!(self.reduction, Reduction::Min | Reduction::Max)
        {
            // Comparing loses nothing in the narrower lanes.
            reduce::<f32>(self.reduction, call, |_| {})
        } else if call.result.dtype.is_float() {
            reduce::<f64>(self.reduction, call, |_| {})
        } else {
            reduce::<i64>(self.reduction, call, |_| {})
        }
    }
}

struct Reducer<'a, L> {
    function: Binary,
    dtype: DType,
    /// Walks the first element of each group.
    kept: Reader<'a>,
    /// Walks one group, from its first element.
    group: Walk,
    prepare: fn(&mut [L]),
}

fn reduce<L: Lane>(reduction: Reduction, mut call: Call<'_>, prepare: fn(&mut [L])) -> Outcome {
    let (x, shape, dtype) = (
        call.operands.tensor(0),
        call.result.shape,
        call.result.dtype,
    );
    let mut reduced: SmallVec<[Axis; MAX_RANK]> = x
        .axes((0..x.rank()).filter(|&axis| shape[axis] == 1))
        .collect();
    reduced.sort_unstable_by_key(|axis| Reverse(axis.stride.unsigned_abs()));
    let function = match reduction {
        Reduction::Sum | Reduction::Mean | Reduction::Count => Binary::Add,
        Reduction::Product => Binary::Mul,
        Reduction::Min => Binary::Min,
        Reduction::Max => Binary::Max,
    };
    let kept = x.along(x.axes((0..x.rank()).filter(|&axis| shape[axis] != 1)));
    let reducer = Reducer {
        function,
        dtype,
        kept,
        group: Walk::new(0, reduced),
        prepare,
    };
    let (count, inner) = (reducer.group.count(), reducer.kept.walk.inner());
    let is_across = count < SHORT
        || inner.length >= SHORT
            && inner.stride.unsigned_abs() < reducer.group.inner().stride.unsigned_abs();
    call.team.share_items(
        call.result.bytes,
        dtype.bytes(),
        8 * count,
        &|first, out| {
            let [mut totals, mut buffer, mut partial] = [[L::default(); CHUNK]; 3];
            for part in pieces(out.len() / dtype.bytes(), CHUNK) {
                let totals = &mut totals[..part.len()];
                if is_across {
                    reducer.across(first + part.start, totals, &mut buffer);
                } else {
                    for (total, index) in totals.iter_mut().zip(first + part.start..) {
                        *total = reducer.along(index, &mut partial, &mut buffer);
                    }
                }
                if reduction == Reduction::Mean {
                    totals
                        .iter_mut()
                        .for_each(|total| *total = total.divided(dtype, count as f64));
                }
                L::narrow(
                    dtype,
                    totals,
                    &mut out[part.start * dtype.bytes()..part.end * dtype.bytes()],
                );
            }
            Ok(())
        },
    )
}

impl<L: Lane> Reducer<'_, L> {
    fn add(&self, reader: &Reader<'_>, first: usize, totals: &mut [L], buffer: &mut [L]) {
        let lanes = &mut buffer[..totals.len()];
        reader.read(first, lanes);
        (self.prepare)(lanes);
        L::accumulate(self.function, self.dtype, lanes, totals);
    }

    /// Reduces neighbouring groups side by side.
    fn across(&self, first: usize, totals: &mut [L], buffer: &mut [L]) {
        totals.fill(L::identity(self.function, self.dtype));
        let mut reader = self.kept.clone();
        for position in self.group.positions() {
            reader.walk.offset = self.kept.walk.offset + position;
            self.add(&reader, first, totals, buffer);
        }
    }

    /// Reduces one group, which is not empty.
    fn along(&self, index: usize, partial: &mut [L], buffer: &mut [L]) -> L {
        let mut reader = Reader {
            source: self.kept.source,
            walk: self.group.clone(),
        };
        reader.walk.offset = self.kept.walk.at(index);
        let mut width = self.group.count().min(CHUNK);
        partial[..width].fill(L::identity(self.function, self.dtype));
        for part in pieces(self.group.count(), CHUNK) {
            self.add(&reader, part.start, &mut partial[..part.len()], buffer);
        }
        while width > 1 {
            let (low, high) = partial[..width].split_at_mut(width.div_ceil(2));
            L::accumulate(self.function, self.dtype, high, low);
            width = low.len();
        }
        partial[0]
    }
}
