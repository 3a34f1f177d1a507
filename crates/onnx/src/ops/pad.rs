//! Padding.

use tenure_graph::lowering::PadMode;
use tenure_graph::{Builder, Dim, Shape, ValueId};

use crate::Result;
use crate::reader::NodeReader;

pub(super) fn pad(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let shape = b.value(x).shape();
    let modes = [
        ("constant", PadMode::Fill(fill(b, node, x)?)),
        ("edge", PadMode::Edge),
        ("reflect", PadMode::Reflect),
        ("wrap", PadMode::Wrap),
    ];
    let Some(pads) = node.integers(b, "pads", 11, 1)? else {
        return Err(node.refuse("its pads are missing"));
    };
    let listed = match node.optional(3) {
        Some(axes) => b.dims_of(axes)?,
        None => (0..shape.len()).map(Dim::from).collect(),
    };
    node.ensure(
        pads.len() == 2 * listed.len(),
        "it needs two pads for each axis",
    )?;
    let axes = node.axes(b, &listed, shape.len())?;

    let (starts, ends) = pads.split_at(listed.len());
    let mut margins = Vec::new();
    for (axis, length) in shape.iter().enumerate() {
        let before = axes.entry(axis, starts, 0);
        let after = axes.entry(axis, ends, 0);
        margins.push(node.lowered(b.margin(length, before, after))?);
    }
    node.lowered(b.pad(x, &margins, node.choice("mode", &modes)?))
}

/// The scalar of the mode `constant`, which was an attribute before opset 11.
fn fill(b: &mut Builder, node: &NodeReader<'_, '_>, x: ValueId) -> Result<ValueId> {
    let dtype = b.value(x).dtype();
    if let Some(fill) = node.non_empty(b, 2) {
        return Ok(b.reshape(fill, Shape::new())?);
    }
    if node.opset() < 11 && dtype.is_number() {
        return Ok(b.scalar(dtype, node.or("value", 0.0_f32)?.into())?);
    }
    Ok(b.zero(dtype)?)
}
