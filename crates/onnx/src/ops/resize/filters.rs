//! Which elements around a position count, and how much.

use tenure_graph::ops::Iota;
use tenure_graph::{Builder, DType, Dim, Unary, ValueId};

use super::positions::Positions;
use super::sizes::Stretch;
use crate::Result;
use crate::ops::steps::steps;

/// A linear or a cubic interpolation.
#[derive(Clone, Copy)]
pub(super) struct Filter {
    /// The slope at distance 1, if it is cubic.
    pub cubic: Option<f64>,
    /// Whether it widens by as much as the axis shrinks.
    pub antialias: bool,
    /// Whether taps past the ends weigh nothing. If not, they read the end.
    pub exclude_outside: bool,
}

impl Filter {
    /// The positions and the weights of the taps around each of a column of positions.
    pub fn taps(
        self,
        b: &mut Builder,
        centres: Positions,
        stretch: &Stretch,
    ) -> Result<(ValueId, ValueId)> {
        let mut reach = Dim::from(if self.cubic.is_some() { 2 } else { 1 });
        if self.antialias {
            // The scale is at least `(to - ½) / from`, and taps that lie too far out weigh nothing.
            reach = (&reach * &stretch.from * 2)
                .ceil_div((&stretch.to * 2 - 1).maximum(1))
                .maximum(reach);
        }
        let offsets = steps!(b, b.apply(Iota { length: &reach * 2 }, &[])?; Sub reach - 1);
        let (whole, fraction) = centres.split(b)?;
        let positions = steps!(b, whole; Add offsets);
        let offsets = steps!(b, b.cast(offsets, DType::F32)?; Sub fraction);
        let mut distances = b.unary(Unary::Abs, offsets)?;
        if self.antialias {
            distances = steps!(b, stretch.scale; Min 1.0, Mul distances);
        }
        let mut weights = self.weigh(b, distances)?;
        if self.exclude_outside {
            let is_inside = steps!(b, positions; Max 0.0, Min &stretch.from - 1, Equal positions);
            weights = steps!(b, weights; Mul b.cast(is_inside, DType::F32)?);
        }
        if self.antialias || self.exclude_outside {
            weights =
                steps!(b, weights; Div b.reduce(tenure_graph::ops::Reduction::Sum, weights, &[1])?);
        }
        Ok((positions, weights))
    }

    fn weigh(self, b: &mut Builder, distance: ValueId) -> Result<ValueId> {
        let Some(slope) = self.cubic else {
            return Ok(steps!(b, distance; Mul -1.0, Add 1.0, Max 0.0));
        };
        // Keys's kernel. Its outer piece is zero at 2, so clamping the distance ends it there.
        let d = steps!(b, distance; Min 2.0);
        let inner = steps!(b, d; Mul slope + 2.0, Sub slope + 3.0, Mul d, Mul d, Add 1.0);
        let outer = steps!(b, d; Sub 5.0, Mul d, Add 8.0, Mul d, Sub 4.0, Mul slope);
        let is_inner = steps!(b, d; LessOrEqual 1.0);
        Ok(b.select(is_inner, inner, outer)?)
    }
}
