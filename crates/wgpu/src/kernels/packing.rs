//! The arrangement in which convolutions read constant filters.

use tenure_graph::{Dim, Node, Op, Packing, Value};

use super::elementwise;
use crate::refusal::Refusal;
use crate::shader::{Code, Shader, Tensor};

/// Filters as `[taps..., channel, output]`, so that neighbouring threads read neighbouring weights.
const OUTPUTS_LAST: u64 = 1;

/// The packing that the kernel of `node` would like for an operand. It also reads unpacked ones.
pub fn packing(node: Node<'_>, operand: usize) -> Option<Packing> {
    if !matches!(node.op(), Op::Conv(_)) || operand != 1 {
        return None;
    }
    let filters = node.operand(1).tensor_type();
    filters.fixed_shape()?;
    let bytes = filters
        .max_elements()?
        .checked_mul(filters.dtype.bytes() as u64)?;
    if bytes == 0 {
        return None;
    }
    Some(Packing {
        format: OUTPUTS_LAST,
        bytes,
        required: false,
    })
}

pub fn pack(shader: Shader<'_>) -> Result<Code, Refusal> {
    let result = with_packed_strides(shader.result(), shader.node().result(0))?;
    let order = packed_order(result.axes.len());
    let from = shader.operand(0).bits().permuted(&order).flat();
    let to = result.bits().permuted(&order).flat();
    Ok(elementwise::transfer(shader, &from, &to))
}

/// Gives `filters` the strides that they really have, if their `value` is the result of a `Pack`.
pub fn with_packed_strides(mut filters: Tensor, value: Value<'_>) -> Result<Tensor, Refusal> {
    let Some(packing) = value.packing() else {
        return Ok(filters);
    };
    if packing.format != OUTPUTS_LAST || value.rank() < 3 {
        let value = value.name().into();
        return Err(Refusal::ForeignPacking { value });
    }

    let mut stride = Dim::ONE;
    for axis in packed_order(value.rank()).into_iter().rev() {
        filters.axes[axis].stride = stride.clone();
        stride = stride * value.dim(axis);
    }
    Ok(filters)
}

fn packed_order(rank: usize) -> Vec<usize> {
    (2..rank).chain([1, 0]).collect()
}
