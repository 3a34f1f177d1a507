//! Operators that combine the elements along axes.

use tenure_graph::ops::{Reduce, Reduction, Softmax};
use tenure_graph::{Builder, Dim, Shape, Unary, ValueId, chain};

use super::axes::Axes;
use super::elementwise::{real_type, widened};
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
    let x = b.cast(x, real_type(dtype))?;
    let squares = b.mul(x, x)?;
    let sum = reduce_as(b, node, squares, Reduction::Sum, 18)?;
    let root = b.sqrt(sum)?;
    Ok(b.cast(root, dtype)?)
}

pub(super) fn reduce_log_sum(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let dtype = b.value(x).dtype();
    let x = b.cast(x, real_type(dtype))?;
    let sum = reduce_as(b, node, x, Reduction::Sum, 18)?;
    let logarithm = b.unary(Unary::Log, sum)?;
    Ok(b.cast(logarithm, dtype)?)
}

pub(super) fn reduce_log_sum_exp(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let dtype = b.value(x).dtype();
    let Some(reduced) = Reduced::of(b, node, x, 18)? else {
        return Ok(x);
    };
    let computed = real_type(dtype);
    let x = b.cast(x, computed)?;
    let largest = reduced.combine(b, x, Reduction::Max)?;

    // The largest elements are counted apart: they may be infinite, and their 1 would swallow small terms.
    let is_largest = chain!(b, x; Equal largest);
    let shifted = b.sub(x, largest)?;
    let terms = b.unary(Unary::Exp, shifted)?;
    let zero = b.zero(computed)?;
    let terms = b.select(is_largest, zero, terms)?;
    let ones = b.cast(is_largest, computed)?;
    let count = reduced.combine(b, ones, Reduction::Sum)?;
    let rest = chain!(b, count; Sub 1.0, Add reduced.combine(b, terms, Reduction::Sum)?);

    let result = chain!(b, b.unary(Unary::Log1p, rest)?; Add largest);
    let result = b.cast(result, dtype)?;
    reduced.finish(b, result)
}

pub(super) fn lp_normalize(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let axis = node.axis(-1, b.value(x).rank())?;
    let order = node.or("p", 2_i64)?;
    node.ensure(matches!(order, 1 | 2), "p must be 1 or 2")?;
    b.in_wide_type(x, |b, x| {
        let norm = if order == 1 {
            let sizes = b.unary(Unary::Abs, x)?;
            b.reduce(Reduction::Sum, sizes, &[axis])?
        } else {
            let squares = b.mul(x, x)?;
            let sum = b.reduce(Reduction::Sum, squares, &[axis])?;
            b.sqrt(sum)?
        };
        // Zeros stay zeros.
        let is_zero = chain!(b, norm; Equal 0.0);
        let one = b.scalar(b.value(x).dtype(), 1.0)?;
        Ok(chain!(b, x; Div b.select(is_zero, one, norm)?))
    })
}

/// The axes that a node reduces.
struct Reduced {
    axes: Axes,
    /// That of the operand.
    shape: Shape,
    keeps_axes: bool,
}

impl Reduced {
    /// `None` if the node reduces nothing. Its axes are an operand from `opset` on.
    fn of(
        b: &mut Builder,
        node: &NodeReader<'_, '_>,
        x: ValueId,
        opset: i64,
    ) -> Result<Option<Self>> {
        let shape = b.value(x).shape();
        let keeps_axes = node.or("keepdims", true)?;
        let none_means_none = node.flag("noop_with_empty_axes")?;
        let listed = match node.integers(b, "axes", opset, 1)? {
            Some(listed) if !listed.is_empty() => listed,
            _ if none_means_none => return Ok(None),
            _ => (0..shape.len()).map(Dim::from).collect(),
        };
        Ok(Some(Self {
            axes: node.axes(b, &listed, shape.len())?,
            shape,
            keeps_axes,
        }))
    }

    /// The axes stay, with a length of 1.
    fn combine(&self, b: &mut Builder, x: ValueId, reduction: Reduction) -> Result<ValueId> {
        let shape = self.axes.collapse(&self.shape);
        Ok(b.apply(Reduce { reduction, shape }, &[x])?)
    }

    /// Drops the axes, unless the node keeps them.
    fn finish(&self, b: &mut Builder, combined: ValueId) -> Result<ValueId> {
        if self.keeps_axes {
            return Ok(combined);
        }
        let shape = self.axes.remove_from(b, &self.shape)?;
        Ok(b.reshape(combined, shape)?)
    }
}

/// Reduces `x` along the node's axes, which are an operand from `opset` on.
fn reduce_as(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    x: ValueId,
    reduction: Reduction,
    opset: i64,
) -> Result<ValueId> {
    let Some(reduced) = Reduced::of(b, node, x, opset)? else {
        return Ok(x);
    };
    let combined = reduced.combine(b, x, reduction)?;
    reduced.finish(b, combined)
}

/// Whether a softmax gives probabilities or their logarithms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    Linear,
    Logarithmic,
}

pub(super) fn softmax(b: &mut Builder, node: &NodeReader<'_, '_>, scale: Scale) -> Result<ValueId> {
    let log = scale == Scale::Logarithmic;
    over_classes(b, node, |b, x, axis| {
        Ok(b.apply(Softmax { axis, log }, &[x])?)
    })
}

/// Has `build` work along the axis of a softmax or hardmax. Before opset 13 that is all axes from `axis` on.
pub(super) fn over_classes(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    build: impl FnOnce(&mut Builder, ValueId, usize) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = node.operand(0)?;
    let shape = b.value(x).shape();
    let spans_the_rest = node.opset() < 13;
    let axis = node.axis(if spans_the_rest { 1 } else { -1 }, shape.len())?;
    if !spans_the_rest {
        return build(b, x, axis);
    }
    over_axes_from(b, x, axis, build)
}

/// Has `build` work along all axes from `axis` on, as one.
pub(super) fn over_axes_from(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    build: impl FnOnce(&mut Builder, ValueId, usize) -> Result<ValueId>,
) -> Result<ValueId> {
    let shape = b.value(x).shape();
    if axis + 1 == shape.len() {
        return build(b, x, axis);
    }
    let rows = as_matrix(b, x, axis)?;
    let rows = build(b, rows, 1)?;
    Ok(b.reshape(rows, shape)?)
}
