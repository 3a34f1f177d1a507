//! How the bytes of one tensor stand for real numbers.

use tenure_graph::DType;
use tenure_graph::ops::{ByteRange, Factor, Requantizing};

/// A byte stands for `(byte - zero) * scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Steps {
    pub dtype: DType,
    pub scale: f32,
    pub zero: i32,
}

impl Steps {
    /// `None` unless `scale` is a positive number, and `dtype` can hold `zero`.
    pub fn new(dtype: DType, scale: f32, zero: i64) -> Option<Self> {
        let (least, most) = dtype.integer_range()?;
        let is_valid = scale > 0.0 && scale.is_finite() && (least..=most).contains(&zero);
        is_valid.then_some(Self {
            dtype,
            scale,
            zero: zero as i32,
        })
    }

    pub fn real(self, byte: i32) -> f64 {
        f64::from(byte - self.zero) * f64::from(self.scale)
    }

    /// The byte nearest to `real`, with ties away from the zero point.
    pub fn byte(self, real: f32) -> i32 {
        let full = self.full_range();
        let steps = (real / self.scale).round() as i32;
        steps.saturating_add(self.zero).clamp(full.least, full.most)
    }

    pub fn full_range(self) -> ByteRange {
        ByteRange::full(self.dtype, self.zero)
    }

    /// The bytes for the numbers from `least` to `most`.
    pub fn range(self, least: f32, most: f32) -> ByteRange {
        ByteRange {
            least: self.byte(least),
            most: self.byte(most),
            ..self.full_range()
        }
    }

    /// What turns a count of these steps into one of `other`'s.
    pub fn factor_to(self, other: Self) -> Factor {
        Factor::new(
            f64::from(self.scale) / f64::from(other.scale),
            Requantizing::Fixed,
        )
    }
}
