//! The choice of how to compute a node. Planning sizes scratch by it, and compiling keeps it for every run.

mod activation;
mod blocks;
mod conv;
pub mod integer;
mod product;
mod suppress;

use tenure_graph::ops::{self, Reduction};
use tenure_graph::{Node, Op, WindowKind};
use tenure_kernels::{
    AddSums, Concat, CumSum, Duplicate, Gather, GatherNd, Iota, LocalNorm, Map, Method,
};
use tenure_kernels::{
    NonZero, Normalize, Overwrite, Pack, Reduce, Resample, ScatterNd, Softmax, TopK,
};

use crate::support::{self, Refusal};
use crate::{convert, packing};

/// How a built-in operator is computed.
#[allow(
    clippy::large_enum_variant,
    reason = "nearly all are methods, and a box is one more load in each call"
)]
pub enum Choice {
    /// By a kernel, on plain bytes.
    Method(Method),
    /// By moving strings or objects to where this method would move bytes.
    Items(Method),
    /// By interpreting its formula, which has strings or objects in it.
    Text,
    /// By evaluating its dimensions.
    Dims,
    /// By reading the model's file.
    Load,
}

/// Chooses from the node's types, strides, packings and bounds, so that the choice holds for any run.
pub fn select(node: Node<'_>) -> Result<Choice, Refusal> {
    support::check(node)?;
    let method: Method = match node.op() {
        Op::Dims(_) => return Ok(Choice::Dims),
        Op::Load(_) => return Ok(Choice::Load),
        Op::Map(op) if !support::is_numeric(&op.0) => return Ok(Choice::Text),
        Op::Map(op) if integer::adds_sums(&op.0, node) => AddSums.into(),
        Op::Map(op) => Map(convert::formula(&op.0)).into(),

        Op::MatMul(op) => product::matmul(op, node).into(),
        op if integer::has_kernel(op) => integer::method(node),
        Op::BlockMatMul(op) => blocks::matmul(op, node).into(),
        Op::DequantizeBlocks(op) => blocks::dequantize(op).into(),
        Op::Attention(op) => product::attention(op, node).into(),
        Op::Conv(op) => conv::conv(op, node).into(),
        Op::ConvTranspose(op) => conv::conv_transpose(op, node).into(),
        Op::Pool(op) => conv::pool(op).into(),

        // A concatenation of one operand is a copy to any strides.
        Op::Duplicate(_) if WindowKind::of_result(node) > WindowKind::Contiguous => {
            Concat { axis: 0 }.into()
        }
        Op::Duplicate(_) | Op::Reshape(_) => Duplicate.into(),
        Op::Append(op) => Concat { axis: op.axis }.into(),
        Op::Overwrite(_) => Overwrite.into(),
        Op::Concat(op) => Concat { axis: op.axis }.into(),
        Op::Gather(op) => Gather { axis: op.axis }.into(),
        Op::GatherNd(op) => GatherNd {
            batch_axes: op.batch_axes,
        }
        .into(),
        Op::ScatterNd(op) | Op::ScatterInto(ops::ScatterInto(op)) => ScatterNd {
            combine: op.combine.map(convert::binary),
        }
        .into(),
        Op::Pack(op) if let Some(method) = integer::packer(op.0) => method.into(),
        Op::Pack(op) => Pack(packing::decode(op.0)).into(),
        Op::Resample(op) => resample(op).into(),

        Op::CumSum(op) => CumSum {
            axis: op.axis,
            exclusive: op.exclusive,
        }
        .into(),
        Op::Iota(_) => Iota.into(),
        Op::LocalNorm(op) => LocalNorm {
            size: op.size,
            bias: op.bias,
            scale: op.scale,
            power: op.power,
        }
        .into(),
        Op::NonMaxSuppression(op) => suppress::suppression(op, node).into(),
        Op::NonZero(_) => NonZero.into(),
        Op::Normalize(op) => normalize(op).into(),
        Op::NormalizeGroups(op) => tenure_kernels::NormalizeGroups {
            normalize: normalize(&op.normalize),
            members: op.members.get(),
        }
        .into(),
        Op::Moments(op) => tenure_kernels::Moments(normalize(&op.0)).into(),
        Op::Reduce(op) => reduce(op.reduction).into(),
        Op::Softmax(op) => Softmax {
            axis: op.axis,
            log: op.log,
        }
        .into(),
        Op::TopK(op) => TopK {
            largest: op.largest,
        }
        .into(),
        _ => return Err(Refusal::NoKernel),
    };

    if node.result(0).dtype().is_plain() {
        Ok(Choice::Method(method))
    } else {
        Ok(Choice::Items(method))
    }
}

fn normalize(op: &ops::Normalize) -> Normalize {
    Normalize {
        centered: op.centered,
        epsilon: op.epsilon,
    }
}

fn resample(op: &ops::Resample) -> Resample {
    Resample {
        axes: op.axes.iter().map(|axis| 1 << axis).sum(),
        weighted: op.weighted,
        fill: op.fill,
    }
}

fn reduce(reduction: Reduction) -> Reduce {
    match reduction {
        Reduction::Sum => Reduce::Sum,
        Reduction::Mean => Reduce::Mean,
        Reduction::Product => Reduce::Product,
        Reduction::Min => Reduce::Min,
        Reduction::Max => Reduce::Max,
        Reduction::Count => Reduce::Count,
    }
}
