//! Bilinear resizing of bytes, with TensorFlow Lite's weights of ten bits.

use tenure_graph::ops::{ByteRange, Factor, FixedPoint, Requantize};
use tenure_graph::{DType, ValueId};

use crate::error::Result;
use crate::node::Node;

const ONE: i64 = 1 << 10;

/// The bytes themselves are interpolated, as the format gives the operand and the result the same steps.
pub fn resize_bytes(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let image = node.operand(0)?;
    let dtype = node.dtype_of(image);
    // Doubled weights make every sum even, so that the first of the two roundings below is exact.
    let rows = interpolate(node, image, 1, 2)?;
    let sums = interpolate(node, rows, 2, 1)?;
    let mean = Requantize {
        zero: 0,
        factor: Factor::Fixed(FixedPoint::new(1.0 / (2 * ONE * ONE) as f64)),
        range: ByteRange::full(dtype, 0),
    };
    Ok(node.b().apply(mean, &[sums])?)
}

/// The weighted sums of the two neighbours along `axis`, as `i32`. The weights add up to `ONE * gain`.
fn interpolate(node: &mut Node<'_, '_>, x: ValueId, axis: usize, gain: i64) -> Result<ValueId> {
    let from = node
        .shape_of(x)
        .get(axis)
        .and_then(|length| length.as_const());
    let to = node
        .result_type()?
        .shape
        .get(axis)
        .and_then(|length| length.as_const());
    let (Some(from @ 1..), Some(to @ 1..)) = (from, to) else {
        return Err(node.refuse("it takes and gives images that are not empty"));
    };
    node.count_factors(to as usize)?;
    let step = if node.options.aligns_corners && to > 1 {
        (ONE * (from - 1) + (to - 1) / 2) / (to - 1)
    } else {
        (ONE * from + to / 2) / to
    };
    let first = if node.options.half_pixel_centers {
        step / 2 - ONE / 2
    } else {
        0
    };

    let mut neighbours = [Vec::new(), Vec::new()];
    let mut weights = [Vec::new(), Vec::new()];
    for place in 0..to {
        let position = first + place * step;
        let before = (position / ONE).clamp(0, from - 1);
        let after = ((position + ONE - 1) / ONE).clamp(0, from - 1);
        let fraction = position - before * ONE;
        neighbours[0].push(before as i32);
        neighbours[1].push(after as i32);
        weights[0].push(((ONE - fraction) * gain) as i32);
        weights[1].push((fraction * gain) as i32);
    }

    let b = node.b();
    let mut shape = [1; 4];
    shape[axis] = to;
    let mut terms = Vec::new();
    for (neighbours, weights) in neighbours.into_iter().zip(weights) {
        let neighbours = b.weight("neighbours", [to], neighbours)?;
        let weights = b.weight("weights", shape, weights)?;
        let taken = b.gather(x, neighbours, axis)?;
        let wide = b.cast(taken, DType::I32)?;
        terms.push(b.mul(wide, weights)?);
    }
    Ok(b.add(terms[0], terms[1])?)
}
