//! ONNX's `Attention`, and what all kinds of attention read alike.

use smallvec::smallvec;
use tenure_graph::lowering::{Heads, Scoring, Stage};
use tenure_graph::{Binary, Builder, DType, Dim, Relation, ValueId, Values, chain};

use crate::Result;
use crate::reader::NodeReader;

/// The axis of the tokens in `[batch, heads, tokens, elements]`.
pub(super) const TOKENS: usize = 2;

/// Positions are `i32`, so a longer window hides nothing.
const LONGEST_WINDOW: i64 = 1 << 30;

pub(in crate::ops) fn attention(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<Values> {
    let has_joined_heads = b.value(node.operand(0)?).rank() == 3;
    let mut heads = Heads {
        queries: by_head(b, node, 0, "q_num_heads")?,
        keys: by_head(b, node, 1, "kv_num_heads")?,
        values: by_head(b, node, 2, "kv_num_heads")?,
    };
    let past = join_past(b, node, &mut heads, 4)?;
    let lengths = node.optional(6);
    node.ensure(
        lengths.is_none() || node.optional(4).is_none(),
        "nonpad_kv_seqlen cannot go with a past",
    )?;

    let mut scoring = Scoring {
        scale: node.get("scale")?,
        cap: cap(node)?,
        is_precise: node.dtype("softmax_precision")? == Some(DType::F64),
        shown: shown(node)?,
        ..Scoring::default()
    };
    if let Some(mask) = node.optional(3) {
        let mask = for_all_keys(b, node, mask, &b.value(heads.keys).dim(TOKENS))?;
        if b.value(mask).dtype() == DType::Bool {
            scoring.keep = Some(mask);
        } else {
            scoring.bias = Some(mask);
        }
    }

    let tokens = b.value(heads.queries).dim(TOKENS);
    let firsts = match lengths {
        Some(lengths) => chain!(b, lengths; Sub tokens.clone()),
        None => b.scalar_of(past, DType::I32)?,
    };
    let after = window(node, "right_window_size")?;
    let reach = Reach {
        before: window(node, "left_window_size")?,
        after: if node.flag("is_causal")? {
            Some(0)
        } else {
            after
        },
        lengths,
    };
    let positions = b.positions_from(firsts, &tokens)?;
    reach.limit(b, positions, &mut scoring)?;

    let attended = node.lowered(b.attention(heads, &scoring))?;
    let mut result = attended.result;
    if has_joined_heads {
        result = node.lowered(b.join_heads(result))?;
    }
    let mut results: Values = smallvec![result, heads.keys, heads.values];
    results.extend(attended.scores);
    Ok(results)
}

/// Which keys the query at a position meets.
#[derive(Default)]
pub(super) struct Reach {
    /// The most before its own position, and after it.
    pub before: Option<i64>,
    pub after: Option<i64>,
    /// How many keys each item of the batch has.
    pub lengths: Option<ValueId>,
}

impl Reach {
    /// Sets the spans of the queries at `positions`.
    pub fn limit(&self, b: &mut Builder, positions: ValueId, scoring: &mut Scoring) -> Result<()> {
        if let Some(before) = self.before {
            scoring.starts = Some(chain!(b, positions; Sub before.min(LONGEST_WINDOW) as f64));
        }
        if let Some(after) = self.after {
            scoring.ends = Some(chain!(b, positions; Add (after.min(LONGEST_WINDOW) + 1) as f64));
        }
        if let Some(lengths) = self.lengths {
            let lengths = for_each_item(b, lengths)?;
            let lengths = b.cast(lengths, DType::I32)?;
            scoring.ends = Some(match scoring.ends {
                Some(ends) => b.binary(Binary::Min, ends, lengths)?,
                None => lengths,
            });
        }
        Ok(())
    }
}

/// A number for each item of the batch, as a tensor that broadcasts to the scores.
pub(super) fn for_each_item(b: &mut Builder, numbers: ValueId) -> Result<ValueId> {
    let batch = b.value(numbers).elements();
    Ok(b.reshape(numbers, [batch, Dim::ONE, Dim::ONE, Dim::ONE])?)
}

/// Puts the past keys and values, which are the operands from `at` on, before the new ones. Returns their length.
pub(super) fn join_past(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    heads: &mut Heads,
    at: usize,
) -> Result<Dim> {
    if node.optional(at).is_none() && node.optional(at + 1).is_none() {
        return Ok(Dim::ZERO);
    }
    let past_keys = node.operand(at)?;
    let [_, _, length, _] = node.lowered(b.axes_of(past_keys))?;
    heads.keys = b.concat(&[past_keys, heads.keys], TOKENS)?;
    heads.values = b.concat(&[node.operand(at + 1)?, heads.values], TOKENS)?;
    Ok(length)
}

pub(super) fn cap(node: &NodeReader<'_, '_>) -> Result<Option<f32>> {
    Ok(node.get("softcap")?.filter(|&cap| cap > 0.0))
}

/// The length of a window, where -1 stands for none.
pub(super) fn window(node: &NodeReader<'_, '_>, name: &str) -> Result<Option<i64>> {
    match node.or(name, -1_i64)? {
        -1 => Ok(None),
        length @ 0.. => Ok(Some(length)),
        length => Err(node.refuse(format!("{name} must be -1 or more, but is {length}"))),
    }
}

/// An operand of three or four axes as `[batch, heads, tokens, elements]`.
fn by_head(b: &mut Builder, node: &NodeReader<'_, '_>, at: usize, count: &str) -> Result<ValueId> {
    let x = node.float_operand(b, at)?;
    if b.value(x).rank() == 3 {
        return node.lowered(b.split_heads(x, node.required(count)?));
    }
    let [_, heads, _, _] = node.lowered(b.axes_of(x))?;
    if let Some(stated) = node.get::<i64>(count)? {
        node.require(b, "the number of heads", heads, Relation::Equal, stated)?;
    }
    Ok(x)
}

fn shown(node: &NodeReader<'_, '_>) -> Result<Option<Stage>> {
    let stage = match node.or("qk_matmul_output_mode", 0_i64)? {
        0 => Stage::Scaled,
        1 => Stage::Capped,
        2 => Stage::Masked,
        3 => Stage::Weights,
        mode => return Err(node.refuse(format!("qk_matmul_output_mode {mode} is not supported"))),
    };
    Ok(node.wants(3).then_some(stage))
}

/// `mask`, padded so that it hides the keys past its end.
fn for_all_keys(
    b: &mut Builder,
    node: &NodeReader<'_, '_>,
    mask: ValueId,
    keys: &Dim,
) -> Result<ValueId> {
    let dtype = b.value(mask).dtype();
    let mut shape = b.value(mask).shape();
    let Some(length) = shape.pop() else {
        return Ok(mask);
    };
    // Before opset 24 a mask can only broadcast.
    if length == *keys || node.opset() < 24 {
        return Ok(mask);
    }
    node.require(b, "the length of the mask", &length, Relation::AtMost, keys)?;
    let axis = shape.len();
    shape.push(keys - length);

    let (mask, hidden) = if dtype == DType::Bool {
        (mask, b.zero(dtype)?)
    } else {
        let dtype = b.value(node.operand(0)?).dtype();
        (b.cast(mask, dtype)?, b.scalar(dtype, f64::NEG_INFINITY)?)
    };
    let padding = b.broadcast(hidden, shape)?;
    Ok(b.concat(&[mask, padding], axis)?)
}
