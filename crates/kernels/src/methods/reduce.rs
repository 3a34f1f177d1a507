//! Reductions. Floats are combined in `f64`, so that a long sum does not drift.

use core::cmp::Reverse;

use fearless_simd::prelude::*;

use crate::dtype::DType;
use crate::error::Outcome;
use crate::formula::Binary;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Lane, sum_of};
use crate::simd::{WIDTH, array_of, load, vectorize};
use crate::slices::{elements, pieces};
use crate::tensor::Reader;
use crate::walk::{Axis, PerAxis, Walk};

/// Fewer elements than this are not worth a pass of their own.
const SHORT: usize = 16;

/// The fewest groups that a thread reduces side by side. Such groups share cache lines and pages, which narrower tasks
/// would each fetch again.
const ABREAST: usize = 256;

/// Combines the elements along each axis on which the result, of the operand's rank, has length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after the functions")]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Reduce {
    Sum,
    Mean,
    Product,
    /// NaN if any is.
    Min,
    /// NaN if any is.
    Max,
    /// How many are not zero, as `i64`.
    Count,
}

impl Kernel for Reduce {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let dtype = arguments.result.dtype;
        match self {
            // These lanes can read an operand of any type.
            Self::Count => reduce::<f64>(*self, arguments, Some(mark_nonzero)),
            // Comparing loses nothing in the narrower lanes.
            Self::Min | Self::Max if dtype.is_single() => reduce::<f32>(*self, arguments, None),
            _ if dtype.is_float() => reduce::<f64>(*self, arguments, None),
            _ => reduce::<i64>(*self, arguments, None),
        }
    }
}

fn mark_nonzero(lanes: &mut [f64]) {
    for x in lanes {
        *x = (*x != 0.0).into();
    }
}

struct Reducer<'a, L> {
    function: Binary,
    dtype: DType,
    /// Walks the first element of each group.
    kept: Reader<'a>,
    /// Walks one group, from its first element.
    group: Walk,
    /// Changes elements before they are combined.
    prepare: Option<fn(&mut [L])>,
}

fn reduce<L: Lane>(
    method: Reduce,
    arguments: Arguments<'_>,
    prepare: Option<fn(&mut [L])>,
) -> Outcome {
    let Arguments {
        operands,
        result,
        mut team,
    } = arguments;
    let x = &operands[0];
    let dtype = result.dtype;
    let size = dtype.bytes();

    // A group is read in the order in which it lies.
    let mut reduced: PerAxis<Axis> = x
        .axes((0..x.rank()).filter(|&axis| result.shape[axis] == 1))
        .collect();
    reduced.sort_unstable_by_key(|axis| Reverse(axis.stride.unsigned_abs()));
    let function = match method {
        Reduce::Sum | Reduce::Mean | Reduce::Count => Binary::Add,
        Reduce::Product => Binary::Mul,
        Reduce::Min => Binary::Min,
        Reduce::Max => Binary::Max,
    };
    let reducer = Reducer {
        function,
        dtype,
        kept: x.along((0..x.rank()).filter(|&axis| result.shape[axis] != 1)),
        group: Walk::new(0, reduced),
        prepare,
    };
    let count = reducer.group.count();
    let is_across = reducer.prefers_across();

    let abreast = if is_across { ABREAST } else { 1 };
    team.share_item_groups(result.bytes, size, abreast, 8 * count, &|first, out| {
        let mut totals = [L::default(); CHUNK];
        let mut buffer = [L::default(); CHUNK];
        let mut partial = [L::default(); CHUNK];
        for part in pieces(out.len() / size, CHUNK) {
            let totals = &mut totals[..part.len()];
            if is_across {
                reducer.across(first + part.start, totals, &mut buffer);
            } else {
                for (total, index) in totals.iter_mut().zip(first + part.start..) {
                    *total = reducer.along(index, &mut partial, &mut buffer);
                }
            }
            if method == Reduce::Mean {
                for total in &mut *totals {
                    *total = total.divided(dtype, count as f64);
                }
            }
            L::narrow(dtype, totals, &mut out[part.start * size..part.end * size]);
        }
        Ok(())
    })
}

impl<L: Lane> Reducer<'_, L> {
    /// Whether groups are too short to fill a vector, or lie closer to each other than their own elements do.
    fn prefers_across(&self) -> bool {
        let between = self.kept.walk.inner();
        let within = self.group.inner();
        let are_closer = between.stride.unsigned_abs() < within.stride.unsigned_abs();
        self.group.count() < SHORT || (between.length >= SHORT && are_closer)
    }

    fn add(&self, reader: &Reader<'_>, first: usize, totals: &mut [L], buffer: &mut [L]) {
        let lanes = &mut buffer[..totals.len()];
        let lanes = if let Some(prepare) = self.prepare {
            reader.read(first, lanes);
            prepare(lanes);
            lanes
        } else {
            reader.run(first, lanes)
        };
        L::accumulate(self.function, self.dtype, lanes, totals);
    }

    /// Reduces neighbouring groups side by side.
    fn across(&self, first: usize, totals: &mut [L], buffer: &mut [L]) {
        totals.fill(L::identity(self.function, self.dtype));
        if self.function == Binary::Add
            && self.dtype == DType::F32
            && self.group.count() > 0
            && self.kept.adjacent(first, totals.len()).is_some()
        {
            return self.sum_singles(first, bytemuck::cast_slice_mut(totals));
        }
        let mut reader = self.kept.clone();
        for position in self.group.positions() {
            reader.walk.offset = self.kept.walk.offset + position;
            self.add(&reader, first, totals, buffer);
        }
    }

    /// Sums adjacent groups of `f32`, as in pooling a whole image, without copying them first.
    fn sum_singles(&self, first: usize, totals: &mut [f64]) {
        /// This many share each load and store of the totals.
        const ROWS: usize = 4;
        let values = elements::<f32>(self.kept.source.bytes);
        let start = self.kept.walk.at(first);
        let stride = self.group.inner().stride;
        vectorize!(_ => for (position, run) in self.group.runs(0, self.group.count()) {
            let top = start + position;
            let whole = run.len() / ROWS * ROWS;
            for row in (0..whole).step_by(ROWS) {
                add_rows::<ROWS>(values, top + row as isize * stride, stride, totals);
            }
            for row in whole..run.len() {
                add_rows::<1>(values, top + row as isize * stride, stride, totals);
            }
        });
    }

    /// Reduces one group, which is not empty.
    fn along(&self, index: usize, partial: &mut [L], buffer: &mut [L]) -> L {
        let mut reader = Reader {
            source: self.kept.source,
            walk: self.group.clone(),
        };
        reader.walk.offset = self.kept.walk.at(index);
        if L::DTYPE == DType::F32
            && reader.source.dtype == DType::F32
            && let Some(bytes) = reader.adjacent(0, self.group.count())
            && let Some(extreme) = vectorize!(simd => extreme(simd, self.function, elements(bytes)))
        {
            return bytemuck::cast(extreme);
        }
        if self.function == Binary::Add
            && self.dtype == DType::F32
            && let Some(bytes) = reader.adjacent(0, self.group.count())
        {
            return bytemuck::cast(vectorize!(_ => sum_of(elements::<f32>(bytes), |x| x)));
        }
        let mut width = self.group.count().min(CHUNK);
        partial[..width].fill(L::identity(self.function, self.dtype));
        for part in pieces(self.group.count(), CHUNK) {
            self.add(&reader, part.start, &mut partial[..part.len()], buffer);
        }
        // The lanes are folded in halves.
        while width > 1 {
            let (low, high) = partial[..width].split_at_mut(width.div_ceil(2));
            L::accumulate(self.function, self.dtype, high, low);
            width = low.len();
        }
        partial[0]
    }
}

/// The least or the largest of `values`, in registers. `None` unless they fill a vector and are all finite.
#[inline(always)]
fn extreme<S: Simd>(simd: S, function: Binary, values: &[f32]) -> Option<f32> {
    let last = load(simd, values.last_chunk::<WIDTH>()?);
    let mut least = last;
    let mut most = last;
    // But for their signs, they stay 0 until they meet an infinity or a NaN.
    let mut flaws = (last * 0.0).to_bits();
    for line in values.as_chunks().0 {
        let line = load(simd, line);
        least = least.min(line);
        most = most.max(line);
        flaws |= (line * 0.0).to_bits();
    }
    match function {
        _ if (flaws << 1_u32).reduce_max() != 0 => None,
        Binary::Min => Some(least.reduce_min()),
        Binary::Max => Some(most.reduce_max()),
        _ => None,
    }
}

/// Adds evenly spaced rows of `values` to `totals`, one after another.
#[inline(always)]
fn add_rows<const ROWS: usize>(values: &[f32], first: isize, stride: isize, totals: &mut [f64]) {
    let length = totals.len();
    let rows: [_; ROWS] = array_of(
        #[inline(always)]
        |row| &values[(first + row as isize * stride) as usize..][..length],
    );
    for column in 0..length {
        let mut total = totals[column];
        for row in rows {
            total += f64::from(row[column]);
        }
        totals[column] = total;
    }
}
