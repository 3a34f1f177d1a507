//! Real numbers as small integers.

use tenure_graph::ops::{IntegerMatMul, Iota, Quantize, Reduction};
use tenure_graph::{Builder, DType, Dim, Relation, Shape, Unary, ValueId, Values, chain};

use super::dims::along;
use super::elementwise::widened;
use crate::Result;
use crate::import::Call;

pub(super) fn quantize(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (shape, Scaled { x, scale, zero }) =
        (b.value(call.operand(0)?).shape(), Scaled::of(b, call)?);
    let (of_zero, stated) = (
        zero.map(|zero| b.value(zero).dtype()),
        call.dtype("output_dtype")?,
    );
    let dtype = stated.or(of_zero).unwrap_or(DType::U8);
    call.ensure(
        dtype.is_integer() && of_zero.is_none_or(|it| it == dtype),
        "the zero point has another type",
    )?;
    // It concerns only floats of 8 bits, which are refused.
    call.flag("saturate")?;
    let precision = call.dtype("precision")?.unwrap_or(b.value(scale).dtype());
    call.ensure(
        precision.is_float(),
        "it divides only floating-point numbers",
    )?;
    let is_single = [b.value(x).dtype(), b.value(scale).dtype(), precision] == [DType::F32; 3];
    if is_single && dtype.bytes() == 1 && b.value(scale).rank() == 0 {
        let zero = zero.map_or_else(|| b.scalar(dtype, 0.0), Ok)?;
        return Ok(b.apply(Quantize, &[x, scale, zero])?);
    }
    let ratio = chain!(b, b.cast(x, precision)?; Div b.cast(scale, precision)?);
    let ratio = b.cast(ratio, widened(precision))?;
    let mut y = b.unary(Unary::Round, ratio)?;
    if let Some(zero) = zero {
        y = chain!(b, y; Add b.cast(zero, widened(precision))?);
    }
    let y = b.saturate(y, dtype)?;
    Ok(b.reshape(y, shape)?)
}

pub(super) fn dequantize(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (shape, Scaled { x, scale, zero }) =
        (b.value(call.operand(0)?).shape(), Scaled::of(b, call)?);
    let (stored, dtype) = (
        b.value(x).dtype(),
        call.dtype("output_dtype")?
            .unwrap_or(b.value(scale).dtype()),
    );
    call.ensure(
        stored.is_integer() && dtype.is_float(),
        "it makes floating-point numbers of integers",
    )?;
    let mut y = b.cast(x, widened(dtype))?;
    if let Some(zero) = zero {
        call.ensure(
            b.value(zero).dtype() == stored,
            "the zero point has another type",
        )?;
        y = chain!(b, y; Sub b.cast(zero, widened(dtype))?);
    }
    let y = chain!(b, y; Mul b.cast(scale, widened(dtype))?);
    let y = b.cast(y, dtype)?;
    Ok(b.reshape(y, shape)?)
}

/// A tensor with its scale and zero point, in shapes that broadcast.
struct Scaled {
    x: ValueId,
    scale: ValueId,
    zero: Option<ValueId>,
}

impl Scaled {
    fn of(b: &mut Builder, call: &Call<'_, '_>) -> Result<Self> {
        let (x, scale) = (call.operand(0)?, call.operand(1)?);
        let (mut shape, axis, block) = (
            b.value(x).shape(),
            call.or("axis", 1)?,
            call.or("block_size", 0_i64)?,
        );
        call.ensure(block >= 0, "block_size is negative")?;
        if b.value(scale).elements() == 1 {
            return Self::with(b, call, x, |b, part| Ok(b.reshape(part, Shape::new())?));
        }
        let axis = call.axis_of(axis, shape.len())?;
        let length = shape[axis].clone();
        if block == 0 {
            return Self::with(b, call, x, |b, part| {
                let vector = b.reshape(part, [&length])?;
                along(b, vector, axis, shape.len())
            });
        }
        shape[axis] = length.ceil_div(block);
        let stated = b.value(scale).shape();
        call.ensure(
            stated.len() == shape.len(),
            "the scales of blocks must have the operand's rank",
        )?;
        for (own, needed) in stated.iter().zip(&shape) {
            call.require(b, "the number of scales", (own, Relation::Equal, needed))?;
        }
        if &shape[axis] * block != length {
            let blocks = chain!(b, b.apply(Iota { length }, &[])?; Div Dim::from(block));
            return Self::with(b, call, x, |b, part| {
                let part = b.reshape(part, &shape)?;
                Ok(b.gather(part, blocks, axis)?)
            });
        }
        // Whole blocks become an axis, along which the scales broadcast.
        shape.insert(axis + 1, block.into());
        let x = b.reshape(x, &shape)?;
        shape[axis + 1] = Dim::ONE;
        Self::with(b, call, x, |b, part| Ok(b.reshape(part, &shape)?))
    }

    fn with(
        b: &mut Builder,
        call: &Call<'_, '_>,
        x: ValueId,
        fit: impl Fn(&mut Builder, ValueId) -> Result<ValueId>,
    ) -> Result<Self> {
        Ok(Self {
            x,
            scale: fit(b, call.operand(1)?)?,
            zero: call.optional(2).map(|zero| fit(b, zero)).transpose()?,
        })
    }
}

pub(super) fn dynamic_quantize(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let x = call.operand(0)?;
    call.ensure(b.value(x).dtype() == DType::F32, "it takes f32")?;
    let axes: Vec<_> = (0..b.value(x).rank()).collect();
    let mut extreme = |reduction| {
        b.reduce(reduction, x, &axes)
            .and_then(|it| b.reshape(it, Shape::new()))
    };
    let (least, most) = (extreme(Reduction::Min)?, extreme(Reduction::Max)?);
    let least = chain!(b, least; Min 0.0);
    let step = chain!(b, most; Max 0.0, Sub least, Div 255.0);
    // Zeros alone have no range, and get a scale of 1.
    let is_flat = chain!(b, step; Equal 0.0);
    let scale = chain!(b, step; Add b.cast(is_flat, DType::F32)?);
    let offset = chain!(b, b.neg(least)?; Div scale);
    let offset = b.unary(Unary::Round, offset)?;
    let zero = b.saturate(offset, DType::U8)?;
    Ok([b.apply(Quantize, &[x, scale, zero])?, scale, zero][..].into())
}

pub(super) fn integer_matmul(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (left, right) = (call.operand(0)?, call.operand(1)?);
    let mut left_zero = zero_point(b, call.optional(2), left)?;
    let right_zero = zero_point(b, call.optional(3), right)?;
    if b.value(left_zero).rank() == 1 {
        left_zero = along(b, left_zero, 0, 2)?;
    }
    Ok(b.product(left, right, |b, left, right| {
        b.apply(IntegerMatMul, &[left, right, left_zero, right_zero])
    })?)
}

/// The zero point that is `given`, or else 0 in the type of `matrix`.
fn zero_point(b: &mut Builder, given: Option<ValueId>, matrix: ValueId) -> Result<ValueId> {
    match given {
        Some(zero) => Ok(zero),
        None => Ok(b.zero(b.value(matrix).dtype())?),
    }
}
