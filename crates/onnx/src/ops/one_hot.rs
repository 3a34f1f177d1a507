//! Operators that mark one position in each row.

use tenure_graph::ops::TopK;
use tenure_graph::{Builder, DType, Dim, ValueId, chain, shape};

use super::reductions::over_classes;
use super::views::swapped_with_last;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn one_hot(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut indices = b.cast(node.operand(0)?, DType::I64)?;
    let depth = b.cast_known(node.operand(1)?, DType::I64)?;
    let depth = node.number(b, depth)?;
    let depth = node.lowered(b.length(depth))?;
    let values = node.operand(2)?;
    node.require_shape(b, values, &shape![2])?;

    let from_end = chain!(b, indices; Add depth.clone());
    indices = b.where_negative(indices, from_end)?;
    let mut shape = b.value(indices).shape();
    let axis = node.axis(-1, shape.len() + 1)?;
    shape.insert(axis, Dim::ONE);
    let positions = b.positions(&depth, axis, shape.len())?;
    let is_hot = chain!(b, b.reshape(indices, shape)?; Equal positions);

    let cold = b.item(values, 0, 0)?;
    let hot = b.item(values, 0, 1)?;
    Ok(b.select(is_hot, hot, cold)?)
}

pub(super) fn eye_like(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let like = b.value(node.operand(0)?).tensor_type();
    let [rows, columns] = &like.shape[..] else {
        return Err(node.refuse("it takes a matrix"));
    };
    let diagonal = Dim::from(node.or("k", 0_i64)?);
    let columns = b.positions(columns, 1, 2)?;
    let is_one = chain!(b, b.column(rows)?; Add diagonal, Equal columns);
    Ok(b.cast(is_one, node.dtype("dtype")?.unwrap_or(like.dtype))?)
}

pub(super) fn hardmax(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    over_classes(b, node, |b, x, axis| {
        let tensor = b.value(x).tensor_type();
        let first_largest = TopK {
            count: tensor.shape[axis].minimum(1),
            largest: true,
        };
        let rows = swapped_with_last(b, x, axis)?;
        let best = b.apply(first_largest, &[rows])?;
        let best = swapped_with_last(b, best, axis)?;
        let is_best = chain!(b, best; Equal b.positions(&tensor.shape[axis], axis, tensor.rank())?);
        Ok(b.cast(is_best, tensor.dtype)?)
    })
}
