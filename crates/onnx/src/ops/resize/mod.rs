//! Resizing. Its many modes differ only in the small tables that one `Resample` reads, and nodes compute those:
//! once, if the sizes are fixed.

mod filters;
mod positions;
mod sizes;

use tenure_graph::ops::Resample;
use tenure_graph::{Builder, DType, Dim, Unary, ValueId, Values};

use super::pad::read_at;
use super::steps::{saturate, steps};
use crate::Result;
use crate::import::Call;
use filters::Filter;
use positions::{Positions, Region, Rounding, Transform};
use sizes::Stretch;

const TRANSFORMS: [(&str, Transform); 7] = [
    ("half_pixel", Transform::HalfPixel),
    ("half_pixel_symmetric", Transform::HalfPixelSymmetric),
    ("pytorch_half_pixel", Transform::PytorchHalfPixel),
    ("tf_half_pixel_for_nn", Transform::HalfPixelForNearest),
    ("align_corners", Transform::AlignCorners),
    ("asymmetric", Transform::Asymmetric),
    ("tf_crop_and_resize", Transform::Crop),
];

const ROUNDINGS: [(&str, Rounding); 4] = [
    ("round_prefer_floor", Rounding::HalfDown),
    ("round_prefer_ceil", Rounding::HalfUp),
    ("floor", Rounding::Down),
    ("ceil", Rounding::Up),
];

struct Method {
    transform: Transform,
    rounding: Rounding,
    /// `None` takes the nearest element.
    filter: Option<Filter>,
    /// What lies outside a crop.
    outside: f32,
}

impl Method {
    fn of(call: &Call<'_, '_>) -> Result<Self> {
        let (antialias, exclude_outside) = (call.flag("antialias")?, call.flag("exclude_outside")?);
        let linear = Filter {
            cubic: None,
            antialias,
            exclude_outside,
        };
        let cubic = Filter {
            cubic: Some(call.or("cubic_coeff_a", -0.75_f32)?.into()),
            ..linear
        };
        let filter = call.choice(
            "mode",
            &[
                ("nearest", None),
                ("linear", Some(linear)),
                ("cubic", Some(cubic)),
            ],
        )?;
        call.ensure(
            filter.is_some() || !antialias,
            "the mode `nearest` cannot antialias",
        )?;
        let (transform, rounding) = if call.opset() < 11 {
            (Transform::Asymmetric, Rounding::ByScale)
        } else {
            (
                call.choice("coordinate_transformation_mode", &TRANSFORMS)?,
                call.choice("nearest_mode", &ROUNDINGS)?,
            )
        };
        Ok(Self {
            transform,
            rounding,
            filter,
            outside: call.or("extrapolation_value", 0.0)?,
        })
    }

    /// The positions that an axis reads, and their weights if it interpolates.
    fn table(&self, b: &mut Builder, stretch: &Stretch, crop: Option<Region>) -> Result<Values> {
        let centres = Positions::new(b, self.transform, stretch, crop)?;
        let (mut taps, weights) = match self.filter {
            Some(filter) => {
                let (taps, weights) = filter.taps(b, centres, stretch)?;
                (taps, Some(weights))
            }
            None => (centres.rounded(b, self.rounding, stretch)?, None),
        };
        if crop.is_some() {
            // Only a centre outside the operand asks for the fill, not a tap beside it.
            let is_inside = centres.are_within(b, &stretch.from)?;
            let clamped = steps!(b, taps; Max 0.0, Min &stretch.from - 1);
            let nowhere = b.scalar(DType::I64, -1.0)?;
            taps = b.select(is_inside, clamped, nowhere)?;
        }
        Ok([taps].into_iter().chain(weights).collect())
    }
}

pub(super) fn resize(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let (x, method) = (call.operand(0)?, Method::of(call)?);
    let shape = b.value(x).shape();
    let axes: Vec<_> = match call.get::<&[i64]>("axes")? {
        None | Some([]) => (0..shape.len()).collect(),
        Some(listed) => listed
            .iter()
            .map(|&axis| call.axis_of(axis, shape.len()))
            .collect::<Result<_>>()?,
    };
    call.axes(
        b,
        &axes.iter().copied().map(Dim::from).collect::<Vec<_>>(),
        shape.len(),
    )?;
    let from: Vec<_> = axes.iter().map(|&axis| shape[axis].clone()).collect();
    let given = |b: &Builder, at| {
        call.optional(at)
            .filter(|&operand| !b.value(operand).is_empty())
    };
    let stretches = match (given(b, if call.opset() < 11 { 1 } else { 2 }), given(b, 3)) {
        (Some(scales), None) => sizes::by_scales(b, call, &from, scales)?,
        (None, Some(lengths)) => sizes::by_sizes(b, call, &from, lengths)?,
        _ => return Err(call.refuse("it takes either scales or sizes")),
    };
    let region = if method.transform == Transform::Crop {
        Some(call.operand(1)?)
    } else {
        None
    };
    let region = region
        .map(|region| {
            b.reshape(region, [2 * axes.len()])
                .and_then(|it| b.cast(it, DType::F32))
        })
        .transpose()?;

    let mut tables = Vec::new();
    for (nth, (&axis, stretch)) in axes.iter().zip(&stretches).enumerate() {
        let crop = match region {
            Some(region) => Some(Region {
                start: sizes::element(b, region, nth)?,
                end: sizes::element(b, region, axes.len() + nth)?,
            }),
            None if stretch.is_unit() => continue,
            None => None,
        };
        tables.push((axis, method.table(b, stretch, crop)?));
    }
    tables.sort_by_key(|(axis, _)| *axis);
    sample(b, call, x, &tables, region.map(|_| method.outside))
}

fn sample(
    b: &mut Builder,
    call: &Call<'_, '_>,
    x: ValueId,
    tables: &[(usize, Values)],
    fill: Option<f32>,
) -> Result<ValueId> {
    let (dtype, weighted) = (
        b.value(x).dtype(),
        tables.iter().any(|(_, table)| table.len() > 1),
    );
    call.ensure(
        dtype.is_number() || !weighted && fill.is_none(),
        "only numbers can be interpolated or cropped",
    )?;
    let computed = match dtype {
        _ if dtype.is_float() || !weighted => dtype,
        _ if dtype.bytes() <= 2 => DType::F32,
        _ => DType::F64,
    };
    let fill = fill
        .map(|fill| b.scalar(computed, fill.into()))
        .transpose()?;
    if !weighted {
        return read_at(
            b,
            x,
            &tables
                .iter()
                .map(|(axis, table)| (*axis, table[0]))
                .collect::<Vec<_>>(),
            fill,
        );
    }
    let op = Resample {
        axes: tables.iter().map(|(axis, _)| *axis).collect(),
        weighted,
        fill: fill.is_some(),
    };
    let columns = tables.iter().flat_map(|(_, table)| table).copied();
    let operands: Values = [b.cast(x, computed)?]
        .into_iter()
        .chain(fill)
        .chain(columns)
        .collect();
    let y = b.apply(op, &operands)?;
    let y = if dtype.is_float() {
        y
    } else {
        b.unary(Unary::Round, y)?
    };
    saturate(b, y, dtype)
}
