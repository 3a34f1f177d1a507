//! Operators that bring numbers to a common scale.

use smallvec::smallvec;
use tenure_graph::ops::{LocalNorm, Normalize, Reduction};
use tenure_graph::{Binary, Builder, DType, Dim, Unary, ValueId, Values, chain, shape};

use super::axes::along;
use super::elementwise::widened;
use super::products::broadcasts_to;
use crate::Result;
use crate::reader::NodeReader;

/// ONNX's default.
const EPSILON: f32 = 1e-5;

/// What the spread of a row is measured from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Centre {
    Mean,
    Zero,
}

struct Moments {
    mean: ValueId,
    variance: ValueId,
}

pub(super) fn layer_norm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let mut results: Values = smallvec![normalize(b, node, Centre::Mean)?];
    if node.wants(1) {
        let stash = node.dtype("stash_type")?.unwrap_or(DType::F32);
        let x = b.cast(node.operand(0)?, stash)?;
        let rank = b.value(x).rank();
        let axes: Vec<_> = (node.axis(-1, rank)?..rank).collect();
        let Moments { mean, variance } = moments(b, x, &axes)?;
        let deviation = deviation(b, node, variance)?;
        results.extend([mean, b.unary(Unary::Reciprocal, deviation)?]);
    }
    Ok(results)
}

/// Normalises over all axes from `axis` on, then applies the scale and the bias.
pub(super) fn normalize(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    centre: Centre,
) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let scale = node.float_operand(b, 1)?;
    let shape = b.value(x).shape();
    let dtype = b.value(scale).dtype();
    let (outer, inner) = shape.split_at(node.axis(-1, shape.len())?);
    // Kernels keep their statistics in at least single precision.
    let is_double = node.dtype("stash_type")? == Some(DType::F64);
    let computed = if is_double {
        DType::F64
    } else {
        b.value(x).dtype()
    };
    let op = Normalize {
        centered: centre == Centre::Mean,
        epsilon: node.or("epsilon", EPSILON)?,
    };
    let width = inner.iter().product::<Dim>();
    let rows = b.cast(x, computed)?;
    let mut operands: Values = smallvec![b.reshape(rows, outer.iter().chain([&width]))?];

    let factors: Values = [scale].into_iter().chain(node.optional(2)).collect();
    for &factor in &factors {
        broadcasts_to(b, node, factor, x)?;
    }
    // The kernel applies the factors itself if they are the same for every row, and of its type.
    let are_rows = dtype == computed
        && factors
            .iter()
            .all(|&factor| b.value(factor).rank() <= inner.len());
    if are_rows {
        for &factor in &factors {
            let row = b.broadcast(factor, inner)?;
            operands.push(b.reshape(row, [&width])?);
        }
    }

    let rows = b.apply(op, &operands)?;
    let y = b.reshape(rows, &shape)?;
    let mut y = b.cast(y, dtype)?;
    if !are_rows {
        for (factor, function) in factors.into_iter().zip([Binary::Mul, Binary::Add]) {
            y = b.binary(function, y, factor)?;
        }
    }
    Ok(y)
}

/// `(x - mean) * factor + bias`, in at least single precision. The vectors are constant if the statistics are.
pub(super) fn batch_norm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let x = node.float_operand(b, 0)?;
    let dtype = b.value(x).dtype();
    let rank = b.value(x).rank();
    node.ensure(
        node.opset() >= 9 || node.or("spatial", true)?,
        "statistics for each pixel are not supported",
    )?;
    let channels = if rank < 2 {
        Dim::ONE
    } else {
        b.value(x).dim(1)
    };
    let mut vector = |at| -> Result<_> {
        let vector = b.reshape(node.float_operand(b, at)?, [&channels])?;
        Ok(b.cast(vector, widened(dtype))?)
    };
    let scale = vector(1)?;
    let bias = vector(2)?;
    let mut mean = vector(3)?;
    let mut variance = vector(4)?;
    let momentum = f64::from(node.or("momentum", 0.9_f32)?);
    let mut results: Values = smallvec![x];
    if node.flag("training_mode")? {
        let wide = b.cast(x, widened(dtype))?;
        let axes: Vec<_> = (0..rank).filter(|&axis| axis != 1).collect();
        let seen = moments(b, wide, &axes)?;
        let mean_type = b.value(node.operand(3)?).dtype();
        let variance_type = b.value(node.operand(4)?).dtype();
        results.push(update_running(
            b, &mut mean, seen.mean, momentum, mean_type,
        )?);
        results.push(update_running(
            b,
            &mut variance,
            seen.variance,
            momentum,
            variance_type,
        )?);
    }
    let deviation = deviation(b, node, variance)?;
    let factor = b.div(scale, deviation)?;
    // With the mean folded into the bias, two large products would have to cancel.
    let wide = b.cast(x, widened(dtype))?;
    let terms = [
        (Binary::Sub, mean),
        (Binary::Mul, factor),
        (Binary::Add, bias),
    ];
    let y = per_channel(b, wide, &terms)?;
    results[0] = b.cast(y, dtype)?;
    Ok(results)
}

/// Replaces `statistic` with what was `seen` in this batch, and returns the running average of the two.
fn update_running(
    b: &mut Builder,
    statistic: &mut ValueId,
    seen: ValueId,
    momentum: f64,
    dtype: DType,
) -> Result<ValueId> {
    let kept = chain!(b, *statistic; Mul momentum);
    *statistic = b.reshape(seen, b.value(*statistic).shape())?;
    let average = chain!(b, *statistic; Mul 1.0 - momentum, Add kept);
    Ok(b.cast(average, dtype)?)
}

/// Combines `x` with each vector in turn, which has an element for each channel.
fn per_channel(b: &mut Builder, mut x: ValueId, terms: &[(Binary, ValueId)]) -> Result<ValueId> {
    for &(function, vector) in terms {
        let vector = b.cast(vector, b.value(x).dtype())?;
        let vector = along(b, vector, 1, b.value(x).rank())?;
        x = b.binary(function, x, vector)?;
    }
    Ok(x)
}

/// Along `axes`, which keep a length of 1.
fn moments(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<Moments> {
    let mean = b.reduce(Reduction::Mean, x, axes)?;
    let centered = b.sub(x, mean)?;
    let squares = b.mul(centered, centered)?;
    let variance = b.reduce(Reduction::Mean, squares, axes)?;
    Ok(Moments { mean, variance })
}

fn deviation(b: &mut Builder, node: &NodeReader<'_, '_>, variance: ValueId) -> Result<ValueId> {
    let variance = chain!(b, variance; Add f64::from(node.or("epsilon", EPSILON)?));
    Ok(b.sqrt(variance)?)
}

pub(super) fn instance_norm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    norm_of_groups(b, node, None)
}

pub(super) fn group_norm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let groups = node.required("num_groups")?;
    node.ensure(groups > 0, "it needs at least one group")?;
    node.ensure(
        node.dtype("stash_type")? != Some(DType::F64),
        "a stash_type of double is not supported",
    )?;
    norm_of_groups(b, node, Some(groups))
}

/// Normalises each group of channels of each image. Without a number of groups, each channel is one.
fn norm_of_groups(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    groups: Option<i64>,
) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    let shape = b.value(x).shape();
    let [batch, channels, pixels @ ..] = &shape[..] else {
        return Err(node.refuse("it takes at least two axes"));
    };
    let pixels = pixels.iter().product::<Dim>();
    let grouped = match groups {
        Some(groups) => shape![batch, groups, channels.floor_div(groups) * pixels],
        None => shape![batch, channels, pixels],
    };
    let rows = b.reshape(x, grouped)?;
    let op = Normalize {
        centered: true,
        epsilon: node.or("epsilon", EPSILON)?,
    };
    let rows = b.apply(op, &[rows])?;
    let y = b.reshape(rows, &shape)?;
    let scale = b.reshape(node.operand(1)?, [channels])?;
    let bias = b.reshape(node.operand(2)?, [channels])?;
    per_channel(b, y, &[(Binary::Mul, scale), (Binary::Add, bias)])
}

pub(super) fn local_norm(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let size = usize::try_from(node.required::<i64>("size")?).unwrap_or(0);
    let bias = node.or("bias", 1.0)?;
    let power = node.or("beta", 0.75)?;
    let op = LocalNorm {
        size,
        bias,
        scale: node.or("alpha", 1e-4_f32)? / size as f32,
        power,
    };
    Ok(b.apply(op, &[node.operand(0)?])?)
}
