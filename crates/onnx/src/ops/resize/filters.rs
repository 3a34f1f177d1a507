//! Which elements around a position count, and how much.

use tenure_graph::ops::Iota;
use tenure_graph::{Builder, DType, Dim, Unary, ValueId};

use super::sizes::Stretch;
use crate::Result;
use crate::ops::steps::steps;

#[derive(Clone, Copy)]
pub(super) enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down when an axis grows, and up when it shrinks.
    ByScale,
}

impl Rounding {
    pub fn apply(self, b: &mut Builder, x: ValueId, stretch: &Stretch) -> Result<ValueId> {
        let (x, function) = match self {
            Self::HalfDown => (steps!(b, x; Sub 0.5), Unary::Ceil),
            Self::HalfUp => (steps!(b, x; Add 0.5), Unary::Floor),
            Self::Down => (x, Unary::Floor),
            Self::Up => (x, Unary::Ceil),
            Self::ByScale => {
                let (shrinks, up) = (steps!(b, stretch.scale; Less 1.0), b.unary(Unary::Ceil, x)?);
                (b.select(shrinks, up, x)?, Unary::Floor)
            }
        };
        Ok(b.unary(function, x)?)
    }
}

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
    pub fn taps(self, b: &mut Builder, x: ValueId, stretch: &Stretch) -> Result<(ValueId, ValueId)> {
        let mut reach = Dim::from(if self.cubic.is_some() { 2 } else { 1 });
        if self.antialias {
            // The scale is at least `(to - ½) / from`, and taps that lie too far out weigh nothing.
            reach = (&reach * &stretch.from * 2).ceil_div((&stretch.to * 2 - 1).maximum(1)).maximum(reach);
        }
        let offsets = steps!(b, b.apply(Iota { length: &reach * 2 }, &[])?; Sub reach - 1);
        let positions = steps!(b, b.unary(Unary::Floor, x)?; Add b.cast(offsets, DType::F32)?);
        let offsets = steps!(b, positions; Sub x);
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
            weights = steps!(b, weights; Div b.reduce(tenure_graph::ops::Reduction::Sum, weights, &[1])?);
        }
        Ok((positions, weights))
    }

    fn weigh(self, b: &mut Builder, distance: ValueId) -> Result<ValueId> {
        let Some(slope) = self.cubic else { return Ok(steps!(b, distance; Mul -1.0, Add 1.0, Max 0.0)) };
        // Keys's kernel. Its outer piece is zero at 2, so clamping the distance ends it there.
        let d = steps!(b, distance; Min 2.0);
        let inner = steps!(b, d; Mul slope + 2.0, Sub slope + 3.0, Mul d, Mul d, Add 1.0);
        let outer = steps!(b, d; Sub 5.0, Mul d, Add 8.0, Mul d, Sub 4.0, Mul slope);
        let is_inner = steps!(b, d; LessOrEqual 1.0);
        Ok(b.select(is_inner, inner, outer)?)
    }
}
