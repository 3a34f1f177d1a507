//! Windows that slide over an image.

use tenure_graph::ops::{LocalNorm, Pool, Pooling, Window};
use tenure_graph::{AxisOrder, Binary, Dim};

use super::{combine_by, define_total};
use crate::shader::view::{count, memory_order, only_along};
use crate::shader::{Axis, Code, Shader, Tensor, scalar};

/// Windows over the spatial axes of an image.
pub struct Sliding<'a> {
    windows: &'a [Window],
    lengths: Vec<Dim>,
    /// The image, with an element for the first tap of each window, which may lie in the padding.
    pub places: Tensor,
    /// The steps from there to the other taps.
    pub taps: Vec<Axis>,
}

impl<'a> Sliding<'a> {
    /// `result` has the shape of the image, but with the number of windows along each spatial axis.
    pub fn new(image: Tensor, windows: &'a [Window], result: &[Dim]) -> Self {
        let (mut places, mut taps, mut lengths) = (image, Vec::new(), Vec::new());
        for ((axis, window), count) in places.axes[2..].iter_mut().zip(windows).zip(&result[2..]) {
            places.offset = &places.offset - &window.before * &axis.stride;
            taps.push(Axis::new(window.size, &axis.stride * window.dilation));
            lengths.push(
                std::mem::replace(axis, Axis::new(count, &axis.stride * window.stride)).length,
            );
        }
        Self {
            windows,
            lengths,
            places,
            taps,
        }
    }

    /// Defines `name(place, tap)`: whether a tap falls on the image, or else on the `padding` if that counts.
    /// `place` counts through the spatial axes, and may go on through the batch.
    pub fn define_test(&self, shader: &mut Shader<'_>, name: &str, padding: bool) {
        let places = [&self.places.axes[..1], &self.places.axes[2..]].concat();
        let mut test = "true".to_owned();
        for (at, (window, length)) in self.windows.iter().zip(&self.lengths).enumerate() {
            let (before, length) = match padding {
                true => (Dim::ZERO, length + &window.before + &window.after),
                false => (window.before.clone(), length.clone()),
            };
            let reach = (&places[at + 1].length - 1) * window.stride + window.extent();
            if before == 0 && reach.is_at_most(&length) {
                continue;
            }
            let place = shader.locate("place", &only_along(&places, at + 1, &window.stride.into()));
            let tap = shader.locate("tap", &only_along(&self.taps, at, &window.dilation.into()));
            test += &format!(
                " & is_within({place} + {tap} - {}, {})",
                shader.dim(&before),
                shader.dim(&length)
            );
        }
        shader.define(&format!("{name}(place: i32, tap: i32) -> bool"), &test);
    }
}

pub fn pool(mut shader: Shader<'_>, op: &Pool) -> Code {
    let result = shader.node().result(0);
    let (shape, order, dtype) = (result.shape(), memory_order(result), result.dtype());
    let sliding = Sliding::new(shader.operand(0), &op.windows, &shape);
    sliding.define_test(&mut shader, "is_inside", false);
    sliding.define_test(&mut shader, "counts", op.pooling == Pooling::PaddedAverage);
    let places = sliding.places.permuted(&order);
    shader.input(
        "image",
        &places.view([places.axes.clone(), sliding.taps.clone()]),
    );
    shader.length(
        "inner_count",
        if order.last() == Some(&1) {
            &shape[1]
        } else {
            &Dim::ONE
        },
    );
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
    shader.for_each(include_str!("../wgsl/pool.wgsl"), &result.elements())
}

pub fn local_norm(mut shader: Shader<'_>, op: &LocalNorm) -> Code {
    let result = shader.node().result(0);
    let (order, channels) = (AxisOrder::ChannelsLast.axes(result.rank()), result.dim(1));
    shader.input(
        "x",
        &shader.operand(0).permuted(&order).cut(&[order.len() - 1]),
    );
    shader.length("channel_count", &channels);
    shader.length("before", &channels.minimum((op.size - 1) / 2));
    shader.length("after", &channels.minimum(op.size / 2));
    shader.loops(&channels.minimum(op.size));
    let [bias, scale, power] = [op.bias, op.scale, op.power].map(scalar::float);
    shader.define(
        "divisor(squares: f32) -> f32",
        &format!("power({bias} + {scale} * squares, {power})"),
    );
    shader.output(&shader.result().permuted(&order).flat());
    shader.for_each(include_str!("../wgsl/local_norm.wgsl"), &result.elements())
}
