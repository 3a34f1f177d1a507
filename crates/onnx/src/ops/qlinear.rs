//! ONNX Runtime's operators on bytes. Each dequantises, does what its namesake does, and quantises, and fusion then
//! takes out the real numbers.

use tenure_graph::lowering::Function;
use tenure_graph::ops::Reduction;
use tenure_graph::{Binary, Builder, DType, Shape, Unary, ValueId, Values};

use super::quantization::Scaled;
use super::reductions::over_axes_from;
use super::windows::average_pool_of;
use crate::Result;
use crate::reader::NodeReader;

type Node<'s, 'a> = NodeReader<'s, 'a>;

pub(super) fn qlinear_binary(
    b: &mut Builder,
    node: &Node<'_, '_>,
    function: Binary,
) -> Result<ValueId> {
    let left = real(b, node, 0)?;
    let right = real(b, node, 3)?;
    let y = b.binary(function, left, right)?;
    bytes(b, node, y, 6, 0)
}

pub(super) fn qlinear_where(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    // Each side is requantised first, which takes a table at most.
    let mut sides = Values::new();
    for at in [1, 4] {
        let side = real(b, node, at)?;
        sides.push(bytes(b, node, side, 7, at)?);
    }
    Ok(b.select(node.operand(0)?, sides[0], sides[1])?)
}

pub(super) fn qlinear_concat(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let mut parts = Values::new();
    for at in (2..node.operands_from(0)?.len()).step_by(3) {
        parts.push(real(b, node, at)?);
    }
    let axis = node.axis_of(node.required("axis")?, b.value(parts[0]).rank())?;
    let y = b.concat(&parts, axis)?;
    bytes(b, node, y, 0, 2)
}

pub(super) fn qlinear_sigmoid(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    of_one(b, node, |b, x| Ok(b.unary(Unary::Sigmoid, x)?))
}

pub(super) fn qlinear_leaky_relu(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let slope = node.or("alpha", 0.01_f32)?.into();
    of_one(b, node, |b, x| {
        Ok(b.function(Function::LeakyRelu { slope }, x)?)
    })
}

pub(super) fn qlinear_softmax(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    let opset: i64 = node.required("opset")?;
    of_one(b, node, |b, x| {
        let axis = node.axis(-1, b.value(x).rank())?;
        if opset >= 13 {
            return Ok(b.softmax(x, axis)?);
        }
        over_axes_from(b, x, axis, |b, rows, axis| Ok(b.softmax(rows, axis)?))
    })
}

pub(super) fn qlinear_average_pool(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    of_image(b, node, |b, image| average_pool_of(b, node, image))
}

pub(super) fn qlinear_global_average_pool(b: &mut Builder, node: &Node<'_, '_>) -> Result<ValueId> {
    of_image(b, node, |b, image| {
        let spatial: Vec<_> = (2..b.value(image).rank()).collect();
        Ok(b.reduce(Reduction::Mean, image, &spatial)?)
    })
}

/// Where the channels of an image are.
#[derive(Clone, Copy)]
pub(super) enum Channels {
    Second,
    Last,
}

impl Channels {
    pub fn of(node: &Node<'_, '_>) -> Result<Self> {
        Ok(if node.flag("channels_last")? {
            Self::Last
        } else {
            Self::Second
        })
    }

    /// A view of `image` as the graph's operators take it.
    pub fn to_second(self, b: &mut Builder, image: ValueId) -> Result<ValueId> {
        self.moved(b, image, |axes| axes.rotate_right(1))
    }

    /// The reverse.
    pub fn restore(self, b: &mut Builder, image: ValueId) -> Result<ValueId> {
        self.moved(b, image, |axes| axes.rotate_left(1))
    }

    fn moved(self, b: &mut Builder, image: ValueId, turn: fn(&mut [usize])) -> Result<ValueId> {
        let mut axes: Vec<_> = (0..b.value(image).rank()).collect();
        if let (Self::Last, [_, rest @ ..]) = (self, &mut axes[..])
            && !rest.is_empty()
        {
            turn(rest);
        }
        Ok(b.transpose(image, &axes)?)
    }
}

/// An operator with one operand, whose scale and zero point are followed by the result's.
fn of_one(
    b: &mut Builder,
    node: &Node<'_, '_>,
    function: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = real(b, node, 0)?;
    let y = function(b, x)?;
    bytes(b, node, y, 3, 0)
}

/// As [`of_one`], for an image whose channels may be last.
fn of_image(
    b: &mut Builder,
    node: &Node<'_, '_>,
    function: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let channels = Channels::of(node)?;
    let image = channels.to_second(b, node.operand(0)?)?;
    let image = per_tensor(b, node, image, 1)?.dequantized(b, node, DType::F32)?;
    let y = function(b, image)?;
    let y = bytes(b, node, y, 3, 0)?;
    channels.restore(b, y)
}

/// The operand at `at`, dequantised by the two that follow it.
fn real(b: &mut Builder, node: &Node<'_, '_>, at: usize) -> Result<ValueId> {
    per_tensor(b, node, node.operand(at)?, at + 1)?.dequantized(b, node, DType::F32)
}

/// `y`, quantised by the operands from `at` on, to the type of the operand at `like`.
fn bytes(
    b: &mut Builder,
    node: &Node<'_, '_>,
    y: ValueId,
    at: usize,
    like: usize,
) -> Result<ValueId> {
    let dtype = b.value(node.operand(like)?).dtype();
    let scaled = per_tensor(b, node, y, at)?;
    let is_alike = scaled
        .zero
        .is_none_or(|zero| b.value(zero).dtype() == dtype);
    node.ensure(is_alike, "the zero point has another type")?;
    scaled.quantized(b, dtype, DType::F32)
}

/// `x` with the scale at `at`, and the zero point after that.
fn per_tensor(b: &mut Builder, node: &Node<'_, '_>, x: ValueId, at: usize) -> Result<Scaled> {
    let scale = node.float_operand(b, at)?;
    let zero = node
        .optional(at + 1)
        .map(|zero| b.reshape(zero, Shape::new()));
    Ok(Scaled {
        x,
        scale: b.reshape(scale, Shape::new())?,
        zero: zero.transpose()?,
    })
}
