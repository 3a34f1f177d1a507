//! Kernels that move elements to other positions.

use tenure_graph::{AxisOrder, Binary, Dim, Layout};

use super::elementwise;
use crate::shader::view::{count, memory_order, position_in};
use crate::shader::{Axis, Code, Shader, View, scalar};

/// The most threads that share a column of a scatter. Each of them reads every index.
const MAX_OWNERS: i64 = 64;

pub fn gather(shader: Shader<'_>, axis: usize) -> Code {
    let indices = shader.operand(1);
    let indices = indices.view([vec![], indices.axes.clone(), vec![]]);
    gather_slices(shader, &indices, axis, 1)
}

pub fn gather_nd(shader: Shader<'_>, batch_axes: usize) -> Code {
    let (indices, depth) = coordinates(&shader, batch_axes);
    gather_slices(shader, &indices, batch_axes, depth)
}

/// The second operand as `[batch, pick, coordinate]`, and the number of coordinates.
fn coordinates(shader: &Shader<'_>, batch_axes: usize) -> (View, usize) {
    let indices = shader.operand(1);
    let indices = indices.cut(&[batch_axes, indices.axes.len() - 1]);
    let depth = indices
        .length(2)
        .as_const()
        .expect("the shape rule fixes the length of an index");
    (indices, depth as usize)
}

/// Gathers along the `depth` axes of the data from `first` on.
fn gather_slices(mut shader: Shader<'_>, indices: &View, first: usize, depth: usize) -> Code {
    let data = shader.operand(0).bits();
    let result = shader.result().bits().flat();
    let (outer, rest) = data.axes.split_at(first);
    let (named, inner) = rest.split_at(depth);

    define_picks(&mut shader, indices, named);
    shader.input("data", &data.view([outer.into(), inner.into()]));
    shader.length("inner_count", &count(inner));
    shader.output(&result);
    shader.by_index(include_str!("../wgsl/gather.wgsl"), &result.length(0))
}

/// Defines `picked`, which checks the coordinates of one pick against `axes` and says how far in they lie.
fn define_picks(shader: &mut Shader<'_>, indices: &View, axes: &[Axis]) {
    shader.input("indices", indices);
    shader.length("pick_count", &indices.length(1));
    let mut position = "0".to_owned();
    for (at, axis) in axes.iter().enumerate() {
        let length = shader.dim(&axis.length);
        let stride = shader.dim(&axis.stride);
        position += &format!(" + checked(indices(outer, pick, {at}), {length}) * {stride}");
    }
    shader.define("picked(outer: i32, pick: i32) -> i32", &position);
}

pub fn scatter(mut shader: Shader<'_>, combine: Option<Binary>) -> Code {
    let (indices, depth) = coordinates(&shader, 0);
    let mut data = shader.operand(0);
    let mut updates = shader.operand(2);
    let mut result = shader.result();
    if combine.is_none() {
        data = data.bits();
        updates = updates.bits();
        result = result.bits();
    }

    // A pick gives the row-major number of its slice, by which a thread knows those that it owns.
    let node = shader.node();
    let shape = node.result(0).shape();
    let numbering = Layout::dense(&shape[..depth], AxisOrder::RowMajor).strides;
    let mut named = Vec::new();
    for (length, stride) in shape.iter().zip(numbering) {
        named.push(Axis::new(length, stride));
    }
    define_picks(&mut shader, &indices, &named);

    let result = result.cut(&[depth]);
    shader.input("data", &data.cut(&[depth]));
    shader.input("updates", &updates.cut(&[node.operand(1).rank() - 1]));
    shader.input("current", &result);
    shader.output(&result);
    shader.element(result.dtype);
    let combined = match combine {
        Some(function) => scalar::binary(function, result.dtype, "a", "b"),
        None => "b".into(),
    };
    shader.define("combine(a: Element, b: Element) -> Element", &combined);

    let slices = result.length(0);
    let inner = result.length(1);
    let owners = slices.minimum(MAX_OWNERS);
    shader.length("slice_count", &slices);
    shader.length("inner_count", &inner);
    shader.length("owner_count", &owners);
    shader.loops(&(slices.ceil_div(MAX_OWNERS) + indices.length(1)));
    shader.by_index(include_str!("../wgsl/scatter.wgsl"), &(owners * inner))
}

pub fn concat(mut shader: Shader<'_>, axis: usize) -> Code {
    let node = shader.node();
    let order = memory_order(node.result(0));
    let at = position_in(&order, axis);

    let mut body = String::new();
    let mut start = Dim::ZERO;
    for index in 0..node.operands().len() {
        let part = shader.operand(index).bits().permuted(&order);
        let part = part.cut(&[at, at + 1]);
        shader.input(&format!("part{index}"), &part);

        let end = &start + part.length(1);
        let first = shader.dim(&start);
        let past = shader.dim(&end);
        let element = format!("part{index}(outer, along - {first}, inner)");
        body += &format!("if along < {past} {{ return {element}; }} ");
        start = end;
    }
    body += "return Wide();";
    shader.function("element(outer: i32, along: i32, inner: i32) -> Wide", &body);

    let result = shader.result().bits().permuted(&order);
    shader.length("axis_length", &start);
    shader.length("inner_count", &count(&result.axes[at + 1..]));
    shader.output(&result.flat());
    shader.by_index(include_str!("../wgsl/concat.wgsl"), &count(&result.axes))
}

/// Copies the second operand to the part of the result that the state does not cover.
pub fn append(shader: Shader<'_>, axis: usize) -> Code {
    let added = shader.operand(1).bits();
    let mut tail = shader.result().bits();
    tail.offset = &tail.offset + shader.node().operand(0).dim(axis) * &tail.axes[axis].stride;
    tail.axes[axis].length = added.axes[axis].length.clone();
    elementwise::transfer(shader, &added.flat(), &tail.flat())
}

/// Copies the second operand over the first, which is the result.
pub fn overwrite(shader: Shader<'_>) -> Code {
    let value = shader.operand(1).bits();
    let result = shader.result().bits();
    elementwise::transfer(shader, &value.flat(), &result.flat())
}
