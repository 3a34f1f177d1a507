//! Resize, and Upsample, which it replaced.

use tenure_graph::lowering::{
    AspectRatio, Filter, FilterShape, Interpolation, NewSize, Resize, Rounding, Transform,
};
use tenure_graph::{Builder, Dim, ValueId};

use crate::Result;
use crate::import::Call;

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

pub(super) fn resize(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let rank = b.value(x).rank();
    let options = Resize {
        interpolation: interpolation(call)?,
        transform: transform(call)?,
        axes: axes(b, call, rank)?,
        size: new_size(b, call)?,
    };
    call.lowered(b.resize(x, &options))
}

fn interpolation(call: &Call<'_, '_>) -> Result<Interpolation> {
    let antialias = call.flag("antialias")?;
    let exclude_outside = call.flag("exclude_outside")?;
    let slope = call.or("cubic_coeff_a", -0.75_f32)?.into();
    let modes = [
        ("nearest", None),
        ("linear", Some(FilterShape::Linear)),
        ("cubic", Some(FilterShape::Cubic { slope })),
    ];
    let shape = call.choice("mode", &modes)?;
    let rounding = if call.opset() < TRANSFORMS_SINCE {
        Rounding::ByScale
    } else {
        call.choice("nearest_mode", &ROUNDINGS)?
    };
    match shape {
        Some(shape) => Ok(Interpolation::Filter(Filter {
            shape,
            antialias,
            exclude_outside,
        })),
        None if antialias => Err(call.refuse("the mode `nearest` cannot antialias")),
        None => Ok(Interpolation::Nearest(rounding)),
    }
}

fn transform(call: &Call<'_, '_>) -> Result<Transform> {
    let outside = call.or("extrapolation_value", 0.0)?;
    if call.opset() < TRANSFORMS_SINCE {
        return Ok(Transform::Asymmetric);
    }
    match call.choice("coordinate_transformation_mode", &TRANSFORMS)? {
        Some(transform) => Ok(transform),
        None => Ok(Transform::Crop {
            bounds: call.operand(1)?,
            outside,
        }),
    }
}

fn axes(b: &mut Builder, call: &Call<'_, '_>, rank: usize) -> Result<Vec<usize>> {
    let axes = match call.get::<&[i64]>("axes")? {
        None | Some([]) => (0..rank).collect(),
        Some(listed) => call.axes_of(listed, rank)?,
    };
    // This refuses an axis that is listed twice.
    let listed: Vec<_> = axes.iter().copied().map(Dim::from).collect();
    call.axes(b, &listed, rank)?;
    Ok(axes)
}

fn new_size(b: &mut Builder, call: &Call<'_, '_>) -> Result<NewSize> {
    // ONNX applies the policy to sizes only, but exporters write it beside scales too.
    let aspect = call.choice("keep_aspect_ratio_policy", &ASPECT_RATIOS)?;
    let scales_at = if call.opset() < TRANSFORMS_SINCE {
        1
    } else {
        2
    };
    match (call.non_empty(b, scales_at), call.non_empty(b, 3)) {
        (Some(scales), None) => Ok(NewSize::Scales(scales)),
        (None, Some(sizes)) => Ok(NewSize::Lengths(call.lengths(b, sizes)?, aspect)),
        _ => Err(call.refuse("it takes either scales or sizes")),
    }
}
