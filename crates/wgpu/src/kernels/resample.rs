//! Padding and resizing, which read through a table of positions for each axis that they change.

use tenure_graph::ops::Resample;

use crate::shader::view::{count, memory_order, only_along, position_in};
use crate::shader::{Axis, Code, Shader, Tensor};

const WGSL: &str = include_str!("../wgsl/resample.wgsl");

pub fn resample(mut shader: Shader<'_>, op: &Resample) -> Code {
    let node = shader.node();
    let order = memory_order(node.result(0));
    let source = as_computed(shader.operand(0), op);
    let result = as_computed(shader.result(), op).permuted(&order);
    let mut taps = Vec::new();
    for nth in 0..op.axes.len() {
        taps.push(Axis::new(node.operand(op.positions(nth)).dim(1), 0));
    }

    // The index moves through the source only along the axes that have no table.
    let mut untabled = source.clone();
    let mut moved = "0".to_owned();
    let mut inside = "true".to_owned();
    let mut weight = "1.0".to_owned();
    for (nth, &axis) in op.axes.iter().enumerate() {
        let at = position_in(&order, axis);
        let tables = op.positions(nth)..op.positions(nth + 1);
        for (operand, name) in tables.zip(["positions", "weights"]) {
            let table = shader.operand(operand);
            let rows = only_along(&result.axes, at, &table.axes[0].stride);
            let columns = only_along(&taps, nth, &table.axes[1].stride);
            shader.input(&format!("{name}{nth}"), &table.view([rows, columns]));
        }

        let length = shader.dim(&source.axes[axis].length);
        let stride = shader.dim(&source.axes[axis].stride);
        moved += &format!(" + clamped(positions{nth}(index, tap), {length}) * {stride}");
        inside += &format!(" & is_listed(positions{nth}(index, tap), {length})");
        weight += &format!(" * weights{nth}(index, tap)");
        untabled.axes[axis] = Axis::new(&result.axes[at].length, 0);
    }
    shader.input("x", &untabled.permuted(&order).cut(&[order.len()]));
    shader.define("moved(index: i32, tap: i32) -> i32", &moved);

    let total = if op.weighted {
        format!("with_tap(total, value, {weight})")
    } else {
        "value".into()
    };
    shader.define(
        "accumulate(total: Element, value: Element, index: i32, tap: i32) -> Element",
        &total,
    );

    let is_inside = "is_inside(index: i32, tap: i32) -> bool";
    if op.fill {
        shader.define(is_inside, &inside);
        shader.input("fill", &as_computed(shader.operand(1), op).flat());
    } else {
        shader.define(is_inside, "true");
        shader.define("fill(index: i32) -> Element", "Element()");
    }

    shader.element(result.dtype);
    shader.length("tap_count", &count(&taps));
    shader.loops(&count(&taps));
    shader.output(&result.flat());
    shader.by_index(WGSL, &count(&result.axes))
}

/// Without weights, elements are only moved, and so keep their bits.
fn as_computed(tensor: Tensor, op: &Resample) -> Tensor {
    if op.weighted { tensor } else { tensor.bits() }
}
