//! Operators that take or give indices.

use smallvec::SmallVec;
use tenure_graph::ops::{Gather, GatherNd, NonZero, ScatterNd};
use tenure_graph::{Binary, DType};

use super::Kernel;
use super::copy::copy_first_operand;
use crate::call::{Call, Output};
use crate::lanes::{CHUNK, Lane, modify, with_lane};
use crate::tensor::{Axis, Reader, Tensor, Walk, elements_mut, pieces};
use crate::{Fault, Outcome};

/// How many indices are resolved before their slices are copied.
const BATCH: usize = 32;

/// How far along `axis` an index leads.
#[inline]
fn resolve(index: i64, axis: Axis) -> Result<isize, Fault> {
    let from_start = if index < 0 {
        index + axis.length as i64
    } else {
        index
    };
    if (from_start as u64) < axis.length as u64 {
        Ok(from_start as isize * axis.stride)
    } else {
        Err(Fault::IndexOutOfRange {
            index,
            length: axis.length,
        })
    }
}

/// How far the coordinates in one row of `indices` lead along `axes`.
fn resolve_row(indices: &Reader<'_>, row: usize, axes: &[Axis]) -> Result<isize, Fault> {
    (row * axes.len()..)
        .zip(axes)
        .map(|(at, &axis)| resolve(indices.get(at), axis))
        .sum()
}

/// Copies slices of a tensor to a result, one after another.
struct Picker<'a, 'r> {
    data: Tensor<'a>,
    slice: Reader<'a>,
    result: Output<'r>,
    written: usize,
}

impl<'a, 'r> Picker<'a, 'r> {
    /// A slice spans the axes from `first` on.
    fn new(data: Tensor<'a>, first: usize, result: Output<'r>) -> Self {
        Self {
            data,
            slice: data.along(data.axes(first..data.rank())),
            result,
            written: 0,
        }
    }

    fn pick(&mut self, starts: &[i64]) {
        fn elements<const SIZE: usize>(data: &[u8], positions: &[i64], out: &mut [u8]) {
            for (out, &position) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(positions) {
                *out = data.as_chunks().0[position as usize];
            }
        }
        let (count, size, data) = (
            self.slice.walk.count(),
            self.result.dtype.bytes(),
            self.data.source.bytes,
        );
        match (count, size) {
            (1, 1) => elements::<1>(data, starts, &mut self.result.bytes[self.written..]),
            (1, 2) => elements::<2>(data, starts, &mut self.result.bytes[2 * self.written..]),
            (1, 4) => elements::<4>(data, starts, &mut self.result.bytes[4 * self.written..]),
            (1, 8) => elements::<8>(data, starts, &mut self.result.bytes[8 * self.written..]),
            _ => {
                for (to, &start) in (self.written..).step_by(count).zip(starts) {
                    self.slice.walk.offset = start as isize;
                    self.result
                        .write(to..to + count, &self.data, &self.slice, 0);
                }
            }
        }
        self.written += count * starts.len();
    }
}

impl Kernel for Gather {
    fn run(&self, call: Call<'_>) -> Outcome {
        let (data, indices) = (call.operands.tensor(0), call.operands.tensor(1).reader());
        let (mut picker, axis) = (
            Picker::new(data, self.axis + 1, call.result),
            data.axis(self.axis),
        );
        let mut starts = [0_i64; BATCH];
        for base in Walk::new(data.offset, data.axes(0..self.axis)).positions() {
            for part in pieces(indices.walk.count(), BATCH) {
                let starts = &mut starts[..part.len()];
                indices.read(part.start, starts);
                for start in starts.iter_mut() {
                    *start = (base + resolve(*start, axis)?) as i64;
                }
                picker.pick(starts);
            }
        }
        Ok(())
    }
}

/// The number of rows in a tensor of coordinates, and the length of one.
fn rows_of(indices: &Tensor<'_>) -> (usize, usize) {
    let last = indices.rank() - 1;
    (indices.shape[..last].iter().product(), indices.shape[last])
}

impl Kernel for GatherNd {
    fn run(&self, call: Call<'_>) -> Outcome {
        let (data, indices) = (call.operands.tensor(0), call.operands.tensor(1));
        let ((rows, depth), indices) = (rows_of(&indices), indices.reader());
        let named = self.batch_axes..self.batch_axes + depth;
        let axes: Axes = data.axes(named.clone()).collect();
        let batches = Walk::new(data.offset, data.axes(0..self.batch_axes));
        let (mut picker, each) = (
            Picker::new(data, named.end, call.result),
            rows / batches.count(),
        );
        let mut starts = [0_i64; BATCH];
        for part in pieces(rows, BATCH) {
            for (start, row) in starts.iter_mut().zip(part.clone()) {
                *start = (batches.at(row / each) + resolve_row(&indices, row, &axes)?) as i64;
            }
            picker.pick(&starts[..part.len()]);
        }
        Ok(())
    }
}

type Axes = SmallVec<[Axis; tenure_graph::MAX_RANK]>;

impl Kernel for ScatterNd {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        copy_first_operand(&mut call)?;
        let (indices, updates, mut result) = (
            call.operands.tensor(1),
            call.operands.tensor(2),
            call.result,
        );
        let ((rows, depth), indices, reader) =
            (rows_of(&indices), indices.reader(), updates.reader());
        let axis = |axis| Axis {
            length: result.shape[axis],
            stride: result.strides[axis],
        };
        let (axes, dtype): (Axes, _) = ((0..depth).map(axis).collect(), result.dtype);
        let count: usize = result.shape[depth..].iter().product();
        for row in 0..rows {
            let start = resolve_row(&indices, row, &axes)? as usize;
            let Some(function) = self.combine else {
                result.write(start..start + count, &updates, &reader, row * count);
                continue;
            };
            let out = &mut result.bytes[start * dtype.bytes()..][..count * dtype.bytes()];
            with_lane!(dtype, L => combine::<L>(function, dtype, &reader, row * count, out));
        }
        Ok(())
    }
}

fn combine<L: Lane>(
    function: Binary,
    dtype: DType,
    updates: &Reader<'_>,
    first: usize,
    out: &mut [u8],
) {
    let mut buffer = [L::default(); BATCH];
    modify::<L>(dtype, out, |start, lanes| {
        for part in pieces(lanes.len(), BATCH) {
            let updates = updates.run(first + start + part.start, &mut buffer[..part.len()]);
            L::accumulate(function, dtype, updates, &mut lanes[part]);
        }
    });
}

impl Kernel for NonZero {
    fn run(&self, call: Call<'_>) -> Outcome {
        let tensor = call.operands.tensor(0);
        let (reader, count, out) = (
            tensor.reader(),
            call.result.shape[1],
            elements_mut::<i64>(call.result.bytes),
        );
        let (mut buffer, mut found) = ([0.0_f64; CHUNK], 0);
        for part in pieces(reader.walk.count(), CHUNK) {
            let values = reader.run(part.start, &mut buffer[..part.len()]);
            for (mut index, _) in part
                .zip(values)
                .filter(|(_, value)| **value != 0.0)
                .take(count - found)
            {
                for (axis, &length) in tensor.shape.iter().enumerate().rev() {
                    out[axis * count + found] = (index % length) as i64;
                    index /= length;
                }
                found += 1;
            }
        }
        // Only a graph that states a count of its own can ask for more than there are.
        out.chunks_mut(count)
            .for_each(|coordinates| coordinates[found..].fill(0));
        Ok(())
    }
}
