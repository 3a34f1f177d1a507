//! The losses of classifiers, with which a model can report its own likelihood or perplexity.

use smallvec::smallvec;
use tenure_graph::ops::{Reduction, Softmax};
use tenure_graph::{Builder, DType, Dim, Shape, ValueId, Values, chain};

use super::elementwise::widened;
use super::indexing::gather_from_rows;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn likelihood_loss(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let logarithms = node.float_operand(b, 0)?;
    let loss = loss(b, node, logarithms)?;
    Ok(b.cast(loss, b.value(logarithms).dtype())?)
}

pub(super) fn cross_entropy_loss(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let scores = node.float_operand(b, 0)?;
    let dtype = b.value(scores).dtype();
    let scores = b.cast(scores, widened(dtype))?;
    let logarithms = b.apply(Softmax { axis: 1, log: true }, &[scores])?;
    let loss = loss(b, node, logarithms)?;
    Ok(smallvec![b.cast(loss, dtype)?, b.cast(logarithms, dtype)?])
}

/// The loss for `logarithms[batch, classes, ...]` of chances, in their widened type.
fn loss(b: &mut Builder, node: &NodeReader<'_, '_>, logarithms: ValueId) -> Result<ValueId> {
    let mut shape = b.value(logarithms).shape();
    node.ensure(shape.len() >= 2, "it takes at least two axes")?;
    let classes = shape.remove(1);
    let targets = node.operand(1)?;
    node.require_shape(b, targets, &shape)?;
    node.ensure(
        b.value(targets).dtype().is_integer(),
        "its targets must be integers",
    )?;
    let targets = b.cast(targets, DType::I64)?;
    let is_ignored = match node.get::<i64>("ignore_index")? {
        Some(ignored) => chain!(b, targets; Equal Dim::from(ignored)),
        None => {
            let never = b.zero(DType::Bool)?;
            b.broadcast(never, &shape)?
        }
    };
    // A target that is ignored need not be a class.
    let targets = unless(b, is_ignored, targets)?;

    let dtype = widened(b.value(logarithms).dtype());
    let weights = match node.optional(2) {
        Some(weights) => {
            node.require_shape(b, weights, &[classes])?;
            let weights = b.gather(weights, targets, 0)?;
            b.cast(weights, dtype)?
        }
        None => b.scalar(dtype, 1.0)?,
    };
    let picked = pick(b, logarithms, targets)?;
    let picked = b.cast(picked, dtype)?;
    let losses = chain!(b, b.neg(picked)?; Mul weights);
    let losses = unless(b, is_ignored, losses)?;

    let reductions = [
        ("mean", Some(Reduction::Mean)),
        ("sum", Some(Reduction::Sum)),
        ("none", None),
    ];
    match node.choice("reduction", &reductions)? {
        None => Ok(losses),
        Some(Reduction::Sum) => total(b, losses),
        Some(_) => {
            let weights = unless(b, is_ignored, weights)?;
            Ok(chain!(b, total(b, losses)?; Div total(b, weights)?))
        }
    }
}

/// The element of each target's class.
fn pick(b: &mut Builder, logarithms: ValueId, targets: ValueId) -> Result<ValueId> {
    let shape = b.value(targets).shape();
    let mut classes_last: Vec<_> = (0..=shape.len()).collect();
    classes_last[1..].rotate_left(1);
    let rows = b.transpose(logarithms, &classes_last)?;
    let indices = b.reshape(targets, shape.iter().chain([&Dim::ONE]))?;
    let picked = gather_from_rows(b, rows, indices)?;
    Ok(b.reshape(picked, shape)?)
}

/// `x`, with zeros where `is_ignored`.
fn unless(b: &mut Builder, is_ignored: ValueId, x: ValueId) -> Result<ValueId> {
    let zero = b.zero(b.value(x).dtype())?;
    Ok(b.select(is_ignored, zero, x)?)
}

fn total(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let axes: Vec<_> = (0..b.value(x).rank()).collect();
    let sum = b.reduce(Reduction::Sum, x, &axes)?;
    Ok(b.reshape(sum, Shape::new())?)
}
