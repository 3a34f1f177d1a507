//! Operators that read shapes or change them.

use tenure_graph::ops::{Cut, Slice};
use tenure_graph::{Builder, DType, Dim, Relation, Shape, TensorType, ValueId, Values, shape};

use crate::Result;
use crate::reader::NodeReader;

pub(super) fn shape(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let shape = b.value(node.operand(0)?).shape();
    let rank = shape.len() as i64;
    let clamp = |axis: i64| (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize;
    let start = clamp(node.or("start", 0)?);
    let end = clamp(node.or("end", rank)?);
    let dims = shape.get(start..end).unwrap_or_default();
    Ok(b.tensor_of(dims, TensorType::new(DType::I64, [dims.len()]))?)
}

pub(super) fn size(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let elements = b.value(node.operand(0)?).elements();
    Ok(b.tensor_of(&[elements], TensorType::new(DType::I64, Shape::new()))?)
}

pub(super) fn flatten(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let axis = node.or("axis", 1)?;
    let rank = b.value(x).rank();
    // Unlike other axes, this one may lie past the last.
    let axis = if axis == rank as i64 {
        rank
    } else {
        node.axis_of(axis, rank)?
    };
    as_matrix(b, x, axis)
}

/// `x` with the axes before `axis` as its rows, and the others as its columns.
pub(super) fn as_matrix(b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let shape = b.value(x).shape();
    let rows: Dim = shape[..axis].iter().product();
    let columns: Dim = shape[axis..].iter().product();
    Ok(b.reshape(x, [rows, columns])?)
}

pub(super) fn squeeze(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let mut shape = b.value(x).shape();
    let listed = node.integers(b, "axes", 13, 1)?.unwrap_or_default();
    if listed.is_empty() {
        // The rank must be known now, so a symbolic length is taken not to be 1, and runs check that.
        shape.retain(|length| *length != 1);
        for length in &shape {
            node.require(
                b,
                "a length must not be 1",
                length.equals(1),
                Relation::Equal,
                0,
            )?;
        }
        return Ok(b.reshape(x, shape)?);
    }

    let axes = node.axes(b, &listed, shape.len())?;
    for (mark, length) in axes.marks.iter().zip(&shape) {
        node.require(
            b,
            "the length of a removed axis",
            mark.select(length, 1),
            Relation::Equal,
            1,
        )?;
    }
    let shape = axes.remove_from(b, &shape)?;
    Ok(b.reshape(x, shape)?)
}

pub(super) fn unsqueeze(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let shape = b.value(x).shape();
    let listed = node
        .integers(b, "axes", 13, 1)?
        .ok_or_else(|| node.refuse("its axes are missing"))?;
    let shape = node
        .axes(b, &listed, shape.len() + listed.len())?
        .insert_into(b, &shape)?;
    Ok(b.reshape(x, shape)?)
}

pub(super) fn transpose(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let rank = b.value(x).rank();
    let axes: Vec<_> = match node.get::<&[i64]>("perm")? {
        Some(listed) => node.axes_of(listed, rank)?,
        None => (0..rank).rev().collect(),
    };
    Ok(b.transpose(x, &axes)?)
}

pub(super) fn expand(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let own = b.value(x).shape();
    let wanted = node.lengths(b, node.operand(1)?)?;
    let mut shape = wanted.clone();
    let mut short = own;
    if short.len() > shape.len() {
        std::mem::swap(&mut shape, &mut short);
    }
    for (length, other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        *length = length.broadcast(other);
    }
    for (wanted, length) in wanted.iter().rev().zip(shape.iter().rev()) {
        node.require(
            b,
            "the shapes do not broadcast",
            wanted,
            Relation::BroadcastsTo,
            length,
        )?;
    }
    Ok(b.broadcast(x, shape)?)
}

pub(super) fn slice(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let starts = bounds(b, node, "starts", 1)?;
    let ends = bounds(b, node, "ends", 2)?;
    let listed = match node.integers(b, "axes", 10, 3)? {
        Some(listed) => listed,
        None => (0..starts.len()).map(Dim::from).collect(),
    };
    let steps = match node.optional(4) {
        Some(steps) => b.dims_of(steps)?,
        None => vec![Dim::ONE; starts.len()],
    };
    let are_alike = [&ends, &listed, &steps]
        .iter()
        .all(|list| list.len() == starts.len());
    node.ensure(
        are_alike,
        "its starts, ends, axes and steps differ in number",
    )?;
    for step in &steps {
        node.require(b, "a step is zero", 1, Relation::AtMost, step.select(1, 0))?;
    }

    let rank = b.value(x).rank();
    let axes = node.axes(b, &listed, rank)?;
    let mut cuts = Vec::new();
    for axis in 0..rank {
        let start = axes.entry(axis, &starts, 0);
        let end = axes.entry(axis, &ends, i64::MAX);
        let step = axes.entry(axis, &steps, 1);
        let mut cut = shape![start, end, step];
        if !axes.is_fixed() {
            cut = b.symbolize(cut)?;
        }
        cuts.push(Cut {
            start: cut[0].clone(),
            end: cut[1].clone(),
            step: cut[2].clone(),
        });
    }
    Ok(b.apply(Slice { cuts }, &[x])?)
}

/// The starts or the ends of a slice.
fn bounds(b: &mut Builder, node: &NodeReader<'_, '_>, name: &str, at: usize) -> Result<Vec<Dim>> {
    let bounds = node.integers(b, name, 10, at)?;
    bounds.ok_or_else(|| node.refuse("its starts or ends are missing"))
}

pub(super) fn split(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let x = node.operand(0)?;
    let axis = node.axis(0, b.value(x).rank())?;
    let parts = node.result_count();
    let whole = b.value(x).dim(axis);
    let stated = node.get::<i64>("num_outputs")?;
    node.ensure(
        parts > 0 && stated.is_none_or(|stated| stated == parts as i64),
        "it has another number of results",
    )?;
    let lengths = match node.integers(b, "split", 13, 1)? {
        Some(lengths) if !lengths.is_empty() => lengths,
        _ if stated.is_some() => {
            // Only with `num_outputs` may the last parts be shorter.
            let length = whole.ceil_div(parts);
            (0..parts)
                .map(|part| (&whole - &length * part).minimum(&length).maximum(0))
                .collect()
        }
        _ => vec![whole.floor_div(parts); parts],
    };
    node.ensure(
        lengths.len() == parts,
        "it needs one length for each result",
    )?;
    Ok(b.split(x, axis, &lengths)?)
}

pub(super) fn swapped_with_last(b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let mut axes: Vec<_> = (0..b.value(x).rank()).collect();
    axes.swap(axis, b.value(x).rank() - 1);
    Ok(b.transpose(x, &axes)?)
}
