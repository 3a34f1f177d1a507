//! Operators that take or give indices.
//!
//! Each that takes them also tells where its slices lie without reading the data, for a caller whose elements are
//! not plain bytes.

use core::ops::Range;

use super::copy::copy_first_operand;
use crate::error::{Error, Outcome};
use crate::formula::Binary;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Lane, modify, with_lane};
use crate::slices::{elements_mut, pieces};
use crate::tensor::{Output, Reader, Tensor};
use crate::walk::{Axis, PerAxis};

/// How many indices are resolved before their slices are copied.
const BATCH: usize = 32;

/// How far along `axis` an index leads.
#[inline]
fn resolve(index: i64, axis: Axis) -> Result<isize, Error> {
    let from_start = if index < 0 {
        index + axis.length as i64
    } else {
        index
    };
    if (from_start as u64) < axis.length as u64 {
        Ok(from_start as isize * axis.stride)
    } else {
        Err(Error::IndexOutOfRange {
            index,
            length: axis.length,
        })
    }
}

/// How far the coordinates in one row of `indices` lead along `axes`.
fn resolve_row(indices: &Reader<'_>, row: usize, axes: &[Axis]) -> Result<isize, Error> {
    (row * axes.len()..)
        .zip(axes)
        .map(|(at, &axis)| resolve(indices.get(at), axis))
        .sum()
}

/// The number of rows in a tensor of coordinates, and the length of one.
fn rows_of(indices: &Tensor<'_>) -> (usize, usize) {
    let last = indices.rank() - 1;
    (indices.shape[..last].iter().product(), indices.shape[last])
}

/// Copies slices of a tensor to a result, one after another.
struct Picker<'a> {
    slice: Reader<'a>,
    /// What is still to be written.
    out: &'a mut [u8],
}

impl Picker<'_> {
    fn pick(&mut self, starts: &[i64]) {
        let count = self.slice.walk.count();
        let size = self.slice.source.dtype.bytes();
        let data = self.slice.source.bytes;
        let (out, rest) = core::mem::take(&mut self.out).split_at_mut(starts.len() * count * size);
        self.out = rest;

        // Single elements would spend most of their time setting up a walk.
        match (count, size) {
            (1, 1) => pick_elements::<1>(data, starts, out),
            (1, 2) => pick_elements::<2>(data, starts, out),
            (1, 4) => pick_elements::<4>(data, starts, out),
            (1, 8) => pick_elements::<8>(data, starts, out),
            _ => {
                for (out, &start) in out.chunks_exact_mut(count * size).zip(starts) {
                    self.slice.walk.offset = start as isize;
                    self.slice.copy(0, out);
                }
            }
        }
    }
}

fn pick_elements<const SIZE: usize>(data: &[u8], positions: &[i64], out: &mut [u8]) {
    for (out, &position) in out.as_chunks_mut::<SIZE>().0.iter_mut().zip(positions) {
        *out = data.as_chunks().0[position as usize];
    }
}

/// The slices of the first operand at the indices in the second. A negative index counts from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Gather {
    /// The axis that the indices' own axes replace.
    pub axis: usize,
}

impl Kernel for Gather {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let data = &arguments.operands[0];
        let mut picker = Picker {
            slice: data.along(self.slice_axes(data)),
            out: arguments.result.bytes,
        };
        self.find_slices(data, &arguments.operands[1], |starts| picker.pick(starts))
    }
}

impl Gather {
    /// The axes of `data` that a slice spans.
    pub fn slice_axes(self, data: &Tensor<'_>) -> Range<usize> {
        self.axis + 1..data.rank()
    }

    /// Gives `visit` the positions in `data` at which the slices start, in order, several at a time.
    pub fn find_slices(
        self,
        data: &Tensor<'_>,
        indices: &Tensor<'_>,
        mut visit: impl FnMut(&[i64]),
    ) -> Result<(), Error> {
        let indices = indices.reader();
        let axis = data.axis(self.axis);
        let mut starts = [0_i64; BATCH];
        for base in data.walk(0..self.axis).positions() {
            for part in pieces(indices.walk.count(), BATCH) {
                let starts = &mut starts[..part.len()];
                indices.read(part.start, starts);
                for start in starts.iter_mut() {
                    *start = (base + resolve(*start, axis)?) as i64;
                }
                visit(starts);
            }
        }
        Ok(())
    }
}

/// The slices of the first operand at the coordinates along the last axis of the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct GatherNd {
    /// How many leading axes the two share.
    pub batch_axes: usize,
}

impl Kernel for GatherNd {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let data = &arguments.operands[0];
        let indices = &arguments.operands[1];
        let mut picker = Picker {
            slice: data.along(self.slice_axes(data, indices)),
            out: arguments.result.bytes,
        };
        self.find_slices(data, indices, |starts| picker.pick(starts))
    }
}

impl GatherNd {
    /// The axes of `data` that a slice spans.
    pub fn slice_axes(self, data: &Tensor<'_>, indices: &Tensor<'_>) -> Range<usize> {
        self.batch_axes + rows_of(indices).1..data.rank()
    }

    /// As [`Gather::find_slices`].
    pub fn find_slices(
        self,
        data: &Tensor<'_>,
        indices: &Tensor<'_>,
        mut visit: impl FnMut(&[i64]),
    ) -> Result<(), Error> {
        let (rows, depth) = rows_of(indices);
        let indices = indices.reader();
        let axes: PerAxis<Axis> = data
            .axes(self.batch_axes..self.batch_axes + depth)
            .collect();
        let batches = data.walk(0..self.batch_axes);
        let rows_per_batch = rows / batches.count();

        let mut starts = [0_i64; BATCH];
        for part in pieces(rows, BATCH) {
            for (start, row) in starts.iter_mut().zip(part.clone()) {
                *start =
                    (batches.at(row / rows_per_batch) + resolve_row(&indices, row, &axes)?) as i64;
            }
            visit(&starts[..part.len()]);
        }
        Ok(())
    }
}

/// The first operand, which may lie in the result, with the slices at the second's coordinates updated from the third.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct ScatterNd {
    /// `Add`, `Mul`, `Min` or `Max` to combine an update with what is there; `None` to replace it.
    pub combine: Option<Binary>,
}

impl Kernel for ScatterNd {
    fn run(&self, mut arguments: Arguments<'_>) -> Outcome {
        copy_first_operand(&mut arguments)?;

        // On one thread and in order, since coordinates may repeat.
        let Output {
            dtype,
            shape,
            strides,
            bytes,
        } = arguments.result;
        let updates = arguments.operands[2].reader();
        Self::find_slices(shape, strides, &arguments.operands[1], |slice, first| {
            let out = &mut bytes[slice.start * dtype.bytes()..slice.end * dtype.bytes()];
            match self.combine {
                None => updates.copy(first, out),
                Some(function) => {
                    with_lane!(dtype, L => combine::<L>(function, &updates, first, out))
                }
            }
        })
    }
}

impl ScatterNd {
    /// Gives `visit` the positions of each slice in a row-major result, and the index of its first update.
    pub fn find_slices(
        shape: &[usize],
        strides: &[isize],
        indices: &Tensor<'_>,
        mut visit: impl FnMut(Range<usize>, usize),
    ) -> Result<(), Error> {
        let (rows, depth) = rows_of(indices);
        let indices = indices.reader();
        let axes: PerAxis<Axis> = (0..depth)
            .map(|axis| Axis {
                length: shape[axis],
                stride: strides[axis],
            })
            .collect();
        let count: usize = shape[depth..].iter().product();
        for row in 0..rows {
            let start = resolve_row(&indices, row, &axes)? as usize;
            visit(start..start + count, row * count);
        }
        Ok(())
    }
}

fn combine<L: Lane>(function: Binary, updates: &Reader<'_>, first: usize, out: &mut [u8]) {
    let dtype = updates.source.dtype;
    let mut buffer = [L::default(); BATCH];
    modify::<L>(dtype, out, |start, lanes| {
        for part in pieces(lanes.len(), BATCH) {
            let updates = updates.run(first + start + part.start, &mut buffer[..part.len()]);
            L::accumulate(function, dtype, updates, &mut lanes[part]);
        }
    });
}

/// The `i64` coordinates of the elements that are not zero: a row for each axis, and a column for each element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct NonZero;

impl Kernel for NonZero {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let tensor = &arguments.operands[0];
        let reader = tensor.reader();
        let count = arguments.result.shape[1];
        let out = elements_mut::<i64>(arguments.result.bytes);

        let mut buffer = [0.0_f64; CHUNK];
        let mut found = 0;
        for part in pieces(reader.walk.count(), CHUNK) {
            let values = reader.run(part.start, &mut buffer[..part.len()]);
            for (mut index, &value) in part.zip(values) {
                if value == 0.0 || found == count {
                    continue;
                }
                for (axis, &length) in tensor.shape.iter().enumerate().rev() {
                    out[axis * count + found] = (index % length) as i64;
                    index /= length;
                }
                found += 1;
            }
        }

        // Only a caller that states a count of its own can ask for more than there are.
        for coordinates in out.chunks_mut(count) {
            coordinates[found..].fill(0);
        }
        Ok(())
    }
}

/// 0, 1, 2 and so on, as `i64`, from no operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Iota;

impl Kernel for Iota {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        for (out, index) in elements_mut(arguments.result.bytes).iter_mut().zip(0_i64..) {
            *out = index;
        }
        Ok(())
    }
}
