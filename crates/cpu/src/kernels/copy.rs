//! Operators that move whole tensors.

use tenure_graph::ops::{Append, Concat};

use super::Kernel;
use crate::Outcome;
use crate::call::{Call, Output};
use crate::tensor::{Axis, Reader, Tensor, Walk, pieces};

/// The kernel of every operator that copies its operand in row-major order.
pub struct RowMajor;

impl Kernel for RowMajor {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        copy_first_operand(&mut call)
    }
}

/// Makes the result a row-major copy of the first operand, unless that lies there already.
pub fn copy_first_operand(call: &mut Call<'_>) -> Outcome {
    if call.operands.tensor(0).is_in_result() {
        return Ok(());
    }
    let (tensor, size) = (call.operands.tensor(0), call.result.dtype.bytes());
    let reader = tensor.reader();
    if size == 0 {
        for (index, position) in reader.walk.positions().enumerate() {
            call.result.clone_item(index, &tensor, position);
        }
        return Ok(());
    }
    call.team
        .share_items(call.result.bytes, size, 2, &|first, out| {
            reader.copy(first, out);
            Ok(())
        })
}

impl Kernel for Concat {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let mut start = 0;
        for index in 0..call.operands.count() {
            let tensor = call.operands.tensor(index);
            if !call.operands.tensor(index).is_in_result() {
                place(&tensor, &mut call.result, self.axis, start);
            }
            start += tensor.shape[self.axis];
        }
        Ok(())
    }
}

impl Kernel for Append {
    fn run(&self, call: Call<'_>) -> Outcome {
        Concat { axis: self.axis }.run(call)
    }
}

/// Writes `tensor` to the part of `result` that begins at `start` along `axis`.
fn place(tensor: &Tensor<'_>, result: &mut Output<'_>, axis: usize, start: usize) {
    let order = result.order();
    let reader = tensor.along(tensor.axes(order.iter().copied()));
    let axes = order.iter().map(|&axis| Axis {
        length: tensor.shape[axis],
        stride: result.strides[axis],
    });
    let places = Walk::new(start as isize * result.strides[axis], axes);
    let size = result.dtype.bytes();
    if size == 0 {
        for (to, from) in places.positions().zip(reader.walk.positions()) {
            result.clone_item(to as usize, tensor, from);
        }
        return;
    }
    for (position, part) in places.runs(0, places.count()) {
        let out = &mut result.bytes[position as usize * size..];
        match (places.inner().stride as usize, size) {
            (1, _) => reader.copy(part.start, &mut out[..part.len() * size]),
            (stride, 1) => spread::<1>(&reader, part, stride, out),
            (stride, 2) => spread::<2>(&reader, part, stride, out),
            (stride, 4) => spread::<4>(&reader, part, stride, out),
            (stride, _) => spread::<8>(&reader, part, stride, out),
        }
    }
}

fn spread<const SIZE: usize>(
    reader: &Reader<'_>,
    part: std::ops::Range<usize>,
    stride: usize,
    out: &mut [u8],
) {
    let (mut buffer, out) = ([[0; SIZE]; 64], out.as_chunks_mut().0);
    for piece in pieces(part.len(), buffer.len()) {
        let buffer = &mut buffer[..piece.len()];
        reader.copy(part.start + piece.start, buffer.as_flattened_mut());
        piece
            .zip(buffer)
            .for_each(|(index, element)| out[index * stride] = *element);
    }
}
