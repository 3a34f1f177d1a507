//! Operators that go by the positions of tokens.

use tenure_graph::lowering::{Pairing, Rotation};
use tenure_graph::{Builder, DType, Dim, Relation, ValueId};

use super::attention::TOKENS;
use crate::Result;
use crate::reader::NodeReader;

/// The cosines and sines of the angles, with a row for each position.
pub(super) struct Tables {
    cosines: ValueId,
    sines: ValueId,
}

impl Tables {
    /// The two operands from `at` on.
    pub fn of(node: &NodeReader<'_, '_>, at: usize) -> Result<Self> {
        Ok(Self {
            cosines: node.operand(at)?,
            sines: node.operand(at + 1)?,
        })
    }

    /// For the tokens at `positions`, which are `[batch, tokens]`.
    pub fn rotation(
        &self,
        b: &mut Builder,
        positions: ValueId,
        pairing: Pairing,
    ) -> Result<Rotation> {
        Ok(Rotation {
            cosines: b.gather(self.cosines, positions, 0)?,
            sines: b.gather(self.sines, positions, 0)?,
            pairing,
        })
    }
}

pub(super) fn pairing(node: &NodeReader<'_, '_>, attribute: &str) -> Result<Pairing> {
    if node.flag(attribute)? {
        Ok(Pairing::Neighbours)
    } else {
        Ok(Pairing::Halves)
    }
}

pub(in crate::ops) fn rotary_embedding(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<ValueId> {
    let heads = by_head(b, node, node.or("num_heads", 0)?)?;
    let tables = Tables::of(node, 1)?;
    let pairing = pairing(node, "interleaved")?;
    let rotation = match node.optional(3) {
        Some(positions) => tables.rotation(b, positions, pairing)?,
        None => Rotation {
            cosines: tables.cosines,
            sines: tables.sines,
            pairing,
        },
    };
    rotated(b, node, heads, &rotation)
}

/// ONNX Runtime's form, which can also take just the first position, and find the heads from the tables.
pub(in crate::ops) fn rotary_embedding_by_table(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<ValueId> {
    node.ensure(node.or("scale", 1.0_f32)? == 1.0, "its scale must be 1")?;
    node.ensure(
        !node.flag("is_packed_batching")?,
        "packed batches are not supported",
    )?;
    let tables = Tables::of(node, 2)?;
    let [_, points] = node.lowered(b.axes_of(tables.cosines))?;
    let mut count = node.or("num_heads", 0)?;
    if count == 0
        && let Some(elements) = b.value(node.operand(0)?).shape().last()
    {
        count = elements.floor_div(points * 2).as_const().unwrap_or(0);
    }
    let heads = by_head(b, node, count)?;

    let mut positions = node.operand(1)?;
    if b.value(positions).rank() < 2 {
        let first = b.reshape(positions, [1])?;
        positions = consecutive(b, first, &b.value(heads).dim(TOKENS))?;
    }
    let rotation = tables.rotation(b, positions, pairing(node, "interleaved")?)?;
    rotated(b, node, heads, &rotation)
}

/// The first operand as `[batch, heads, tokens, elements]`. If it has three axes, it has `count` heads.
fn by_head(b: &mut Builder, node: &NodeReader<'_, '_>, count: i64) -> Result<ValueId> {
    let x = node.float_operand(b, 0)?;
    if b.value(x).rank() == 4 {
        return Ok(x);
    }
    node.lowered(b.split_heads(x, count))
}

/// `heads` after the rotation, in the shape of the first operand.
fn rotated(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    heads: ValueId,
    rotation: &Rotation,
) -> Result<ValueId> {
    let turning = match node.or("rotary_embedding_dim", 0_i64)? {
        0 => b.value(heads).dim(3),
        count => Dim::from(count),
    };
    let [_, _, points] = node.lowered(b.axes_of(rotation.cosines))?;
    let what = "the elements that turn are not two for each angle";
    node.require(b, what, points * 2, Relation::Equal, turning)?;

    let result = node.lowered(b.rotate(heads, rotation))?;
    if b.value(node.operand(0)?).rank() == 4 {
        return Ok(result);
    }
    node.lowered(b.join_heads(result))
}

pub(in crate::ops) fn tensor_scatter(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<ValueId> {
    let cache = node.operand(0)?;
    let rows = node.operand(1)?;
    let rank = b.value(cache).rank();
    node.ensure(b.value(rows).rank() == rank, "the ranks differ")?;
    let axis = node.axis(-2, rank)?;
    node.ensure(axis > 0, "the first axis is the batch")?;
    let count = b.value(rows).dim(axis);
    let room = b.value(cache).dim(axis);
    let what = "the update is longer than the cache";
    node.require(b, what, &count, Relation::AtMost, &room)?;

    let firsts = match node.optional(2) {
        Some(firsts) => firsts,
        None => b.zero(DType::I64)?,
    };
    let mut positions = consecutive(b, firsts, &count)?;
    if node.choice("mode", &[("linear", false), ("circular", true)])? {
        let period = b.scalar_of(room.maximum(1), DType::I64)?;
        positions = b.modulo(positions, period)?;
    }
    node.lowered(b.write_rows(cache, axis, positions, rows))
}

/// `count` consecutive numbers from each of `firsts` on, as `i64[firsts, count]`.
pub(super) fn consecutive(b: &mut Builder, firsts: ValueId, count: &Dim) -> Result<ValueId> {
    let firsts = b.reshape(firsts, [b.value(firsts).elements(), Dim::ONE])?;
    let firsts = b.cast(firsts, DType::I64)?;
    let steps = b.column(count)?;
    let steps = b.reshape(steps, [count])?;
    Ok(b.add(firsts, steps)?)
}
