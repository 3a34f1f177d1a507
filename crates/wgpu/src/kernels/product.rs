//! Matrix products and convolutions, which are one kernel on different views.

use tenure_graph::ops::{Conv, Epilogue, MatMul};
use tenure_graph::{Binary, Dim, Node, Op, Packing, Shape, Value};

use super::tiling::{Tiling, Tuning};
use super::windows::Sliding;
use super::{Generated, elementwise, optional_input};
use crate::shader::{Axis, Code, Shader, Tensor, View, scalar};

/// Filters as `[taps..., channel, output]`, so that neighbouring threads read neighbouring weights.
const OUTPUTS_LAST: u64 = 1;

/// The operands of a product, by the indices that the kernels give them.
struct Product {
    /// `[batch, row, tap, k]`.
    left: View,
    /// `[batch, tap, k, column]`.
    right: View,
    /// `[batch, column]`.
    bias: Option<View>,
    /// `[batch, row, column]`, as is the result.
    residual: Option<View>,
    result: View,
}

pub fn packing(node: Node<'_>, operand: usize) -> Option<Packing> {
    let filters = (matches!(node.op(), Op::Conv(_)) && operand == 1).then(|| node.operand(1))?;
    filters.tensor_type().fixed_shape()?;
    let bytes = filters.tensor_type().max_elements()?.checked_mul(filters.dtype().bytes() as u64)?;
    (bytes > 0).then_some(Packing { format: OUTPUTS_LAST, bytes, required: false })
}

fn packed_order(rank: usize) -> Vec<usize> {
    (2..rank).chain([1, 0]).collect()
}

/// Gives the result of a `Pack` the strides that it really has.
fn unpacked(mut filters: Tensor, value: Value<'_>) -> Result<Tensor, String> {
    let Some(packing) = value.packing() else { return Ok(filters) };
    if packing.format != OUTPUTS_LAST || value.rank() < 3 {
        return Err(format!("`{}` is packed for another back end", value.name()));
    }
    let mut step = Dim::ONE;
    for axis in packed_order(value.rank()).into_iter().rev() {
        filters.axes[axis].stride = step.clone();
        step = step * value.dim(axis);
    }
    Ok(filters)
}

pub fn pack(shader: Shader<'_>) -> Generated {
    let result = unpacked(shader.result(), shader.node().result(0))?;
    let order = packed_order(result.axes.len());
    let [from, to] = [shader.operand(0), result].map(|tensor| tensor.bits().permuted(&order).flat());
    Ok(elementwise::transfer(shader, &from, &to))
}

pub fn matmul(mut shader: Shader<'_>, op: &MatMul, tuning: Tuning) -> Generated {
    let (node, shape) = (shader.node(), shader.node().result(0).shape());
    let leading = shape.len() - 2;
    let [left, right] = [0, 1].map(|index| {
        let own = node.operand(index).shape();
        let stacked: Shape = shape[..leading].iter().chain(&own[own.len() - 2..]).cloned().collect();
        shader.operand(index).broadcast(&stacked)
    });
    // Along leading axes that share one right matrix, the left ones are just more rows.
    let varies = |axis: &Axis| axis.stride != 0 && axis.length != 1;
    let batch = right.axes[..leading].iter().rposition(varies).map_or(0, |last| last + 1);
    let (at, as_result) = (op.epilogue.operands(), |tensor: Tensor| tensor.cut(&[batch, leading + 1]));
    let [depth, columns] = [leading, leading + 1].map(|axis| vec![right.axes[axis].clone()]);
    let product = Product {
        left: left.cut(&[batch, leading + 1, leading + 1]),
        right: right.view([right.axes[..batch].into(), vec![], depth, columns]),
        bias: at.bias.map(|index| shader.operand(index).cut(&[0])),
        residual: at.residual.map(|index| as_result(shader.operand(index))),
        result: as_result(shader.result()),
    };
    shader.define("is_inside(row: i32, tap: i32) -> bool", "true");
    let is_tiled = product.result.dtype.is_float();
    product.generate(shader, &op.epilogue, is_tiled.then_some(tuning))
}

pub fn conv(mut shader: Shader<'_>, op: &Conv, tuning: Tuning) -> Generated {
    if op.pool.is_some() {
        return Err("it has no kernel that both convolves and pools".into());
    }
    let (node, at) = (shader.node(), op.epilogue.operands());
    let filters = unpacked(shader.operand(1), node.operand(1))?;
    let sliding = Sliding::new(shader.operand(0), &op.windows, &node.result(0).shape());
    sliding.define_test(&mut shader, "is_inside", false);

    // The groups are the batch, and the pixels of all images are the rows.
    let grouped = |axis: &Axis| {
        let length = axis.length.floor_div(op.groups);
        [vec![Axis::new(op.groups, &length * &axis.stride)], vec![Axis::new(length, &axis.stride)]]
    };
    let pixels = |image: &Tensor| [&image.axes[..1], &image.axes[2..]].concat();
    let as_result = |image: Tensor| {
        let [groups, columns] = grouped(&image.axes[1]);
        image.view([groups, pixels(&image), columns])
    };
    let (image, [image_groups, channels]) = (&sliding.places, grouped(&sliding.places.axes[1]));
    let [filter_groups, outputs] = grouped(&filters.axes[0]);
    let product = Product {
        left: image.view([image_groups, pixels(image), sliding.taps.clone(), channels]),
        right: filters.view([filter_groups, filters.axes[2..].into(), filters.axes[1..2].into(), outputs]),
        bias: at.bias.map(|index| shader.operand(index)).map(|bias| bias.view(grouped(&bias.axes[0]))),
        residual: at.residual.map(|index| as_result(shader.operand(index))),
        result: as_result(shader.result()),
    };
    let is_tiled = op.groups == 1 || product.result.length(2).upper_bound() >= 4;
    product.generate(shader, &op.epilogue, is_tiled.then_some(tuning))
}

impl Product {
    fn generate(self, mut shader: Shader<'_>, epilogue: &Epilogue, tiled: Option<Tuning>) -> Generated {
        for (name, index) in [("batch_count", 0), ("row_count", 1), ("column_count", 2)] {
            shader.length(name, &self.result.length(index));
        }
        shader.length("tap_count", &self.left.length(2));
        shader.length("depth", &self.left.length(3));
        shader.element(self.result.dtype);
        let scale = epilogue.operands().scale.map(|index| shader.operand(index).flat());
        optional_input(&mut shader, "scale", scale.as_ref(), 1, Binary::Mul);
        optional_input(&mut shader, "bias", self.bias.as_ref(), 2, Binary::Add);
        optional_input(&mut shader, "residual", self.residual.as_ref(), 3, Binary::Add);
        let activation =
            epilogue.activation.as_ref().map(|formula| scalar::formula(formula, |_| "sum".into()));
        shader
            .function("activate(sum: Element) -> Element", &activation.unwrap_or(Ok("return sum;".into()))?);
        Ok(match tiled {
            Some(tuning) => self.tiled(shader, tuning),
            None => self.direct(shader),
        })
    }

    fn direct(self, mut shader: Shader<'_>) -> Code {
        for (name, function) in [("plus", Binary::Add), ("times", Binary::Mul)] {
            let value = scalar::binary(function, self.result.dtype, "a", "b");
            shader.define(&format!("{name}(a: Element, b: Element) -> Element"), &value);
        }
        shader.input("left", &self.left);
        shader.input("right", &self.right);
        shader.output(&self.result);
        shader.loops(&(self.left.length(2) * (self.left.length(3) + 2)));
        let elements = shader.node().result(0).elements();
        shader.for_each(include_str!("../wgsl/direct_product.wgsl"), &elements)
    }

    fn tiled(self, mut shader: Shader<'_>, tuning: Tuning) -> Code {
        let [batch, rows, columns] = [0, 1, 2].map(|index| self.result.length(index));
        let depth = self.left.length(3);
        let step = [4, 3, 2].into_iter().find(|&step| depth.floor_div(step) * step == depth).unwrap_or(1);
        let mut transposed = self.right.clone();
        transposed.indices.swap(2, 3);
        let is_transposed = step == 4 && !self.right.has_quads() && transposed.has_quads();
        shader.flag("RIGHT_IS_TRANSPOSED", is_transposed);
        shader.input_quads("left", &self.left);
        shader.input_quads("right", if is_transposed { &transposed } else { &self.right });
        for (name, view) in [("bias", &self.bias), ("residual", &self.residual)] {
            view.iter().for_each(|view| shader.input_quads(name, view));
        }
        shader.output_quads(&self.result);

        let (steps, most) = (depth.floor_div(step), Dim::upper_bound);
        let tiling = Tiling::choose(tuning, most(&batch), most(&rows), most(&columns), most(&steps));
        let shared_sums = if tiling.slices > 1 { tiling.rows * tiling.quads } else { 0 };
        for (name, value) in [
            ("STEP", step),
            ("ROWS", tiling.rows),
            ("QUADS", tiling.quads),
            ("ACROSS", tiling.across),
            ("DOWN", tiling.down),
            ("SLICES", tiling.slices),
            ("SHARED_SUMS", shared_sums),
            ("PARTIAL_SUMS", (shared_sums * tiling.threads()).max(1)),
        ] {
            shader.constant(name, value);
        }
        let row_tiles = rows.ceil_div(tiling.rows * tiling.down);
        let column_tiles = columns.ceil_div(4 * tiling.quads * tiling.across);
        shader.length("row_tiles", &row_tiles);
        shader.length("column_tiles", &column_tiles);
        shader.loops(&(self.left.length(2) * (steps.ceil_div(tiling.slices) + 2)));
        let groups = batch * row_tiles * column_tiles;
        shader.in_groups(include_str!("../wgsl/tiled_product.wgsl"), tiling.threads(), groups)
    }
}
