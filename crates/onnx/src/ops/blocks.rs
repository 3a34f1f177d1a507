//! ONNX Runtime's operators on weights that are quantised in blocks.

use tenure_graph::lowering::{Quantized, QuantizedRows};
use tenure_graph::ops::{Activations, Bits, Blocks};
use tenure_graph::{Builder, DType, Dim, Relation, ValueId};

use crate::Result;
use crate::reader::NodeReader;

/// The `accuracy_level` at which activations may be rounded to bytes.
const BYTE_ACCURACY: i64 = 4;

pub(super) fn matmul_n_bits(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let left = node.float_operand(b, 0)?;
    let length: i64 = node.required("K")?;
    let count: i64 = node.required("N")?;
    let bits = bits(node)?;
    let size = block_size(node, node.required("block_size")?)?;
    node.ensure(length >= 0 && count >= 0, "K or N is negative")?;
    node.ensure(node.optional(4).is_none(), "`g_idx` is not supported")?;
    node.ensure(
        node.or("weight_prepacked", 0_i64)? == 0,
        "weights that are packed for CUDA are not supported",
    )?;
    let activations = match node.or("accuracy_level", 0_i64)? {
        BYTE_ACCURACY => Activations::Bytes,
        _ => Activations::Floats,
    };
    let Some(depth) = b.value(left).shape().pop() else {
        return Err(node.refuse("its first operand has no axis"));
    };
    node.require(b, "the length of a row", depth, Relation::Equal, length)?;

    let bytes = Dim::from(length).ceil_div(size) * (size / bits.per_byte());
    let codes = b.reshape(node.operand(1)?, [count.into(), bytes])?;
    let rows = packed_rows(b, node, codes, bits, size, length)?;
    Ok(b.multiply_rows(left, rows, activations, node.optional(5))?)
}

pub(super) fn gather_block_quantized(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<ValueId> {
    let codes = node.operand(0)?;
    let indices = node.operand(1)?;
    let scales = node.float_operand(b, 2)?;
    let dtype = b.value(scales).dtype();
    let stored = b.value(codes).dtype();
    let mut shape = b.value(codes).shape();
    let gathered = node.axis_of(node.or("gather_axis", 0)?, shape.len())?;
    let axis = node.axis_of(node.or("quantize_axis", 1)?, shape.len())?;
    let bits = bits(node)?;
    let size = block_size(node, node.or("block_size", 128)?)?;
    let Some(stored_length) = shape[axis].as_const() else {
        return Err(node.refuse("the table must have a fixed shape"));
    };

    let rows = if stored == DType::U8 && bits == Bits::Four {
        node.ensure(
            axis + 1 == shape.len(),
            "bytes that hold two codes must be quantised along their last axis",
        )?;
        let count: Dim = shape[..axis].iter().product();
        let codes = b.reshape(codes, [count, stored_length.into()])?;
        let length = stored_length.saturating_mul(2);
        shape[axis] = length.into();
        packed_rows(b, node, codes, bits, size, length)?
    } else {
        node.ensure(
            stored == DType::U8 || stored.is_nibble(),
            "it takes uint8, int4 or uint4",
        )?;
        let zeros = match node.optional(3) {
            Some(zeros) => zeros,
            None if stored == DType::U8 => middle(b, bits)?,
            None => b.zero(stored)?,
        };
        node.ensure(
            b.value(zeros).dtype() == stored,
            "the zero point has another type",
        )?;
        b.quantized_rows(Quantized {
            codes,
            scales,
            zeros,
            axis,
            size,
        })?
    };
    Ok(b.look_up_along(rows, dtype, &shape, axis, indices, gathered)?)
}

fn bits(node: &NodeReader<'_, '_>) -> Result<Bits> {
    match node.or("bits", 4_i64)? {
        4 => Ok(Bits::Four),
        8 => Ok(Bits::Eight),
        other => Err(node.refuse(format!("it takes codes of 4 or 8 bits, not {other}"))),
    }
}

fn block_size(node: &NodeReader<'_, '_>, size: i64) -> Result<i64> {
    node.ensure(
        (16..=Blocks::MAX_SIZE).contains(&size) && size.count_ones() == 1,
        "block_size must be a power of two, from 16 to 2^30",
    )?;
    Ok(size)
}

/// The zero point of unsigned codes that have none.
fn middle(b: &mut Builder, bits: Bits) -> Result<ValueId> {
    let zero = match bits {
        Bits::Four => 8.0,
        Bits::Eight => 128.0,
    };
    Ok(b.scalar(DType::U8, zero)?)
}

/// A matrix of `codes` with the scales and the zero points that are the node's third and fourth operands.
fn packed_rows(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    codes: ValueId,
    bits: Bits,
    size: i64,
    length: i64,
) -> Result<QuantizedRows> {
    node.ensure(b.value(codes).dtype() == DType::U8, "the codes are uint8")?;
    let count = b.value(codes).dim(0);
    let blocks = Dim::from(length).ceil_div(size);
    let scales = b.reshape(node.operand(2)?, [&count, &blocks])?;

    let mut packed_zeros = false;
    let zeros = match node.optional(3) {
        Some(zeros) if b.value(zeros).dtype().is_float() => b.reshape(zeros, [count, blocks])?,
        Some(zeros) => {
            packed_zeros = true;
            b.reshape(zeros, [count, blocks.ceil_div(bits.per_byte())])?
        }
        None => {
            let zero = middle(b, bits)?;
            b.broadcast(zero, [count, blocks])?
        }
    };
    Ok(QuantizedRows {
        matrices: [codes, scales, zeros],
        format: Blocks {
            bits,
            size,
            packed_zeros,
        },
        length,
    })
}
