//! Matrix products and convolutions, which are one kernel on different views.

use tenure_graph::ops::{Conv, Epilogue, MatMul};
use tenure_graph::{Binary, Dim, Node, Op, Packing, Shape, Value};

use super::tiling::{Tiling, Tuning};
use super::windows::Sliding;
use super::{Generated, elementwise, optional_input};
use crate::shader::view::count;
use crate::shader::{Axis, Code, Shader, Tensor, View, scalar};

/// Filters as `[taps..., channel, output]`, so that neighbouring threads read neighbouring weights.
const OUTPUTS_LAST: u64 = 1;

/// The operands of a product, by the indices that the kernels give them.
///
/// The kernels count rows and taps, and look up what those name in each view:
///
/// - `has_tap(batch, row, tap)` says whether a tap falls on the left operand. A tile may multiply zeros for one that
///   does not only if `PADS_WITH_ZEROS`.
/// - `left_row(batch, row, tap)` is the row that it then falls on.
/// - `right_tap(batch, tap)` is always one that may be read.
/// - `result_row(batch, row)` is negative if the row is not stored.
pub struct Product {
    /// `[batch, row, tap, k]`.
    pub left: View,
    /// `[batch, tap, k, column]`.
    pub right: View,
    /// `[batch, column]`.
    pub bias: Option<View>,
    /// `[batch, row, column]`, as is the result.
    pub residual: Option<View>,
    pub result: View,
    pub rows: Dim,
    pub taps: Dim,
}

/// Defines the look-ups of a product whose rows and taps are those of its views, given `is_inside(row, tap)`.
fn define_plain_lookups(shader: &mut Shader<'_>) {
    shader.define("left_row(batch: i32, row: i32, tap: i32) -> i32", "row");
    shader.define(
        "has_tap(batch: i32, row: i32, tap: i32) -> bool",
        "is_inside(row, tap)",
    );
    shader.define("right_tap(batch: i32, tap: i32) -> i32", "tap");
    shader.define("result_row(batch: i32, row: i32) -> i32", "row");
    shader.flag("PADS_WITH_ZEROS", true);
}

/// An axis of channels as its groups, and the channels of one.
pub fn grouped(axis: &Axis, groups: i64) -> [Vec<Axis>; 2] {
    let length = axis.length.floor_div(groups);
    [
        vec![Axis::new(groups, &length * &axis.stride)],
        vec![Axis::new(length, &axis.stride)],
    ]
}

pub fn packing(node: Node<'_>, operand: usize) -> Option<Packing> {
    let filters = (matches!(node.op(), Op::Conv(_)) && operand == 1).then(|| node.operand(1))?;
    filters.tensor_type().fixed_shape()?;
    let bytes = filters
        .tensor_type()
        .max_elements()?
        .checked_mul(filters.dtype().bytes() as u64)?;
    (bytes > 0).then_some(Packing {
        format: OUTPUTS_LAST,
        bytes,
        required: false,
    })
}

fn packed_order(rank: usize) -> Vec<usize> {
    (2..rank).chain([1, 0]).collect()
}

/// Gives the result of a `Pack` the strides that it really has.
fn unpacked(mut filters: Tensor, value: Value<'_>) -> Result<Tensor, String> {
    let Some(packing) = value.packing() else {
        return Ok(filters);
    };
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
    let [from, to] =
        [shader.operand(0), result].map(|tensor| tensor.bits().permuted(&order).flat());
    Ok(elementwise::transfer(shader, &from, &to))
}

pub fn matmul(mut shader: Shader<'_>, op: &MatMul, tuning: Tuning) -> Generated {
    let (node, shape) = (shader.node(), shader.node().result(0).shape());
    let leading = shape.len() - 2;
    let [left, right] = [0, 1].map(|index| {
        let own = node.operand(index).shape();
        let stacked: Shape = shape[..leading]
            .iter()
            .chain(&own[own.len() - 2..])
            .cloned()
            .collect();
        shader.operand(index).broadcast(&stacked)
    });
    // Along leading axes that share one right matrix, the left ones are just more rows.
    let varies = |axis: &Axis| axis.stride != 0 && axis.length != 1;
    let batch = right.axes[..leading]
        .iter()
        .rposition(varies)
        .map_or(0, |last| last + 1);
    let (at, as_result) = (op.epilogue.operands(), |tensor: Tensor| {
        tensor.cut(&[batch, leading + 1])
    });
    let [depth, columns] = [leading, leading + 1].map(|axis| vec![right.axes[axis].clone()]);
    let product = Product {
        left: left.cut(&[batch, leading + 1, leading + 1]),
        right: right.view([right.axes[..batch].into(), vec![], depth, columns]),
        bias: at.bias.map(|index| shader.operand(index).cut(&[0])),
        residual: at.residual.map(|index| as_result(shader.operand(index))),
        result: as_result(shader.result()),
        rows: shape[batch..=leading].iter().product(),
        taps: Dim::ONE,
    };
    shader.define("is_inside(row: i32, tap: i32) -> bool", "true");
    define_plain_lookups(&mut shader);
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
    define_plain_lookups(&mut shader);

    // The groups are the batch, and the pixels of all images are the rows.
    let grouped = |axis: &Axis| grouped(axis, op.groups);
    let pixels = |image: &Tensor| [&image.axes[..1], &image.axes[2..]].concat();
    let as_result = |image: Tensor| {
        let [groups, columns] = grouped(&image.axes[1]);
        image.view([groups, pixels(&image), columns])
    };
    let (image, [image_groups, channels]) = (&sliding.places, grouped(&sliding.places.axes[1]));
    let [filter_groups, outputs] = grouped(&filters.axes[0]);
    let product = Product {
        left: image.view([image_groups, pixels(image), sliding.taps.clone(), channels]),
        right: filters.view([
            filter_groups,
            filters.axes[2..].into(),
            filters.axes[1..2].into(),
            outputs,
        ]),
        bias: at
            .bias
            .map(|index| shader.operand(index))
            .map(|bias| bias.view(grouped(&bias.axes[0]))),
        residual: at.residual.map(|index| as_result(shader.operand(index))),
        result: as_result(shader.result()),
        rows: count(&pixels(image)),
        taps: count(&sliding.taps),
    };
    product.generate_grouped(shader, &op.epilogue, op.groups, tuning)
}

impl Product {
    /// The kernel of a convolution, which is tiled unless its `groups` are too narrow.
    pub fn generate_grouped(
        self,
        shader: Shader<'_>,
        epilogue: &Epilogue,
        groups: i64,
        tuning: Tuning,
    ) -> Generated {
        let is_tiled = groups == 1 || self.result.length(2).upper_bound() >= 4;
        self.generate(shader, epilogue, is_tiled.then_some(tuning))
    }

    fn generate(
        self,
        mut shader: Shader<'_>,
        epilogue: &Epilogue,
        tiled: Option<Tuning>,
    ) -> Generated {
        shader.length("batch_count", &self.result.length(0));
        shader.length("row_count", &self.rows);
        shader.length("column_count", &self.result.length(2));
        shader.length("tap_count", &self.taps);
        shader.length("depth", &self.left.length(3));
        shader.element(self.result.dtype);
        let scale = epilogue
            .operands()
            .scale
            .map(|index| shader.operand(index).flat());
        optional_input(&mut shader, "scale", scale.as_ref(), 1, Binary::Mul);
        optional_input(&mut shader, "bias", self.bias.as_ref(), 2, Binary::Add);
        optional_input(
            &mut shader,
            "residual",
            self.residual.as_ref(),
            3,
            Binary::Add,
        );
        let activation = epilogue
            .activation
            .as_ref()
            .map(|formula| scalar::formula(formula, |_| "sum".into()));
        shader.function(
            "activate(sum: Element) -> Element",
            &activation.unwrap_or(Ok("return sum;".into()))?,
        );
        Ok(match tiled {
            Some(tuning) => self.tiled(shader, tuning),
            None => self.direct(shader),
        })
    }

    fn direct(self, mut shader: Shader<'_>) -> Code {
        for (name, function) in [("plus", Binary::Add), ("times", Binary::Mul)] {
            let value = scalar::binary(function, self.result.dtype, "a", "b");
            shader.define(
                &format!("{name}(a: Element, b: Element) -> Element"),
                &value,
            );
        }
        shader.input("left", &self.left);
        shader.input("right", &self.right);
        shader.output(&self.result);
        shader.loops(&(&self.taps * (self.left.length(3) + 2)));
        let elements = self.result.length(0) * &self.rows * self.result.length(2);
        shader.for_each(include_str!("../wgsl/direct_product.wgsl"), &elements)
    }

    fn tiled(self, mut shader: Shader<'_>, tuning: Tuning) -> Code {
        let [batch, columns] = [0, 2].map(|index| self.result.length(index));
        let rows = self.rows.clone();
        let depth = self.left.length(3);
        let step = [4, 3, 2]
            .into_iter()
            .find(|&step| depth.floor_div(step) * step == depth)
            .unwrap_or(1);
        let mut transposed = self.right.clone();
        transposed.indices.swap(2, 3);
        let is_transposed = step == 4 && !self.right.has_quads() && transposed.has_quads();
        shader.flag("RIGHT_IS_TRANSPOSED", is_transposed);
        shader.input_quads("left", &self.left);
        shader.input_quads(
            "right",
            if is_transposed {
                &transposed
            } else {
                &self.right
            },
        );
        for (name, view) in [("bias", &self.bias), ("residual", &self.residual)] {
            view.iter().for_each(|view| shader.input_quads(name, view));
        }
        shader.output_quads(&self.result);

        let (steps, most) = (depth.floor_div(step), Dim::upper_bound);
        let tiling = Tiling::choose(
            tuning,
            most(&batch),
            most(&rows),
            most(&columns),
            most(&steps),
        );
        let shared_sums = if tiling.slices > 1 {
            tiling.rows * tiling.quads
        } else {
            0
        };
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
        shader.loops(&(&self.taps * (steps.ceil_div(tiling.slices) + 2)));
        let groups = batch * row_tiles * column_tiles;
        shader.in_groups(
            include_str!("../wgsl/tiled_product.wgsl"),
            tiling.threads(),
            groups,
        )
    }
}
