//! Fused attention.

use tenure_graph::ops::Attention;
use tenure_graph::{Binary, Dim};

use super::tiling::{BUSY_THREADS, Tuning, covering, power_of_two};
use crate::limits::MAX_SHARED_BYTES;
use crate::refusal::Refusal;
use crate::shader::{Axis, Code, Shader, Tensor, View, scalar};

const WGSL: &str = include_str!("../wgsl/attention.wgsl");

/// A thread keeps a query and a sum of values in registers, so both must be short.
const MAX_WIDTH: i64 = 256;

const MAX_THREADS: i64 = 64;

/// Fewer keys than this are not worth a thread.
const KEYS_PER_SLICE: i64 = 8;

pub fn attention(mut shader: Shader<'_>, op: &Attention, tuning: Tuning) -> Result<Code, Refusal> {
    let shape = shader.node().result(0).shape();
    let leading = &shape[..shape.len() - 2];
    let queries = by_head(shader.operand(0).stacked(leading));
    let keys = for_each_head(shader.operand(1), leading, op);
    let values = for_each_head(shader.operand(2), leading, op);
    let key_quads = quads(queries.length(2))?;
    let value_quads = quads(values.length(2))?;
    let heads = queries.length(0);
    let query_count = queries.length(1);
    let key_count = keys.length(1);

    shader.input_quads("queries", &queries);
    shader.input_quads("keys", &keys);
    shader.input_quads("values", &values);
    shader.output_quads(&by_head(shader.result()));
    let scores = [leading, &[query_count.clone(), key_count.clone()]].concat();
    define_adjustments(&mut shader, op, &scores);

    // Each thread shares its sum of values, and two floats of its running softmax.
    let most_threads = power_of_two(MAX_SHARED_BYTES / (16 * value_quads + 8), MAX_THREADS);
    // With few queries, several threads divide the keys of each.
    let slices = match tuning {
        Tuning::Software => 1,
        Tuning::Hardware => {
            let all_queries = heads
                .upper_bound()
                .saturating_mul(query_count.upper_bound());
            let useful = power_of_two(key_count.upper_bound() / KEYS_PER_SLICE, most_threads);
            covering(BUSY_THREADS / all_queries.max(1), useful)
        }
    };
    let tile_queries = covering(query_count.upper_bound(), most_threads / slices);
    let tiles = query_count.ceil_div(tile_queries);

    shader.constant("KEY_QUADS", key_quads);
    shader.constant("VALUE_QUADS", value_quads);
    shader.constant("SLICES", slices);
    shader.length("query_count", &query_count);
    shader.length("query_tiles", &tiles);
    shader.length("key_count", &key_count);
    let rescans = if op.nan_as_zero || op.masked_as_zero {
        Dim::from(value_quads).ceil_div(slices)
    } else {
        Dim::ZERO
    };
    shader.loops(&(key_count.ceil_div(slices) + key_count * rescans));
    Ok(shader.in_groups(WGSL, tile_queries * slices, heads * tiles))
}

/// Defines what is done to the scores, which have the shape `scores`, and to their softmax.
fn define_adjustments(shader: &mut Shader<'_>, op: &Attention, scores: &[Dim]) {
    let at = op.operands();
    let scale = at.scale.map(|index| shader.operand(index).flat());
    shader.optional_input("scale", scale.as_ref(), 1, Binary::Mul);
    let bias = at
        .bias
        .map(|index| by_head(shader.operand(index).broadcast(scores)));
    shader.optional_input("bias", bias.as_ref(), 3, Binary::Add);

    if let Some(index) = at.keep {
        shader.input("keep", &by_head(shader.operand(index).broadcast(scores)));
    }
    let masked = match op.fill.map(scalar::float) {
        Some(fill) if op.adds_fill => {
            format!("score + select({fill}, 0.0, keep(head, row, key).x != 0u)")
        }
        Some(fill) => format!("select({fill}, score, keep(head, row, key).x != 0u)"),
        None => "score".into(),
    };
    shader.define(
        "masked(score: f32, head: i32, row: i32, key: i32) -> f32",
        &masked,
    );
    shader.flag("MASKED_AS_ZERO", op.masked_as_zero);
    shader.flag("NAN_AS_ZERO", op.nan_as_zero);

    let rows = [&scores[..scores.len() - 1], &[Dim::ONE]].concat();
    for (name, index, default) in [("starts", at.starts, "0"), ("ends", at.ends, "key_count()")] {
        let mut key = default.to_owned();
        if let Some(index) = index {
            shader.input(name, &by_head(shader.operand(index).broadcast(&rows)));
            key = format!("clamp(bitcast<i32>({name}(head, row, 0).x), 0, key_count())");
        }
        shader.define(&format!("span_{name}(head: i32, row: i32) -> i32"), &key);
    }
}

/// The keys or the values as `[head, row, column]`, with a head for each of the result's `leading` positions.
fn for_each_head(mut tensor: Tensor, leading: &[Dim], op: &Attention) -> View {
    let mut leading = leading.to_vec();
    if let Some(group) = op.group {
        // A new axis that broadcasts gives the heads of a group the same matrix.
        tensor.axes.insert(tensor.axes.len() - 2, Axis::new(1, 0));
        let heads = leading.len() - 1;
        leading[heads] = leading[heads].floor_div(group);
        leading.push(group.into());
    }
    by_head(tensor.stacked(&leading))
}

/// A stack of matrices as `[head, row, column]`.
fn by_head(tensor: Tensor) -> View {
    let rank = tensor.axes.len();
    tensor.cut(&[rank - 2, rank - 1])
}

/// How many groups of four elements a head of this width takes.
fn quads(width: Dim) -> Result<i64, Refusal> {
    match width.as_const() {
        Some(fixed @ 1..=MAX_WIDTH) => Ok((fixed + 3) / 4),
        _ => Err(Refusal::HeadWidth {
            width,
            limit: MAX_WIDTH,
        }),
    }
}
