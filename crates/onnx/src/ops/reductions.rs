//! Operators that combine the elements along axes.

use tenure_graph::ops::{Reduce, Reduction, Softmax};
use tenure_graph::{Builder, DType, Dim, Unary, ValueId};

use super::elementwise::widened;
use super::views::as_matrix;
use crate::Result;
use crate::import::Call;

pub(super) fn reduce(
    b: &mut Builder,
    call: &Call<'_, '_>,
    reduction: Reduction,
) -> Result<ValueId> {
    reduce_as(
        b,
        call,
        call.operand(0)?,
        reduction,
        if reduction == Reduction::Sum { 13 } else { 18 },
    )
}

pub(super) fn reduce_l1(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let sizes = b.unary(Unary::Abs, call.operand(0)?)?;
    reduce_as(b, call, sizes, Reduction::Sum, 18)
}

pub(super) fn reduce_squares(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let dtype = b.value(x).dtype();
    // In 16 bits, small squares would vanish although their sum does not.
    let x = b.cast(x, widened(dtype))?;
    let squares = b.mul(x, x)?;
    let sum = reduce_as(b, call, squares, Reduction::Sum, 18)?;
    Ok(b.cast(sum, dtype)?)
}

pub(super) fn reduce_l2(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let dtype = b.value(x).dtype();
    let x = b.cast(
        x,
        if dtype.is_integer() {
            DType::F64
        } else {
            widened(dtype)
        },
    )?;
    let squares = b.mul(x, x)?;
    let sum = reduce_as(b, call, squares, Reduction::Sum, 18)?;
    let root = b.sqrt(sum)?;
    Ok(b.cast(root, dtype)?)
}

/// Reduces `x` along the node's axes, which are an operand from `opset` on.
fn reduce_as(
    b: &mut Builder,
    call: &Call<'_, '_>,
    x: ValueId,
    reduction: Reduction,
    opset: i64,
) -> Result<ValueId> {
    let (shape, keeps_axes) = (b.value(x).shape(), call.or("keepdims", true)?);
    let none_means_none = call.flag("noop_with_empty_axes")?;
    let listed = match call
        .integers(b, "axes", opset, 1)?
        .filter(|listed| !listed.is_empty())
    {
        Some(listed) => listed,
        None if none_means_none => return Ok(x),
        None => (0..shape.len()).map(Dim::from).collect(),
    };
    let axes = call.axes(b, &listed, shape.len())?;
    let reduced = b.apply(
        Reduce {
            reduction,
            shape: axes.collapse(&shape),
        },
        &[x],
    )?;
    if keeps_axes {
        return Ok(reduced);
    }
    let shape = axes.remove_from(b, &shape)?;
    Ok(b.reshape(reduced, shape)?)
}

pub(super) fn softmax(b: &mut Builder, call: &Call<'_, '_>, log: bool) -> Result<ValueId> {
    let x = call.operand(0)?;
    let (shape, spans_the_rest) = (b.value(x).shape(), call.opset() < 13);
    let axis = call.axis(if spans_the_rest { 1 } else { -1 }, shape.len())?;
    if !spans_the_rest || axis + 1 == shape.len() {
        return Ok(b.apply(Softmax { axis, log }, &[x])?);
    }
    let rows = as_matrix(b, x, axis)?;
    let rows = b.apply(Softmax { axis: 1, log }, &[rows])?;
    Ok(b.reshape(rows, shape)?)
}
