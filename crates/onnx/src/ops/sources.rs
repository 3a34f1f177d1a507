//! Operators that make a tensor from attributes and a few numbers.

use tenure_graph::{Builder, Constant, DType, Shape, TensorType, ValueId, shape};

use crate::Result;
use crate::reader::NodeReader;

pub(super) fn constant(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let name = node.result_name();
    let scalar = Shape::new();

    Ok(if let Some(tensor) = node.get("value")? {
        node.weight(b, &name, tensor)?
    } else if let Some(number) = node.get::<i64>("value_int")? {
        b.weight(&name, scalar, [number])?
    } else if let Some(number) = node.get::<f32>("value_float")? {
        b.weight(&name, scalar, [number])?
    } else if let Some(list) = node.get::<&[i64]>("value_ints")? {
        b.weight(&name, [list.len()], list)?
    } else if let Some(list) = node.get::<Vec<f32>>("value_floats")? {
        b.weight(&name, [list.len()], list)?
    } else if let Some(text) = node.get("value_string")? {
        strings(b, &name, scalar, &[text])?
    } else if let Some(list) = node.get::<&[&str]>("value_strings")? {
        strings(b, &name, shape![list.len()], list)?
    } else {
        // An attribute such as `sparse_value` is the better reason to give.
        node.check_all_read()?;
        return Err(node.refuse("it has no value"));
    })
}

fn strings(b: &mut Builder, name: &str, shape: Shape, texts: &[&str]) -> Result<ValueId> {
    let texts = Constant::Strings(texts.iter().map(|&text| text.into()).collect());
    Ok(b.constant(name, TensorType::new(DType::String, shape), texts)?)
}

/// A view of one element, so that nothing is filled before a kernel needs it.
pub(super) fn constant_of_shape(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let shape = node.lengths(b, node.operand(0)?)?;
    let value = match node.get("value")? {
        Some(tensor) => node.weight(b, &format!("{}/value", node.label()), tensor)?,
        None => b.scalar(DType::F32, 0.0)?,
    };
    let value = b.reshape(value, Shape::new())?;
    Ok(b.broadcast(value, shape)?)
}

pub(super) fn range(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let precision = node.dtype("stash_type")?.unwrap_or(DType::F32);
    node.ensure(
        precision.is_float(),
        "its stash_type must be a floating-point type",
    )?;
    let start = node.operand(0)?;
    let limit = node.operand(1)?;
    let delta = node.operand(2)?;
    node.lowered(b.range(start, limit, delta, precision))
}
