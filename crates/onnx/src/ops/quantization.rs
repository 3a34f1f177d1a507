//! Real numbers as small integers.

use tenure_graph::ops::{Iota, Quantize, Reduction};
use tenure_graph::{Builder, DType, Dim, Relation, Shape, Unary, ValueId, Values, chain};

use super::axes::along;
use super::elementwise::widened;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn quantize(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let shape = b.value(node.operand(0)?).shape();
    let scaled = Scaled::of(b, node)?;
    let zero_type = scaled.zero.map(|zero| b.value(zero).dtype());
    let stated = node.dtype("output_dtype")?;
    let dtype = stated.or(zero_type).unwrap_or(DType::U8);
    node.ensure(
        (dtype.is_integer() || dtype.is_nibble()) && zero_type.is_none_or(|own| own == dtype),
        "the zero point has another type",
    )?;
    // It concerns only floats of 8 bits, which are refused.
    node.flag("saturate")?;
    let precision = node
        .dtype("precision")?
        .unwrap_or(b.value(scaled.scale).dtype());
    node.ensure(
        precision.is_float(),
        "it divides only floating-point numbers",
    )?;
    let y = scaled.quantized(b, dtype, precision)?;
    Ok(b.reshape(y, shape)?)
}

pub(super) fn dequantize(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let shape = b.value(node.operand(0)?).shape();
    let scaled = Scaled::of(b, node)?;
    let dtype = node
        .dtype("output_dtype")?
        .unwrap_or(b.value(scaled.scale).dtype());
    let y = scaled.dequantized(b, node, dtype)?;
    Ok(b.reshape(y, shape)?)
}

/// A tensor with its scale and zero point, in shapes that broadcast.
pub(super) struct Scaled {
    pub x: ValueId,
    pub scale: ValueId,
    pub zero: Option<ValueId>,
}

impl Scaled {
    /// The tensor as integers of `dtype`, from a division in the type `precision`.
    pub fn quantized(self, b: &mut Builder, dtype: DType, precision: DType) -> Result<ValueId> {
        let Self { x, scale, zero } = self;
        // The common case has a kernel of its own, and the others are spelled out.
        let is_single = [b.value(x).dtype(), b.value(scale).dtype(), precision] == [DType::F32; 3];
        let is_per_tensor = zero
            .into_iter()
            .chain([scale])
            .all(|it| b.value(it).rank() == 0);
        if is_single && matches!(dtype, DType::I8 | DType::U8) && is_per_tensor {
            let zero = zero_point(b, zero, dtype)?;
            return Ok(b.apply(Quantize, &[x, scale, zero])?);
        }
        let ratio = chain!(b, b.cast(x, precision)?; Div b.cast(scale, precision)?);
        let ratio = b.cast(ratio, widened(precision))?;
        let mut y = b.unary(Unary::Round, ratio)?;
        if let Some(zero) = zero {
            y = chain!(b, y; Add b.cast(zero, widened(precision))?);
        }
        Ok(b.saturate(y, dtype)?)
    }

    /// The numbers of `dtype` that the tensor stands for.
    pub fn dequantized(
        self,
        b: &mut Builder,
        node: &NodeReader<'_, '_>,
        dtype: DType,
    ) -> Result<ValueId> {
        let Self { x, scale, zero } = self;
        let stored = b.value(x).dtype();
        node.ensure(
            (stored.is_integer() || stored.is_nibble()) && dtype.is_float(),
            "it makes floating-point numbers of integers",
        )?;
        let mut y = b.cast(x, widened(dtype))?;
        if let Some(zero) = zero {
            node.ensure(
                b.value(zero).dtype() == stored,
                "the zero point has another type",
            )?;
            y = chain!(b, y; Sub b.cast(zero, widened(dtype))?);
        }
        let y = chain!(b, y; Mul b.cast(scale, widened(dtype))?);
        Ok(b.cast(y, dtype)?)
    }

    fn of(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Self> {
        let x = node.operand(0)?;
        let scale = node.operand(1)?;
        let mut shape = b.value(x).shape();
        let axis = node.or("axis", 1)?;
        let block = node.or("block_size", 0_i64)?;
        node.ensure(block >= 0, "block_size is negative")?;
        if b.value(scale).elements() == 1 {
            return Self::with(b, node, x, |b, part| Ok(b.reshape(part, Shape::new())?));
        }
        let axis = node.axis_of(axis, shape.len())?;
        let length = shape[axis].clone();
        if block == 0 {
            return Self::with(b, node, x, |b, part| {
                // A length that is a symbol may turn out to be 1.
                let vector = b.reshape(part, [b.value(part).elements()])?;
                let vector = b.broadcast(vector, [&length])?;
                along(b, vector, axis, shape.len())
            });
        }
        shape[axis] = length.ceil_div(block);
        let stated = b.value(scale).shape();
        node.ensure(
            stated.len() == shape.len(),
            "the scales of blocks must have the operand's rank",
        )?;
        for (own, needed) in stated.iter().zip(&shape) {
            node.require(b, "the number of scales", own, Relation::Equal, needed)?;
        }
        if &shape[axis] * block != length {
            // The last block may be short, so each element looks up its own scale.
            let blocks = chain!(b, b.apply(Iota { length }, &[])?; Div Dim::from(block));
            return Self::with(b, node, x, |b, part| {
                let part = b.reshape(part, &shape)?;
                Ok(b.gather(part, blocks, axis)?)
            });
        }
        // Whole blocks become an axis, along which the scales broadcast.
        shape.insert(axis + 1, block.into());
        let x = b.reshape(x, &shape)?;
        shape[axis + 1] = Dim::ONE;
        Self::with(b, node, x, |b, part| Ok(b.reshape(part, &shape)?))
    }

    /// `fit` brings the scale, and then the zero point, into shape.
    fn with(
        b: &mut Builder,
        node: &NodeReader<'_, '_>,
        x: ValueId,
        fit: impl Fn(&mut Builder, ValueId) -> Result<ValueId>,
    ) -> Result<Self> {
        Ok(Self {
            x,
            scale: fit(b, node.operand(1)?)?,
            zero: node.optional(2).map(|zero| fit(b, zero)).transpose()?,
        })
    }
}

pub(super) fn dynamic_quantize(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let Scaled { x, scale, zero } = dynamically_quantized(b, node, node.operand(0)?)?;
    Ok([x, scale].into_iter().chain(zero).collect())
}

/// `x` as `u8`, with a scale and a zero point that suit its range.
pub(super) fn dynamically_quantized(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    x: ValueId,
) -> Result<Scaled> {
    node.ensure(b.value(x).dtype() == DType::F32, "it takes f32")?;
    let axes: Vec<_> = (0..b.value(x).rank()).collect();
    let least = b.reduce(Reduction::Min, x, &axes)?;
    let least = b.reshape(least, Shape::new())?;
    let most = b.reduce(Reduction::Max, x, &axes)?;
    let most = b.reshape(most, Shape::new())?;

    // The range always takes in zero, so that zero is exact.
    let least = chain!(b, least; Min 0.0);
    let spacing = chain!(b, most; Max 0.0, Sub least, Div 255.0);
    // Zeros alone have no range, and get a scale of 1.
    let is_flat = chain!(b, spacing; Equal 0.0);
    let scale = chain!(b, spacing; Add b.cast(is_flat, DType::F32)?);
    let offset = chain!(b, b.neg(least)?; Div scale);
    let offset = b.unary(Unary::Round, offset)?;
    let zero = b.saturate(offset, DType::U8)?;
    Ok(Scaled {
        x: b.apply(Quantize, &[x, scale, zero])?,
        scale,
        zero: Some(zero),
    })
}

/// The zero point that is `given`, or else 0.
pub(super) fn zero_point(b: &mut Builder, given: Option<ValueId>, dtype: DType) -> Result<ValueId> {
    match given {
        Some(zero) => Ok(zero),
        None => Ok(b.zero(dtype)?),
    }
}
