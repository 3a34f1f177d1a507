//! Products and convolutions of bytes. Each is spelled as its exact sums and their scaling, which fusion joins.

use tenure_graph::ops::{IntegerConv, IntegerMatMul};
use tenure_graph::{Builder, DType, Shape, ValueId, chain};

use super::axes::along;
use super::products::{broadcasts_to, oriented};
use super::qlinear::Channels;
use super::quantization::{Scaled, dynamically_quantized, zero_point};
use super::windows::{filter_sizes, padded_windows};
use crate::Result;
use crate::reader::NodeReader;

type Node<'s, 'a> = NodeReader<'s, 'a>;

/// Bytes, and their zero point if they have one.
#[derive(Clone, Copy)]
struct Bytes(ValueId, Option<ValueId>);

impl Bytes {
    /// The operands at these two places.
    fn of(node: &Node<'_, '_>, bytes: usize, zero: usize) -> Result<Self> {
        Ok(Self(node.operand(bytes)?, node.optional(zero)))
    }

    fn zero(self, b: &mut Builder) -> Result<ValueId> {
        let zero = zero_point(b, self.1, b.value(self.0).dtype())?;
        scalar_if_single(b, zero)
    }
}

pub(super) fn integer_matmul(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    product(b, Bytes::of(node, 0, 2)?, Bytes::of(node, 1, 3)?)
}

pub(super) fn qlinear_matmul(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let sums = product(b, Bytes::of(node, 0, 2)?, Bytes::of(node, 3, 5)?)?;
    let left_scale = scale(b, node, 1)?;
    let result_scale = scale(b, node, 6)?;
    let left_scale = for_rows(b, left_scale)?;
    let factor = chain!(b, left_scale; Mul scale(b, node, 4)?, Div for_rows(b, result_scale)?);
    let zero = scalar_if_single(b, node.operand(7)?)?;
    let zero = for_rows(b, zero)?;
    let steps = scaled(b, node, sums, factor)?;
    rounded(b, node, steps, zero)
}

pub(super) fn qgemm(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let left = oriented(b, node, node.operand(0)?, "transA")?;
    let right = oriented(b, node, node.operand(3)?, "transB")?;
    node.ensure(
        b.value(left).rank() == 2 && b.value(right).rank() == 2,
        "it takes matrices",
    )?;
    let mut sums = product(
        b,
        Bytes(left, node.optional(2)),
        Bytes(right, node.optional(5)),
    )?;
    if let Some(bias) = node.optional(6) {
        broadcasts_to(b, node, bias, sums)?;
        sums = b.add(sums, bias)?;
    }
    let alpha = f64::from(node.or("alpha", 1.0_f32)?);
    let factor = chain!(b, scale(b, node, 1)?; Mul alpha, Mul scale(b, node, 4)?);
    if node.optional(7).is_none() {
        return scaled(b, node, sums, factor);
    }
    let factor = chain!(b, factor; Div scale(b, node, 7)?);
    let steps = scaled(b, node, sums, factor)?;
    let zero = Bytes(left, node.optional(8)).zero(b)?;
    rounded(b, node, steps, zero)
}

pub(super) fn integer_matmul_to_float(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let left = scaled_operand(b, node, [0, 2, 4])?;
    let right = scaled_operand(b, node, [1, 3, 5])?;
    let y = real_product(b, node, &left, &right)?;
    let y = with_bias(b, node, y, 6)?;
    Ok(b.cast(y, b.value(node.operand(2)?).dtype())?)
}

pub(super) fn dynamic_quantize_matmul(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let left = dynamically_quantized(b, node, node.operand(0)?)?;
    let right = scaled_operand(b, node, [1, 2, 3])?;
    let y = real_product(b, node, &left, &right)?;
    with_bias(b, node, y, 4)
}

/// The bytes, the scale and the zero point at these places.
fn scaled_operand(
    b: &mut Builder,
    node: &Node<'_, '_>,
    [bytes, scale_at, zero]: [usize; 3],
) -> Result<Scaled> {
    Ok(Scaled {
        x: node.operand(bytes)?,
        scale: scale(b, node, scale_at)?,
        zero: node.optional(zero),
    })
}

/// The product of the numbers that two matrices of bytes stand for. Their scales are in `f32`, as it is.
pub(super) fn real_product(
    b: &mut Builder,
    node: &Node<'_, '_>,
    left: &Scaled,
    right: &Scaled,
) -> Result<ValueId> {
    let sums = product(b, Bytes(left.x, left.zero), Bytes(right.x, right.zero))?;
    let factor = chain!(b, for_rows(b, left.scale)?; Mul right.scale);
    scaled(b, node, sums, factor)
}

pub(super) fn integer_conv(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    convolution(b, node, Bytes::of(node, 0, 2)?, Bytes::of(node, 1, 3)?)
}

pub(super) fn qlinear_conv(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    requantized_convolution(b, node, node.operand(0)?)
}

/// ONNX Runtime's own, whose image may be channels-last.
pub(super) fn qlinear_conv_either_way(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let channels = Channels::of(node)?;
    let image = channels.to_second(b, node.operand(0)?)?;
    let y = requantized_convolution(b, node, image)?;
    channels.restore(b, y)
}

fn requantized_convolution(
    b: &mut Builder,
    node: &Node<'_, '_>,
    image: ValueId,
) -> Result<ValueId> {
    let mut sums = convolution(
        b,
        node,
        Bytes(image, node.optional(2)),
        Bytes::of(node, 3, 5)?,
    )?;
    let rank = b.value(sums).rank();
    let outputs = b.value(sums).dim(1);
    if let Some(bias) = node.optional(8) {
        node.require_shape(b, bias, std::slice::from_ref(&outputs))?;
        sums = chain!(b, sums; Add along(b, bias, 1, rank)?);
    }
    let image_scale = b.reshape(node.operand(1)?, Shape::new())?;
    let result_scale = b.reshape(node.operand(6)?, Shape::new())?;
    let mut factor = chain!(b, image_scale; Mul scale(b, node, 4)?, Div result_scale);
    if b.value(factor).rank() > 0 {
        node.require_shape(b, factor, &[outputs])?;
        factor = along(b, factor, 1, rank)?;
    }
    let steps = scaled(b, node, sums, factor)?;
    let zero = b.reshape(node.operand(7)?, Shape::new())?;
    rounded(b, node, steps, zero)
}

fn convolution(
    b: &mut Builder,
    node: &Node<'_, '_>,
    image: Bytes,
    filters: Bytes,
) -> Result<ValueId> {
    let sizes = filter_sizes(b, node, filters.0)?;
    let op = IntegerConv {
        windows: padded_windows(node, &sizes, &b.value(image.0).shape())?,
        groups: node.or("group", 1)?,
    };
    let operands = [image.0, filters.0, image.zero(b)?, filters.zero(b)?];
    Ok(b.apply(op, &operands)?)
}

fn product(b: &mut Builder, left: Bytes, right: Bytes) -> Result<ValueId> {
    let left_zero = left.zero(b)?;
    let left_zero = for_rows(b, left_zero)?;
    let right_zero = right.zero(b)?;
    Ok(b.product(left.0, right.0, |b, left, right| {
        b.apply(IntegerMatMul, &[left, right, left_zero, right_zero])
    })?)
}

/// The scale at this place, in `f32`.
fn scale(b: &mut Builder, node: &Node<'_, '_>, at: usize) -> Result<ValueId> {
    let scale = node.float_operand(b, at)?;
    let scale = scalar_if_single(b, scale)?;
    Ok(b.cast(scale, DType::F32)?)
}

fn scalar_if_single(b: &mut Builder, parameter: ValueId) -> Result<ValueId> {
    if b.value(parameter).elements() != 1 {
        return Ok(parameter);
    }
    Ok(b.reshape(parameter, Shape::new())?)
}

/// A vector has an element for each row of a matrix. Any other rank broadcasts as it is.
fn for_rows(b: &mut Builder, parameter: ValueId) -> Result<ValueId> {
    if b.value(parameter).rank() != 1 {
        return Ok(parameter);
    }
    along(b, parameter, 0, 2)
}

fn scaled(b: &mut Builder, node: &Node<'_, '_>, sums: ValueId, factor: ValueId) -> Result<ValueId> {
    broadcasts_to(b, node, factor, sums)?;
    Ok(chain!(b, b.cast(sums, DType::F32)?; Mul factor))
}

fn with_bias(b: &mut Builder, node: &Node<'_, '_>, y: ValueId, at: usize) -> Result<ValueId> {
    let Some(bias) = node.optional(at) else {
        return Ok(y);
    };
    broadcasts_to(b, node, bias, y)?;
    Ok(chain!(b, y; Add b.cast(bias, DType::F32)?))
}

/// The bytes nearest to `steps` from the zero point.
fn rounded(b: &mut Builder, node: &Node<'_, '_>, steps: ValueId, zero: ValueId) -> Result<ValueId> {
    broadcasts_to(b, node, zero, steps)?;
    let dtype = b.value(zero).dtype();
    node.ensure(matches!(dtype, DType::I8 | DType::U8), "it makes i8 or u8")?;
    let scaled = Scaled {
        x: steps,
        scale: b.scalar(DType::F32, 1.0)?,
        zero: Some(zero),
    };
    scaled.quantized(b, dtype, DType::F32)
}
