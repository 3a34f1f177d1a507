//! Fourier transforms, and the windows that go with them.

use std::f64::consts::TAU;

use tenure_graph::lowering::{Fourier, Spectrum, Way};
use tenure_graph::{Builder, DType, Dim, Relation, Shape, Unary, ValueId, chain};

use super::activations::number;
use super::axes::pick;
use super::elementwise::real_type;
use super::sequences::around;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn dft(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let shape = b.value(x).shape();
    let listed = match node.optional(2) {
        Some(axis) if node.opset() >= 20 => node.number(b, axis)?,
        Some(_) => return Err(node.refuse("its axis is an operand from opset 20 on")),
        None if node.opset() >= 20 => Dim::from(-2),
        None => node.or("axis", 1_i64)?.into(),
    };
    let axes = node.axes(b, &[listed], shape.len())?;
    let axis = &axes.listed[0];
    node.require(
        b,
        "the axis of the samples",
        axis + 2,
        Relation::AtMost,
        shape.len(),
    )?;
    let transform = transform(b, node, pick(axis, &shape))?;
    if let Some(axis) = axis.as_const() {
        return node.lowered(b.fourier(x, axis as usize, &transform));
    }

    // Whichever axis it is, it is the second of four.
    let (samples, parts) = shape.split_at(shape.len() - 1);
    let three = b.symbolize_lengths(around(axis, samples))?;
    let x = b.reshape(x, three.iter().chain(parts))?;
    let y = node.lowered(b.fourier(x, 1, &transform))?;
    let lengths = axes.marks.iter().zip(samples);
    let lengths: Shape = lengths
        .map(|(mark, length)| mark.select(transform.writes(), length))
        .collect();
    let lengths = b.symbolize_lengths(lengths)?;
    Ok(b.reshape(y, lengths.into_iter().chain([transform.parts()]))?)
}

/// The transform of an axis that has `given` positions.
fn transform(b: &mut Builder, node: &NodeReader<'_, '_>, given: Dim) -> Result<Fourier> {
    let way = if node.flag("inverse")? {
        Way::Inverse
    } else {
        Way::Forward
    };
    let spectrum = spectrum(node.flag("onesided")?);
    let length = match node.optional(1) {
        Some(length) => node.number(b, length)?,
        None if way == Way::Inverse && spectrum == Spectrum::OneSided => (given - 1) * 2,
        None => given,
    };
    let length = node.lowered(b.length(length))?;
    Ok(Fourier {
        length: b
            .symbolize_lengths([length].into_iter().collect())?
            .remove(0),
        way,
        spectrum,
    })
}

fn spectrum(is_one_sided: bool) -> Spectrum {
    if is_one_sided {
        Spectrum::OneSided
    } else {
        Spectrum::Whole
    }
}

pub(super) fn stft(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut signal = node.operand(0)?;
    // PyTorch leaves the last axis of a real signal out, and ONNX Runtime accepts that.
    if let [batch, samples] = &b.value(signal).shape()[..] {
        signal = b.reshape(signal, [batch, samples, &Dim::ONE])?;
    }
    node.ensure(
        b.value(signal).rank() == 3,
        "its signal must have three axes",
    )?;
    let step = node.number(b, node.operand(1)?)?;
    let window = node.optional(2);
    let stated = match node.optional(3) {
        Some(length) => Some(node.number(b, length)?),
        None => None,
    };
    let length = match (window, stated) {
        (Some(window), Some(stated)) => {
            node.require_shape(b, window, &[stated])?;
            b.value(window).elements()
        }
        (Some(window), None) => b.value(window).elements(),
        (None, Some(stated)) => node.lowered(b.length(stated))?,
        (None, None) => b.value(signal).dim(1),
    };
    let spectrum = spectrum(node.or("onesided", true)?);
    node.lowered(b.short_time_fourier(signal, &step, &length, window, spectrum))
}

pub(super) fn hann_window(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    cosine_window(b, node, &[0.5, -0.5])
}

pub(super) fn hamming_window(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    if node.opset() < 29 {
        return cosine_window(b, node, &[25.0 / 46.0, -21.0 / 46.0]);
    }
    let weights = [number(node, "alpha", 0.54)?, -number(node, "beta", 0.46)?];
    cosine_window(b, node, &weights)
}

pub(super) fn blackman_window(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    cosine_window(b, node, &[0.42, -0.5, 0.08])
}

/// The sum of cosines that make 0, 1, 2, ... turns over the window, with these weights.
fn cosine_window(b: &mut Builder, node: &NodeReader<'_, '_>, weights: &[f64]) -> Result<ValueId> {
    let length = node.number(b, node.operand(0)?)?;
    let length = node.lowered(b.length(length))?;
    let period = if node.or("periodic", true)? {
        length.clone()
    } else {
        &length - 1
    };
    let dtype = node.dtype("output_datatype")?.unwrap_or(DType::F32);
    let positions = b.positions(&length, 0, 1)?;
    let turns = chain!(b, b.cast(positions, real_type(dtype))?; Div period);

    let mut window = b.scalar(real_type(dtype), weights[0])?;
    for (order, &weight) in weights.iter().enumerate().skip(1) {
        let angles = chain!(b, turns; Mul TAU * order as f64);
        window = chain!(b, b.unary(Unary::Cos, angles)?; Mul weight, Add window);
    }
    Ok(b.cast(window, dtype)?)
}
