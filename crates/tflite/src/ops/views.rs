//! Operators that rearrange elements, and change none.

use tenure_graph::ops::GatherNd;
use tenure_graph::{Dim, ValueId};

use super::arithmetic::requantize;
use crate::error::Result;
use crate::node::Node;

/// The declared shape of the result decides, as it does in TensorFlow Lite Micro.
pub fn reshape(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let shape = node.result_type()?.shape;
    Ok(node.b().reshape(x, shape)?)
}

pub fn broadcast(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let shape = node.result_type()?.shape;
    node.require_lengths(1, &shape)?;
    Ok(node.b().broadcast(x, shape)?)
}

pub fn zeros(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let declared = node.result_type()?;
    let byte = node.result_steps()?.map_or(0, |steps| steps.zero);
    let zero = node.b().scalar(declared.dtype, byte.into())?;
    Ok(node.b().broadcast(zero, declared.shape)?)
}

pub fn reverse(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let mut x = node.operand(0)?;
    for axis in node.integers(1)? {
        let axis = node.axis(axis, node.shape_of(x).len())?;
        x = node.b().reversed(x, axis)?;
    }
    Ok(x)
}

pub fn transpose(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let rank = node.shape_of(x).len();
    let mut axes = Vec::new();
    for axis in node.integers(1)? {
        axes.push(node.axis(axis, rank)?);
    }
    Ok(node.b().transpose(x, &axes)?)
}

pub fn shape(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let lengths = node.shape_of(x);
    let declared = node.result_type()?;
    Ok(node.b().tensor_of(&lengths, declared)?)
}

pub fn concatenate(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let parts = parts(node)?;
    let axis = node.axis(node.options.axis.into(), node.result_type()?.rank())?;
    let axis = node.axes.place_of(axis);
    let whole = node.b().concat(&parts, axis)?;
    match node.result_steps()? {
        Some(steps) => requantize(
            node,
            whole,
            steps,
            steps,
            node.range(steps, node.options.activation)?,
        ),
        None => node.finish(whole),
    }
}

pub fn stack(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let mut part_shape = node.result_type()?.shape;
    let axis = node.axis(node.options.axis.into(), part_shape.len())?;
    part_shape[axis] = Dim::ONE;
    let mut parts = parts(node)?;
    for part in &mut parts {
        *part = node.b().reshape(*part, part_shape.clone())?;
    }
    Ok(node.b().concat(&parts, axis)?)
}

/// Every operand, with the steps of the result.
fn parts(node: &mut Node<'_, '_>) -> Result<Vec<ValueId>> {
    (0..node.operator.inputs.len())
        .map(|place| with_result_steps(node, place))
        .collect()
}

pub fn with_result_steps(node: &mut Node<'_, '_>, place: usize) -> Result<ValueId> {
    let operand = node.operand(place)?;
    match node.steps(place)?.zip(node.result_steps()?) {
        Some((from, to)) => requantize(node, operand, from, to, to.full_range()),
        None => Ok(operand),
    }
}

pub fn gather(node: &mut Node<'_, '_>) -> Result<ValueId> {
    if node.options.batch_axes != 0 {
        return Err(node.refuse("batch_dims is not supported"));
    }
    let data = node.operand(0)?;
    let indices = node.operand(1)?;
    let axis = node.axis(node.options.axis.into(), node.shape_of(data).len())?;
    Ok(node.b().gather(data, indices, axis)?)
}

pub fn gather_nd(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let operands = [node.operand(0)?, node.operand(1)?];
    Ok(node.b().apply(GatherNd { batch_axes: 0 }, &operands)?)
}
