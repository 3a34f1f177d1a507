//! Resizing. Its many modes differ only in the small tables that one `Resample` reads, and nodes compute those:
//! once, if the sizes are fixed.

mod filters;
pub(super) mod options;
mod positions;
mod sizes;

use options::{FilterShape, Interpolation, NewSize, Resize, Rounding, Transform};
use positions::{CropBounds, Positions};
use sizes::Stretch;

use super::error::LoweringError;
use super::resample::Table;
use crate::ops::Locality;
use crate::{Builder, DType, Error, Unary, ValueId, chain};

impl Builder {
    /// `x` with other lengths along some of its axes.
    pub fn resize(&mut self, x: ValueId, options: &Resize) -> Result<ValueId, LoweringError> {
        let shape = self.visible(x)?.shape();
        let rank = shape.len();
        let mut from = Vec::new();
        for &axis in &options.axes {
            let length = shape
                .get(axis)
                .ok_or(LoweringError::NoAxis { rank, axis })?;
            from.push(length.clone());
        }
        let stretches = match &options.size {
            NewSize::Scales(scales) => sizes::by_scales(self, &from, *scales)?,
            NewSize::Lengths(to, aspect) => sizes::by_lengths(self, &from, to, *aspect)?,
        };

        let tables = tables(self, options, &stretches)?;
        let outside = match options.transform {
            Transform::Crop { outside, .. } => Some(outside),
            _ => None,
        };
        sample(self, x, &tables, outside)
    }
}

/// A table for each axis that changes, in rising order.
fn tables(b: &mut Builder, options: &Resize, stretches: &[Stretch]) -> Result<Vec<Table>, Error> {
    let count = options.axes.len();
    let mut crops = None;
    if let Transform::Crop { bounds, .. } = options.transform {
        let vector = b.reshape(bounds, [2 * count])?;
        crops = Some(b.cast(vector, DType::F32)?);
    }

    let mut tables = Vec::new();
    for (nth, (&axis, stretch)) in options.axes.iter().zip(stretches).enumerate() {
        if let Some(crops) = crops {
            let bounds = CropBounds {
                start: sizes::element(b, crops, nth)?,
                end: sizes::element(b, crops, count + nth)?,
            };
            let centres = Positions::cropped(b, stretch, bounds)?;
            let mut table = table(b, axis, centres, stretch, options.interpolation)?;
            table.positions = mark_outside(b, table.positions, centres, stretch)?;
            tables.push(table);
        } else if !stretch.is_unit() {
            let centres = Positions::new(b, options.transform, stretch)?;
            let mut table = table(b, axis, centres, stretch, options.interpolation)?;
            table.locality = locality(options, stretch);
            tables.push(table);
        }
    }
    tables.sort_by_key(|table| table.axis);
    Ok(tables)
}

fn table(
    b: &mut Builder,
    axis: usize,
    centres: Positions,
    stretch: &Stretch,
    interpolation: Interpolation,
) -> Result<Table, Error> {
    match interpolation {
        Interpolation::Filter(filter) => filters::table(b, filter, axis, centres, stretch),
        Interpolation::Nearest(rounding) => Ok(Table {
            axis,
            positions: centres.rounded(b, rounding, stretch)?,
            weights: None,
            locality: None,
        }),
    }
}

/// Where the taps of an axis lie, if its scale is a fraction.
fn locality(options: &Resize, stretch: &Stretch) -> Option<Locality> {
    let ratio = stretch.ratio.as_ref()?;
    // An enlargement by a whole factor in one of these modes only repeats each element.
    let repeats = ratio.denominator == 1
        && matches!(
            (options.transform, options.interpolation),
            (
                Transform::Asymmetric,
                Interpolation::Nearest(Rounding::Down)
            ) | (
                Transform::HalfPixel,
                Interpolation::Nearest(Rounding::HalfDown | Rounding::HalfUp)
            )
        );
    // A centre lies within half an element of its row's share of the operand, and its taps around it.
    let (mut margin, mut widening) = match options.interpolation {
        _ if repeats => (0, 0),
        Interpolation::Nearest(_) => (1, 0),
        Interpolation::Filter(filter) => {
            let radius = if matches!(filter.shape, FilterShape::Linear) {
                1
            } else {
                2
            };
            (radius, if filter.antialias { radius } else { 0 })
        }
    };
    // These spread the rounding of the result's length over the axis.
    if matches!(
        options.transform,
        Transform::AlignCorners | Transform::HalfPixelSymmetric
    ) {
        margin += 1;
        widening += 1;
    }
    Some(Locality {
        from: ratio.denominator.clone(),
        to: ratio.numerator.clone(),
        before: margin.into(),
        after: margin.into(),
        widening,
    })
}

/// Puts a tap out of range, where it reads the fill, only if its centre is outside the operand.
fn mark_outside(
    b: &mut Builder,
    taps: ValueId,
    centres: Positions,
    stretch: &Stretch,
) -> Result<ValueId, Error> {
    let is_inside = centres.are_within(b, &stretch.from)?;
    let clamped = chain!(b, taps; Max 0.0, Min &stretch.from - 1);
    let nowhere = b.scalar(DType::I64, -1.0)?;
    b.select(is_inside, clamped, nowhere)
}

fn sample(
    b: &mut Builder,
    x: ValueId,
    tables: &[Table],
    outside: Option<f32>,
) -> Result<ValueId, LoweringError> {
    let dtype = b.value(x).dtype();
    let is_weighted = tables.iter().any(|table| table.weights.is_some());
    if !dtype.is_number() && (is_weighted || outside.is_some()) {
        return Err(LoweringError::NotNumbers);
    }

    // Integers are interpolated in a float that has room for their digits.
    let computed = if dtype.is_float() || !is_weighted {
        dtype
    } else if dtype.bytes() <= 2 {
        DType::F32
    } else {
        DType::F64
    };
    let fill = match outside {
        Some(number) => Some(b.scalar(computed, number.into())?),
        None => None,
    };
    let x = b.cast(x, computed)?;
    let y = b.resample(x, tables, fill)?;
    if computed == dtype {
        return Ok(y);
    }
    let rounded = b.unary(Unary::Round, y)?;
    Ok(b.saturate(rounded, dtype)?)
}
