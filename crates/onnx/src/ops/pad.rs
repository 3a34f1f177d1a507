//! Padding.

use smallvec::smallvec;
use tenure_graph::ops::{Cut, Resample, Slice};
use tenure_graph::{Builder, DType, Dim, Relation, Shape, Unary, ValueId, Values};

use super::dims::{settle, settle_lengths};
use super::steps::{Argument, column, modulo, remainder, steps, zero};
use crate::Result;
use crate::import::Call;

/// What lies beyond the ends of an axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Beyond {
    Fill(ValueId),
    Edge,
    Reflection,
    Repetition,
}

pub(super) fn pad(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let (dtype, shape) = (b.value(x).dtype(), b.value(x).shape());
    let fill = match call.optional(2).filter(|&fill| !b.value(fill).is_empty()) {
        Some(fill) => b.reshape(fill, Shape::new())?,
        None if call.opset() < 11 && dtype.is_number() => {
            b.scalar(dtype, call.or("value", 0.0_f32)?.into())?
        }
        None => zero(b, dtype)?,
    };
    use Beyond::*;
    let modes = [
        ("constant", Fill(fill)),
        ("edge", Edge),
        ("reflect", Reflection),
        ("wrap", Repetition),
    ];
    let pads = call
        .integers(b, "pads", 11, 1)?
        .ok_or_else(|| call.refuse("its pads are missing"))?;
    let listed = call.optional(3).map_or_else(
        || Ok((0..shape.len()).map(Dim::from).collect()),
        |axes| b.dims_of(axes),
    )?;
    call.ensure(
        pads.len() == 2 * listed.len(),
        "it needs two pads for each axis",
    )?;
    let axes = call.axes(b, &listed, shape.len())?;
    let mut margins = Vec::new();
    for (axis, length) in shape.iter().enumerate() {
        let ends = settle(
            b,
            pads.chunks(listed.len().max(1))
                .map(|side| axes.entry(axis, side, 0))
                .collect(),
        )?;
        let [before, after] = [0, 1].map(|end| ends.get(end).cloned().unwrap_or_default());
        call.require(
            b,
            "a length is negative",
            (0, Relation::AtMost, length + &before + &after),
        )?;
        margins.push((before, after));
    }
    padded(b, x, &margins, call.choice("mode", &modes)?)
}

/// `x` with a margin before and after each axis. A negative margin crops.
pub(super) fn padded(
    b: &mut Builder,
    x: ValueId,
    margins: &[(Dim, Dim)],
    beyond: Beyond,
) -> Result<ValueId> {
    let shape = b.value(x).shape();
    let grows = |(before, after): &(Dim, Dim)| before.upper_bound() > 0 || after.upper_bound() > 0;
    let (mut cuts, mut grown) = (vec![Cut::all(); shape.len()], Vec::new());
    for (axis, (margin @ (before, after), length)) in margins.iter().zip(&shape).enumerate() {
        // The other modes repeat what cropping has left, so it must come first.
        let crops_first = !grows(margin) || !matches!(beyond, Beyond::Fill(_));
        if crops_first && (before.lower_bound() < 0 || after.lower_bound() < 0) {
            let ends = settle_lengths(
                b,
                smallvec![(-before).maximum(0), (length + after.minimum(0)).maximum(0)],
            )?;
            cuts[axis] = Cut::range(&ends[0], &ends[1]);
        }
        if grows(margin) {
            grown.push((
                axis,
                if crops_first {
                    before.maximum(0)
                } else {
                    before.clone()
                },
                length + before + after,
            ));
        }
    }
    let x = if cuts.iter().all(|cut| *cut == Cut::all()) {
        x
    } else {
        b.apply(Slice { cuts }, &[x])?
    };
    let mut tables = Vec::new();
    for (axis, before, length) in grown {
        let length = settle_lengths(b, smallvec![length])?.remove(0);
        let positions = steps!(b, column(b, &length)?; Sub before);
        tables.push((axis, fold_into(b, positions, b.value(x).dim(axis), beyond)?));
    }
    read_at(
        b,
        x,
        &tables,
        if let Beyond::Fill(fill) = beyond {
            Some(fill)
        } else {
            None
        },
    )
}

/// Brings positions back into an axis of `length`, where `Resample` would not.
fn fold_into(b: &mut Builder, positions: ValueId, length: Dim, beyond: Beyond) -> Result<ValueId> {
    match beyond {
        Beyond::Fill(_) | Beyond::Edge => Ok(positions),
        Beyond::Repetition => {
            let period = length.maximum(1).of_type(DType::I64, b)?;
            modulo(b, positions, period)
        }
        Beyond::Reflection => {
            let period = (length * 2 - 2).maximum(1).of_type(DType::I64, b)?;
            let distance = b.unary(Unary::Abs, positions)?;
            let forwards = remainder(b, distance, period)?;
            Ok(steps!(b, period; Sub forwards, Min forwards))
        }
    }
}

/// The elements of `x` at a column of positions for each of some axes.
pub(super) fn read_at(
    b: &mut Builder,
    x: ValueId,
    tables: &[(usize, ValueId)],
    fill: Option<ValueId>,
) -> Result<ValueId> {
    if tables.is_empty() || !b.value(x).dtype().is_plain() {
        return tables.iter().try_fold(x, |x, &(axis, positions)| {
            gather_strings(b, x, axis, positions, fill)
        });
    }
    let op = Resample {
        axes: tables.iter().map(|table| table.0).collect(),
        weighted: false,
        fill: fill.is_some(),
    };
    let operands: Values = [x]
        .into_iter()
        .chain(fill)
        .chain(tables.iter().map(|table| table.1))
        .collect();
    Ok(b.apply(op, &operands)?)
}

/// One axis of [`read_at`] for strings, which are too rare to be worth a kernel.
fn gather_strings(
    b: &mut Builder,
    mut x: ValueId,
    axis: usize,
    column: ValueId,
    fill: Option<ValueId>,
) -> Result<ValueId> {
    let mut positions = b.reshape(column, [b.value(column).dim(0)])?;
    if let Some(fill) = fill {
        let mut shape = b.value(x).shape();
        shape[axis] = Dim::ONE;
        let border = b.broadcast(fill, shape)?;
        (x, positions) = (
            b.concat(&[border, x, border], axis)?,
            steps!(b, positions; Add 1.0),
        );
    }
    let positions = steps!(b, positions; Max 0.0, Min b.value(x).dim(axis) - 1);
    Ok(b.gather(x, positions, axis)?)
}
