//! Where the elements of operands and results lie.

use crate::dim::Dim;
use crate::table::ValueInfo;
use crate::types::AxisOrder;

/// Keeps images channels-last through the operators between convolutions, so that none needs a copy.
pub(super) fn order_of_images(operands: &[ValueInfo<'_>], result: &[Dim]) -> AxisOrder {
    for &operand in operands {
        if operand.rank() == result.len() && is_channels_last(operand) {
            return AxisOrder::ChannelsLast;
        }
    }
    AxisOrder::RowMajor
}

fn is_channels_last(value: ValueInfo<'_>) -> bool {
    if value.rank() < 3 {
        return false;
    }
    let shape = value.shape();
    let strides = value.layout().strides;

    // One channel, or one pixel that may be broadcast, suits either order and so has no say.
    let has_pixels = (2..shape.len()).any(|axis| shape[axis] != 1 && strides[axis] != 0);
    shape[1] != 1 && strides[1] == 1 && has_pixels
}

/// The position of each element of `shape`, in row-major order, under these strides.
pub(crate) fn positions(shape: &[usize], strides: &[i64], offset: i64) -> Vec<usize> {
    let mut found = vec![offset];
    for (&length, &stride) in shape.iter().zip(strides) {
        for start in std::mem::take(&mut found) {
            for index in 0..length as i64 {
                found.push(start + index * stride);
            }
        }
    }
    found.into_iter().map(|at| at as usize).collect()
}
