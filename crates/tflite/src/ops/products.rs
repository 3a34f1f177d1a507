//! Convolutions and matrix products.

use tenure_graph::lowering::Requantization;
use tenure_graph::ops::{Conv, Epilogue, IntegerConv, Requantizing};
use tenure_graph::{DType, Dim, ValueId};

use super::images;
use crate::error::Result;
use crate::layout::{CHANNELS_FIRST, channels_last};
use crate::node::Node;
use crate::steps::Steps;

const BIAS: usize = 2;

/// In which type a product of one scale with another is rounded. The operators differ, and so do their results.
#[derive(Clone, Copy, PartialEq)]
pub enum ScaleProduct {
    Double,
    Single,
}

/// The filters are `[outputs, height, width, inputs]`.
pub fn conv(node: &mut Node<'_, '_>) -> Result<ValueId> {
    convolve(node, &CHANNELS_FIRST)
}

/// The filters are `[1, height, width, outputs]`.
pub fn depthwise(node: &mut Node<'_, '_>) -> Result<ValueId> {
    convolve(node, &[3, 0, 1, 2])
}

/// `filter_axes` turns the filters into `[outputs, inputs of a group, height, width]`.
fn convolve(node: &mut Node<'_, '_>, filter_axes: &[usize]) -> Result<ValueId> {
    let steps = node.both_steps()?;
    let filters = if steps.is_some() {
        node.operand(1)?
    } else {
        node.real(1)?
    };
    let filters = node.b().transpose(filters, filter_axes)?;
    let filter_shape = node.shape_of(filters);
    let (image, windows) = images::padded_image(node, &filter_shape[2..])?;
    let channels = node.shape_of(image)[1].as_const();
    let groups = channels
        .zip(filter_shape[1].as_const())
        .and_then(|(all, each)| all.checked_div(each));
    let groups = groups.unwrap_or(1);

    let result = match steps {
        Some((from, to)) => {
            let how = requantization(node, from, to, ScaleProduct::Double, BIAS)?;
            node.b()
                .integer_conv(IntegerConv { windows, groups }, [image, filters], &how)?
        }
        None => {
            let mut operands = vec![image, filters];
            operands.extend(real_bias(node, BIAS)?);
            let epilogue = Epilogue {
                bias: node.has_input(BIAS),
                ..Epilogue::default()
            };
            let conv = Conv {
                groups,
                epilogue,
                ..Conv::new(windows)
            };
            let sums = node.b().apply(conv, &operands)?;
            node.finish(sums)?
        }
    };
    channels_last(node.b(), result)
}

/// The weights are `[outputs, inputs]`, and the other operand is taken as rows of that many inputs.
pub fn fully_connected(node: &mut Node<'_, '_>) -> Result<ValueId> {
    if node.options.is_shuffled {
        return Err(node.refuse("shuffled weights are not supported"));
    }
    let steps = node.both_steps()?;
    let weights = if steps.is_some() {
        node.operand(1)?
    } else {
        node.real(1)?
    };
    let weights = node.b().transpose(weights, &[1, 0])?;
    let x = node.operand(0)?;
    let depth = node.shape_of(weights)[0].clone();
    let rows = node.b().value(x).elements().floor_div(depth.maximum(1));
    let x = node.b().reshape(x, [rows, depth])?;

    let result = match steps {
        Some((from, to)) => {
            let how = requantization(node, from, to, ScaleProduct::Single, BIAS)?;
            node.b().integer_matmul([x, weights], &how)?
        }
        None => {
            let mut sums = node.b().matmul(x, weights)?;
            if let Some(bias) = real_bias(node, BIAS)? {
                sums = node.b().add(sums, bias)?;
            }
            node.finish(sums)?
        }
    };
    let shape = node.result_type()?.shape;
    Ok(node.b().reshape(result, shape)?)
}

pub fn batch_matmul(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let steps = node.both_steps()?;
    let mut factors = [node.operand(0)?, node.operand(1)?];
    for (place, factor) in factors.iter_mut().enumerate() {
        if steps.is_none() {
            *factor = node.real(place)?;
        }
        let rank = node.shape_of(*factor).len();
        if node.options.is_transposed[place] && rank >= 2 {
            let mut axes: Vec<usize> = (0..rank).collect();
            axes.swap(rank - 2, rank - 1);
            *factor = node.b().transpose(*factor, &axes)?;
        }
    }
    let Some((from, to)) = steps else {
        let sums = node.b().matmul(factors[0], factors[1])?;
        return node.finish(sums);
    };
    let how = requantization(node, from, to, ScaleProduct::Single, BIAS)?;
    Ok(node.b().integer_matmul(factors, &how)?)
}

pub fn real_bias(node: &mut Node<'_, '_>, place: usize) -> Result<Option<ValueId>> {
    node.has_input(place).then(|| node.real(place)).transpose()
}

/// How sums of bytes with steps `from`, times the second operand, become bytes with steps `to`.
pub fn requantization(
    node: &mut Node<'_, '_>,
    from: Steps,
    to: Steps,
    product: ScaleProduct,
    bias_place: usize,
) -> Result<Requantization> {
    let index = node.input(1)?;
    let weights = node.importer.tensor(index);
    node.count_factors(weights.scales.len() + weights.zeros.len())?;
    let zero = weights.zeros.first().copied().unwrap_or(0);
    let has_scales = !weights.scales.is_empty() && weights.scales.iter().all(|&scale| scale >= 0.0);
    if !has_scales || weights.zeros.iter().any(|&other| other != zero) {
        let reason =
            "as weights it needs scales that are not negative, and one zero point for all channels";
        return Err(node.importer.refuse(index, reason));
    }

    let mut factors = Vec::new();
    for &scale in &weights.scales {
        let step = if product == ScaleProduct::Single && weights.scales.len() == 1 {
            f64::from(from.scale * scale)
        } else {
            f64::from(from.scale) * f64::from(scale)
        };
        factors.push(step / f64::from(to.scale));
    }

    let mut bias = None;
    if node.has_input(bias_place) {
        let stored = node.operand(bias_place)?;
        if node.dtype_of(stored) != DType::I32 {
            return Err(node.refuse("the bias of a product of bytes must be int32"));
        }
        let channels: Dim = node.b().value(stored).elements();
        bias = Some(node.b().reshape(stored, [channels])?);
    }
    Ok(Requantization {
        zeros: [from.zero, i32::try_from(zero).unwrap_or(i32::MAX)],
        bias,
        factors,
        requantizing: Requantizing::Fixed,
        range: node.range(to, node.options.activation)?,
    })
}
