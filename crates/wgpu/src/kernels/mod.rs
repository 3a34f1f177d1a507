//! Chooses the kernel for a node, and defines the names that its WGSL leaves open.

mod attention;
mod conv;
mod conv_transpose;
mod elementwise;
mod indexing;
mod matmul;
mod packing;
mod product;
mod resample;
mod rows;
mod tiling;
mod totals;
mod windows;

use tenure_graph::ops::ScatterInto;
use tenure_graph::{Node, Op};

pub use packing::packing;
pub use tiling::Tuning;

use crate::limits::MAX_BINDINGS;
use crate::refusal::Refusal;
use crate::shader::{Code, Shader, scalar};

/// Whether there is a kernel does not depend on `tuning`, so a plan is good for any device.
pub fn generate(node: Node<'_>, tuning: Tuning) -> Result<Code, Refusal> {
    require_types(node)?;
    if node.results().len() != 1 {
        return Err(Refusal::Operator);
    }

    let mut shader = Shader::new(node);
    // Compiling for each size would take longer than the literals save.
    let is_product = matches!(
        node.op(),
        Op::MatMul(_) | Op::Conv(_) | Op::ConvTranspose(_)
    );
    if node.is_constant() || (tuning == Tuning::Software && is_product) {
        shader.generalise();
    }

    let code = match node.op() {
        Op::Map(map) => elementwise::map(shader, &map.0)?,
        Op::Duplicate(_) | Op::Reshape(_) => elementwise::copy(shader),
        Op::Pack(_) => packing::pack(shader)?,
        Op::Dims(dims) => elementwise::dims(shader, &dims.0),
        Op::Iota(_) => elementwise::iota(shader),
        Op::MatMul(op) => matmul::matmul(shader, op, tuning)?,
        Op::Conv(op) => conv::conv(shader, op, tuning)?,
        Op::ConvTranspose(op) => conv_transpose::conv_transpose(shader, op, tuning)?,
        Op::Attention(op) => attention::attention(shader, op, tuning)?,
        Op::Pool(op) => windows::pool(shader, op),
        Op::LocalNorm(op) => windows::local_norm(shader, op),
        Op::Reduce(op) => rows::reduce(shader, op),
        Op::Softmax(op) => rows::softmax(shader, op),
        Op::Normalize(op) => rows::normalize(shader, op),
        Op::TopK(op) => rows::top_k(shader, op)?,
        Op::CumSum(op) => rows::running_sum(shader, op),
        Op::Gather(op) => indexing::gather(shader, op.axis),
        Op::GatherNd(op) => indexing::gather_nd(shader, op.batch_axes),
        Op::ScatterNd(op) | Op::ScatterInto(ScatterInto(op)) => {
            indexing::scatter(shader, op.combine)
        }
        Op::Concat(op) => indexing::concat(shader, op.axis),
        Op::Append(op) => indexing::append(shader, op.axis),
        Op::Overwrite(_) => indexing::overwrite(shader),
        Op::Resample(op) => resample::resample(shader, op),
        _ => return Err(Refusal::Operator),
    };

    let needed = code.slots.len() + usize::from(code.can_fail);
    if needed > MAX_BINDINGS {
        return Err(Refusal::TooManyBindings { needed });
    }
    Ok(code)
}

fn require_types(node: Node<'_>) -> Result<(), Refusal> {
    for value in node.operands().chain(node.results()) {
        // Bits of any type can be moved.
        if !(only_moves(node.op()) && value.dtype().is_plain()) {
            scalar::require_computable(value.dtype())?;
        }
        if value.is_counted() {
            let value = value.name().into();
            return Err(Refusal::RunTimeSize { value });
        }
    }
    Ok(())
}

fn only_moves(op: &Op) -> bool {
    match op {
        Op::ScatterNd(scatter) | Op::ScatterInto(ScatterInto(scatter)) => scatter.combine.is_none(),
        Op::Resample(resample) => !resample.weighted,
        Op::Duplicate(_)
        | Op::Reshape(_)
        | Op::Concat(_)
        | Op::Append(_)
        | Op::Overwrite(_)
        | Op::Gather(_)
        | Op::GatherNd(_) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests;
