//! A transposed convolution as a stack of products, one for each group and each phase of the strides.
//!
//! `library/spreads.wgsl` says what a phase is.

use tenure_graph::ops::{ConvTranspose, Epilogue, Spread};
use tenure_graph::{Dim, Node};

use super::conv::{grouped, method};
use super::product::Product;
use super::tiling::Tuning;
use crate::refusal::Refusal;
use crate::shader::view::{count, only_along};
use crate::shader::{Axis, Code, Shader};

/// What the indices of the product count through. The axes have no strides.
struct Indices {
    /// The phases along each spatial axis, and then the groups.
    batch: Vec<Axis>,
    /// The images, and then the elements of a phase along each spatial axis.
    rows: Vec<Axis>,
    /// The most taps of a phase along each spatial axis.
    turns: Vec<Axis>,
}

impl Indices {
    fn new(node: Node<'_>, op: &ConvTranspose) -> Self {
        let mut batch = Vec::new();
        let mut rows = vec![Axis::new(node.operand(0).dim(0), 0)];
        let mut turns = Vec::new();
        for spread in &op.spreads {
            batch.push(Axis::new(spread.stride, 0));
            rows.push(Axis::new(spread.length.ceil_div(spread.stride), 0));
            turns.push(Axis::new(
                Dim::from(spread.size).ceil_div(period(spread)),
                0,
            ));
        }
        batch.push(Axis::new(op.groups, 0));
        Self { batch, rows, turns }
    }

    /// An axis of channels as the batch, and the channels of one group. Every phase has the same groups.
    fn batched(&self, channels: &Axis, op: &ConvTranspose) -> [Vec<Axis>; 2] {
        let phases = &self.batch[..op.spreads.len()];
        let [groups, within] = grouped(channels, op.groups);
        [[phases, &groups].concat(), within]
    }

    /// Defines the functions that lead from these indices to pixels and taps.
    fn define_lookups(&self, shader: &mut Shader<'_>, op: &ConvTranspose) {
        let mut source = coordinate(shader, "row", &self.rows, 0);
        let mut result = source.clone();
        let mut tap = "0".to_owned();
        for (at, spread) in op.spreads.iter().enumerate() {
            let phase = coordinate(shader, "batch", &self.batch, at);
            let rank = coordinate(shader, "row", &self.rows, at + 1);
            let turn = coordinate(shader, "tap", &self.turns, at);
            let spread = literal(shader, spread, &shader.node().operand(0).dim(at + 2));
            source = format!("spread_source({source}, {spread}, {phase}, {rank}, {turn})");
            result = format!("spread_result({result}, {spread}, {phase}, {rank})");
            tap = format!("spread_tap({tap}, {spread}, {phase}, {turn})");
        }
        shader.define("left_row(batch: i32, row: i32, tap: i32) -> i32", &source);
        shader.define(
            "has_tap(batch: i32, row: i32, tap: i32) -> bool",
            "left_row(batch, row, tap) >= 0",
        );
        shader.define("right_tap(batch: i32, tap: i32) -> i32", &tap);
        shader.define("result_row(batch: i32, row: i32) -> i32", &result);
        shader.flag("PADS_WITH_ZEROS", false);
    }
}

pub fn conv_transpose(
    mut shader: Shader<'_>,
    op: &ConvTranspose,
    tuning: Tuning,
) -> Result<Code, Refusal> {
    if !shader.node().operand(1).dtype().is_float() {
        return Err(Refusal::IntegerFilters);
    }
    let indices = Indices::new(shader.node(), op);
    indices.define_lookups(&mut shader, op);

    let image = shader.operand(0);
    let filters = shader.operand(1);
    let result = shader.result();
    let outputs = Axis::new(&result.axes[1].length, &filters.axes[0].stride);
    let tap_count: Dim = op.spreads.iter().map(|it| Dim::from(it.size)).product();
    let taps = Axis::new(tap_count, &outputs.length * &outputs.stride);
    let depth = filters.axes[1].clone();

    let [image_batch, channels] = indices.batched(&image.axes[1], op);
    let [filter_batch, filter_columns] = indices.batched(&outputs, op);
    let [result_batch, columns] = indices.batched(&result.axes[1], op);
    let mut product = Product {
        left: image.view([image_batch, image.pixels(), vec![], channels]),
        right: filters.view([filter_batch, vec![taps], vec![depth], filter_columns]),
        bias: None,
        residual: None,
        result: result.view([result_batch, result.pixels(), columns]),
        rows: count(&indices.rows),
        taps: count(&indices.turns),
    };
    if op.bias {
        let bias = shader.operand(2);
        product.bias = Some(bias.view(indices.batched(&bias.axes[0], op)));
    }

    let epilogue = Epilogue {
        bias: op.bias,
        ..Epilogue::default()
    };
    let method = method(&product, op.groups, tuning);
    product.generate(shader, &epilogue, method)
}

/// The distance between the taps that reach the same elements: the stride over its common divisor with the dilation.
fn period(spread: &Spread) -> i64 {
    let mut divisor = spread.stride;
    let mut rest = spread.dilation;
    while rest != 0 {
        let remainder = divisor % rest;
        divisor = rest;
        rest = remainder;
    }
    spread.stride / divisor
}

/// An expression for how far along one of `axes` the row-major `index` lies.
fn coordinate(shader: &mut Shader<'_>, index: &str, axes: &[Axis], axis: usize) -> String {
    shader.locate(index, &only_along(axes, axis, &Dim::ONE))
}

/// An expression for the `Spread` of `spreads.wgsl`.
fn literal(shader: &mut Shader<'_>, spread: &Spread, image_length: &Dim) -> String {
    let Spread {
        size,
        stride,
        dilation,
        ..
    } = spread;
    let period = period(spread);
    let before = shader.dim(&spread.before);
    let source = shader.dim(image_length);
    let result = shader.dim(&spread.length);
    format!("Spread({size}, {stride}, {dilation}, {period}, {before}, {source}, {result})")
}
