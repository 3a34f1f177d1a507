//! Fused attention.

use tenure_graph::ops::Attention;
use tenure_graph::{Binary, Dim, Shape};

use super::tiling::{BUSY_THREADS, Tuning, covering, power_of_two};
use super::{Generated, optional_input};
use crate::shader::{MAX_SHARED_BYTES, Shader, scalar};

/// A thread keeps a query and a sum of values in registers, so both must be short.
const MAX_WIDTH: i64 = 256;

const MAX_THREADS: i64 = 64;

pub fn attention(mut shader: Shader<'_>, op: &Attention, tuning: Tuning) -> Generated {
    let (node, shape) = (shader.node(), shader.node().result(0).shape());
    let leading = shape.len() - 2;
    let stacked = |shader: &Shader<'_>, index: usize, matrix: &[Dim]| {
        let shape: Shape = shape[..leading].iter().chain(matrix).cloned().collect();
        shader
            .operand(index)
            .broadcast(&shape)
            .cut(&[leading, leading + 1])
    };
    let [queries, keys, values] = [0, 1, 2].map(|index| {
        let own = node.operand(index).shape();
        stacked(&shader, index, &own[own.len() - 2..])
    });
    let (key_quads, value_quads) = (quads(&queries.length(2))?, quads(&values.length(2))?);
    let (heads, rows, length) = (queries.length(0), queries.length(1), keys.length(1));
    for (name, view) in [("queries", &queries), ("keys", &keys), ("values", &values)] {
        shader.input_quads(name, view);
    }
    shader.output_quads(&shader.result().cut(&[leading, leading + 1]));

    let (at, scores) = (op.operands(), [rows.clone(), length.clone()]);
    let scale = at.scale.map(|index| shader.operand(index).flat());
    let [keep, bias] =
        [at.keep, at.bias].map(|index| index.map(|index| stacked(&shader, index, &scores)));
    optional_input(&mut shader, "scale", scale.as_ref(), 1, Binary::Mul);
    optional_input(&mut shader, "bias", bias.as_ref(), 3, Binary::Add);
    keep.iter().for_each(|keep| shader.input("keep", keep));
    let mask = |fill| {
        format!(
            "select({}, score, keep(head, row, key).x != 0u)",
            scalar::float(fill)
        )
    };
    shader.define(
        "masked(score: f32, head: i32, row: i32, key: i32) -> f32",
        &op.fill.map_or("score".into(), mask),
    );
    shader.flag("NAN_AS_ZERO", op.nan_as_zero);

    let room = power_of_two(MAX_SHARED_BYTES / (16 * value_quads + 8), MAX_THREADS);
    let slices = match tuning {
        Tuning::Software => 1,
        Tuning::Hardware => {
            let queries = heads.upper_bound().saturating_mul(rows.upper_bound());
            covering(
                BUSY_THREADS / queries.max(1),
                power_of_two(length.upper_bound() / 8, room),
            )
        }
    };
    let together = covering(rows.upper_bound(), room / slices);
    for (name, value) in [
        ("KEY_QUADS", key_quads),
        ("VALUE_QUADS", value_quads),
        ("SLICES", slices),
    ] {
        shader.constant(name, value);
    }
    let tiles = rows.ceil_div(together);
    shader.length("query_count", &rows);
    shader.length("query_tiles", &tiles);
    shader.length("key_count", &length);
    let rescans = if op.nan_as_zero {
        Dim::from(value_quads).ceil_div(slices)
    } else {
        Dim::ZERO
    };
    shader.loops(&(length.ceil_div(slices) + length * rescans));
    Ok(shader.in_groups(
        include_str!("../wgsl/attention.wgsl"),
        together * slices,
        heads * tiles,
    ))
}

fn quads(width: &Dim) -> Result<i64, String> {
    let fixed = width
        .as_const()
        .filter(|width| (1..=MAX_WIDTH).contains(width));
    fixed.map(|width| (width + 3) / 4).ok_or(format!(
        "a head must have a fixed width from 1 to {MAX_WIDTH}, not {width}"
    ))
}
