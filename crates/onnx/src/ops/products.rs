//! Matrix products.

use tenure_graph::ops::{Epilogue, MatMul};
use tenure_graph::{Builder, Relation, ValueId, chain};

use super::elementwise::widened;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn matmul(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    Ok(b.matmul(node.operand(0)?, node.operand(1)?)?)
}

pub(super) fn gemm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let left = node.operand(0)?;
    let right = node.operand(1)?;
    let are_matrices =
        b.value(right).rank() == 2 && (b.value(left).rank() == 2 || node.opset() >= 29);
    node.ensure(are_matrices, "it takes matrices")?;
    let left = oriented(b, node, left, "transA")?;
    let right = oriented(b, node, right, "transB")?;
    let dtype = b.value(left).dtype();
    let alpha = node.or("alpha", 1.0)?;
    let beta = node.or("beta", 1.0)?;
    let addend = if beta == 0.0 { None } else { node.optional(2) };
    if alpha == 1.0 && addend.is_none() {
        return Ok(b.matmul(left, right)?);
    }

    // A 16-bit product may overflow where the result does not, so it is narrowed last. Kernels do that for a
    // bias. Anything else takes a product in `f32`, whose right operand can stay as it is.
    let wide = widened(dtype);
    if wide != dtype
        && alpha == 1.0
        && beta == 1.0
        && let Some(row) = addend
        && is_row_for(b, row, right)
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
    node.ensure(wide == dtype || types_agree, "the element types differ")?;
    let left = b.cast(left, wide)?;
    let product = b.matmul(left, right)?;
    let mut y = scaled(b, node, product, alpha)?;
    if let Some(addend) = addend {
        broadcasts_to(b, node, addend, y)?;
        let addend = b.cast(addend, widened(b.value(addend).dtype()))?;
        y = chain!(b, y; Add scaled(b, node, addend, beta)?);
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
    node: &NodeReader<'_, '_>,
    x: ValueId,
    whole: ValueId,
) -> Result<()> {
    let shape = b.value(x).shape();
    let whole = b.value(whole).shape();
    node.ensure(
        shape.len() <= whole.len(),
        "an operand has more axes than the result",
    )?;
    for (own, whole) in shape.iter().rev().zip(whole.iter().rev()) {
        node.require(b, "an operand's length", own, Relation::BroadcastsTo, whole)?;
    }
    Ok(())
}

/// `x`, with its last two axes swapped if the attribute `flag` says so.
pub(super) fn oriented(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    x: ValueId,
    flag: &str,
) -> Result<ValueId> {
    let mut axes: Vec<_> = (0..b.value(x).rank()).collect();
    if node.flag(flag)?
        && let [.., rows, columns] = &mut axes[..]
    {
        std::mem::swap(rows, columns);
    }
    Ok(b.transpose(x, &axes)?)
}

fn scaled(b: &mut Builder, node: &NodeReader<'_, '_>, x: ValueId, factor: f32) -> Result<ValueId> {
    node.ensure(
        b.value(x).dtype().is_float() || factor.fract() == 0.0,
        "integers need whole factors",
    )?;
    Ok(if factor == 1.0 {
        x
    } else {
        chain!(b, x; Mul f64::from(factor))
    })
}
