//! Padding.

use tenure_graph::lowering::PadMode;
use tenure_graph::{Builder, Dim, Shape, ValueId};

use crate::Result;
use crate::import::Call;

pub(super) fn pad(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let shape = b.value(x).shape();
    let modes = [
        ("constant", PadMode::Fill(fill(b, call, x)?)),
        ("edge", PadMode::Edge),
        ("reflect", PadMode::Reflect),
        ("wrap", PadMode::Wrap),
    ];
    let Some(pads) = call.integers(b, "pads", 11, 1)? else {
        return Err(call.refuse("its pads are missing"));
    };
    let listed = match call.optional(3) {
        Some(axes) => b.dims_of(axes)?,
        None => (0..shape.len()).map(Dim::from).collect(),
    };
    call.ensure(
        pads.len() == 2 * listed.len(),
        "it needs two pads for each axis",
    )?;
    let axes = call.axes(b, &listed, shape.len())?;

    let (starts, ends) = pads.split_at(listed.len());
    let mut margins = Vec::new();
    for (axis, length) in shape.iter().enumerate() {
        let before = axes.entry(axis, starts, 0);
        let after = axes.entry(axis, ends, 0);
        margins.push(call.lowered(b.margin(length, before, after))?);
    }
    call.lowered(b.pad(x, &margins, call.choice("mode", &modes)?))
}

/// The scalar of the mode `constant`, which was an attribute before opset 11.
fn fill(b: &mut Builder, call: &Call<'_, '_>, x: ValueId) -> Result<ValueId> {
    let dtype = b.value(x).dtype();
    if let Some(fill) = call.non_empty(b, 2) {
        return Ok(b.reshape(fill, Shape::new())?);
    }
    if call.opset() < 11 && dtype.is_number() {
        return Ok(b.scalar(dtype, call.or("value", 0.0_f32)?.into())?);
    }
    Ok(b.zero(dtype)?)
}
