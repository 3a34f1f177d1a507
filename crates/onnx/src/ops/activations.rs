//! Activation functions with attributes, or that are made of several simpler ones.

use tenure_graph::lowering::Function;
use tenure_graph::{Builder, Unary, ValueId, chain};

use super::elementwise::real_type;
use super::products::broadcasts_to;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn function(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    function: Function,
) -> Result<ValueId> {
    Ok(b.function(function, node.float_operand(b, 0)?)?)
}

/// A float attribute.
pub(super) fn number(node: &NodeReader<'_, '_>, name: &str, default: f32) -> Result<f64> {
    Ok(node.or(name, default)?.into())
}

pub(super) fn gelu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    gelu_of(b, node, node.operand(0)?)
}

fn gelu_of(b: &mut Builder, node: &NodeReader<'_, '_>, x: ValueId) -> Result<ValueId> {
    let forms = [("none", Unary::Gelu), ("tanh", Unary::GeluTanh)];
    Ok(b.unary(node.choice("approximate", &forms)?, x)?)
}

pub(super) fn leaky_relu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let slope = number(node, "alpha", 0.01)?;
    function(b, node, Function::LeakyRelu { slope })
}

pub(super) fn thresholded_relu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let threshold = number(node, "alpha", 1.0)?;
    function(b, node, Function::ThresholdedRelu { threshold })
}

pub(super) fn hard_sigmoid(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let slope = number(node, "alpha", 0.2)?;
    let offset = number(node, "beta", 0.5)?;
    function(b, node, Function::Ramp { slope, offset })
}

pub(super) fn hard_swish(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let ramp = Function::Ramp {
        slope: 1.0 / 6.0,
        offset: 0.5,
    };
    let gate = function(b, node, ramp)?;
    Ok(b.mul(node.operand(0)?, gate)?)
}

pub(super) fn prelu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let slope = node.operand(1)?;
    broadcasts_to(b, node, slope, x)?;
    let scaled = b.mul(x, slope)?;
    Ok(b.where_negative(x, scaled)?)
}

pub(super) fn elu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let depth = number(node, "alpha", 1.0)?;
    function(b, node, Function::Elu { depth })
}

pub(super) fn selu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let depth = number(node, "alpha", 1.673_263_2)?;
    let scale = number(node, "gamma", 1.050_701)?;
    function(b, node, Function::Selu { depth, scale })
}

pub(super) fn celu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let depth = number(node, "alpha", 1.0)?;
    function(b, node, Function::Celu { depth })
}

pub(super) fn shrink(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let dtype = b.value(x).dtype();
    let bias = number(node, "bias", 0.0)?;
    let threshold = number(node, "lambd", 0.5)?;
    let computed = real_type(dtype);
    let x = b.cast(x, computed)?;

    let is_above = chain!(b, b.scalar(computed, threshold)?; Less x);
    let lowered = chain!(b, x; Sub bias);
    let zero = b.zero(computed)?;
    let otherwise = b.select(is_above, lowered, zero)?;
    let is_below = chain!(b, x; Less -threshold);
    let raised = chain!(b, x; Add bias);
    let shrunk = b.select(is_below, raised, otherwise)?;
    Ok(b.cast(shrunk, dtype)?)
}

pub(super) fn swish(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    swish_of(b, node, node.operand(0)?)
}

fn swish_of(b: &mut Builder, node: &NodeReader<'_, '_>, x: ValueId) -> Result<ValueId> {
    let scaled = chain!(b, x; Mul number(node, "alpha", 1.0)?);
    Ok(chain!(b, x; Mul b.unary(Unary::Sigmoid, scaled)?))
}

pub(super) fn gated_gelu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    gated(b, node, gelu_of)
}

pub(super) fn gated_swish(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    gated(b, node, swish_of)
}

/// The second operand times `activate` of the first.
fn gated(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    activate: fn(&mut Builder, &NodeReader<'_, '_>, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let gate = node.float_operand(b, 0)?;
    let values = node.operand(1)?;
    let tensor = b.value(gate).tensor_type();
    node.ensure(
        b.value(values).dtype() == tensor.dtype,
        "the element types differ",
    )?;
    node.require_shape(b, values, &tensor.shape)?;
    b.in_wide_type(gate, |b, gate| {
        let values = b.cast(values, b.value(gate).dtype())?;
        Ok(chain!(b, activate(b, node, gate)?; Mul values))
    })
}

/// The numbers that activations take in turn. One that has no parameter takes none.
pub(super) struct Parameters {
    alphas: std::vec::IntoIter<f32>,
    betas: std::vec::IntoIter<f32>,
}

impl Parameters {
    pub fn new(alphas: Vec<f32>, betas: Vec<f32>) -> Self {
        Self {
            alphas: alphas.into_iter(),
            betas: betas.into_iter(),
        }
    }

    fn alpha(&mut self, default: f32) -> f64 {
        self.alphas.next().unwrap_or(default).into()
    }

    fn beta(&mut self, default: f32) -> f64 {
        self.betas.next().unwrap_or(default).into()
    }

    pub fn function(&mut self, name: &str) -> Option<Function> {
        Some(match name.to_ascii_lowercase().as_str() {
            "relu" => Function::Plain(Unary::Relu),
            "sigmoid" => Function::Plain(Unary::Sigmoid),
            "tanh" => Function::Plain(Unary::Tanh),
            "softplus" => Function::Softplus,
            "softsign" => Function::Softsign,
            "affine" => Function::Affine {
                slope: self.alpha(1.0),
                offset: self.beta(0.0),
            },
            "elu" => Function::Elu {
                depth: self.alpha(1.0),
            },
            "hardsigmoid" => Function::Ramp {
                slope: self.alpha(0.2),
                offset: self.beta(0.5),
            },
            "leakyrelu" => Function::LeakyRelu {
                slope: self.alpha(0.01),
            },
            "scaledtanh" => Function::ScaledTanh {
                height: self.alpha(1.0),
                slope: self.beta(1.0),
            },
            "thresholdedrelu" => Function::ThresholdedRelu {
                threshold: self.alpha(1.0),
            },
            _ => return None,
        })
    }
}
