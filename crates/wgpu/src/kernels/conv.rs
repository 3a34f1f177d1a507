//! A convolution as a [`Product`]: the groups are the batch, and the pixels of all images the rows.

use tenure_graph::ops::Conv;

use super::packing::with_packed_strides;
use super::product::{Method, Product, define_plain_lookups};
use super::tiling::Tuning;
use super::windows::{Padding, Sliding};
use crate::refusal::Refusal;
use crate::shader::view::count;
use crate::shader::{Axis, Code, Shader, Tensor, View};

pub fn conv(mut shader: Shader<'_>, op: &Conv, tuning: Tuning) -> Result<Code, Refusal> {
    if op.pool.is_some() {
        return Err(Refusal::ConvWithPool);
    }
    let node = shader.node();
    if !node.operand(1).dtype().is_float() {
        return Err(Refusal::IntegerFilters);
    }
    let filters = with_packed_strides(shader.operand(1), node.operand(1))?;
    let sliding = Sliding::new(shader.operand(0), &op.windows, &node.result(0).shape());
    sliding.define_test(&mut shader, "is_inside", Padding::Outside);
    define_plain_lookups(&mut shader);

    let image = &sliding.places;
    let [image_groups, channels] = grouped(&image.axes[1], op.groups);
    let [filter_groups, outputs] = grouped(&filters.axes[0], op.groups);
    let filter_taps = filters.axes[2..].to_vec();
    let depth = filters.axes[1].clone();
    let at = op.epilogue.operands();
    let bias = at.bias.map(|index| shader.operand(index));
    let residual = at.residual.map(|index| shader.operand(index));
    let product = Product {
        left: image.view([image_groups, image.pixels(), sliding.taps.clone(), channels]),
        right: filters.view([filter_groups, filter_taps, vec![depth], outputs]),
        bias: bias.map(|bias| bias.view(grouped(&bias.axes[0], op.groups))),
        residual: residual.map(|residual| by_group(&residual, op.groups)),
        result: by_group(&shader.result(), op.groups),
        rows: count(&image.pixels()),
        taps: count(&sliding.taps),
    };

    let method = method(&product, op.groups, tuning);
    product.generate(shader, &op.epilogue, method)
}

/// Tiled, unless the groups are too narrow to fill a tile's four columns.
pub fn method(product: &Product, groups: i64, tuning: Tuning) -> Method {
    if groups == 1 || product.result.length(2).upper_bound() >= 4 {
        Method::Tiled(tuning)
    } else {
        Method::Direct
    }
}

/// An axis of channels as its groups, and the channels of one.
pub fn grouped(axis: &Axis, groups: i64) -> [Vec<Axis>; 2] {
    let length = axis.length.floor_div(groups);
    [
        vec![Axis::new(groups, &length * &axis.stride)],
        vec![Axis::new(length, &axis.stride)],
    ]
}

/// An image as `[group, pixel, channel]`.
fn by_group(image: &Tensor, groups: i64) -> View {
    let [groups, channels] = grouped(&image.axes[1], groups);
    image.view([groups, image.pixels(), channels])
}
