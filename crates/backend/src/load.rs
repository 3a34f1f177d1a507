//! Reads the block of a weight that a [`Load`] names.

use tenure_graph::ops::{Load, Positions};
use tenure_graph::{DType, MAX_RANK};

use crate::{Destination, Elements, ElementsMut, Fault, Invocation};

/// One [`Load`] with the numbers of this run. It allocates nothing, and threads may each read a piece of it.
#[derive(Clone, Copy, Debug)]
pub struct Reading<'a> {
    load: &'a Load,
    /// By axis. It is zero for one whose positions are listed.
    starts: [usize; MAX_RANK],
    /// The shape of the result.
    lengths: &'a [usize],
    indices: Indices<'a>,
    /// How many leading axes tell the runs apart. A *run* is bytes of the result that lie together in the file too.
    outer_axes: usize,
    run_bytes: usize,
}

/// The row-major operand of a lookup.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Indices<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

impl Indices<'_> {
    pub const NONE: Self = Self {
        dtype: DType::I64,
        bytes: &[],
    };

    /// The position that the index at `place` names along an axis of this `length`.
    fn position(self, place: usize, length: usize) -> Result<usize, Fault> {
        let width = self.dtype.bytes();
        let element = &self.bytes[place * width..][..width];
        let index = self.dtype.read_integer(element).unwrap_or(i64::MAX);
        let position = if index < 0 {
            index + length as i64
        } else {
            index
        };
        match usize::try_from(position) {
            Ok(position) if position < length => Ok(position),
            _ => Err(Fault::IndexOutOfRange { index, length }),
        }
    }
}

impl<'a> Reading<'a> {
    /// For a host's call of `load`: the reading, and all the bytes that it is to fill.
    pub fn of(
        load: &'a Load,
        mut invocation: Invocation<'a>,
    ) -> Result<(Self, &'a mut [u8]), Fault> {
        let Some(Destination {
            view,
            data: ElementsMut::Bytes(bytes),
        }) = invocation.results.next()
        else {
            unreachable!("a load has one result, of numbers or bools")
        };
        let mut indices = Indices::NONE;
        if let Some(operand) = invocation.operands.iter().next()
            && let Elements::Bytes(bytes) = operand.data
        {
            let dtype = operand.view.dtype;
            let bytes = &bytes[operand.view.offset * dtype.bytes()..];
            indices = Indices { dtype, bytes };
        }
        let reading = Self::new(load, view.shape, indices, invocation.symbols)?;
        Ok((reading, &mut bytes[view.offset * view.dtype.bytes()..]))
    }

    /// `lengths` is the shape of the result, which is not empty.
    pub(crate) fn new(
        load: &'a Load,
        lengths: &'a [usize],
        indices: Indices<'a>,
        symbols: &[i64],
    ) -> Result<Self, Fault> {
        let mut starts = [0; MAX_RANK];
        for (at, axis) in load.axes.iter().enumerate() {
            let Positions::Range { start, .. } = &axis.positions else {
                continue;
            };
            let index = start.eval(symbols).unwrap_or(i64::MAX);
            let length = axis.stored;
            starts[at] = match usize::try_from(index) {
                Ok(start) if start.saturating_add(lengths[at]) <= length => start,
                _ => return Err(Fault::IndexOutOfRange { index, length }),
            };
        }

        let mut outer_axes = load.axes.len();
        let mut run_bytes = load.dtype.bytes();
        for (axis, &length) in load.axes.iter().zip(lengths).rev() {
            if axis.positions == Positions::Listed {
                break;
            }
            outer_axes -= 1;
            run_bytes *= length;
            if length < axis.stored {
                break;
            }
        }
        Ok(Self {
            load,
            starts,
            lengths,
            indices,
            outer_axes,
            run_bytes,
        })
    }

    /// Fills `into` with the result's bytes from `offset` on. If it succeeds, those are the bytes that the file had
    /// when the model was loaded.
    pub fn fill(&self, mut offset: usize, mut into: &mut [u8]) -> Result<(), Fault> {
        let data = &self.load.data;
        while !into.is_empty() {
            let skipped = offset % self.run_bytes;
            let start = self.start_of_run(offset / self.run_bytes)? + skipped;
            let (run, rest) = into.split_at_mut(into.len().min(self.run_bytes - skipped));
            data.read_unconfirmed(start, run)?;
            offset += run.len();
            into = rest;
        }
        Ok(data.confirm()?)
    }

    /// Where the run with this number starts among the weight's bytes.
    fn start_of_run(&self, mut run: usize) -> Result<usize, Fault> {
        let mut start = 0;
        let mut stride = self.load.dtype.bytes();
        for (at, axis) in self.load.axes.iter().enumerate().rev() {
            let mut place = 0;
            if at < self.outer_axes {
                place = run % self.lengths[at];
                run /= self.lengths[at];
            }
            let position = match axis.positions {
                Positions::Range { .. } => self.starts[at] + place,
                Positions::Listed => self.indices.position(place, axis.stored)?,
            };
            start += position * stride;
            stride *= axis.stored;
        }
        Ok(start)
    }
}
