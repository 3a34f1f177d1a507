//! Functions of two tensors, and changes of type.

use tenure_graph::ops::{Arithmetic, ByteRange, IntegerBinary, Requantize, Requantizing};
use tenure_graph::{Binary, Unary, ValueId, chain};

use crate::error::Result;
use crate::node::Node;
use crate::steps::Steps;

pub fn binary(node: &mut Node<'_, '_>, function: Binary) -> Result<ValueId> {
    if let Some((left, to)) = node.both_steps()?
        && let Some(right) = node.steps(1)?
    {
        let operands = [node.operand(0)?, node.operand(1)?];
        if let Some(arithmetic) = Arithmetic::new(
            function,
            [left.scale, right.scale],
            to.scale,
            Requantizing::Fixed,
        ) {
            let op = IntegerBinary {
                arithmetic,
                zeros: [left.zero, right.zero],
                range: node.range(to, node.options.activation)?,
            };
            return Ok(node.b().apply(op, &operands)?);
        }
        if matches!(function, Binary::Min | Binary::Max) && left == to && right == to {
            return Ok(node.b().binary(function, operands[0], operands[1])?);
        }
    }
    let left = node.real(0)?;
    let right = node.real(1)?;
    let result = node.b().binary(function, left, right)?;
    node.finish(result)
}

pub fn squared_difference(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let left = node.real(0)?;
    let right = node.real(1)?;
    let difference = node.b().sub(left, right)?;
    let square = node.b().mul(difference, difference)?;
    node.finish(square)
}

/// The quotient, rounded down.
pub fn floor_div(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let left = node.real(0)?;
    let right = node.real(1)?;
    let b = node.b();
    let quotient = if b.value(left).dtype().is_float() {
        let exact = b.div(left, right)?;
        b.unary(Unary::Floor, exact)?
    } else {
        chain!(b, left; Sub b.modulo(left, right)?, Div right)
    };
    node.finish(quotient)
}

/// The remainder that has the sign of the divisor.
pub fn floor_mod(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let left = node.real(0)?;
    let right = node.real(1)?;
    let remainder = node.b().modulo(left, right)?;
    node.finish(remainder)
}

pub fn add_all(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let mut sum = node.real(0)?;
    for place in 1..node.operator.inputs.len() {
        let term = node.real(place)?;
        sum = node.b().add(sum, term)?;
    }
    node.finish(sum)
}

pub fn prelu(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.real(0)?;
    let slopes = node.real(1)?;
    let b = node.b();
    let positive = b.relu(x)?;
    let result = chain!(b, x; Min 0.0, Mul slopes, Add positive);
    node.finish(result)
}

pub fn quantize(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    match node.both_steps()? {
        Some((from, to)) => requantize(node, x, from, to, to.full_range()),
        None => node.finish(x),
    }
}

/// Bytes with the steps `from` as bytes with the steps `to`, within `range`.
pub fn requantize(
    node: &mut Node<'_, '_>,
    x: ValueId,
    from: Steps,
    to: Steps,
    range: ByteRange,
) -> Result<ValueId> {
    if from == to && range == to.full_range() {
        return Ok(x);
    }
    let op = Requantize {
        zero: from.zero,
        factor: from.factor_to(to),
        range,
    };
    Ok(node.b().apply(op, &[x])?)
}

/// It widens 16-bit floats too.
pub fn dequantize(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let real = node.real(0)?;
    let dtype = node.result_type()?.dtype;
    Ok(node.b().cast(real, dtype)?)
}

pub fn cast(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let dtype = node.result_type()?.dtype;
    Ok(node.b().cast(x, dtype)?)
}
