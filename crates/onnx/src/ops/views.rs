//! Operators that read shapes or change them.

use tenure_graph::ops::{Cut, Slice};
use tenure_graph::{Builder, DType, Dim, Relation, Shape, TensorType, ValueId, Values};

use crate::Result;
use crate::import::Call;

pub(super) fn shape(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let shape = b.value(call.operand(0)?).shape();
    let rank = shape.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let dims = shape
        .get(clamp(call.or("start", 0)?)..clamp(call.or("end", rank)?))
        .unwrap_or_default();
    Ok(b.tensor_of(dims, TensorType::new(DType::I64, [dims.len()]))?)
}

pub(super) fn size(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let elements = b.value(call.operand(0)?).elements();
    Ok(b.tensor_of(&[elements], TensorType::new(DType::I64, Shape::new()))?)
}

pub(super) fn flatten(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let (axis, rank) = (call.or("axis", 1)?, b.value(x).rank());
    as_matrix(
        b,
        x,
        if axis == rank as i64 {
            rank
        } else {
            call.axis_of(axis, rank)?
        },
    )
}

/// `x` with the axes before `axis` as its rows, and the others as its columns.
pub(super) fn as_matrix(b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let shape = b.value(x).shape();
    Ok(b.reshape(
        x,
        [&shape[..axis], &shape[axis..]].map(|part| part.iter().product::<Dim>()),
    )?)
}

pub(super) fn squeeze(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let mut shape = b.value(x).shape();
    let Some(listed) = call
        .integers(b, "axes", 13, 1)?
        .filter(|listed| !listed.is_empty())
    else {
        // The rank must be known now, so a symbolic length is taken not to be 1, and runs check that.
        shape.retain(|length| *length != 1);
        for length in &shape {
            call.require(
                b,
                "a length must not be 1",
                (length.equals(1), Relation::Equal, 0),
            )?;
        }
        return Ok(b.reshape(x, shape)?);
    };
    let axes = call.axes(b, &listed, shape.len())?;
    for (mark, length) in axes.marks.iter().zip(&shape) {
        call.require(
            b,
            "the length of a removed axis",
            (mark.select(length, 1), Relation::Equal, 1),
        )?;
    }
    let shape = axes.remove_from(b, &shape)?;
    Ok(b.reshape(x, shape)?)
}

pub(super) fn unsqueeze(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let shape = b.value(x).shape();
    let listed = call
        .integers(b, "axes", 13, 1)?
        .ok_or_else(|| call.refuse("its axes are missing"))?;
    let shape = call
        .axes(b, &listed, shape.len() + listed.len())?
        .insert_into(b, &shape)?;
    Ok(b.reshape(x, shape)?)
}

pub(super) fn transpose(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let rank = b.value(x).rank();
    let axes: Vec<_> = match call.get::<&[i64]>("perm")? {
        Some(listed) => listed
            .iter()
            .map(|&axis| call.axis_of(axis, rank))
            .collect::<Result<_>>()?,
        None => (0..rank).rev().collect(),
    };
    Ok(b.transpose(x, &axes)?)
}

pub(super) fn expand(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let (own, wanted) = (b.value(x).shape(), call.lengths(b, call.operand(1)?)?);
    let (mut shape, short) = if own.len() > wanted.len() {
        (own, &wanted)
    } else {
        (wanted.clone(), &own)
    };
    for (length, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        *length = length.broadcast(other);
    }
    for (wanted, length) in wanted.iter().rev().zip(shape.iter().rev()) {
        call.require(
            b,
            "the shapes do not broadcast",
            (wanted, Relation::BroadcastsTo, length),
        )?;
    }
    Ok(b.broadcast(x, shape)?)
}

pub(super) fn slice(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let bounds = call
        .integers(b, "starts", 10, 1)?
        .zip(call.integers(b, "ends", 10, 2)?);
    let (starts, ends) = bounds.ok_or_else(|| call.refuse("its starts or ends are missing"))?;
    let listed = call
        .integers(b, "axes", 10, 3)?
        .unwrap_or_else(|| (0..starts.len()).map(Dim::from).collect());
    let steps = call.optional(4).map_or_else(
        || Ok(vec![Dim::ONE; starts.len()]),
        |steps| b.dims_of(steps),
    )?;
    let are_alike = [&ends, &listed, &steps]
        .iter()
        .all(|list| list.len() == starts.len());
    call.ensure(
        are_alike,
        "its starts, ends, axes and steps differ in number",
    )?;
    for step in &steps {
        call.require(
            b,
            "a step is zero",
            (1, Relation::AtMost, step.select(1, 0)),
        )?;
    }
    let rank = b.value(x).rank();
    let axes = call.axes(b, &listed, rank)?;
    let mut cuts = Vec::new();
    for axis in 0..rank {
        let cut = [(&starts, 0), (&ends, i64::MAX), (&steps, 1)]
            .map(|(list, default)| axes.entry(axis, list, default));
        let cut = if axes.is_fixed() {
            cut[..].into()
        } else {
            b.symbolize(cut[..].into())?
        };
        cuts.push(Cut {
            start: cut[0].clone(),
            end: cut[1].clone(),
            step: cut[2].clone(),
        });
    }
    Ok(b.apply(Slice { cuts }, &[x])?)
}

pub(super) fn split(b: &mut Builder, call: &Call<'_, '_>) -> Result<Values> {
    let x = call.operand(0)?;
    let (axis, parts) = (call.axis(0, b.value(x).rank())?, call.result_count());
    let (whole, stated) = (b.value(x).dim(axis), call.get::<i64>("num_outputs")?);
    call.ensure(
        parts > 0 && stated.is_none_or(|stated| stated == parts as i64),
        "it has another number of results",
    )?;
    let lengths = match call
        .integers(b, "split", 13, 1)?
        .filter(|lengths| !lengths.is_empty())
    {
        Some(lengths) => lengths,
        None if stated.is_some() => {
            let length = whole.ceil_div(parts);
            (0..parts)
                .map(|part| (&whole - &length * part).minimum(&length).maximum(0))
                .collect()
        }
        None => vec![whole.floor_div(parts); parts],
    };
    call.ensure(
        lengths.len() == parts,
        "it needs one length for each result",
    )?;
    Ok(b.split(x, axis, &lengths)?)
}

pub(super) fn reversed(b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    Ok(b.slice(
        x,
        axis,
        Cut {
            step: Dim::from(-1),
            ..Cut::range(i64::MAX, i64::MIN)
        },
    )?)
}

pub(super) fn swapped_with_last(b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let mut axes: Vec<_> = (0..b.value(x).rank()).collect();
    axes.swap(axis, b.value(x).rank() - 1);
    Ok(b.transpose(x, &axes)?)
}
