//! Padding and resizing, a row of the result at a time.

use smallvec::SmallVec;
use tenure_graph::ops::Resample;
use tenure_graph::{DType, MAX_RANK};

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Real};
use crate::tensor::{Source, Tensor, elements, pieces};

impl Kernel for Resample {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let (x, dtype) = (call.operands.tensor(0), call.result.dtype);
        let fill = self
            .fill
            .then(|| call.operands.tensor(1))
            .map(|fill| fill.source.slice(fill.offset, 1));
        let mut outer: SmallVec<[Way<'_>; MAX_RANK]> = call
            .result
            .order()
            .into_iter()
            .map(|axis| Way::new(self, &call, axis))
            .collect();
        let inner = outer.remove(outer.iter().rposition(|way| way.length > 1).unwrap_or(0));
        let taps = outer
            .iter()
            .chain([&inner])
            .map(Way::taps)
            .fold(4, usize::saturating_mul);
        let (bytes, work) = (
            inner.length * dtype.bytes(),
            inner.length.saturating_mul(taps),
        );
        let rows = Rows {
            source: x.source,
            offset: x.offset,
            outer: &outer,
            inner,
            fill,
        };
        call.team
            .share_items(call.result.bytes, bytes, work, &|first, out| {
                let out = (first..).zip(out.chunks_exact_mut(bytes));
                match (self.weighted, dtype.bytes()) {
                    (true, _) if dtype == DType::F64 => rows.interpolate::<f64>(out),
                    (true, _) => rows.interpolate::<f32>(out),
                    (_, 1) => rows.copy::<1>(out),
                    (_, 2) => rows.copy::<2>(out),
                    (_, 4) => rows.copy::<4>(out),
                    _ => rows.copy::<8>(out),
                }
                Ok(())
            })
    }
}

/// A matrix with a row for each element of an axis, and a column for each tap.
#[derive(Clone, Copy)]
struct Table<'a, T> {
    entries: &'a [T],
    offset: isize,
    strides: [isize; 2],
    taps: usize,
}

impl<'a, T: bytemuck::Pod> Table<'a, T> {
    fn new(tensor: Tensor<'a>) -> Self {
        let strides = [tensor.strides[0], tensor.strides[1]];
        Self {
            entries: elements(tensor.source.bytes),
            offset: tensor.offset,
            strides,
            taps: tensor.shape[1],
        }
    }

    #[inline(always)]
    fn get(&self, index: usize, tap: usize) -> T {
        self.entries[(self.offset
            + index as isize * self.strides[0]
            + tap as isize * self.strides[1]) as usize]
    }
}

/// How one axis of the result is read from the operand.
#[derive(Clone, Copy)]
struct Way<'a> {
    length: usize,
    /// The operand's last index and its stride.
    last: i64,
    stride: isize,
    positions: Option<Table<'a, i64>>,
    weights: Option<Table<'a, f32>>,
    clamps: bool,
}

impl<'a> Way<'a> {
    fn new(op: &Resample, call: &Call<'a>, axis: usize) -> Self {
        let (x, table) = (
            call.operands.tensor(0),
            op.axes
                .binary_search(&axis)
                .ok()
                .map(|nth| op.positions(nth)),
        );
        Self {
            length: call.result.shape[axis],
            last: x.shape[axis] as i64 - 1,
            stride: x.strides[axis],
            positions: table.map(|at| Table::new(call.operands.tensor(at))),
            weights: table
                .filter(|_| op.weighted)
                .map(|at| Table::new(call.operands.tensor(at + 1))),
            clamps: !op.fill,
        }
    }

    fn taps(&self) -> usize {
        self.positions.map_or(1, |table| table.taps)
    }

    /// How far into the operand a tap lies, unless it asks for the fill.
    #[inline(always)]
    fn step(&self, index: usize, tap: usize) -> Option<isize> {
        let wanted = self
            .positions
            .as_ref()
            .map_or(index as i64, |table| table.get(index, tap));
        let found = wanted.min(self.last).max(0);
        (self.clamps || (found == wanted && self.last >= 0)).then_some(found as isize * self.stride)
    }

    #[inline(always)]
    fn weight(&self, index: usize, tap: usize) -> f32 {
        self.weights
            .as_ref()
            .map_or(1.0, |table| table.get(index, tap))
    }
}

/// Calls `visit` with the start and the weight of each row of the operand that a row of the result reads.
/// Returns `None` if that row is all fill.
fn each_source(
    ways: &[Way<'_>],
    row: usize,
    start: isize,
    weight: f32,
    visit: &mut impl FnMut(isize, f32),
) -> Option<()> {
    let Some((way, outer)) = ways.split_last() else {
        // A tap without weight must not let an infinity in.
        if weight != 0.0 {
            visit(start, weight);
        }
        return Some(());
    };
    let (index, row) = (row % way.length, row / way.length);
    (0..way.taps()).try_for_each(|tap| {
        each_source(
            outer,
            row,
            start + way.step(index, tap)?,
            weight * way.weight(index, tap),
            visit,
        )
    })
}

struct Rows<'a> {
    source: Source<'a>,
    offset: isize,
    outer: &'a [Way<'a>],
    inner: Way<'a>,
    fill: Option<&'a [u8]>,
}

impl Rows<'_> {
    fn copy<'o, const N: usize>(&self, rows: impl Iterator<Item = (usize, &'o mut [u8])>) {
        let fill = self
            .fill
            .and_then(|fill| fill.first_chunk::<N>().copied())
            .unwrap_or([0; N]);
        let (elements, inner) = (self.source.bytes.as_chunks::<N>().0, self.inner);
        for (row, out) in rows {
            let found = each_source(self.outer, row, self.offset, 1.0, &mut |start, _| {
                if inner.positions.is_none() {
                    return self.source.copy(start, inner.stride, out);
                }
                for (index, out) in out.as_chunks_mut().0.iter_mut().enumerate() {
                    *out = inner
                        .step(index, 0)
                        .map_or(fill, |step| elements[(start + step) as usize]);
                }
            });
            if found.is_none() {
                out.as_chunks_mut().0.fill(fill);
            }
        }
    }

    fn interpolate<'o, L: Real>(&self, rows: impl Iterator<Item = (usize, &'o mut [u8])>) {
        let (dtype, inner) = (self.source.dtype, self.inner);
        let [mut sums, mut buffer] = [[L::default(); CHUNK]; 2];
        for (row, out) in rows {
            for (part, out) in
                pieces(inner.length, CHUNK).zip(out.chunks_mut(CHUNK * dtype.bytes()))
            {
                let sums = &mut sums[..part.len()];
                sums.fill(L::default());
                let found = each_source(self.outer, row, self.offset, 1.0, &mut |start, weight| {
                    let (terms, weight) = (
                        self.along(start, part.start, &mut buffer[..part.len()]),
                        L::from(weight),
                    );
                    sums.iter_mut()
                        .zip(terms)
                        .for_each(|(sum, &term)| *sum = *sum + term * weight);
                });
                L::narrow(dtype, sums, out);
                let Some(fill) = self.fill else { continue };
                for (index, out) in part.zip(out.chunks_exact_mut(fill.len())) {
                    if found.is_none()
                        || (0..inner.taps()).any(|tap| inner.step(index, tap).is_none())
                    {
                        out.copy_from_slice(fill);
                    }
                }
            }
        }
    }

    /// The row of the operand at `start`, resampled, from element `first` on.
    #[inline(always)]
    fn along<'b, L: Real>(&'b self, start: isize, first: usize, buffer: &'b mut [L]) -> &'b [L] {
        let inner = &self.inner;
        if inner.positions.is_none() {
            return self
                .source
                .run(start + first as isize * inner.stride, inner.stride, buffer);
        }
        for (index, sum) in (first..).zip(&mut *buffer) {
            *sum = (0..inner.taps()).fold(L::default(), |sum, tap| {
                match (inner.step(index, tap), inner.weight(index, tap)) {
                    (None, _) | (_, 0.0) => sum,
                    (Some(step), weight) => {
                        sum + self.source.run(start + step, 1, &mut [L::default()])[0]
                            * L::from(weight)
                    }
                }
            });
        }
        buffer
    }
}
