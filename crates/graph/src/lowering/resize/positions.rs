//! Where in the operand each element of the result lies. Positions are fractions of integers, so that a tie is a
//! tie on every back end and at every length.

use super::options::{Rounding, Transform};
use super::sizes::{Ratio, Stretch};
use crate::{Builder, DType, Dim, Error, Unary, ValueId, chain};

/// The part of an axis that [`Transform::Crop`] takes: two `f32` scalars, in which the whole axis is 0 to 1.
#[derive(Clone, Copy)]
pub(super) struct CropBounds {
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
    /// For any transform but a crop, which is [`Positions::cropped`].
    pub fn new(b: &mut Builder, transform: Transform, stretch: &Stretch) -> Result<Self, Error> {
        let Stretch { from, to, .. } = stretch;
        // Counted in half elements, index `i` lies at `(2 * i + lead) / scale + shift`.
        let (lead, shift) = match transform {
            Transform::Asymmetric | Transform::AlignCorners | Transform::Crop { .. } => {
                (Dim::ZERO, Dim::ZERO)
            }
            Transform::HalfPixelForNearest => (Dim::ONE, Dim::ZERO),
            Transform::HalfPixelSymmetric => (Dim::ONE - to, from - 1),
            Transform::HalfPixel | Transform::PytorchHalfPixel => (Dim::ONE, Dim::from(-1)),
        };
        let halves = chain!(b, b.column(to)?; Mul 2.0, Add lead);
        let scaled = if transform == Transform::AlignCorners {
            Self::over_ratio(b, halves, &Ratio::new(to - 1, from - 1))?
        } else if let Some(ratio) = &stretch.ratio {
            Self::over_ratio(b, halves, ratio)?
        } else {
            Self::over_float(b, halves, stretch.scale)?
        };

        let mut units = chain!(b, scaled.half; Mul shift, Add scaled.units);
        if transform == Transform::PytorchHalfPixel {
            // A single element lies at the start.
            units = chain!(b, units; Mul Dim::ONE.less(to));
        }
        Ok(Self { units, ..scaled })
    }

    /// A column of half elements, divided by a scale that is a fraction.
    fn over_ratio(b: &mut Builder, halves: ValueId, scale: &Ratio) -> Result<Self, Error> {
        let units = chain!(b, halves; Mul scale.denominator.clone());
        Ok(Self {
            units,
            half: b.scalar_of(scale.numerator.maximum(1), DType::I64)?,
        })
    }

    /// A column of half elements, divided by an `f32` scalar.
    fn over_float(b: &mut Builder, halves: ValueId, scale: ValueId) -> Result<Self, Error> {
        // Either denominator keeps every bit of a scale from 2^-17 up, and leaves room for any real length.
        let is_small = chain!(b, scale; Less power_of_two(-7));
        let fine = b.scalar(DType::F32, power_of_two(40))?;
        let coarse = b.scalar(DType::F32, power_of_two(30))?;
        let denominator = b.select(is_small, fine, coarse)?;
        let numerator = chain!(b, denominator; Mul scale, Max 1.0, Min power_of_two(60));
        let half = b.cast(numerator, DType::I64)?;
        let exact = chain!(b, halves; Mul b.cast(denominator, DType::I64)?);

        // A scale such as 1.2 has been rounded, so 6 / 1.2 falls just short of the 5 that was meant. Where the
        // quotient in `f32` is a tie, it counts as one, as in ONNX Runtime and PyTorch. Far along an axis `f32`
        // has too few digits to tell.
        let rounded = chain!(b, b.cast(halves, DType::F32)?; Div scale);
        let is_whole = chain!(b, b.unary(Unary::Floor, rounded)?; Equal rounded);
        let is_tie = chain!(b, b.unary(Unary::Abs, rounded)?; Less power_of_two(20), And is_whole);
        let tie = chain!(b, b.cast(rounded, DType::I64)?; Mul half);
        Ok(Self {
            units: b.select(is_tie, tie, exact)?,
            half,
        })
    }

    /// The bounds are given in `f32`, and so are spread over the result in `f32`.
    pub fn cropped(b: &mut Builder, stretch: &Stretch, bounds: CropBounds) -> Result<Self, Error> {
        const HALF_BITS: i32 = 27;
        let Stretch { from, to, .. } = stretch;
        let last = from - 1;
        // A single element lies in the middle.
        let nudge = chain!(b, b.scalar_of(to.equals(1), DType::F32)?; Mul 0.5);
        let span = chain!(b, bounds.end; Sub bounds.start);
        let first = chain!(b, bounds.start; Mul last.clone());
        let indices = b.column(to)?;
        let centres = chain!(b, b.cast(indices, DType::F32)?; Add nudge);
        let x = chain!(b, centres; Mul span, Mul last, Div (to - 1).maximum(1), Add first);
        // All that lies outside is alike, and this much cannot overflow.
        let units = chain!(b, x; Max -1.0, Min from.clone(), Mul power_of_two(HALF_BITS + 1));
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
    ) -> Result<ValueId, Error> {
        let lift = match rounding {
            Rounding::Down => return self.floor(b),
            Rounding::HalfDown => chain!(b, self.half; Sub 1.0),
            Rounding::HalfUp => self.half,
            Rounding::Up => chain!(b, self.one(b)?; Sub 1.0),
            Rounding::ByScale => {
                let shrinks = chain!(b, stretch.scale; Less 1.0);
                chain!(b, self.one(b)?; Sub 1.0, Mul b.cast(shrinks, DType::I64)?)
            }
        };
        let units = b.add(self.units, lift)?;
        Self { units, ..self }.floor(b)
    }

    /// The element at or before each, as an `i64` column, and the distance from it, as an `f32` one.
    pub fn split(self, b: &mut Builder) -> Result<(ValueId, ValueId), Error> {
        let one = self.one(b)?;
        let whole = self.floor(b)?;
        let rest = chain!(b, self.units; Sub chain!(b, whole; Mul one));
        let fraction = chain!(b, b.cast(rest, DType::F32)?; Div b.cast(one, DType::F32)?);
        Ok((whole, fraction))
    }

    /// Whether each lies from the first element of an axis of `length` to the last.
    pub fn are_within(self, b: &mut Builder, length: &Dim) -> Result<ValueId, Error> {
        let last = chain!(b, self.one(b)?; Mul length - 1);
        Ok(chain!(b, self.units; Max 0.0, Min last, Equal self.units))
    }

    /// The units in one element.
    fn one(self, b: &mut Builder) -> Result<ValueId, Error> {
        Ok(chain!(b, self.half; Mul 2.0))
    }

    fn floor(self, b: &mut Builder) -> Result<ValueId, Error> {
        // Division rounds toward zero, so the dividend must not be negative.
        let one = self.one(b)?;
        Ok(chain!(b, self.units; Add one, Div one, Sub 1.0))
    }
}

fn power_of_two(exponent: i32) -> f64 {
    2_f64.powi(exponent)
}
