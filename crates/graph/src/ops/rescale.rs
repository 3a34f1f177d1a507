//! How integers stand for real numbers, and how wide integers become bytes again.

use super::site::ensure;
use crate::dtype::DType;
use crate::refusal::Refusal;

/// Whose arithmetic a requantising step follows, bit for bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requantizing {
    /// ONNX's, with a [`Factor::Real`].
    Real,
    /// TensorFlow Lite Micro's, with a [`Factor::Fixed`]. A run then uses no floating point.
    Fixed,
}

/// A real number by which integers are multiplied, and with it how the product is rounded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Factor {
    /// A product in `f32`, rounded to the nearest integer, ties to even.
    Real(f32),
    /// A product in integers alone.
    Fixed(FixedPoint),
}

impl Factor {
    /// The nearest to `number`. A fixed one is never negative.
    pub fn new(number: f64, requantizing: Requantizing) -> Self {
        match requantizing {
            Requantizing::Real => Self::Real(number as f32),
            Requantizing::Fixed => Self::Fixed(FixedPoint::new(number)),
        }
    }
}

/// `multiplier * 2^(shift - 31)`. The high half of a doubled product with the multiplier is rounded with ties up, and a
/// shift to the right then rounds again, with ties away from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedPoint {
    multiplier: i32,
    shift: i32,
}

impl FixedPoint {
    /// The nearest to `number`, from 0 to 2³⁰. NaN gives 0.
    pub fn new(number: f64) -> Self {
        let zero = Self {
            multiplier: 0,
            shift: 0,
        };
        if !number.is_normal() && number != f64::INFINITY || number < 0.0 {
            return zero;
        }
        let number = number.min(f64::from(1 << 30) - 0.5);

        // That of a fraction from 1/2 up to 1.
        let mut shift = (number.to_bits() >> 52) as i32 - 1022;
        let mut multiplier = (number * 2_f64.powi(31 - shift.max(-32))).round() as i64;
        if multiplier == 1 << 31 {
            multiplier /= 2;
            shift += 1;
        }
        if shift < -31 {
            return zero;
        }
        Self {
            multiplier: multiplier as i32,
            shift,
        }
    }

    /// One by which a sum of `count` bytes becomes their mean exactly, with ties away from zero. There is one for
    /// counts from 2 to 2,048.
    pub fn reciprocal(count: i64) -> Option<Self> {
        // With no shift there is one rounding, and the excess tips a tie outwards but moves nothing else.
        (2..=2048).contains(&count).then(|| Self {
            multiplier: ((1 << 31) / count + 1) as i32,
            shift: 0,
        })
    }

    /// It is not negative.
    pub fn multiplier(self) -> i32 {
        self.multiplier
    }

    /// From -31 to 30.
    pub fn shift(self) -> i32 {
        self.shift
    }
}

/// The bytes that a result may take. The numbers are values of its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ByteRange {
    /// `i8` or `u8`.
    pub dtype: DType,
    /// The one that stands for zero.
    pub zero: i32,
    /// The least. An activation that clamps is no more than a narrower range.
    pub least: i32,
    /// The most. It is at least `least`.
    pub most: i32,
}

impl ByteRange {
    /// All values of `dtype`.
    pub fn full(dtype: DType, zero: i32) -> Self {
        let least = if dtype == DType::I8 { -128 } else { 0 };
        Self {
            dtype,
            zero,
            least,
            most: least + 255,
        }
    }

    pub(crate) fn check(self) -> Result<(), Refusal> {
        ensure(is_byte(self.dtype), Refusal::ZeroPointType)?;
        check_zero(self.dtype, self.zero)?;
        let full = Self::full(self.dtype, 0);
        let limits = [full.least, self.least, self.most, full.most];
        ensure(limits.is_sorted(), Refusal::ByteRange)
    }
}

pub(super) fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::U8)
}

/// Fails unless `dtype` is a byte that can hold `zero`.
pub(crate) fn check_zero(dtype: DType, zero: i32) -> Result<(), Refusal> {
    ensure(is_byte(dtype), Refusal::NotBytes)?;
    let full = ByteRange::full(dtype, 0);
    ensure((full.least..=full.most).contains(&zero), Refusal::ByteRange)
}

#[cfg(test)]
mod tests {
    use super::FixedPoint;

    #[test]
    fn fixed_points_are_the_nearest() {
        for (number, multiplier, shift) in [
            (1.0, 1 << 30, 1),
            (0.75, 3 << 29, 0),
            (1.0 - 1e-12, 1 << 30, 1),
            (0.001, 1_099_511_628, -9),
            (2_f64.powi(-32), 1 << 30, -31),
            (2_f64.powi(-33), 0, 0),
            (1e-300, 0, 0),
            (f64::INFINITY, i32::MAX, 30),
            (-1.0, 0, 0),
            (f64::NAN, 0, 0),
        ] {
            let expected = FixedPoint { multiplier, shift };
            assert_eq!(FixedPoint::new(number), expected, "{number}");
        }
    }
}
