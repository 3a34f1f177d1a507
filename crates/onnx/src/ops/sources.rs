//! Operators that make a tensor from attributes and a few numbers.

use tenure_graph::{Builder, Constant, DType, Shape, TensorType, ValueId};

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
    let precision = call.dtype("stash_type")?.unwrap_or(DType::F32);
    call.ensure(
        precision.is_float(),
        "its stash_type must be a floating-point type",
    )?;
    let start = call.operand(0)?;
    let limit = call.operand(1)?;
    let delta = call.operand(2)?;
    call.lowered(b.range(start, limit, delta, precision))
}
