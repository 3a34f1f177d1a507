//! Kernels that move elements to other positions.

use tenure_graph::ops::Resample;
use tenure_graph::{AxisOrder, Binary, Dim, Layout};

use super::elementwise;
use crate::shader::view::{count, memory_order, only_along};
use crate::shader::{Axis, Code, Shader, Tensor, View, scalar};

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
    let (data, result) = (shader.operand(0).bits(), shader.result().bits().flat());
    let (outer, rest) = data.axes.split_at(first);
    let (named, inner) = rest.split_at(depth);
    define_picks(&mut shader, indices, named);
    shader.input("data", &data.view([outer.into(), inner.into()]));
    shader.length("inner_count", &count(inner));
    shader.output(&result);
    shader.for_each(include_str!("../wgsl/gather.wgsl"), &result.length(0))
}

/// Defines `picked`, which checks the coordinates of one pick against `axes` and says how far in they lie.
fn define_picks(shader: &mut Shader<'_>, indices: &View, axes: &[Axis]) {
    shader.input("indices", indices);
    shader.length("pick_count", &indices.length(1));
    let mut position = "0".to_owned();
    for (at, axis) in axes.iter().enumerate() {
        let (length, stride) = (shader.dim(&axis.length), shader.dim(&axis.stride));
        position += &format!(" + checked(indices(outer, pick, {at}), {length}) * {stride}");
    }
    shader.define("picked(outer: i32, pick: i32) -> i32", &position);
}

pub fn scatter(mut shader: Shader<'_>, combine: Option<Binary>) -> Code {
    let (indices, depth) = coordinates(&shader, 0);
    let tensors = [shader.operand(0), shader.operand(2), shader.result()];
    let [data, updates, result] = tensors.map(|tensor| {
        if combine.is_some() {
            tensor
        } else {
            tensor.bits()
        }
    });
    let shape = shader.node().result(0).shape();
    let numbering = Layout::dense(&shape[..depth], AxisOrder::RowMajor).strides;
    let named: Vec<_> = shape
        .iter()
        .zip(numbering)
        .map(|(length, stride)| Axis::new(length, stride))
        .collect();
    define_picks(&mut shader, &indices, &named);

    let result = result.cut(&[depth]);
    shader.input("data", &data.cut(&[depth]));
    shader.input(
        "updates",
        &updates.cut(&[shader.node().operand(1).rank() - 1]),
    );
    shader.input("current", &result);
    shader.output(&result);
    shader.element(result.dtype);
    let combined = combine.map_or("b".into(), |function| {
        scalar::binary(function, result.dtype, "a", "b")
    });
    shader.define("combine(a: Element, b: Element) -> Element", &combined);

    let (slices, inner) = (result.length(0), result.length(1));
    let owners = slices.minimum(MAX_OWNERS);
    shader.length("slice_count", &slices);
    shader.length("inner_count", &inner);
    shader.length("owner_count", &owners);
    shader.loops(&(slices.ceil_div(MAX_OWNERS) + indices.length(1)));
    shader.for_each(include_str!("../wgsl/scatter.wgsl"), &(owners * inner))
}

pub fn concat(mut shader: Shader<'_>, axis: usize) -> Code {
    let (node, order) = (shader.node(), memory_order(shader.node().result(0)));
    let at = order.iter().take_while(|&&other| other != axis).count();
    let (mut body, mut start) = (String::new(), Dim::ZERO);
    for index in 0..node.operands().len() {
        let part = shader
            .operand(index)
            .bits()
            .permuted(&order)
            .cut(&[at, at + 1]);
        shader.input(&format!("part{index}"), &part);
        let end = &start + part.length(1);
        let (first, past) = (shader.dim(&start), shader.dim(&end));
        body +=
            &format!("if along < {past} {{ return part{index}(outer, along - {first}, inner); }} ");
        start = end;
    }
    shader.function(
        "element(outer: i32, along: i32, inner: i32) -> Wide",
        &(body + "return Wide();"),
    );
    let result = shader.result().bits().permuted(&order);
    shader.length("axis_length", &start);
    shader.length("inner_count", &count(&result.axes[at + 1..]));
    shader.output(&result.flat());
    shader.for_each(include_str!("../wgsl/concat.wgsl"), &count(&result.axes))
}

/// Copies the second operand to the part of the result that the state does not cover.
pub fn append(shader: Shader<'_>, axis: usize) -> Code {
    let (added, mut tail) = (shader.operand(1).bits(), shader.result().bits());
    tail.offset = &tail.offset + shader.node().operand(0).dim(axis) * &tail.axes[axis].stride;
    tail.axes[axis].length = added.axes[axis].length.clone();
    elementwise::transfer(shader, &added.flat(), &tail.flat())
}

pub fn resample(mut shader: Shader<'_>, op: &Resample) -> Code {
    let (node, order) = (shader.node(), memory_order(shader.node().result(0)));
    let typed = |tensor: Tensor| if op.weighted { tensor } else { tensor.bits() };
    let (source, result) = (
        typed(shader.operand(0)),
        typed(shader.result()).permuted(&order),
    );
    let taps: Vec<_> = (0..op.axes.len())
        .map(|nth| Axis::new(node.operand(op.positions(nth)).dim(1), 0))
        .collect();

    // The index moves through the source only along the axes that have no table.
    let mut untabled = source.clone();
    let (mut moved, mut inside, mut weight) = ("0".to_owned(), "true".to_owned(), "1.0".to_owned());
    for (nth, &axis) in op.axes.iter().enumerate() {
        let at = order.iter().take_while(|&&other| other != axis).count();
        for (operand, name) in
            (op.positions(nth)..op.positions(nth + 1)).zip(["positions", "weights"])
        {
            let table = shader.operand(operand);
            let rows = only_along(&result.axes, at, &table.axes[0].stride);
            shader.input(
                &format!("{name}{nth}"),
                &table.view([rows, only_along(&taps, nth, &table.axes[1].stride)]),
            );
        }
        let (length, stride) = (
            shader.dim(&source.axes[axis].length),
            shader.dim(&source.axes[axis].stride),
        );
        moved += &format!(" + clamped(positions{nth}(index, tap), {length}) * {stride}");
        inside += &format!(" & is_listed(positions{nth}(index, tap), {length})");
        weight += &format!(" * weights{nth}(index, tap)");
        untabled.axes[axis] = Axis::new(&result.axes[at].length, 0);
    }
    shader.input("x", &untabled.permuted(&order).cut(&[order.len()]));
    shader.define("moved(index: i32, tap: i32) -> i32", &moved);
    shader.define(
        "is_inside(index: i32, tap: i32) -> bool",
        if op.fill { &inside } else { "true" },
    );
    let total = if op.weighted {
        format!("with_tap(total, value, {weight})")
    } else {
        "value".into()
    };
    shader.define(
        "accumulate(total: Element, value: Element, index: i32, tap: i32) -> Element",
        &total,
    );
    if op.fill {
        shader.input("fill", &typed(shader.operand(1)).flat());
    } else {
        shader.define("fill(index: i32) -> Element", "Element()");
    }
    shader.element(result.dtype);
    shader.length("tap_count", &count(&taps));
    shader.loops(&count(&taps));
    shader.output(&result.flat());
    shader.for_each(include_str!("../wgsl/resample.wgsl"), &count(&result.axes))
}
