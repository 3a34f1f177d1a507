//! The elements of small integer tensors, as far as shapes determine them.

use crate::constant::Data;
use crate::dim::Dim;
use crate::dtype::DType;
use crate::ops::{Op, positions};
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Layout, TensorType};

/// The most elements of a tensor whose contents are tracked: enough for any shape, axes or pads.
pub(super) const MAX_CONTENTS: usize = 64;

/// The contents of a node's result, if they follow from those of its operands.
pub(super) fn contents_of_result(
    op: &Op,
    operands: &[ValueInfo<'_>],
    result: &TensorType,
) -> Option<Vec<Dim>> {
    result.dtype.integer_range()?;
    let shape = result.fixed_shape()?;
    let mut count = 1_usize;
    for &length in &shape {
        if length > MAX_CONTENTS {
            return None;
        }
        count = count.checked_mul(length)?;
    }
    if count > MAX_CONTENTS {
        return None;
    }
    if count == 0 {
        return Some(Vec::new());
    }

    let contents = match op.definition().fold(operands, &shape) {
        Some(contents) => contents,
        None => contents_of_view(op, *operands.first()?, &shape)?,
    };
    (contents.len() == count && contents.iter().all(Dim::is_valid)).then_some(contents)
}

fn contents_of_view(op: &Op, operand: ValueInfo<'_>, result: &[usize]) -> Option<Vec<Dim>> {
    // Contents are in row-major order, however the operand itself is laid out.
    let contents = operand.contents()?;
    let shape = operand.shape();
    let view = op
        .definition()
        .view(&shape, &Layout::dense(&shape, AxisOrder::RowMajor))?;

    let strides: Option<Vec<i64>> = view.strides.iter().map(Dim::as_const).collect();
    let positions = positions(result, &strides?, view.offset.as_const()?);
    positions
        .into_iter()
        .map(|at| contents.get(at).cloned())
        .collect()
}

/// The contents of a weight of `dtype`, which is plain.
pub(super) fn contents_of_data(data: &Data, dtype: DType) -> Option<Vec<Dim>> {
    dtype.integer_range()?;
    if data.len() / dtype.bytes() > MAX_CONTENTS {
        return None;
    }
    let elements = data.bytes().chunks(dtype.bytes());
    elements
        .map(|bytes| dtype.read_integer(bytes).map(Dim::from))
        .collect()
}
