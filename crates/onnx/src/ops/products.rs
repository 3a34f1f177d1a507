//! Matrix products.

use tenure_graph::{Builder, Relation, ValueId};

use super::steps::steps;
use crate::Result;
use crate::import::Call;

pub(super) fn matmul(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    Ok(b.matmul(call.operand(0)?, call.operand(1)?)?)
}

pub(super) fn gemm(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (left, right) = (call.operand(0)?, call.operand(1)?);
    let are_matrices = b.value(right).rank() == 2 && (b.value(left).rank() == 2 || call.opset() >= 29);
    call.ensure(are_matrices, "it takes matrices")?;
    let (left, right) =
        (transposed(b, left, call.flag("transA")?)?, transposed(b, right, call.flag("transB")?)?);
    let product = b.matmul(left, right)?;
    let product = scaled(b, call, product, call.or("alpha", 1.0)?)?;
    let beta = call.or("beta", 1.0)?;
    let Some(addend) = call.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
    broadcasts_to(b, call, addend, product)?;
    let addend = scaled(b, call, addend, beta)?;
    Ok(b.add(product, addend)?)
}

/// Requires that `x` does not make a result larger than `whole`.
pub(super) fn broadcasts_to(b: &mut Builder, call: &Call<'_, '_>, x: ValueId, whole: ValueId) -> Result<()> {
    let (shape, whole) = (b.value(x).shape(), b.value(whole).shape());
    call.ensure(shape.len() <= whole.len(), "an operand has more axes than the result")?;
    let mut pairs = shape.iter().rev().zip(whole.iter().rev());
    pairs.try_for_each(|(own, whole)| {
        call.require(b, "an operand's length", (own, Relation::BroadcastsTo, whole))
    })
}

fn transposed(b: &mut Builder, x: ValueId, transposes: bool) -> Result<ValueId> {
    let mut axes: Vec<_> = (0..b.value(x).rank()).collect();
    if let (true, [.., rows, columns]) = (transposes, &mut axes[..]) {
        std::mem::swap(rows, columns);
    }
    Ok(b.transpose(x, &axes)?)
}

fn scaled(b: &mut Builder, call: &Call<'_, '_>, x: ValueId, factor: f32) -> Result<ValueId> {
    call.ensure(b.value(x).dtype().is_float() || factor.fract() == 0.0, "integers need whole factors")?;
    Ok(if factor == 1.0 { x } else { steps!(b, x; Mul f64::from(factor)) })
}
