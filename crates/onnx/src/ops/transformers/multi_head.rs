//! ONNX Runtime's `MultiHeadAttention`, and its `Attention` and `QAttention`, which also project their input.

use smallvec::smallvec;
use tenure_graph::lowering::{Heads, Scoring};
use tenure_graph::ops::{Cut, Iota};
use tenure_graph::{Builder, DType, Dim, Relation, Shape, ValueId, Values, chain, shape};

use super::attention::{TOKENS, for_each_item, join_past};
use crate::Result;
use crate::ops::integer_products::real_product;
use crate::ops::quantization::Scaled;
use crate::reader::NodeReader;

pub(in crate::ops) fn multi_head_attention(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<Values> {
    let count = node.required("num_heads")?;
    let mut heads = given_heads(b, node, count)?;
    if let Some(bias) = node.optional(3) {
        add_bias(b, node, &mut heads, bias)?;
    }
    let past = join_past(b, node, &mut heads, 6)?;
    let result = attend(b, node, heads, past, node.optional(4), node.optional(5))?;
    Ok(smallvec![result, heads.keys, heads.values])
}

/// The optional operands of an attention that projects its input.
struct Extras {
    mask: Option<ValueId>,
    past: Option<ValueId>,
    bias: Option<ValueId>,
}

pub(in crate::ops) fn projected_attention(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<Values> {
    let x = node.float_operand(b, 0)?;
    let widths = widths(b, node)?;
    let mut products = b.split(node.operand(1)?, 1, &widths)?;
    for part in &mut products {
        *part = b.matmul(x, *part)?;
    }
    let heads = biased_heads(b, node, products, &widths)?;
    let extras = Extras {
        mask: node.optional(3),
        past: node.optional(4),
        bias: node.optional(5),
    };
    attend_with_past(b, node, heads, extras)
}

pub(in crate::ops) fn quantized_attention(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<Values> {
    let x = Scaled {
        x: node.operand(0)?,
        scale: node.float_operand(b, 3)?,
        zero: node.optional(6),
    };
    let weights = Scaled {
        x: node.operand(1)?,
        scale: node.float_operand(b, 4)?,
        zero: node.optional(7),
    };
    let widths = widths(b, node)?;
    let mut products = Values::new();
    let mut start = Dim::ZERO;
    for width in &widths {
        let end = &start + width;
        let part = columns(b, &weights, Cut::range(start, &end))?;
        products.push(real_product(b, node, &x, &part)?);
        start = end;
    }
    let heads = biased_heads(b, node, products, &widths)?;
    let extras = Extras {
        mask: node.optional(5),
        past: node.optional(8),
        bias: None,
    };
    attend_with_past(b, node, heads, extras)
}

/// Some columns of a matrix, with their scales and zero points.
fn columns(b: &mut Builder, matrix: &Scaled, cut: Cut) -> Result<Scaled> {
    let x = b.slice(matrix.x, 1, cut.clone())?;
    let mut part_of = |parameter: ValueId| {
        if b.value(parameter).elements() == 1 {
            return Ok(parameter);
        }
        b.slice(parameter, 0, cut.clone())
    };
    Ok(Scaled {
        x,
        scale: part_of(matrix.scale)?,
        zero: matrix.zero.map(part_of).transpose()?,
    })
}

fn attend_with_past(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    mut heads: Heads,
    extras: Extras,
) -> Result<Values> {
    for name in ["do_rotary", "past_present_share_buffer"] {
        if node.flag(name)? {
            return Err(node.refuse(format!("attribute `{name}` must be 0")));
        }
    }
    // It means nothing without a rotation.
    node.setting("rotary_embedding_dim");

    let mut past_length = Dim::ZERO;
    let mut present = None;
    if node.wants(1) || extras.past.is_some() {
        let mut both = stacked(b, heads.keys, heads.values)?;
        if let Some(past) = extras.past {
            [_, _, _, past_length, _] = node.lowered(b.axes_of(past))?;
            both = b.concat(&[past, both], TOKENS + 1)?;
        }
        heads.keys = layer_of(b, both, 0, 0)?;
        heads.values = layer_of(b, both, 0, 1)?;
        present = Some(both);
    }
    let result = attend(b, node, heads, past_length, extras.mask, extras.bias)?;
    Ok([result].into_iter().chain(present).collect())
}

/// The columns of the queries, the keys and the values. Each gets a product of its own, so that it can be freed or cut
/// up by itself.
fn widths(b: &Builder, node: &NodeReader<'_, '_>) -> Result<Shape> {
    let [_, columns] = node.lowered(b.axes_of(node.operand(1)?))?;
    match node.get::<&[i64]>("qkv_hidden_sizes")? {
        None | Some([]) => Ok(Shape::from_elem(columns.floor_div(3), 3)),
        Some(&[queries, keys, values]) => Ok(shape![queries, keys, values]),
        Some(_) => Err(node.refuse("qkv_hidden_sizes must have three entries")),
    }
}

fn biased_heads(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    mut parts: Values,
    widths: &[Dim],
) -> Result<Heads> {
    let count = node.required("num_heads")?;
    if let Some(bias) = node.optional(2) {
        for (part, bias) in parts.iter_mut().zip(b.split(bias, 0, widths)?) {
            *part = b.add(*part, bias)?;
        }
    }
    Ok(Heads {
        queries: node.lowered(b.split_heads(parts[0], count))?,
        keys: node.lowered(b.split_heads(parts[1], count))?,
        values: node.lowered(b.split_heads(parts[2], count))?,
    })
}

/// The first three operands. One of five axes, `[batch, tokens, heads, parts, elements]`, holds the later ones too.
fn given_heads(b: &mut Builder, node: &NodeReader<'_, '_>, count: i64) -> Result<Heads> {
    let mut found = Vec::new();
    while found.len() < 3 {
        let x = node.float_operand(b, found.len())?;
        match b.value(x).rank() {
            4 if !found.is_empty() => found.push(x),
            5 => {
                let parts = 3 - found.len();
                let what = "the number of packed tensors";
                node.require(b, what, b.value(x).dim(3), Relation::Equal, parts)?;
                for part in 0..parts {
                    let by_token = layer_of(b, x, 3, part)?;
                    found.push(b.transpose(by_token, &[0, 2, 1, 3])?);
                }
            }
            _ => found.push(node.lowered(b.split_heads(x, count))?),
        }
    }
    Ok(Heads {
        queries: found[0],
        keys: found[1],
        values: found[2],
    })
}

/// Adds its part of `bias` to each of the three. Keys and values that come by head have had theirs.
fn add_bias(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    heads: &mut Heads,
    bias: ValueId,
) -> Result<()> {
    let are_projected = node
        .optional(1)
        .is_some_and(|keys| b.value(keys).rank() == 4);
    let parts = [&mut heads.queries, &mut heads.keys, &mut heads.values];
    let widths = parts
        .each_ref()
        .map(|part| b.value(**part).dim(1) * b.value(**part).dim(3));
    let biases = b.split(bias, 0, &widths)?;
    let count = if are_projected { 1 } else { parts.len() };
    for (part, bias) in parts.into_iter().zip(biases).take(count) {
        let [_, heads, _, elements] = node.lowered(b.axes_of(*part))?;
        let by_token = b.transpose(*part, &[0, 2, 1, 3])?;
        let sum = chain!(b, by_token; Add b.reshape(bias, [heads, elements])?);
        *part = b.transpose(sum, &[0, 2, 1, 3])?;
    }
    Ok(())
}

/// The result, with its heads joined. The first `past` keys come before the first query.
fn attend(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    heads: Heads,
    past: Dim,
    mask: Option<ValueId>,
    bias: Option<ValueId>,
) -> Result<ValueId> {
    let mut scoring = Scoring {
        scale: node.get("scale")?.filter(|&scale| scale != 0.0),
        penalty: Some(node.or("mask_filter_value", -10000.0)?),
        bias,
        ..Scoring::default()
    };
    if let Some(mask) = mask {
        scoring.keep = Some(kept_keys(b, node, heads.keys, mask)?);
    }
    if node.flag("unidirectional")? {
        scoring.ends = Some(causal_ends(b, heads, past)?);
    }
    let result = node.lowered(b.attention(heads, &scoring))?.result;
    node.lowered(b.join_heads(result))
}

/// The key after each query's own. The last query meets all keys, also where there are more keys than tokens.
fn causal_ends(b: &mut Builder, heads: Heads, past: Dim) -> Result<ValueId> {
    let tokens = b.value(heads.queries).dim(TOKENS);
    let length = b.value(heads.keys).dim(TOKENS);
    let last = &past + &tokens;
    let first = b.scalar_of(past + 1, DType::I32)?;
    let ends = b.positions_from(first, &tokens)?;
    if length == last {
        return Ok(ends);
    }
    let is_last = chain!(b, ends; Equal last);
    let all = b.scalar_of(length, DType::I32)?;
    Ok(b.select(is_last, all, ends)?)
}

/// Bools that broadcast to the scores, from a mask with an integer for each key or a vector of their ends.
fn kept_keys(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    keys: ValueId,
    mask: ValueId,
) -> Result<ValueId> {
    let shape = match &b.value(mask).shape()[..] {
        [_] => return within_ends(b, node, keys, mask),
        [batch, length] => shape![batch, 1, 1, length],
        [batch, tokens, length] => shape![batch, 1, tokens, length],
        _ => return Err(node.refuse("a mask has one to three axes")),
    };
    let marks = b.reshape(mask, shape)?;
    let zero = b.zero(b.value(marks).dtype())?;
    Ok(chain!(b, zero; Less marks))
}

/// `bounds` has the end of each item's keys. If it is just twice as long as the batch, their starts follow.
fn within_ends(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    keys: ValueId,
    bounds: ValueId,
) -> Result<ValueId> {
    let [batch, _, length, _] = node.lowered(b.axes_of(keys))?;
    let count = b.value(bounds).dim(0);
    let has_starts = count == &batch * 2;
    if !has_starts && count != &batch * 3 + 2 {
        node.require(b, "the length of the mask", &count, Relation::Equal, &batch)?;
    }
    let numbers = b.apply(Iota { length }, &[])?;
    let numbers = b.cast(numbers, b.value(bounds).dtype())?;

    let parts = b.split(bounds, 0, &[batch.clone(), count - batch])?;
    let mut keep = chain!(b, numbers; Less for_each_item(b, parts[0])?);
    if has_starts {
        keep = chain!(b, for_each_item(b, parts[1])?; LessOrEqual numbers, And keep);
    }
    Ok(keep)
}

/// The two along a new first axis.
fn stacked(b: &mut Builder, first: ValueId, second: ValueId) -> Result<ValueId> {
    let mut layers = [first, second];
    for layer in &mut layers {
        let mut shape = b.value(*layer).shape();
        shape.insert(0, Dim::ONE);
        *layer = b.reshape(*layer, shape)?;
    }
    Ok(b.concat(&layers, 0)?)
}

/// One position of an axis, without that axis.
fn layer_of(b: &mut Builder, x: ValueId, axis: usize, index: usize) -> Result<ValueId> {
    let layer = b.slice(x, axis, Cut::range(index, index + 1))?;
    let mut shape = b.value(x).shape();
    shape.remove(axis);
    Ok(b.reshape(layer, shape)?)
}
