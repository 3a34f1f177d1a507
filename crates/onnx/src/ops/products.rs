//! Matrix products.

use tenure_graph::ops::{Epilogue, MatMul};
use tenure_graph::{Builder, Relation, ValueId, chain};

use super::elementwise::widened;
use crate::Result;
use crate::import::Call;

pub(super) fn matmul(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    Ok(b.matmul(call.operand(0)?, call.operand(1)?)?)
}

pub(super) fn gemm(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (left, right) = (call.operand(0)?, call.operand(1)?);
    let are_matrices =
        b.value(right).rank() == 2 && (b.value(left).rank() == 2 || call.opset() >= 29);
    call.ensure(are_matrices, "it takes matrices")?;
    let (left, right) = (
        transposed(b, left, call.flag("transA")?)?,
        transposed(b, right, call.flag("transB")?)?,
    );
    let dtype = b.value(left).dtype();
    let alpha = call.or("alpha", 1.0)?;
    let beta = call.or("beta", 1.0)?;
    let addend = call.optional(2).filter(|_| beta != 0.0);
    if alpha == 1.0 && addend.is_none() {
        return Ok(b.matmul(left, right)?);
    }

    // A 16-bit product may overflow where the result does not, so it is narrowed last. Kernels do that for a
    // bias. Anything else takes a product in `f32`, whose right operand can stay as it is.
    let wide = widened(dtype);
    if wide != dtype
        && alpha == 1.0
        && beta == 1.0
        && let Some(row) = addend.filter(|&addend| is_row_for(b, addend, right))
    {
        let bias = b.reshape(row, [b.value(right).dim(1)])?;
        let epilogue = Epilogue {
            bias: true,
            ..Epilogue::default()
        };
        return Ok(b.apply(MatMul { epilogue }, &[left, right, bias])?);
    }
    let types_agree = [right]
        .into_iter()
        .chain(addend)
        .all(|operand| b.value(operand).dtype() == dtype);
    call.ensure(wide == dtype || types_agree, "the element types differ")?;
    let left = b.cast(left, wide)?;
    let product = b.matmul(left, right)?;
    let mut y = scaled(b, call, product, alpha)?;
    if let Some(addend) = addend {
        broadcasts_to(b, call, addend, y)?;
        let addend = b.cast(addend, widened(b.value(addend).dtype()))?;
        y = chain!(b, y; Add scaled(b, call, addend, beta)?);
    }
    Ok(b.cast(y, dtype)?)
}

/// Whether `addend` is one row, with an element for each column of `matrix`.
fn is_row_for(b: &Builder, addend: ValueId, matrix: ValueId) -> bool {
    let columns = b.value(matrix).dim(1);
    match &b.value(addend).shape()[..] {
        [length] => *length == columns,
        [rows, length] => *rows == 1 && *length == columns,
        _ => false,
    }
}

/// Requires that `x` does not make a result larger than `whole`.
pub(super) fn broadcasts_to(
    b: &mut Builder,
    call: &Call<'_, '_>,
    x: ValueId,
    whole: ValueId,
) -> Result<()> {
    let (shape, whole) = (b.value(x).shape(), b.value(whole).shape());
    call.ensure(
        shape.len() <= whole.len(),
        "an operand has more axes than the result",
    )?;
    let mut pairs = shape.iter().rev().zip(whole.iter().rev());
    pairs.try_for_each(|(own, whole)| {
        call.require(
            b,
            "an operand's length",
            (own, Relation::BroadcastsTo, whole),
        )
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
    call.ensure(
        b.value(x).dtype().is_float() || factor.fract() == 0.0,
        "integers need whole factors",
    )?;
    Ok(if factor == 1.0 {
        x
    } else {
        chain!(b, x; Mul f64::from(factor))
    })
}
