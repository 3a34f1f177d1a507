//! ONNX Runtime's `GroupQueryAttention`: a decoder's attention, with its rotation and its cache.

use smallvec::smallvec;
use tenure_graph::lowering::{Heads, Scoring};
use tenure_graph::ops::Cut;
use tenure_graph::{Builder, DType, Dim, Relation, ValueId, Values, chain, shape};

use super::attention::{Reach, TOKENS, cap, window};
use super::positions::{Tables, consecutive, pairing};
use crate::Result;
use crate::reader::NodeReader;
use crate::syntax::Length;

// The operands after the queries, keys and values.
const PAST_KEYS: usize = 3;
const PAST_VALUES: usize = 4;
const LAST_POSITIONS: usize = 5;
const TOTAL_LENGTH: usize = 6;
const COSINES: usize = 7;
const POSITION_IDS: usize = 9;
const BIAS: usize = 10;
const SINKS: usize = 11;

pub(in crate::ops) fn group_query_attention(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
) -> Result<Values> {
    refuse_other_caches(node)?;
    let mut heads = new_heads(b, node)?;
    let [batch, _, tokens, _] = node.lowered(b.axes_of(heads.queries))?;

    // A prompt that is padded has more tokens than its length, and starts at zero all the same.
    let lasts = b.reshape(node.operand(LAST_POSITIONS)?, [&batch])?;
    let lengths = chain!(b, lasts; Add 1.0);
    let firsts = chain!(b, lengths; Sub tokens.clone(), Max 0.0);
    let positions = b.positions_from(firsts, &tokens)?;
    let places = b.reshape(positions, [batch, tokens])?;

    let total = total_length(b, node)?;
    let pairing = pairing(node, "rotary_interleaved")?;
    if node.flag("do_rotary")? {
        let ids = given_positions(b, node)?.unwrap_or(places);
        let rotation = Tables::of(node, COSINES)?.rotation(b, ids, pairing)?;
        heads.queries = node.lowered(b.rotate(heads.queries, &rotation))?;
        heads.keys = node.lowered(b.rotate(heads.keys, &rotation))?;
    }
    heads.keys = cached(b, node, PAST_KEYS, &total, places, heads.keys)?;
    heads.values = cached(b, node, PAST_VALUES, &total, places, heads.values)?;

    let mut scoring = Scoring {
        scale: node.get("scale")?.filter(|&scale| scale != 0.0),
        cap: cap(node)?,
        bias: node.optional(BIAS),
        sink: sink(b, node)?,
        ..Scoring::default()
    };
    let reach = Reach {
        // The window counts the token itself.
        before: window(node, "local_window_size")?.map(|length| length - 1),
        after: node.or("causal", true)?.then_some(0),
        lengths: Some(lengths),
    };
    reach.limit(b, positions, &mut scoring)?;

    let mut attended = heads;
    if let Some(bias) = scoring.bias {
        // The bias ends with the longest sequence, and a buffer may go on.
        let [_, _, _, length] = node.lowered(b.axes_of(bias))?;
        attended.keys = b.slice(heads.keys, TOKENS, Cut::range(0, &length))?;
        attended.values = b.slice(heads.values, TOKENS, Cut::range(0, &length))?;
    }
    let result = node.lowered(b.attention(attended, &scoring))?.result;
    let result = node.lowered(b.join_heads(result))?;
    Ok(smallvec![result, heads.keys, heads.values])
}

fn refuse_other_caches(node: &NodeReader<'_, '_>) -> Result<()> {
    for name in ["k_quant_type", "v_quant_type"] {
        node.choice(name, &[("NONE", ())])?;
    }
    for name in ["kv_cache_bit_width", "sliding_window_cache", "qk_output"] {
        if node.or(name, 0_i64)? != 0 {
            return Err(node.refuse(format!("attribute `{name}` must be 0")));
        }
    }
    Ok(())
}

/// The queries, keys and values of the new tokens. Without an operand for the keys, the first holds all three.
fn new_heads(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Heads> {
    let query_heads: i64 = node.required("num_heads")?;
    let key_heads: i64 = node.required("kv_num_heads")?;
    let first = node.float_operand(b, 0)?;
    if let Some(keys) = node.optional(1) {
        return Ok(Heads {
            queries: node.lowered(b.split_heads(first, query_heads))?,
            keys: node.lowered(b.split_heads(keys, key_heads))?,
            values: node.lowered(b.split_heads(node.operand(2)?, key_heads))?,
        });
    }
    let all = query_heads.saturating_add(key_heads.saturating_mul(2));
    let packed = node.lowered(b.split_heads(first, all))?;
    let parts = b.split(packed, 1, &shape![query_heads, key_heads, key_heads])?;
    Ok(Heads {
        queries: parts[0],
        keys: parts[1],
        values: parts[2],
    })
}

/// The positions by which to rotate, if the node is given them. A first prompt counts on from the very first.
fn given_positions(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Option<ValueId>> {
    let Some(ids) = node.optional(POSITION_IDS) else {
        return Ok(None);
    };
    let [_, tokens] = node.lowered(b.axes_of(ids))?;
    let all = b.reshape(ids, [b.value(ids).elements()])?;
    let first = b.slice(all, 0, Cut::range(0, 1))?;
    let counted = consecutive(b, first, &tokens)?;
    let total = b.reshape(node.operand(TOTAL_LENGTH)?, [1])?;
    let is_first_prompt = chain!(b, total; Equal tokens);
    Ok(Some(b.select(is_first_prompt, counted, ids)?))
}

/// The length of the longest sequence, to which a shorter cache grows.
///
/// Where only data gives it, the file's shape for the new cache can still show that no plan has to wait for it.
fn total_length(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Dim> {
    let operand = node.operand(TOTAL_LENGTH)?;
    if b.value(operand).contents().is_some() {
        return node.number(b, operand);
    }
    let mut held = Dim::ZERO;
    if let Some(past) = node.optional(PAST_KEYS) {
        [_, _, held, _] = node.lowered(b.axes_of(past))?;
    }
    let names_past = |name| held.as_symbol().is_some_and(|it| it.answers_to(name));
    match node.stated_length(1, TOKENS) {
        Some(Length::Fixed(length)) => Ok(length.into()),
        Some(Length::Named(name)) if names_past(name) => Ok(held),
        _ => {
            let total = node.number(b, operand)?;
            let most = held + b.value(node.operand(0)?).dim(1);
            node.require(b, "the total length", &total, Relation::AtMost, &most)?;
            Ok(total.minimum(most))
        }
    }
}

/// The cache that is operand `at`, with the `new` rows at their `places`.
fn cached(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    at: usize,
    total: &Dim,
    places: ValueId,
    new: ValueId,
) -> Result<ValueId> {
    let past = match node.optional(at) {
        Some(past) => past,
        None => b.slice(new, TOKENS, Cut::range(0, 0))?,
    };
    node.lowered(b.extend_cache(past, TOKENS, total, places, new))
}

fn sink(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Option<ValueId>> {
    let is_smooth = node.or("smooth_softmax", 0_i64)? == 1;
    if let Some(sinks) = node.optional(SINKS) {
        let heads = b.value(sinks).elements();
        return Ok(Some(b.reshape(sinks, shape![heads, 1, 1])?));
    }
    if is_smooth {
        return Ok(Some(b.zero(DType::F32)?));
    }
    Ok(None)
}
