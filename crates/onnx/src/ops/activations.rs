//! Activation functions with attributes, or that are made of several simpler ones.

use tenure_graph::{Binary, Builder, Unary, ValueId, chain};

use super::products::broadcasts_to;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn gelu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let forms = [("none", Unary::Gelu), ("tanh", Unary::GeluTanh)];
    let function = node.choice("approximate", &forms)?;
    Ok(b.unary(function, node.operand(0)?)?)
}

pub(super) fn leaky_relu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let alpha = node.or("alpha", 0.01_f32)?;
    let scaled = chain!(b, x; Mul f64::from(alpha));
    // Without a comparison every step has one type, so that it can join a convolution's epilogue.
    if 0.0 < alpha && alpha <= 1.0 {
        Ok(b.binary(Binary::Max, x, scaled)?)
    } else {
        where_negative(b, x, scaled)
    }
}

fn where_negative(b: &mut Builder, x: ValueId, instead: ValueId) -> Result<ValueId> {
    let is_negative = chain!(b, x; Less 0.0);
    Ok(b.select(is_negative, instead, x)?)
}

pub(super) fn hard_sigmoid(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let slope = node.or("alpha", 0.2_f32)?;
    let offset = node.or("beta", 0.5_f32)?;
    ramp(b, x, slope.into(), offset.into())
}

pub(super) fn hard_swish(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let gate = ramp(b, x, 1.0 / 6.0, 0.5)?;
    Ok(b.mul(x, gate)?)
}

/// `slope * x + offset`, kept between 0 and 1.
fn ramp(b: &mut Builder, x: ValueId, slope: f64, offset: f64) -> Result<ValueId> {
    Ok(chain!(b, x; Mul slope, Add offset, Max 0.0, Min 1.0))
}

pub(super) fn prelu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let slope = node.operand(1)?;
    broadcasts_to(b, node, slope, x)?;
    let scaled = b.mul(x, slope)?;
    where_negative(b, x, scaled)
}

pub(super) fn elu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let alpha = f64::from(node.or("alpha", 1.0_f32)?);
    // `exp(x) - 1` would lose its digits near zero, and `2t / (1 - t)` for `t = tanh(x / 2)` does not.
    let half = chain!(b, x; Min 0.0, Mul 0.5);
    let tangent = b.unary(Unary::Tanh, half)?;
    Ok(chain!(b, tangent; Div chain!(b, tangent; Sub 1.0), Mul -2.0 * alpha, Add b.relu(x)?))
}

pub(super) fn swish(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let scaled = chain!(b, x; Mul f64::from(node.or("alpha", 1.0_f32)?));
    Ok(chain!(b, x; Mul b.unary(Unary::Sigmoid, scaled)?))
}
