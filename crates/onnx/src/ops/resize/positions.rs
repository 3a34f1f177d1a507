//! Where in the operand each element of the result lies. Positions are fractions of integers, so that a tie is a
//! tie on every back end and at every length.

use tenure_graph::{Builder, DType, Dim, Unary, ValueId};

use super::sizes::{Ratio, Stretch};
use crate::Result;
use crate::ops::steps::{Argument, column, steps};

/// ONNX's `coordinate_transformation_mode`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Transform {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

/// ONNX's `nearest_mode`.
#[derive(Clone, Copy)]
pub(super) enum Rounding {
    HalfDown,
    HalfUp,
    Down,
    Up,
    /// Before opset 11: down when an axis grows, and up when it shrinks.
    ByScale,
}

/// The part of an axis that [`Transform::Crop`] takes: two `f32` scalars, in which the whole axis is 0 to 1.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub start: ValueId,
    pub end: ValueId,
}

/// A column of positions, none of them below -1.
#[derive(Clone, Copy)]
pub(super) struct Positions {
    /// An `i64` column: the positions in units of `1 / (2 * half)`.
    units: ValueId,
    /// A positive `i64` scalar: the units in half an element.
    half: ValueId,
}

impl Positions {
    /// `region` is present for [`Transform::Crop`], and for no other.
    pub fn new(
        b: &mut Builder,
        transform: Transform,
        stretch: &Stretch,
        region: Option<Region>,
    ) -> Result<Self> {
        if let Some(region) = region {
            return Self::cropped(b, stretch, region);
        }
        let Stretch { from, to, .. } = stretch;
        // Counted in half elements, index `i` lies at `(2 * i + lead) / scale + shift`.
        let (lead, shift) = match transform {
            Transform::Asymmetric | Transform::AlignCorners => (Dim::ZERO, Dim::ZERO),
            Transform::HalfPixelForNearest => (Dim::ONE, Dim::ZERO),
            Transform::HalfPixelSymmetric => (Dim::ONE - to, from - 1),
            Transform::HalfPixel | Transform::PytorchHalfPixel | Transform::Crop => {
                (Dim::ONE, Dim::from(-1))
            }
        };
        let halves = steps!(b, column(b, to)?; Mul 2.0, Add lead);
        let scaled = match &stretch.ratio {
            _ if transform == Transform::AlignCorners => Self::over_ratio(
                b,
                halves,
                &Ratio {
                    above: to - 1,
                    below: from - 1,
                },
            )?,
            Some(ratio) => Self::over_ratio(b, halves, ratio)?,
            None => Self::over_float(b, halves, stretch.scale)?,
        };
        let mut units = steps!(b, scaled.half; Mul shift, Add scaled.units);
        if transform == Transform::PytorchHalfPixel {
            // A single element lies at the start.
            units = steps!(b, units; Mul Dim::ONE.less(to));
        }
        Ok(Self { units, ..scaled })
    }

    /// A column of half elements, divided by a scale that is a fraction.
    fn over_ratio(b: &mut Builder, halves: ValueId, scale: &Ratio) -> Result<Self> {
        let units = steps!(b, halves; Mul scale.below.clone());
        Ok(Self {
            units,
            half: scale.above.maximum(1).of_type(DType::I64, b)?,
        })
    }

    /// A column of half elements, divided by an `f32` scalar.
    fn over_float(b: &mut Builder, halves: ValueId, scale: ValueId) -> Result<Self> {
        // Either denominator keeps every bit of a scale from 2^-17 up, and leaves room for any real length.
        let is_small = steps!(b, scale; Less power_of_two(-7));
        let fine = b.scalar(DType::F32, power_of_two(40))?;
        let coarse = b.scalar(DType::F32, power_of_two(30))?;
        let below = b.select(is_small, fine, coarse)?;
        let above = steps!(b, below; Mul scale, Max 1.0, Min power_of_two(60));
        let half = b.cast(above, DType::I64)?;
        let exact = steps!(b, halves; Mul b.cast(below, DType::I64)?);

        // A scale such as 1.2 has been rounded, so 6 / 1.2 falls just short of the 5 that was meant. Where the
        // quotient in `f32` is a tie, it counts as one, as in ONNX Runtime and PyTorch. Far along an axis `f32`
        // has too few digits to tell.
        let rounded = steps!(b, b.cast(halves, DType::F32)?; Div scale);
        let is_whole = steps!(b, b.unary(Unary::Floor, rounded)?; Equal rounded);
        let is_tie = steps!(b, b.unary(Unary::Abs, rounded)?; Less power_of_two(20), And is_whole);
        let tie = steps!(b, b.cast(rounded, DType::I64)?; Mul half);
        Ok(Self {
            units: b.select(is_tie, tie, exact)?,
            half,
        })
    }

    /// The region is given in `f32`, and so is spread over the result in `f32`.
    fn cropped(b: &mut Builder, stretch: &Stretch, region: Region) -> Result<Self> {
        const HALF_BITS: i32 = 27;
        let Stretch { from, to, .. } = stretch;
        let last = from - 1;
        // A single element lies in the middle.
        let nudge = steps!(b, to.equals(1).of_type(DType::F32, b)?; Mul 0.5);
        let span = steps!(b, region.end; Sub region.start);
        let first = steps!(b, region.start; Mul last.clone());
        let at = column(b, to)?;
        let x = steps!(b, b.cast(at, DType::F32)?; Add nudge, Mul span, Mul last, Div (to - 1).maximum(1), Add first);
        // All that lies outside is alike, and this much cannot overflow.
        let units = steps!(b, x; Max -1.0, Min from.clone(), Mul power_of_two(HALF_BITS + 1));
        let units = b.unary(Unary::Floor, units)?;
        Ok(Self {
            units: b.cast(units, DType::I64)?,
            half: b.scalar(DType::I64, power_of_two(HALF_BITS))?,
        })
    }

    /// The nearest element of each, as an `i64` column.
    pub fn rounded(
        self,
        b: &mut Builder,
        rounding: Rounding,
        stretch: &Stretch,
    ) -> Result<ValueId> {
        let lift = match rounding {
            Rounding::Down => return self.floor(b),
            Rounding::HalfDown => steps!(b, self.half; Sub 1.0),
            Rounding::HalfUp => self.half,
            Rounding::Up => steps!(b, self.one(b)?; Sub 1.0),
            Rounding::ByScale => {
                let shrinks = steps!(b, stretch.scale; Less 1.0);
                steps!(b, self.one(b)?; Sub 1.0, Mul b.cast(shrinks, DType::I64)?)
            }
        };
        Self {
            units: steps!(b, self.units; Add lift),
            ..self
        }
        .floor(b)
    }

    /// The element at or before each, as an `i64` column, and the distance from it, as an `f32` one.
    pub fn split(self, b: &mut Builder) -> Result<(ValueId, ValueId)> {
        let one = self.one(b)?;
        let whole = self.floor(b)?;
        let rest = steps!(b, self.units; Sub steps!(b, whole; Mul one));
        let fraction = steps!(b, b.cast(rest, DType::F32)?; Div b.cast(one, DType::F32)?);
        Ok((whole, fraction))
    }

    /// Whether each lies from the first element of an axis of `length` to the last.
    pub fn are_within(self, b: &mut Builder, length: &Dim) -> Result<ValueId> {
        let last = steps!(b, self.one(b)?; Mul length - 1);
        Ok(steps!(b, self.units; Max 0.0, Min last, Equal self.units))
    }

    /// The units in one element.
    fn one(self, b: &mut Builder) -> Result<ValueId> {
        Ok(steps!(b, self.half; Mul 2.0))
    }

    fn floor(self, b: &mut Builder) -> Result<ValueId> {
        // Division rounds toward zero, so the dividend must not be negative.
        let one = self.one(b)?;
        Ok(steps!(b, self.units; Add one, Div one, Sub 1.0))
    }
}

fn power_of_two(exponent: i32) -> f64 {
    2_f64.powi(exponent)
}
