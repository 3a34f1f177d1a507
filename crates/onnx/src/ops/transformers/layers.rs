//! What ONNX Runtime's optimiser fuses around attention. Each is spelled out, for Tenure's own fusion.

use smallvec::smallvec;
use tenure_graph::ops::{Normalize, Reduction};
use tenure_graph::{Builder, DType, Unary, ValueId, Values, chain};

use crate::Result;
use crate::ops::normalization::Centre;
use crate::ops::products::broadcasts_to;
use crate::reader::NodeReader;

/// Normalises the sum of the input, a bias and the skip. The results are that, two statistics, and the sum.
pub(in crate::ops) fn skip_norm(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    centre: Centre,
) -> Result<Values> {
    let centered = centre == Centre::Mean;
    let mut sum = node.float_operand(b, 0)?;
    let bias = node.optional(if centered { 4 } else { 3 });
    for term in bias.into_iter().chain([node.operand(1)?]) {
        broadcasts_to(b, node, term, sum)?;
        sum = b.add(sum, term)?;
    }

    let epsilon = node.or("epsilon", 1e-12)?;
    let mut operands: Values = smallvec![sum, node.operand(2)?];
    if centered {
        operands.extend(node.optional(3));
    }
    let normalized = b.apply(Normalize { centered, epsilon }, &operands)?;
    if !node.wants(1) {
        return Ok(smallvec![normalized]);
    }

    let last = [b.value(sum).rank() - 1];
    let wide = b.cast(sum, DType::F32)?;
    let mut mean = b.reduce(Reduction::Mean, wide, &last)?;
    if !centered {
        let zero = b.zero(DType::F32)?;
        mean = b.broadcast(zero, b.value(mean).shape())?;
    }
    let deviations = b.sub(wide, mean)?;
    let squares = b.mul(deviations, deviations)?;
    let variance = chain!(b, b.reduce(Reduction::Mean, squares, &last)?; Add f64::from(epsilon));
    let deviation = b.sqrt(variance)?;
    let inverse = b.unary(Unary::Reciprocal, deviation)?;
    Ok(smallvec![normalized, mean, inverse, sum])
}

/// A form of GELU, after a bias if there is one.
pub(in crate::ops) fn bias_gelu(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    form: Unary,
) -> Result<ValueId> {
    let mut x = node.float_operand(b, 0)?;
    if let Some(bias) = node.optional(1) {
        broadcasts_to(b, node, bias, x)?;
        x = b.add(x, bias)?;
    }
    Ok(b.unary(form, x)?)
}

pub(in crate::ops) fn quick_gelu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let scaled = chain!(b, x; Mul f64::from(node.or("alpha", 1.702_f32)?));
    Ok(chain!(b, x; Mul b.unary(Unary::Sigmoid, scaled)?))
}

pub(in crate::ops) fn fused_matmul(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let left = oriented(b, node, 0, "A")?;
    let right = oriented(b, node, 1, "B")?;
    let alpha = node.or("alpha", 1.0_f32)?;
    let product = b.matmul(left, right)?;
    if alpha == 1.0 {
        return Ok(product);
    }
    Ok(chain!(b, product; Mul f64::from(alpha)))
}

/// An operand, transposed as the attributes that end in its `letter` say.
fn oriented(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    at: usize,
    letter: &str,
) -> Result<ValueId> {
    let x = node.float_operand(b, at)?;
    let mut axes: Vec<_> = (0..b.value(x).rank()).collect();
    if node.flag(&format!("transBatch{letter}"))?
        && let [outer @ .., _] = &mut axes[..]
        && !outer.is_empty()
    {
        // The rows come first, and move behind the axes of the batch.
        outer.rotate_left(1);
    }
    if node.flag(&format!("trans{letter}"))?
        && let [.., rows, columns] = &mut axes[..]
    {
        std::mem::swap(rows, columns);
    }
    Ok(b.transpose(x, &axes)?)
}
