//! Pooling, padding and resizing.

use tenure_graph::lowering::{
    AspectRatio, Filter, FilterShape, Interpolation, NewSize, PadMode, Padding, Resize, Rounding,
    Transform,
};
use tenure_graph::ops::{
    ByteRange, Cut, Factor, FixedPoint, IntegerPool, Pool, Pooling, Requantize, SumBytes, Window,
};
use tenure_graph::{Dim, Shape, ValueId, shape};

use crate::error::Result;
use crate::layout::{channels_first, channels_last};
use crate::node::Node;

/// An image with zeros around its height and width. A convolution reads it in place of the padded copy.
#[derive(Clone, Copy)]
pub struct Padded {
    image: ValueId,
    /// For the height and the width: before, and after.
    margins: [[i64; 2]; 2],
}

/// Windows of these `sizes` under the operator's strides and padding, for axes of these `lengths`.
pub fn windows(node: &Node<'_, '_>, sizes: &[Dim], lengths: &[Dim]) -> Result<Vec<Window>> {
    let options = node.options;
    let mut windows = Vec::new();
    for axis in 0..2 {
        let mut window = Window::new(
            sizes[axis].as_const().unwrap_or(0),
            options.strides[axis].into(),
            0,
        );
        window.dilation = options.dilations[axis].into();
        if window.size <= 0 || window.stride <= 0 || window.dilation <= 0 {
            return Err(node.refuse("windows, strides and dilations must be positive"));
        }
        if !options.is_valid_padding {
            Padding::SameUpper.fit(&mut window, &lengths[axis]);
        }
        windows.push(window);
    }
    Ok(windows)
}

/// A convolution's first operand with its channels first, and its windows.
pub fn padded_image(node: &mut Node<'_, '_>, sizes: &[Dim]) -> Result<(ValueId, Vec<Window>)> {
    let image = node.operand(0)?;
    let image = channels_first(node.b(), image)?;
    let mut windows = windows(node, sizes, &node.shape_of(image)[2..])?;
    let Some(&padded) = node.importer.padded.get(&node.input(0)?) else {
        return Ok((image, windows));
    };
    for (window, [before, after]) in windows.iter_mut().zip(padded.margins) {
        window.before = &window.before + before;
        window.after = &window.after + after;
    }
    Ok((channels_first(node.b(), padded.image)?, windows))
}

pub fn pool(node: &mut Node<'_, '_>, pooling: Pooling) -> Result<ValueId> {
    let image = node.operand(0)?;
    let image = channels_first(node.b(), image)?;
    let sizes = node.options.window.map(|size| Dim::from(i64::from(size)));
    let pool = Pool {
        pooling,
        windows: windows(node, &sizes, &node.shape_of(image)[2..])?,
        ceil: false,
    };
    let result = match node.result_steps()? {
        // The bytes themselves are pooled, as the format gives the operand and the result the same steps.
        Some(steps) => {
            let range = ByteRange {
                zero: 0,
                ..node.range(steps, node.options.activation)?
            };
            pool_bytes(node, image, pool, range)?
        }
        None => {
            let pooled = node.b().apply(pool, &[image])?;
            node.finish(pooled)?
        }
    };
    channels_last(node.b(), result)
}

fn pool_bytes(
    node: &mut Node<'_, '_>,
    image: ValueId,
    pool: Pool,
    range: ByteRange,
) -> Result<ValueId> {
    let shape = node.shape_of(image);
    let mut axes = pool.windows.iter().zip(&shape[2..]);
    let is_global = axes
        .all(|(window, length)| *length == window.size && window.before == 0 && window.after == 0);
    let count = pool.windows[0].size * pool.windows[1].size;

    // A sum can be taken a band at a time, where one window over the whole image needs all of it at once.
    if pool.pooling == Pooling::Average
        && is_global
        && let Some(reciprocal) = FixedPoint::reciprocal(count)
    {
        let shape = shape![shape[0].clone(), shape[1].clone(), 1, 1];
        let sums = node.b().apply(SumBytes { shape }, &[image])?;
        let mean = Requantize {
            zero: 0,
            factor: Factor::Fixed(reciprocal),
            range,
        };
        return Ok(node.b().apply(mean, &[sums])?);
    }
    let pool = IntegerPool {
        pool,
        zero: 0,
        factor: Factor::Fixed(FixedPoint::new(1.0)),
        range,
    };
    Ok(node.b().apply(pool, &[image])?)
}

pub fn pad(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let margins = margins(node, 1)?;
    if node.has_input(2) {
        let fill = node.operand(2)?;
        let fill = node.b().reshape(fill, Shape::new())?;
        return padded(node, x, &margins, PadMode::Fill(fill));
    }

    if let [[0, 0], height, width, [0, 0]] = margins[..] {
        let padded = Padded {
            image: x,
            margins: [height, width],
        };
        node.importer.padded.insert(node.output()?, padded);
    }
    padded_with_zeros(node, x, &margins)
}

pub fn padded_with_zeros(
    node: &mut Node<'_, '_>,
    x: ValueId,
    margins: &[[i64; 2]],
) -> Result<ValueId> {
    let zero = node.result_steps()?.map_or(0, |steps| steps.zero);
    let dtype = node.dtype_of(x);
    let fill = node.b().scalar(dtype, zero.into())?;
    padded(node, x, margins, PadMode::Fill(fill))
}

pub fn mirror_pad(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let margins = margins(node, 1)?;
    if !node.options.is_symmetric {
        return padded(node, x, &margins, PadMode::Reflect);
    }
    if margins.as_flattened().iter().all(|&margin| margin <= 1) {
        return padded(node, x, &margins, PadMode::Edge);
    }

    let shape = node.shape_of(x);
    let fits = |(pair, length): (&[i64; 2], &Dim)| pair[0].max(pair[1]) <= length.upper_bound();
    if margins.len() != shape.len() || !margins.iter().zip(&shape).all(fits) {
        return Err(node.refuse("it needs margins for each axis, and none longer than that axis"));
    }
    let b = node.b();
    let mut whole = x;
    for (axis, &[before, after]) in margins.iter().enumerate() {
        if before + after > 0 {
            let mirrored = b.reversed(whole, axis)?;
            let front = b.slice(
                mirrored,
                axis,
                Cut::range(&shape[axis] - before, &shape[axis]),
            )?;
            let back = b.slice(mirrored, axis, Cut::range(0, after))?;
            whole = b.concat(&[front, whole, back], axis)?;
        }
    }
    Ok(whole)
}

/// From operand `place`, for each axis: before, and after.
pub fn margins(node: &mut Node<'_, '_>, place: usize) -> Result<Vec<[i64; 2]>> {
    let numbers = node.integers(place)?;
    let is_in_range = numbers
        .iter()
        .all(|margin| (0..=i32::MAX.into()).contains(margin));
    match numbers.as_chunks() {
        (pairs, []) if is_in_range => Ok(pairs.into()),
        _ => Err(node.refuse("it needs two margins for each axis, and none may be negative")),
    }
}

pub fn padded(
    node: &mut Node<'_, '_>,
    x: ValueId,
    pairs: &[[i64; 2]],
    mode: PadMode,
) -> Result<ValueId> {
    let mut margins = Vec::new();
    for (length, &[before, after]) in node.shape_of(x).iter().zip(pairs) {
        let margin = node.b().margin(length, before.into(), after.into());
        margins.push(node.lowered(margin)?);
    }
    let padded = node.b().pad(x, &margins, mode);
    node.lowered(padded)
}

pub fn resize_nearest(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let (transform, rounding) = match (node.options.aligns_corners, node.options.half_pixel_centers)
    {
        (false, false) => (Transform::Asymmetric, Rounding::Down),
        (false, true) => (Transform::HalfPixelForNearest, Rounding::Down),
        (true, false) => (Transform::AlignCorners, Rounding::HalfUp),
        (true, true) => return Err(node.refuse("it cannot align both corners and centres")),
    };
    let image = node.operand(0)?;
    resize(node, image, transform, Interpolation::Nearest(rounding))
}

pub fn resize_bilinear(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let transform = match (node.options.aligns_corners, node.options.half_pixel_centers) {
        (false, false) => Transform::Asymmetric,
        (false, true) => Transform::HalfPixel,
        (true, false) => Transform::AlignCorners,
        (true, true) => return Err(node.refuse("it cannot align both corners and centres")),
    };
    if node.both_steps()?.is_some() {
        new_lengths(node)?;
        return super::bilinear::resize_bytes(node);
    }
    let filter = Filter {
        shape: FilterShape::Linear,
        antialias: false,
        exclude_outside: false,
    };
    let image = node.real(0)?;
    let resized = resize(node, image, transform, Interpolation::Filter(filter))?;
    node.finish(resized)
}

/// The height and the width of a resized image.
fn new_lengths(node: &mut Node<'_, '_>) -> Result<Shape> {
    let [_, height, width, _] = &node.result_type()?.shape[..] else {
        return Err(node.refuse("its result must have four axes"));
    };
    let lengths = shape![height.clone(), width.clone()];
    node.require_lengths(1, &lengths)?;
    Ok(lengths)
}

fn resize(
    node: &mut Node<'_, '_>,
    image: ValueId,
    transform: Transform,
    interpolation: Interpolation,
) -> Result<ValueId> {
    let options = Resize {
        axes: vec![2, 3],
        size: NewSize::Lengths(new_lengths(node)?, AspectRatio::Stretch),
        transform,
        interpolation,
    };
    let image = channels_first(node.b(), image)?;
    let resized = node.b().resize(image, &options);
    let resized = node.lowered(resized)?;
    channels_last(node.b(), resized)
}

pub fn space_to_depth(node: &mut Node<'_, '_>) -> Result<ValueId> {
    shuffle(node, |[batch, height, width, channels], block| {
        shape![
            batch.clone(),
            height.floor_div(block),
            block,
            width.floor_div(block),
            block,
            channels.clone()
        ]
    })
}

pub fn depth_to_space(node: &mut Node<'_, '_>) -> Result<ValueId> {
    shuffle(node, |[batch, height, width, channels], block| {
        shape![
            batch.clone(),
            height.clone(),
            width.clone(),
            block,
            block,
            channels.floor_div(block * block)
        ]
    })
}

/// Splits an image into six axes, swaps the middle two, and joins them again.
fn shuffle(node: &mut Node<'_, '_>, split: fn(&[Dim; 4], i64) -> Shape) -> Result<ValueId> {
    let image = node.operand(0)?;
    let shape = node.shape_of(image);
    let block = i64::from(node.options.block);
    let (Ok(axes), 1..) = (shape[..].try_into(), block) else {
        return Err(node.refuse("it needs four axes, and a positive block size"));
    };
    let joined = node.result_type()?.shape;
    let b = node.b();
    let parts = b.reshape(image, split(axes, block))?;
    let swapped = b.transpose(parts, &[0, 1, 3, 2, 4, 5])?;
    Ok(b.reshape(swapped, joined)?)
}
