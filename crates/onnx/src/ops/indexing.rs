//! Operators that move elements.

use tenure_graph::ops::{Cut, GatherNd, Iota};
use tenure_graph::{Builder, DType, Dim, MAX_RANK, Shape, ValueId, chain, shape};

use super::views::swapped_with_last;
use crate::Result;
use crate::reader::NodeReader;

pub(super) fn concat(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let axis = node.axis_of(node.required("axis")?, b.value(node.operand(0)?).rank())?;
    match &node.operands_from(0)?[..] {
        [only] => Ok(*only),
        parts => Ok(b.concat(parts, axis)?),
    }
}

pub(super) fn gather(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let data = node.operand(0)?;
    let indices = node.operand(1)?;
    let axis = node.axis(0, b.value(data).rank())?;
    b.require_positions_below(indices, b.value(data).dim(axis))?;
    Ok(b.gather(data, indices, axis)?)
}

pub(super) fn gather_nd(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let batch_axes = usize::try_from(node.or("batch_dims", 0_i64)?)
        .map_err(|_| node.refuse("batch_dims is negative"))?;
    Ok(b.apply(
        GatherNd { batch_axes },
        &[node.operand(0)?, node.operand(1)?],
    )?)
}

pub(super) fn non_zero(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    Ok(b.non_zero(node.operand(0)?)?)
}

pub(super) fn gather_elements(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut data = node.operand(0)?;
    let indices = node.operand(1)?;
    let shape = b.value(data).shape();
    let wanted = b.value(indices).shape();
    node.ensure(
        shape.len() == wanted.len(),
        "the data and the indices differ in rank",
    )?;
    let axis = node.axis(0, shape.len())?;
    // The indices may cover only a corner of the data.
    for other in 0..shape.len() {
        if other != axis && shape[other] != wanted[other] {
            data = b.slice(data, other, Cut::range(0, &wanted[other]))?;
        }
    }
    let rows = swapped_with_last(b, data, axis)?;
    let indices = swapped_with_last(b, indices, axis)?;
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
    let batch_axes = shape.len() - 1;
    Ok(b.apply(GatherNd { batch_axes }, &[rows, coordinates])?)
}

/// A broadcast along a new axis before each that repeats, so that the copy is one reshape.
pub(super) fn tile(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let mut x = node.operand(0)?;
    let repeats = node.lengths(b, node.operand(1)?)?;
    let rank = b.value(x).rank();
    node.ensure(repeats.len() == rank, "it needs one count for each axis")?;
    let axes: Vec<_> = (0..rank).rev().filter(|&axis| repeats[axis] != 1).collect();
    // Each new axis takes one of the limited number, so a high rank takes several rounds.
    for axes in axes.chunks((MAX_RANK - rank).max(1)) {
        let mut once = b.value(x).shape();
        let mut often = once.clone();
        let mut joined = once.clone();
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

pub(super) fn trilu(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let shape = b.value(x).shape();
    let [.., rows, columns] = &shape[..] else {
        return Err(node.refuse("it takes at least two axes"));
    };
    // The diagonal of an element is its column less its row.
    let length = columns.clone();
    let column_numbers = b.apply(Iota { length }, &[])?;
    let row_numbers = b.column(rows)?;
    let diagonals = b.sub(column_numbers, row_numbers)?;
    let first = match node.optional(1) {
        Some(first) => b.reshape(first, Shape::new())?,
        None => b.zero(DType::I64)?,
    };
    let stays = if node.or("upper", true)? {
        chain!(b, first; LessOrEqual diagonals)
    } else {
        chain!(b, diagonals; LessOrEqual first)
    };
    let zero = b.zero(b.value(x).dtype())?;
    Ok(b.select(stays, x, zero)?)
}

/// An image whose pixels move between square blocks and the channels.
struct Blocks {
    batch: Dim,
    channels: Dim,
    height: Dim,
    width: Dim,
    /// The side of a block.
    size: i64,
    /// Where the axes of `[batch, channels, height, size, width, size]` lie when the blocks are among the channels.
    places: [usize; 6],
}

impl Blocks {
    fn of(b: &Builder, node: &NodeReader<'_, '_>) -> Result<Self> {
        let shape = b.value(node.operand(0)?).shape();
        let size = node.required("blocksize")?;
        let [batch, channels, height, width] = &shape[..] else {
            return Err(node.refuse("it takes four axes"));
        };
        node.ensure(size > 0, "blocksize must be positive")?;
        let modes = [("DCR", [0, 3, 4, 1, 5, 2]), ("CRD", [0, 1, 4, 2, 5, 3])];
        Ok(Self {
            batch: batch.clone(),
            channels: channels.clone(),
            height: height.clone(),
            width: width.clone(),
            size,
            places: node.choice("mode", &modes)?,
        })
    }

    /// The inverse of `places`.
    fn axes_by_place(&self) -> [usize; 6] {
        let mut axes = [0; 6];
        for (axis, &place) in self.places.iter().enumerate() {
            axes[place] = axis;
        }
        axes
    }

    fn area(&self) -> Dim {
        Dim::from(self.size) * self.size
    }
}

pub(super) fn depth_to_space(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let blocks = Blocks::of(b, node)?;
    let size = blocks.size;
    let channels = blocks.channels.floor_div(blocks.area());
    let spatial = shape![
        &blocks.batch,
        &channels,
        &blocks.height,
        size,
        &blocks.width,
        size
    ];
    let split = b.reshape(
        node.operand(0)?,
        blocks.axes_by_place().map(|axis| &spatial[axis]),
    )?;
    let moved = b.transpose(split, &blocks.places)?;
    let joined = [
        blocks.batch,
        channels,
        blocks.height * size,
        blocks.width * size,
    ];
    Ok(b.reshape(moved, joined)?)
}

pub(super) fn space_to_depth(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let blocks = Blocks::of(b, node)?;
    let size = blocks.size;
    let height = blocks.height.floor_div(size);
    let width = blocks.width.floor_div(size);
    let spatial = shape![&blocks.batch, &blocks.channels, &height, size, &width, size];
    let split = b.reshape(node.operand(0)?, spatial)?;
    let moved = b.transpose(split, &blocks.axes_by_place())?;
    let channels = &blocks.channels * blocks.area();
    Ok(b.reshape(moved, [blocks.batch, channels, height, width])?)
}
