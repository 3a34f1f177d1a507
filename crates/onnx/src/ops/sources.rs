//! Operators that make a tensor from attributes and a few numbers.

use tenure_graph::ops::Iota;
use tenure_graph::{
    Builder, Constant, DType, Dim, Relation, Shape, TensorType, Unary, Value, ValueId,
};

use super::known::Known;
use crate::Result;
use crate::import::Call;

pub(super) fn constant(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (name, scalar) = (call.result_name(), Shape::new());
    let strings = |b: &mut Builder, shape: Shape, texts: &[&str]| {
        let texts = Constant::Strings(texts.iter().map(|&text| text.into()).collect());
        b.constant(&name, TensorType::new(DType::String, shape), texts)
    };
    Ok(if let Some(tensor) = call.get("value")? {
        call.weight(b, &name, tensor)?
    } else if let Some(number) = call.get::<i64>("value_int")? {
        b.weight(&name, scalar, [number])?
    } else if let Some(number) = call.get::<f32>("value_float")? {
        b.weight(&name, scalar, [number])?
    } else if let Some(list) = call.get::<&[i64]>("value_ints")? {
        b.weight(&name, [list.len()], list)?
    } else if let Some(list) = call.get::<Vec<f32>>("value_floats")? {
        b.weight(&name, [list.len()], list)?
    } else if let Some(text) = call.get("value_string")? {
        strings(b, scalar, &[text])?
    } else if let Some(list) = call.get::<&[&str]>("value_strings")? {
        strings(b, tenure_graph::shape![list.len()], list)?
    } else {
        call.check_all_read()?;
        return Err(call.refuse("it has no value"));
    })
}

/// A view of one element, so that nothing is filled before a kernel needs it.
pub(super) fn constant_of_shape(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let shape = call.lengths(b, call.operand(0)?)?;
    let value = match call.get("value")? {
        Some(tensor) => call.weight(b, &format!("{}/value", call.label()), tensor)?,
        None => b.scalar(DType::F32, 0.0)?,
    };
    let value = b.reshape(value, Shape::new())?;
    Ok(b.broadcast(value, shape)?)
}

pub(super) fn range(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let dtype = b.value(call.operand(0)?).dtype();
    let stash = call.dtype("stash_type")?.unwrap_or(DType::F32);
    call.ensure(
        stash.is_float(),
        "its stash_type must be a floating-point type",
    )?;
    let wide = if matches!(dtype, DType::F16 | DType::BF16) {
        stash
    } else {
        dtype
    };
    let mut operands = [call.operand(0)?, call.operand(1)?, call.operand(2)?];
    for operand in &mut operands {
        call.ensure(
            b.value(*operand).dtype() == dtype && dtype.is_number(),
            "it takes numbers of one type",
        )?;
        *operand = b.reshape(*operand, Shape::new())?;
    }
    let length = range_length(b, call, operands)?;
    let [start, _, delta] = operands;
    let mut range = b.apply(Iota { length }, &[])?;
    range = b.cast(range, wide)?;
    if whole_number(b.value(delta)) != Some(Dim::ONE) {
        let delta = b.cast(delta, wide)?;
        range = b.mul(range, delta)?;
    }
    if whole_number(b.value(start)) != Some(Dim::ZERO) {
        let start = b.cast(start, wide)?;
        range = b.add(range, start)?;
    }
    Ok(b.cast(range, dtype)?)
}

fn range_length(b: &mut Builder, call: &Call<'_, '_>, operands: [ValueId; 3]) -> Result<Dim> {
    let [start, limit, delta] = operands;
    let integers = match operands.map(|operand| whole_number(b.value(operand))) {
        [Some(start), Some(limit), Some(delta)] => Some([start, limit, delta]),
        _ if b.value(start).dtype().is_float() => None,
        _ => Some([
            call.number(b, start)?,
            call.number(b, limit)?,
            call.number(b, delta)?,
        ]),
    };
    if let Some([start, limit, delta]) = integers {
        call.require(
            b,
            "its delta is zero",
            (1, Relation::AtMost, delta.select(1, 0)),
        )?;
        let (up, down) = (
            (&limit - &start).ceil_div(&delta),
            (start - limit).ceil_div(-&delta),
        );
        return Ok(delta.less(0).select(down, up).maximum(0));
    }
    if let [Some(start), Some(limit), Some(delta)] =
        operands.map(|operand| Known::only(b.value(operand))?.number())
    {
        let length = ((limit - start) / delta).ceil();
        call.ensure(length.is_finite(), "its length is not finite")?;
        return Ok(Dim::from(length.max(0.0) as i64));
    }
    let (start, limit, delta) = (
        b.cast(start, DType::F64)?,
        b.cast(limit, DType::F64)?,
        b.cast(delta, DType::F64)?,
    );
    let span = b.sub(limit, start)?;
    let steps = b.div(span, delta)?;
    let steps = b.unary(Unary::Ceil, steps)?;
    let steps = b.cast(steps, DType::I64)?;
    Ok(call.number(b, steps)?.maximum(0))
}

fn whole_number(value: Value<'_>) -> Option<Dim> {
    match value.contents() {
        Some([integer]) => Some(integer.clone()),
        _ => Known::only(value)?.whole(),
    }
}
