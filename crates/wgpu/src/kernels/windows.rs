//! Windows that slide over an image.

use tenure_graph::ops::{LocalNorm, Pool, Pooling, Window};
use tenure_graph::{AxisOrder, Binary, Dim};

use super::totals::{combine_by, define_total};
use crate::shader::view::{count, memory_order, only_along};
use crate::shader::{Axis, Code, Shader, Tensor, scalar};

/// Whether the padding counts as a part of the image.
#[derive(Clone, Copy)]
pub enum Padding {
    Inside,
    Outside,
}

/// Windows over the spatial axes of an image.
pub struct Sliding<'a> {
    windows: &'a [Window],
    /// The image's, along each spatial axis, without the padding.
    lengths: Vec<Dim>,
    /// The image, with an element for the first tap of each window, which may lie in the padding.
    pub places: Tensor,
    /// The steps from there to the other taps.
    pub taps: Vec<Axis>,
}

impl<'a> Sliding<'a> {
    /// `result` has the shape of the image, but with the number of windows along each spatial axis.
    pub fn new(image: Tensor, windows: &'a [Window], result: &[Dim]) -> Self {
        let mut places = image;
        let mut taps = Vec::new();
        let mut lengths = Vec::new();
        for ((axis, window), count) in places.axes[2..].iter_mut().zip(windows).zip(&result[2..]) {
            places.offset = &places.offset - &window.before * &axis.stride;
            taps.push(Axis::new(window.size, &axis.stride * window.dilation));
            lengths.push(axis.length.clone());
            *axis = Axis::new(count, &axis.stride * window.stride);
        }
        Self {
            windows,
            lengths,
            places,
            taps,
        }
    }

    /// Defines `name(place, tap)`: whether a tap falls on the image. `place` counts through the
    /// spatial axes, and may go on through the batch.
    pub fn define_test(&self, shader: &mut Shader<'_>, name: &str, padding: Padding) {
        let places = self.places.pixels();
        let mut test = "true".to_owned();
        for (at, (window, length)) in self.windows.iter().zip(&self.lengths).enumerate() {
            let (before, length) = match padding {
                Padding::Inside => (Dim::ZERO, length + &window.before + &window.after),
                Padding::Outside => (window.before.clone(), length.clone()),
            };
            // An axis along which no window sticks out needs no test.
            let end = (&places[at + 1].length - 1) * window.stride + window.extent();
            if before == 0 && end.is_at_most(&length) {
                continue;
            }

            let place = shader.locate("place", &only_along(&places, at + 1, &window.stride.into()));
            let tap = shader.locate("tap", &only_along(&self.taps, at, &window.dilation.into()));
            let before = shader.dim(&before);
            let length = shader.dim(&length);
            test += &format!(" & is_within({place} + {tap} - {before}, {length})");
        }
        shader.define(&format!("{name}(place: i32, tap: i32) -> bool"), &test);
    }
}

pub fn pool(mut shader: Shader<'_>, op: &Pool) -> Code {
    let result = shader.node().result(0);
    let shape = result.shape();
    let dtype = result.dtype();
    let order = memory_order(result);

    let sliding = Sliding::new(shader.operand(0), &op.windows, &shape);
    let counted = match op.pooling {
        Pooling::PaddedAverage => Padding::Inside,
        Pooling::Max | Pooling::Average => Padding::Outside,
    };
    sliding.define_test(&mut shader, "is_inside", Padding::Outside);
    sliding.define_test(&mut shader, "counts", counted);

    let places = sliding.places.permuted(&order);
    let image = places.view([places.axes.clone(), sliding.taps.clone()]);
    shader.input("image", &image);
    let is_channels_last = order.last() == Some(&1);
    let inner_count = if is_channels_last {
        &shape[1]
    } else {
        &Dim::ONE
    };
    shader.length("inner_count", inner_count);
    shader.length("place_count", &shape[2..].iter().product());
    shader.length("tap_count", &count(&sliding.taps));
    shader.loops(&count(&sliding.taps));

    shader.element(dtype);
    let term = "term(value: Element) -> Total";
    let finish = "finish(total: Total, counted: i32) -> Element";
    match op.pooling {
        Pooling::Max => {
            combine_by(&mut shader, Binary::Max, dtype);
            shader.define(term, "value");
            shader.define(finish, "total");
        }
        Pooling::Average | Pooling::PaddedAverage => {
            define_total(&mut shader, "Sum", "Sum()", "a + b");
            shader.define(term, "summand(value)");
            shader.define(finish, "average(total, counted)");
        }
    }
    shader.output(&shader.result().permuted(&order).flat());
    shader.by_index(include_str!("../wgsl/pool.wgsl"), &result.elements())
}

pub fn local_norm(mut shader: Shader<'_>, op: &LocalNorm) -> Code {
    let result = shader.node().result(0);
    let order = AxisOrder::ChannelsLast.axes(result.rank());
    let channels = result.dim(1);
    let x = shader.operand(0).permuted(&order).cut(&[order.len() - 1]);
    shader.input("x", &x);
    shader.length("channel_count", &channels);
    shader.length("before", &channels.minimum((op.size - 1) / 2));
    shader.length("after", &channels.minimum(op.size / 2));
    shader.loops(&channels.minimum(op.size));

    let bias = scalar::float(op.bias);
    let scale = scalar::float(op.scale);
    let power = scalar::float(op.power);
    shader.define(
        "divisor(squares: f32) -> f32",
        &format!("power({bias} + {scale} * squares, {power})"),
    );
    shader.output(&shader.result().permuted(&order).flat());
    shader.by_index(include_str!("../wgsl/local_norm.wgsl"), &result.elements())
}
