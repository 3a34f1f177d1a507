//! Operators that keep as many elements as the data says.

use tenure_graph::ops::{Cut, GatherNd, NonMaxSuppression};
use tenure_graph::{Builder, DType, Dim, Shape, ValueId, Values, chain};

use crate::Result;
use crate::reader::NodeReader;

pub(super) fn compress(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut x = node.operand(0)?;
    let condition = node.operand(1)?;
    let is_mask = b.value(condition).dtype() == DType::Bool && b.value(condition).rank() == 1;
    node.ensure(is_mask, "its condition must be a vector of bools")?;
    let axis = match node.get::<i64>("axis")? {
        Some(axis) => node.axis_of(axis, b.value(x).rank())?,
        None => {
            x = b.reshape(x, [b.value(x).elements()])?;
            0
        }
    };

    // ONNX Runtime ignores what a condition says past the end of the axis.
    let condition = b.slice(condition, 0, Cut::range(0, b.value(x).dim(axis)))?;
    let coordinates = b.non_zero(condition)?;
    let positions = b.reshape(coordinates, [b.value(coordinates).dim(1)])?;
    Ok(b.gather(x, positions, axis)?)
}

/// The kernel fills a table of a size that is known beforehand, and the entries that it used become the rows.
pub(super) fn non_max_suppression(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let boxes = node.operand(0)?;
    let scores = node.operand(1)?;
    node.ensure(b.value(scores).rank() == 3, "its scores need three axes")?;
    let most = match node.non_empty(b, 2) {
        Some(most) => node.number(b, most)?,
        None => Dim::ZERO,
    };
    let op = NonMaxSuppression {
        most: most.maximum(0).minimum(b.value(scores).dim(2)),
        centred: node.flag("center_point_box")?,
    };

    let mut operands = Values::from_slice(&[boxes, scores]);
    operands.push(match node.non_empty(b, 3) {
        Some(overlap) => b.reshape(overlap, Shape::new())?,
        None => b.zero(DType::F32)?,
    });
    if let Some(least_score) = node.non_empty(b, 4) {
        operands.push(b.reshape(least_score, Shape::new())?);
    }
    let table = b.apply(op, &operands)?;

    let is_used = chain!(b, b.zero(DType::I64)?; LessOrEqual table);
    let entries = b.non_zero(is_used)?;
    let entries = b.transpose(entries, &[1, 0])?;
    let kept = b.apply(GatherNd { batch_axes: 0 }, &[table, entries])?;
    let kept = b.reshape(kept, [b.value(entries).dim(0), Dim::ONE])?;
    let image_and_class = b.slice(entries, 1, Cut::range(0, 2))?;
    Ok(b.concat(&[image_and_class, kept], 1)?)
}
