//! Operators that update some elements of a tensor.

use tenure_graph::ops::{GatherNd, ScatterNd};
use tenure_graph::{Binary, Builder, DType, Dim, Relation, ValueId, Values, chain};

use super::elementwise::widened;
use crate::Result;
use crate::reader::NodeReader;

/// What becomes of an element that is updated.
#[derive(Clone, Copy)]
enum Update {
    Replace,
    Combine(Binary),
    Mean,
}

pub(super) fn scatter_nd(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    scatter(b, node, node.operand(1)?)
}

pub(super) fn scatter_elements(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let whole = b.value(node.operand(0)?).shape();
    let indices = node.operand(1)?;
    let tensor = b.value(indices).tensor_type();
    node.ensure(
        whole.len() == tensor.rank(),
        "the data and the indices differ in rank",
    )?;
    let axis = node.axis(0, whole.len())?;

    // Along every other axis, an update lands where it lies.
    let mut column = tensor.shape.clone();
    column.push(Dim::ONE);
    let mut coordinates = Values::new();
    for (other, length) in tensor.shape.iter().enumerate() {
        if other == axis {
            coordinates.push(b.reshape(indices, &column)?);
            continue;
        }
        node.require(
            b,
            "the indices' length",
            length,
            Relation::AtMost,
            &whole[other],
        )?;
        let positions = b.positions(length, other, column.len())?;
        let positions = b.cast(positions, tensor.dtype)?;
        coordinates.push(b.broadcast(positions, &column)?);
    }
    let coordinates = b.concat(&coordinates, whole.len())?;
    scatter(b, node, coordinates)
}

/// The node's first operand, with its third put at `coordinates`.
fn scatter(b: &mut Builder, node: &NodeReader<'_, '_>, coordinates: ValueId) -> Result<ValueId> {
    let options = [
        ("none", Update::Replace),
        ("add", Update::Combine(Binary::Add)),
        ("mul", Update::Combine(Binary::Mul)),
        ("min", Update::Combine(Binary::Min)),
        ("max", Update::Combine(Binary::Max)),
        ("mean", Update::Mean),
    ];
    let data = node.operand(0)?;
    let updates = node.operand(2)?;
    match node.choice("reduction", &options)? {
        Update::Replace => Ok(b.apply(ScatterNd { combine: None }, &[data, coordinates, updates])?),
        Update::Combine(function) => combined(b, function, data, coordinates, updates),
        Update::Mean => mean(b, node, coordinates),
    }
}

fn combined(
    b: &mut Builder,
    function: Binary,
    data: ValueId,
    coordinates: ValueId,
    updates: ValueId,
) -> Result<ValueId> {
    if b.value(data).dtype() != DType::Bool {
        let combine = Some(function);
        return Ok(b.apply(ScatterNd { combine }, &[data, coordinates, updates])?);
    }

    // On bools a sum is an or, and a product an and.
    let function = match function {
        Binary::Add | Binary::Max => Binary::Max,
        _ => Binary::Min,
    };
    let data = b.cast(data, DType::U8)?;
    let updates = b.cast(updates, DType::U8)?;
    let bytes = combined(b, function, data, coordinates, updates)?;
    Ok(b.cast(bytes, DType::Bool)?)
}

/// The mean of each element and its updates. That of integers is rounded down.
fn mean(b: &mut Builder, node: &NodeReader<'_, '_>, coordinates: ValueId) -> Result<ValueId> {
    let data = node.operand(0)?;
    let updates = node.operand(2)?;
    let dtype = b.value(data).dtype();
    node.ensure(dtype.is_number(), "only numbers have a mean")?;
    node.ensure(
        b.value(updates).dtype() == dtype,
        "the element types differ",
    )?;
    let wide = match dtype {
        DType::U64 => dtype,
        _ if dtype.is_integer() => DType::I64,
        _ => widened(dtype),
    };
    let one = b.scalar(wide, 1.0)?;
    let each_element = b.broadcast(one, b.value(data).shape())?;
    let each_update = b.broadcast(one, b.value(updates).shape())?;
    let counts = combined(b, Binary::Add, each_element, coordinates, each_update)?;

    // Each term is divided first, so that no sum overflows. What that leaves of integers is added up apart.
    let data = b.cast(data, wide)?;
    let updates = b.cast(updates, wide)?;
    let divisors = b.apply(GatherNd { batch_axes: 0 }, &[counts, coordinates])?;
    let own_shares = b.div(data, counts)?;
    let shares = b.div(updates, divisors)?;
    let mut mean = combined(b, Binary::Add, own_shares, coordinates, shares)?;
    if dtype.is_integer() {
        let own_rests = b.remainder(data, counts)?;
        let rests = b.remainder(updates, divisors)?;
        let rests = combined(b, Binary::Add, own_rests, coordinates, rests)?;
        mean = chain!(b, rests; Sub b.modulo(rests, counts)?, Div counts, Add mean);
    }
    Ok(b.cast(mean, dtype)?)
}
