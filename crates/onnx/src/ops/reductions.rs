//! Operators that combine the elements along axes.

use tenure_graph::ops::{Reduce, Reduction, Softmax};
use tenure_graph::{Builder, DType, Dim, Unary, ValueId};

use super::elementwise::widened;
use super::views::as_matrix;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn reduce(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    reduction: Reduction,
) -> Result<ValueId> {
    let opset = if reduction == Reduction::Sum { 13 } else { 18 };
    reduce_as(b, node, node.operand(0)?, reduction, opset)
}

pub(super) fn reduce_l1(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let sizes = b.unary(Unary::Abs, node.operand(0)?)?;
    reduce_as(b, node, sizes, Reduction::Sum, 18)
}

pub(super) fn reduce_squares(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let dtype = b.value(x).dtype();
    // In 16 bits, small squares would vanish although their sum does not.
    let x = b.cast(x, widened(dtype))?;
    let squares = b.mul(x, x)?;
    let sum = reduce_as(b, node, squares, Reduction::Sum, 18)?;
    Ok(b.cast(sum, dtype)?)
}

pub(super) fn reduce_l2(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let dtype = b.value(x).dtype();
    let computed = if dtype.is_integer() {
        DType::F64
    } else {
        widened(dtype)
    };
    let x = b.cast(x, computed)?;
    let squares = b.mul(x, x)?;
    let sum = reduce_as(b, node, squares, Reduction::Sum, 18)?;
    let root = b.sqrt(sum)?;
    Ok(b.cast(root, dtype)?)
}

/// Reduces `x` along the node's axes, which are an operand from `opset` on.
fn reduce_as(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    x: ValueId,
    reduction: Reduction,
    opset: i64,
) -> Result<ValueId> {
    let shape = b.value(x).shape();
    let keeps_axes = node.or("keepdims", true)?;
    let none_means_none = node.flag("noop_with_empty_axes")?;
    let listed = match node.integers(b, "axes", opset, 1)? {
        Some(listed) if !listed.is_empty() => listed,
        _ if none_means_none => return Ok(x),
        _ => (0..shape.len()).map(Dim::from).collect(),
    };
    let axes = node.axes(b, &listed, shape.len())?;
    let op = Reduce {
        reduction,
        shape: axes.collapse(&shape),
    };
    let reduced = b.apply(op, &[x])?;
    if keeps_axes {
        return Ok(reduced);
    }
    let shape = axes.remove_from(b, &shape)?;
    Ok(b.reshape(reduced, shape)?)
}

/// Whether a softmax gives probabilities or their logarithms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    Linear,
    Logarithmic,
}

pub(super) fn softmax(b: &mut Builder, node: &NodeReader<'_, '_>, scale: Scale) -> Result<ValueId> {
    let log = scale == Scale::Logarithmic;
    let x = node.operand(0)?;
    let shape = b.value(x).shape();
    // Before opset 13 it is one softmax over all axes from `axis` on.
    let spans_the_rest = node.opset() < 13;
    let axis = node.axis(if spans_the_rest { 1 } else { -1 }, shape.len())?;
    if !spans_the_rest || axis + 1 == shape.len() {
        return Ok(b.apply(Softmax { axis, log }, &[x])?);
    }
    let rows = as_matrix(b, x, axis)?;
    let rows = b.apply(Softmax { axis: 1, log }, &[rows])?;
    Ok(b.reshape(rows, shape)?)
}
