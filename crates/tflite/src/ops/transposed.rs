//! The transposed convolution. Its operands are the result's shape, the filters, the image and a bias.

use tenure_graph::lowering::{PadMode, Padding, TransposedConv};
use tenure_graph::ops::{Cut, IntegerConv, Window};
use tenure_graph::{Dim, ValueId};

use super::images;
use super::products::{ScaleProduct, real_bias, requantization};
use crate::error::Result;
use crate::layout::{channels_first, channels_last};
use crate::node::Node;
use crate::steps::Steps;

const SHAPE: usize = 0;
/// As `[outputs, height, width, inputs]`.
const FILTERS: usize = 1;
const IMAGE: usize = 2;
const BIAS: usize = 3;

pub fn transpose_conv(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let filters = node.operand(FILTERS)?;
    let image = node.operand(IMAGE)?;
    let shapes = [
        node.shape_of(filters),
        node.shape_of(image),
        node.result_type()?.shape,
    ];
    if shapes.iter().any(|shape| shape.len() != 4) {
        return Err(node.refuse("its filters, its image and its result must have four axes"));
    }

    // The padding is that of the convolution from the result back to the image.
    let lengths = &shapes[2][1..3];
    node.require_lengths(SHAPE, &shapes[2])?;
    let mut windows = images::windows(node, &shapes[0][1..3], lengths)?;
    for (axis, window) in (1..).zip(&mut windows) {
        let pixels = &shapes[1][axis];
        let reached = &shapes[2][axis] + &window.before;
        let last_start = (pixels - 1) * window.stride;
        if last_start.upper_bound() >= reached.upper_bound() {
            return Err(node.refuse(format!(
                "{pixels} pixels at a stride of {} do not fit its result of {}",
                window.stride, shapes[2][axis]
            )));
        }
        // A single pixel may have any stride, and none moves it.
        window.stride = window.stride.min(reached.upper_bound());
    }
    let result = match node.steps(IMAGE)?.zip(node.result_steps()?) {
        Some((from, to)) => of_bytes(node, windows, lengths, [from, to])?,
        None => of_floats(node, windows, lengths)?,
    };
    channels_last(node.b(), result)
}

fn of_floats(
    node: &mut Node<'_, '_>,
    mut windows: Vec<Window>,
    lengths: &[Dim],
) -> Result<ValueId> {
    let filters = node.real(FILTERS)?;
    let filters = node.b().transpose(filters, &[3, 0, 1, 2])?;
    let image = node.real(IMAGE)?;
    let image = channels_first(node.b(), image)?;
    let bias = real_bias(node, BIAS)?;

    let mut output_padding = Vec::new();
    for (axis, window) in windows.iter_mut().enumerate() {
        let covered = (&node.shape_of(image)[axis + 2] - 1) * window.stride + window.size;
        let missing = &lengths[axis] + &window.before - covered;
        window.after = (-&missing).maximum(0);
        output_padding.push(missing.as_const().unwrap_or(0).max(0));
    }
    let options = TransposedConv {
        windows,
        groups: 1,
        padding: Padding::Explicit,
        output_padding,
        output_lengths: None,
    };
    let sums = node.b().conv_transpose(image, filters, bias, &options);
    node.finish(node.lowered(sums)?)
}

/// An ordinary convolution, with the filters mirrored, of the image with zeros between its pixels.
fn of_bytes(
    node: &mut Node<'_, '_>,
    windows: Vec<Window>,
    lengths: &[Dim],
    [from, to]: [Steps; 2],
) -> Result<ValueId> {
    let mut filters = node.operand(FILTERS)?;
    let mut image = node.operand(IMAGE)?;
    let backwards = Cut {
        step: Dim::from(-1_i64),
        ..Cut::range(-1_i64, -i64::MAX)
    };
    let mut plain_windows = Vec::new();
    for (axis, (window, length)) in (1..).zip(windows.iter().zip(lengths)) {
        filters = node.b().slice(filters, axis, backwards.clone())?;
        let reached = length + &window.before;
        image = spread(node, image, axis, window.stride, from)?;
        image = node.b().slice(image, axis, Cut::range(0, &reached))?;
        plain_windows.push(Window {
            before: Dim::from(window.size - 1) - &window.before,
            after: reached - &node.shape_of(image)[axis],
            ..Window::new(window.size, 1, 0)
        });
    }

    let conv = IntegerConv {
        windows: plain_windows,
        groups: 1,
    };
    let factors = [
        channels_first(node.b(), image)?,
        channels_first(node.b(), filters)?,
    ];
    let how = requantization(node, from, to, ScaleProduct::Double, BIAS)?;
    Ok(node.b().integer_conv(conv, factors, &how)?)
}

/// Follows each position of `axis` with zeros, up to `stride`.
fn spread(
    node: &mut Node<'_, '_>,
    image: ValueId,
    axis: usize,
    stride: i64,
    steps: Steps,
) -> Result<ValueId> {
    let mut shape = node.shape_of(image);
    let mut split = shape.clone();
    split.insert(axis + 1, Dim::ONE);
    let mut margins = vec![[0, 0]; split.len()];
    margins[axis + 1] = [0, stride - 1];
    shape[axis] = &shape[axis] * stride;

    let zero = node.b().scalar(steps.dtype, steps.zero.into())?;
    let pixels = node.b().reshape(image, split)?;
    let spread = images::padded(node, pixels, &margins, PadMode::Fill(zero))?;
    Ok(node.b().reshape(spread, shape)?)
}
