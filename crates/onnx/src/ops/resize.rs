//! Resize, and Upsample, which it replaced.

use tenure_graph::lowering::{
    AspectRatio, Filter, FilterShape, Interpolation, NewSize, Resize, Rounding, Transform,
};
use tenure_graph::{Builder, Dim, ValueId};

use crate::Result;
use crate::reader::NodeReader;

/// The opset that added the region of interest, the transforms and the roundings.
const TRANSFORMS_SINCE: i64 = 11;

/// `None` is the crop, which takes an operand and an attribute of its own.
const TRANSFORMS: [(&str, Option<Transform>); 7] = [
    ("half_pixel", Some(Transform::HalfPixel)),
    ("half_pixel_symmetric", Some(Transform::HalfPixelSymmetric)),
    ("pytorch_half_pixel", Some(Transform::PytorchHalfPixel)),
    ("tf_half_pixel_for_nn", Some(Transform::HalfPixelForNearest)),
    ("align_corners", Some(Transform::AlignCorners)),
    ("asymmetric", Some(Transform::Asymmetric)),
    ("tf_crop_and_resize", None),
];

const ROUNDINGS: [(&str, Rounding); 4] = [
    ("round_prefer_floor", Rounding::HalfDown),
    ("round_prefer_ceil", Rounding::HalfUp),
    ("floor", Rounding::Down),
    ("ceil", Rounding::Up),
];

const ASPECT_RATIOS: [(&str, AspectRatio); 3] = [
    ("stretch", AspectRatio::Stretch),
    ("not_larger", AspectRatio::NotLarger),
    ("not_smaller", AspectRatio::NotSmaller),
];

pub(super) fn resize(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let rank = b.value(x).rank();
    let options = Resize {
        interpolation: interpolation(node)?,
        transform: transform(node)?,
        axes: axes(b, node, rank)?,
        size: new_size(b, node)?,
    };
    node.lowered(b.resize(x, &options))
}

fn interpolation(node: &NodeReader<'_, '_>) -> Result<Interpolation> {
    let antialias = node.flag("antialias")?;
    let exclude_outside = node.flag("exclude_outside")?;
    let slope = node.or("cubic_coeff_a", -0.75_f32)?.into();
    let modes = [
        ("nearest", None),
        ("linear", Some(FilterShape::Linear)),
        ("cubic", Some(FilterShape::Cubic { slope })),
    ];
    let shape = node.choice("mode", &modes)?;
    let rounding = if node.opset() < TRANSFORMS_SINCE {
        Rounding::ByScale
    } else {
        node.choice("nearest_mode", &ROUNDINGS)?
    };
    match shape {
        Some(shape) => Ok(Interpolation::Filter(Filter {
            shape,
            antialias,
            exclude_outside,
        })),
        None if antialias => Err(node.refuse("the mode `nearest` cannot antialias")),
        None => Ok(Interpolation::Nearest(rounding)),
    }
}

fn transform(node: &NodeReader<'_, '_>) -> Result<Transform> {
    let outside = node.or("extrapolation_value", 0.0)?;
    if node.opset() < TRANSFORMS_SINCE {
        return Ok(Transform::Asymmetric);
    }
    match node.choice("coordinate_transformation_mode", &TRANSFORMS)? {
        Some(transform) => Ok(transform),
        None => Ok(Transform::Crop {
            bounds: node.operand(1)?,
            outside,
        }),
    }
}

fn axes(b: &mut Builder, node: &NodeReader<'_, '_>, rank: usize) -> Result<Vec<usize>> {
    let axes = match node.get::<&[i64]>("axes")? {
        None | Some([]) => (0..rank).collect(),
        Some(listed) => node.axes_of(listed, rank)?,
    };
    // This refuses an axis that is listed twice.
    let listed: Vec<_> = axes.iter().copied().map(Dim::from).collect();
    node.axes(b, &listed, rank)?;
    Ok(axes)
}

fn new_size(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<NewSize> {
    // ONNX applies the policy to sizes only, but exporters write it beside scales too.
    let aspect = node.choice("keep_aspect_ratio_policy", &ASPECT_RATIOS)?;
    let scales_at = if node.opset() < TRANSFORMS_SINCE {
        1
    } else {
        2
    };
    match (node.non_empty(b, scales_at), node.non_empty(b, 3)) {
        (Some(scales), None) => Ok(NewSize::Scales(scales)),
        (None, Some(sizes)) => Ok(NewSize::Lengths(node.lengths(b, sizes)?, aspect)),
        _ => Err(node.refuse("it takes either scales or sizes")),
    }
}
