//! Products and convolutions that ONNX Runtime saved with their activation. Each is spelled out, for Tenure's own fusion.

use tenure_graph::{Builder, ValueId, chain};

use super::activations::Parameters;
use super::products::{broadcasts_to, gemm};
use super::windows::conv;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn fused_conv(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut y = conv(b, node)?;
    if let Some(residual) = node.optional(3) {
        broadcasts_to(b, node, residual, y)?;
        y = b.add(y, residual)?;
    }
    let numbers = node.or("activation_params", Vec::new())?;
    activated(
        b,
        node,
        y,
        numbers.first().copied(),
        numbers.get(1).copied(),
    )
}

pub(super) fn fused_gemm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let y = gemm(b, node)?;
    activated(
        b,
        node,
        y,
        node.get("activation_alpha")?,
        node.get("activation_beta")?,
    )
}

fn activated(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    x: ValueId,
    alpha: Option<f32>,
    beta: Option<f32>,
) -> Result<ValueId> {
    let Some(name) = node.get::<&str>("activation")? else {
        return Ok(x);
    };
    if let ("Clip", Some(least), Some(most)) = (name, alpha, beta) {
        return Ok(chain!(b, x; Max f64::from(least), Min f64::from(most)));
    }
    match Parameters::new(Vec::from_iter(alpha), Vec::from_iter(beta)).function(name) {
        Some(function) => Ok(b.function(function, x)?),
        None => Err(node.refuse(format!("the activation `{name}` is not supported"))),
    }
}
