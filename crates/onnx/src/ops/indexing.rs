//! Operators that move elements.

use tenure_graph::ops::{Cut, GatherNd, Iota, ScatterNd};
use tenure_graph::{Binary, Builder, DType, Dim, MAX_RANK, Shape, ValueId, chain, shape};

use super::views::swapped_with_last;
use crate::Result;
use crate::import::Call;

pub(super) fn concat(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let axis = call.axis_of(call.required("axis")?, b.value(call.operand(0)?).rank())?;
    match &call.operands_from(0)?[..] {
        [only] => Ok(*only),
        parts => Ok(b.concat(parts, axis)?),
    }
}

pub(super) fn gather(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let data = call.operand(0)?;
    Ok(b.gather(data, call.operand(1)?, call.axis(0, b.value(data).rank())?)?)
}

pub(super) fn gather_nd(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let batch_axes = usize::try_from(call.or("batch_dims", 0_i64)?)
        .map_err(|_| call.refuse("batch_dims is negative"))?;
    Ok(b.apply(
        GatherNd { batch_axes },
        &[call.operand(0)?, call.operand(1)?],
    )?)
}

pub(super) fn scatter_nd(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    use Binary::*;
    let options = [
        ("none", None),
        ("add", Some(Add)),
        ("mul", Some(Mul)),
        ("min", Some(Min)),
        ("max", Some(Max)),
    ];
    let combine = call.choice("reduction", &options)?;
    let (data, indices, updates) = (call.operand(0)?, call.operand(1)?, call.operand(2)?);
    let dtype = b.value(data).dtype();
    if dtype != DType::Bool || combine.is_none() {
        return Ok(b.apply(ScatterNd { combine }, &[data, indices, updates])?);
    }
    let combine = Some(if matches!(combine, Some(Add | Max)) {
        Max
    } else {
        Min
    });
    let (data, updates) = (b.cast(data, DType::U8)?, b.cast(updates, DType::U8)?);
    let combined = b.apply(ScatterNd { combine }, &[data, indices, updates])?;
    Ok(b.cast(combined, dtype)?)
}

pub(super) fn non_zero(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    Ok(b.non_zero(call.operand(0)?)?)
}

pub(super) fn gather_elements(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (mut data, indices) = (call.operand(0)?, call.operand(1)?);
    let (shape, wanted) = (b.value(data).shape(), b.value(indices).shape());
    call.ensure(
        shape.len() == wanted.len(),
        "the data and the indices differ in rank",
    )?;
    let axis = call.axis(0, shape.len())?;
    for other in (0..shape.len()).filter(|&other| other != axis && shape[other] != wanted[other]) {
        data = b.slice(data, other, Cut::range(0, &wanted[other]))?;
    }
    let (rows, indices) = (
        swapped_with_last(b, data, axis)?,
        swapped_with_last(b, indices, axis)?,
    );
    let gathered = gather_from_rows(b, rows, indices)?;
    swapped_with_last(b, gathered, axis)
}

/// From each row of `rows`, the elements that the same row of `indices` names.
pub(super) fn gather_from_rows(
    b: &mut Builder,
    rows: ValueId,
    indices: ValueId,
) -> Result<ValueId> {
    let shape = b.value(indices).shape();
    let coordinates = b.reshape(indices, shape.iter().chain([&Dim::ONE]))?;
    Ok(b.apply(
        GatherNd {
            batch_axes: shape.len() - 1,
        },
        &[rows, coordinates],
    )?)
}

/// A broadcast along a new axis before each that repeats, so that the copy is one reshape.
pub(super) fn tile(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (mut x, repeats) = (call.operand(0)?, call.lengths(b, call.operand(1)?)?);
    let rank = b.value(x).rank();
    call.ensure(repeats.len() == rank, "it needs one count for each axis")?;
    let axes: Vec<_> = (0..rank).rev().filter(|&axis| repeats[axis] != 1).collect();
    for axes in axes.chunks((MAX_RANK - rank).max(1)) {
        let [mut once, mut often, mut joined] = [(); 3].map(|()| b.value(x).shape());
        for &axis in axes {
            once.insert(axis, Dim::ONE);
            often.insert(axis, repeats[axis].clone());
            joined[axis] = &joined[axis] * &repeats[axis];
        }
        x = b.reshape(x, once)?;
        x = b.broadcast(x, often)?;
        x = b.reshape(x, joined)?;
    }
    Ok(x)
}

pub(super) fn trilu(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let shape = b.value(x).shape();
    let [.., rows, columns] = &shape[..] else {
        return Err(call.refuse("it takes at least two axes"));
    };
    let diagonals = chain!(b, b.apply(Iota { length: columns.clone() }, &[])?; Sub b.column(rows)?);
    let first = match call.optional(1) {
        Some(first) => b.reshape(first, Shape::new())?,
        None => b.zero(DType::I64)?,
    };
    let (low, high) = if call.or("upper", true)? {
        (first, diagonals)
    } else {
        (diagonals, first)
    };
    let (stays, zero) = (
        chain!(b, low; LessOrEqual high),
        b.zero(b.value(x).dtype())?,
    );
    Ok(b.select(stays, x, zero)?)
}

/// DepthToSpace, or if not `to_space` its inverse.
pub(super) fn shuffle_pixels(
    b: &mut Builder,
    call: &Call<'_, '_>,
    to_space: bool,
) -> Result<ValueId> {
    let (x, block) = (call.operand(0)?, call.required::<i64>("blocksize")?);
    let shape = b.value(x).shape();
    let [batch, channels, height, width] = &shape[..] else {
        return Err(call.refuse("it takes four axes"));
    };
    call.ensure(block > 0, "blocksize must be positive")?;
    // Where the axes of `[batch, channels, height, block, width, block]` lie when the blocks are among the channels.
    let order = call.choice(
        "mode",
        &[("DCR", [0, 3, 4, 1, 5, 2]), ("CRD", [0, 1, 4, 2, 5, 3])],
    )?;
    let inverse =
        std::array::from_fn(|place| order.iter().take_while(|&&own| own != place).count());
    let area = Dim::from(block) * block;
    let (split, order, joined) = if to_space {
        let spatial = shape![batch, channels.floor_div(area), height, block, width, block];
        let joined = shape![batch, &spatial[1], height * block, width * block];
        (
            inverse
                .iter()
                .map(|&axis: &usize| spatial[axis].clone())
                .collect(),
            order,
            joined,
        )
    } else {
        let (height, width) = (height.floor_div(block), width.floor_div(block));
        (
            shape![batch, channels, &height, block, &width, block],
            inverse,
            shape![batch, channels * area, height, width],
        )
    };
    let x = b.reshape(x, split)?;
    let x = b.transpose(x, &order)?;
    Ok(b.reshape(x, joined)?)
}
