//! Operators that move whole tensors.

use core::ops::Range;

use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::slices::pieces;
use crate::tensor::{Output, Reader, Tensor};
use crate::walk::{Axis, Walk};

/// Copies its first operand in row-major order, unless that lies in the result already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Duplicate;

impl Kernel for Duplicate {
    fn run(&self, mut arguments: Arguments<'_>) -> Outcome {
        copy_first_operand(&mut arguments)
    }
}

pub fn copy_first_operand(arguments: &mut Arguments<'_>) -> Outcome {
    let Arguments {
        operands,
        result,
        team,
    } = arguments;
    let Some(reader) = operands[0].reader_unless_in_result() else {
        return Ok(());
    };
    team.share_items(result.bytes, result.dtype.bytes(), 2, &|first, out| {
        reader.copy(first, out);
        Ok(())
    })
}

/// Copies its second operand to a result with any strides, in which the first lies. It reads no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Overwrite;

impl Kernel for Overwrite {
    fn run(&self, mut arguments: Arguments<'_>) -> Outcome {
        let value = &arguments.operands[1];
        if value.rank() == 0 {
            value.reader().copy(0, arguments.result.bytes);
        } else {
            Concat { axis: 0 }.place(value, 0, &mut arguments.result);
        }
        Ok(())
    }
}

/// Joins its operands, in a result with any strides. An operand that lies in the result is in its place already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Concat {
    /// The one axis on which the shapes may differ.
    pub axis: usize,
}

impl Kernel for Concat {
    fn run(&self, mut arguments: Arguments<'_>) -> Outcome {
        self.join(arguments.operands.iter().copied(), &mut arguments.result);
        Ok(())
    }
}

impl Concat {
    /// As [`Kernel::run`], for a caller with more operands than it has room to list.
    pub fn join<'a>(self, operands: impl Iterator<Item = Tensor<'a>>, result: &mut Output<'_>) {
        let mut start = 0;
        for tensor in operands {
            if !tensor.in_result {
                self.place(&tensor, start, result);
            }
            start += tensor.shape[self.axis];
        }
    }

    /// The positions in `result`, in [its order](Output::order), of an operand that begins at `start` along the axis.
    pub fn places(self, shape: &[usize], start: usize, result: &Output<'_>) -> Walk {
        let axes = result.order().map(|axis| Axis {
            length: shape[axis],
            stride: result.strides[axis],
        });
        Walk::new(start as isize * result.strides[self.axis], axes)
    }

    fn place(self, tensor: &Tensor<'_>, start: usize, result: &mut Output<'_>) {
        let reader = tensor.along(result.order());
        let places = self.places(tensor.shape, start, result);
        let stride = places.inner().stride as usize;
        let size = result.dtype.bytes();
        if stride == 1 {
            return place_rows(&reader, &places, result.bytes);
        }
        for (position, part) in places.runs(0, places.count()) {
            let out = &mut result.bytes[position as usize * size..];
            match size {
                1 => spread::<1>(&reader, part, stride, out),
                2 => spread::<2>(&reader, part, stride, out),
                4 => spread::<4>(&reader, part, stride, out),
                _ => spread::<8>(&reader, part, stride, out),
            }
        }
    }
}

/// Writes the elements to `places` in `out`, whose runs are adjacent. Many are taken at once, since they may be short.
fn place_rows(reader: &Reader<'_>, places: &Walk, out: &mut [u8]) {
    let size = reader.source.dtype.bytes();
    let length = places.inner().length;
    let mut first = 0;
    while first < places.count() {
        let to = places
            .even_rows(first, length, usize::MAX)
            .expect("a row is a run");
        let out = &mut out[to.start as usize * size..];
        if let Some(from) = reader.walk.even_rows(first, length, to.count) {
            from.copy(reader.source, out, to.step as usize);
            first += from.count * length;
        } else {
            reader.copy(first, &mut out[..length * size]);
            first += length;
        }
    }
}

/// Writes `part` of the elements `stride` apart.
fn spread<const SIZE: usize>(
    reader: &Reader<'_>,
    part: Range<usize>,
    stride: usize,
    out: &mut [u8],
) {
    let out = out.as_chunks_mut().0;
    let mut buffer = [[0; SIZE]; 64];
    for piece in pieces(part.len(), buffer.len()) {
        let buffer = &mut buffer[..piece.len()];
        reader.copy(part.start + piece.start, buffer.as_flattened_mut());
        for (index, element) in piece.zip(buffer) {
            out[index * stride] = *element;
        }
    }
}
