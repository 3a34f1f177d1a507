//! The back end's views of memory, as kernels take them.

use tenure_backend::{Destination, Elements, ElementsMut, Operand};
use tenure_kernels::{Output, Source, Tensor};

use crate::convert;

/// An operand. One of strings or objects has positions, but no bytes.
#[inline]
pub fn tensor(Operand { view, data }: Operand<'_>) -> Tensor<'_> {
    let bytes = match data {
        Elements::Bytes(bytes) => bytes,
        _ => &[],
    };
    Tensor {
        source: Source {
            dtype: convert::dtype(view.dtype),
            bytes,
        },
        shape: view.shape,
        strides: view.strides,
        offset: view.offset as isize,
        in_result: matches!(data, Elements::InResult),
    }
}

/// A result, and its strings or objects if it has those in place of bytes.
///
/// This is the one place where a result's slice is made. It starts at the result's first element.
#[inline]
pub fn output(Destination { view, data }: Destination<'_>) -> (Output<'_>, ElementsMut<'_>) {
    let mut output = Output {
        dtype: convert::dtype(view.dtype),
        shape: view.shape,
        strides: view.strides,
        bytes: &mut [],
    };
    let ElementsMut::Bytes(bytes) = data else {
        return (output, data);
    };
    output.bytes = &mut bytes[view.offset * view.dtype.bytes()..];
    (output, ElementsMut::Bytes(&mut []))
}
