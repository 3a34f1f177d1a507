//! Operators that bring numbers to a common scale.

use smallvec::smallvec;
use tenure_graph::ops::{LocalNorm, Normalize, Reduction};
use tenure_graph::{Binary, Builder, DType, Dim, Unary, ValueId, Values, chain};

use super::dims::along;
use super::elementwise::widened;
use super::products::broadcasts_to;
use crate::Result;
use crate::import::Call;

const EPSILON: f32 = 1e-5;

pub(super) fn layer_norm(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let mut results: Values = smallvec![normalize(b, call, true)?];
    if call.wants(1) {
        let x = b.cast(
            call.operand(0)?,
            call.dtype("stash_type")?.unwrap_or(DType::F32),
        )?;
        let rank = b.value(x).rank();
        let (mean, variance) = moments(b, x, &(call.axis(-1, rank)?..rank).collect::<Vec<_>>())?;
        let deviation = deviation(b, call, variance)?;
        results.extend([mean, b.unary(Unary::Reciprocal, deviation)?]);
    }
    Ok(results)
}

/// Normalises over all axes from `axis` on, then applies the scale and the bias.
pub(super) fn normalize(b: &mut Builder, call: &Call<'_, '_>, centered: bool) -> Result<ValueId> {
    let (x, scale) = (call.float_operand(b, 0)?, call.float_operand(b, 1)?);
    let (shape, dtype) = (b.value(x).shape(), b.value(scale).dtype());
    let (outer, inner) = shape.split_at(call.axis(-1, shape.len())?);
    // Kernels keep their statistics in at least single precision.
    let is_double = call.dtype("stash_type")? == Some(DType::F64);
    let computed = if is_double {
        DType::F64
    } else {
        b.value(x).dtype()
    };
    let op = Normalize {
        centered,
        epsilon: call.or("epsilon", EPSILON)?,
    };
    let width = inner.iter().product::<Dim>();
    let rows = b.cast(x, computed)?;
    let mut operands: Values = smallvec![b.reshape(rows, outer.iter().chain([&width]))?];

    let factors: Values = [scale].into_iter().chain(call.optional(2)).collect();
    factors
        .iter()
        .try_for_each(|&factor| broadcasts_to(b, call, factor, x))?;
    let are_rows = dtype == computed
        && factors
            .iter()
            .all(|&factor| b.value(factor).rank() <= inner.len());
    for &factor in factors.iter().filter(|_| are_rows) {
        let row = b.broadcast(factor, inner)?;
        operands.push(b.reshape(row, [&width])?);
    }
    let rows = b.apply(op, &operands)?;
    let y = b.reshape(rows, &shape)?;
    let y = b.cast(y, dtype)?;
    let mut apart = factors
        .into_iter()
        .zip([Binary::Mul, Binary::Add])
        .filter(|_| !are_rows);
    Ok(apart.try_fold(y, |y, (factor, function)| b.binary(function, y, factor))?)
}

/// `(x - mean) * factor + bias`, in at least single precision. The vectors are constant if the statistics are.
pub(super) fn batch_norm(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let x = call.float_operand(b, 0)?;
    let (dtype, rank) = (b.value(x).dtype(), b.value(x).rank());
    call.ensure(
        call.opset() >= 9 || call.or("spatial", true)?,
        "statistics for each pixel are not supported",
    )?;
    let channels = if rank < 2 {
        Dim::ONE
    } else {
        b.value(x).dim(1)
    };
    let mut vector = |at| -> Result<_> {
        let vector = b.reshape(call.float_operand(b, at)?, [&channels])?;
        Ok(b.cast(vector, widened(dtype))?)
    };
    let (scale, bias, mut mean, mut variance) = (vector(1)?, vector(2)?, vector(3)?, vector(4)?);
    let momentum = f64::from(call.or("momentum", 0.9_f32)?);
    let mut results: Values = smallvec![x];
    if call.flag("training_mode")? {
        let wide = b.cast(x, widened(dtype))?;
        let seen = moments(
            b,
            wide,
            &(0..rank).filter(|&axis| axis != 1).collect::<Vec<_>>(),
        )?;
        for (at, running, seen) in [(3, &mut mean, seen.0), (4, &mut variance, seen.1)] {
            let kept = chain!(b, *running; Mul momentum);
            *running = b.reshape(seen, [&channels])?;
            let updated = chain!(b, *running; Mul 1.0 - momentum, Add kept);
            results.push(b.cast(updated, b.value(call.operand(at)?).dtype())?);
        }
    }
    let deviation = deviation(b, call, variance)?;
    let factor = b.div(scale, deviation)?;
    // With the mean folded into the bias, two large products would have to cancel.
    let wide = b.cast(x, widened(dtype))?;
    let y = per_channel(
        b,
        wide,
        &[
            (Binary::Sub, mean),
            (Binary::Mul, factor),
            (Binary::Add, bias),
        ],
    )?;
    results[0] = b.cast(y, dtype)?;
    Ok(results)
}

/// Combines `x` with each vector in turn, which has an element for each channel.
fn per_channel(b: &mut Builder, mut x: ValueId, steps: &[(Binary, ValueId)]) -> Result<ValueId> {
    for &(function, vector) in steps {
        let vector = b.cast(vector, b.value(x).dtype())?;
        let vector = along(b, vector, 1, b.value(x).rank())?;
        x = b.binary(function, x, vector)?;
    }
    Ok(x)
}

/// The mean and the variance along `axes`.
fn moments(b: &mut Builder, x: ValueId, axes: &[usize]) -> Result<(ValueId, ValueId)> {
    let mean = b.reduce(Reduction::Mean, x, axes)?;
    let centered = b.sub(x, mean)?;
    let squares = b.mul(centered, centered)?;
    Ok((mean, b.reduce(Reduction::Mean, squares, axes)?))
}

fn deviation(b: &mut Builder, call: &Call<'_, '_>, variance: ValueId) -> Result<ValueId> {
    let variance = chain!(b, variance; Add f64::from(call.or("epsilon", EPSILON)?));
    Ok(b.sqrt(variance)?)
}

pub(super) fn instance_norm(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    norm_of_groups(b, call, None)
}

pub(super) fn group_norm(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let groups = call.required("num_groups")?;
    call.ensure(groups > 0, "it needs at least one group")?;
    call.ensure(
        call.dtype("stash_type")? != Some(DType::F64),
        "a stash_type of double is not supported",
    )?;
    norm_of_groups(b, call, Some(groups))
}

/// Normalises each group of channels of each image. Without a number of groups, each channel is one.
fn norm_of_groups(b: &mut Builder, call: &Call<'_, '_>, groups: Option<i64>) -> Result<ValueId> {
    let x = call.float_operand(b, 0)?;
    let shape = b.value(x).shape();
    let [batch, channels, pixels @ ..] = &shape[..] else {
        return Err(call.refuse("it takes at least two axes"));
    };
    let (groups, members) = groups.map_or((channels.clone(), Dim::ONE), |it| {
        (it.into(), channels.floor_div(it))
    });
    let rows = b.reshape(
        x,
        [
            batch.clone(),
            groups,
            members * pixels.iter().product::<Dim>(),
        ],
    )?;
    let rows = b.apply(
        Normalize {
            centered: true,
            epsilon: call.or("epsilon", EPSILON)?,
        },
        &[rows],
    )?;
    let y = b.reshape(rows, &shape)?;
    let (scale, bias) = (
        b.reshape(call.operand(1)?, [channels])?,
        b.reshape(call.operand(2)?, [channels])?,
    );
    per_channel(b, y, &[(Binary::Mul, scale), (Binary::Add, bias)])
}

pub(super) fn local_norm(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let size = usize::try_from(call.required::<i64>("size")?).unwrap_or(0);
    let (bias, power) = (call.or("bias", 1.0)?, call.or("beta", 0.75)?);
    let op = LocalNorm {
        size,
        bias,
        scale: call.or("alpha", 1e-4_f32)? / size as f32,
        power,
    };
    Ok(b.apply(op, &[call.operand(0)?])?)
}
