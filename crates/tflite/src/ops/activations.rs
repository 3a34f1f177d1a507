//! Functions of each element, which on bytes are tables; and the softmax.

use std::f64::consts::{FRAC_2_PI, SQRT_2};

use tenure_graph::lowering::Function;
use tenure_graph::ops::{FixedPoint, IntegerSoftmax, Softmax};
use tenure_graph::{Binary, Builder, Unary, ValueId};

use super::arithmetic::requantize;
use crate::error::Result;
use crate::node::Node;
use crate::schema::Activation;
use crate::steps::Steps;

pub fn unary(node: &mut Node<'_, '_>, step: Unary, on_host: fn(f64) -> f64) -> Result<ValueId> {
    function(node, |b, x| b.unary(step, x), on_host)
}

/// A function of each element: on floats as `build` spells it, and on bytes through a table of `on_host`.
fn function(
    node: &mut Node<'_, '_>,
    build: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId, tenure_graph::Error>,
    on_host: fn(f64) -> f64,
) -> Result<ValueId> {
    let x = node.operand(0)?;
    let Some((from, to)) = node.both_steps()? else {
        return Ok(build(node.b(), x)?);
    };
    let entry = |byte| to.byte(on_host(from.real(byte)) as f32);
    Ok(node.b().map_bytes(x, to.dtype, entry)?)
}

pub fn clamp(node: &mut Node<'_, '_>, activation: Activation) -> Result<ValueId> {
    let x = node.operand(0)?;
    match node.both_steps()? {
        Some((from, to)) => requantize(node, x, from, to, node.range(to, activation)?),
        None => node.clamp(x, activation),
    }
}

pub fn elu(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let on_host = |x: f64| if x < 0.0 { x.exp_m1() } else { x };
    function(
        node,
        |b, x| b.function(Function::Elu { depth: 1.0 }, x),
        on_host,
    )
}

pub fn gelu(node: &mut Node<'_, '_>) -> Result<ValueId> {
    if !node.options.is_approximate {
        return unary(node, Unary::Gelu, |x| x / 2.0 * libm::erfc(-x / SQRT_2));
    }
    unary(node, Unary::GeluTanh, |x| {
        let cubic = FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3));
        x / 2.0 * (1.0 + cubic.tanh())
    })
}

pub fn reciprocal_root(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let build = |b: &mut Builder, x| {
        let root = b.sqrt(x)?;
        b.unary(Unary::Reciprocal, root)
    };
    function(node, build, |x| x.sqrt().recip())
}

pub fn square(node: &mut Node<'_, '_>) -> Result<ValueId> {
    function(node, |b, x| b.mul(x, x), |x| x * x)
}

pub fn leaky_relu(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let slope = node.options.factor;
    let Some((from, to)) = node.both_steps()? else {
        return Ok(node.b().function(
            Function::LeakyRelu {
                slope: slope.into(),
            },
            x,
        )?);
    };
    let rising = FixedPoint::new((from.scale / to.scale).into());
    let leaking = FixedPoint::new((from.scale * slope.abs() / to.scale).into());
    let entry = |byte: i32| {
        let steps = i64::from(byte - from.zero);
        let scaled = match steps {
            0.. => times(steps, rising),
            _ => times(steps * slope.signum() as i64, leaking),
        };
        to.zero + scaled.clamp(-256, 256) as i32
    };
    Ok(node.b().map_bytes(x, to.dtype, entry)?)
}

pub fn hard_swish(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    if let Some((from, to)) = node.both_steps()? {
        return Ok(node
            .b()
            .map_bytes(x, to.dtype, |byte| hard_swish_of(byte, from, to))?);
    }
    let ramp = Function::Ramp {
        slope: 1.0 / 6.0,
        offset: 0.5,
    };
    let gate = node.b().function(ramp, x)?;
    Ok(node.b().mul(x, gate)?)
}

/// TensorFlow Lite computes it in 16-bit fixed point, and often ends a step away from the nearest byte.
fn hard_swish_of(byte: i32, from: Steps, to: Steps) -> i32 {
    const ONE: i64 = 1 << 15;
    let saturate = |x: i64| x.clamp(-ONE, ONE - 1);
    let times_digits = |x: i64, factor: FixedPoint| {
        let digits = saturate((i64::from(factor.multiplier()) + ONE) >> 16);
        (x * digits + ONE / 2) >> 15
    };

    // Seven more bits fill the sixteen.
    let fine = i64::from(byte - from.zero) << 7;
    let fine_scale = from.scale / 128.0;
    let to_result = FixedPoint::new((fine_scale / to.scale).into());
    let to_thirds = FixedPoint::new((fine_scale / (3.0 / ONE as f32)).into());

    // `x / 3`, kept between -1 and 1. The last doubling comes after the product, which would undo its saturation.
    let thirds = match to_thirds.shift() {
        shift @ 1.. => saturate(2 * times_digits(saturate(fine << (shift - 1)), to_thirds)),
        shift => shift_right(times_digits(fine, to_thirds), -shift),
    };
    let gate = (thirds + ONE) >> 1;
    let product = gate * times_digits(fine, to_result) / ONE;
    let steps = match to_result.shift() {
        shift @ 1.. => product << shift,
        shift => shift_right(product, -shift),
    };
    to.zero + steps.clamp(-256, 256) as i32
}

/// A few steps times `factor`, with both of its roundings.
fn times(steps: i64, factor: FixedPoint) -> i64 {
    // Ten doublings already saturate a byte.
    let doubled = steps << factor.shift().clamp(0, 10);
    let high = (doubled * i64::from(factor.multiplier()) + (1 << 30)) >> 31;
    shift_right(high, -factor.shift().min(0))
}

/// With ties away from zero.
fn shift_right(x: i64, bits: i32) -> i64 {
    x.signum() * ((x.abs() + (1 << bits >> 1)) >> bits)
}

pub fn softmax(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let beta = f64::from(node.options.factor);
    if let Some((from, to)) = node.both_steps()?
        && to.scale == IntegerSoftmax::STEP
        && to.zero == to.full_range().least
        && to.dtype == from.dtype
        && beta >= 0.0
    {
        let x = node.operand(0)?;
        return Ok(node.b().integer_softmax(x, beta * f64::from(from.scale))?);
    }
    let mut x = node.real(0)?;
    if beta != 1.0 {
        x = node.b().combine(Binary::Mul, x, beta)?;
    }
    let axis = node.axis(-1, node.shape_of(x).len())?;
    let result = node.b().softmax(x, axis)?;
    node.finish(result)
}

pub fn log_softmax(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.real(0)?;
    let axis = node.axis(-1, node.shape_of(x).len())?;
    let result = node.b().apply(Softmax { axis, log: true }, &[x])?;
    node.finish(result)
}
