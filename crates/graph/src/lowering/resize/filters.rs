//! Which elements around a position count, and how much.

use super::options::{Filter, FilterShape};
use super::positions::Positions;
use super::sizes::Stretch;
use crate::lowering::resample::Table;
use crate::ops::{Iota, Reduction};
use crate::{Builder, DType, Dim, Error, Unary, ValueId, chain};

/// The positions and the weights of the taps around each of `centres`.
pub(super) fn table(
    b: &mut Builder,
    filter: Filter,
    axis: usize,
    centres: Positions,
    stretch: &Stretch,
) -> Result<Table, Error> {
    let radius = radius(filter, stretch);
    let taps = b.apply(
        Iota {
            length: &radius * 2,
        },
        &[],
    )?;
    let offsets = chain!(b, taps; Sub radius - 1);
    let (whole, fraction) = centres.split(b)?;
    let positions = b.add(whole, offsets)?;

    let offsets = chain!(b, b.cast(offsets, DType::F32)?; Sub fraction);
    let mut distances = b.unary(Unary::Abs, offsets)?;
    if filter.antialias {
        distances = chain!(b, stretch.scale; Min 1.0, Mul distances);
    }

    let mut weights = weigh(b, filter.shape, distances)?;
    if filter.exclude_outside {
        let is_inside = chain!(b, positions; Max 0.0, Min &stretch.from - 1, Equal positions);
        weights = chain!(b, weights; Mul b.cast(is_inside, DType::F32)?);
    }
    // The weights of a plain filter add up to 1 as they are.
    if filter.antialias || filter.exclude_outside {
        let total = b.reduce(Reduction::Sum, weights, &[1])?;
        weights = b.div(weights, total)?;
    }
    Ok(Table {
        axis,
        positions,
        weights: Some(weights),
        locality: None,
    })
}

/// The number of taps on each side of a position.
fn radius(filter: Filter, stretch: &Stretch) -> Dim {
    let plain = Dim::from(match filter.shape {
        FilterShape::Linear => 1,
        FilterShape::Cubic { .. } => 2,
    });
    if !filter.antialias {
        return plain;
    }
    // The scale is at least `(to - ½) / from`, and taps that lie too far out weigh nothing.
    let widened = (&plain * &stretch.from * 2).ceil_div((&stretch.to * 2 - 1).maximum(1));
    widened.maximum(plain)
}

fn weigh(b: &mut Builder, shape: FilterShape, distance: ValueId) -> Result<ValueId, Error> {
    match shape {
        FilterShape::Linear => Ok(chain!(b, distance; Mul -1.0, Add 1.0, Max 0.0)),
        FilterShape::Cubic { slope } => {
            // The outer polynomial is zero at 2, so clamping the distance ends it there.
            let d = chain!(b, distance; Min 2.0);
            let inner = chain!(b, d; Mul slope + 2.0, Sub slope + 3.0, Mul d, Mul d, Add 1.0);
            let outer = chain!(b, d; Sub 5.0, Mul d, Add 8.0, Mul d, Sub 4.0, Mul slope);
            let is_inner = chain!(b, d; LessOrEqual 1.0);
            b.select(is_inner, inner, outer)
        }
    }
}
