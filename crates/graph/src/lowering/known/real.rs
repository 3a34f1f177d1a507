//! One floating-point element, as a number or as a fraction of lengths.

use crate::{Binary, DType, Dim, Unary};

/// The largest numerator or denominator of a factor. Its products with any real length are exact in `f32`.
const MAX_FACTOR: i64 = 256;
/// Whole floats below this fit in an `i64`.
const MAX_WHOLE: f64 = 1e18;

#[derive(Clone)]
pub(in crate::lowering) enum Real {
    Number(f64),
    /// Unless it is exact, it has been rounded, and only the integers around it can be trusted.
    Quotient {
        numerator: Dim,
        denominator: i64,
        is_exact: bool,
    },
}

impl Real {
    pub fn integer(dim: Dim) -> Self {
        match dim.as_const() {
            Some(number) => Self::Number(number as f64),
            None => Self::Quotient {
                numerator: dim,
                denominator: 1,
                is_exact: true,
            },
        }
    }

    /// `None` if it depends on a symbol.
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Quotient { .. } => None,
        }
    }

    /// `None` unless it is certain to be an integer.
    pub fn whole(&self) -> Option<Dim> {
        match self {
            Self::Number(number) if number.fract() == 0.0 && number.abs() < MAX_WHOLE => {
                Some(Dim::from(*number as i64))
            }
            Self::Quotient {
                numerator,
                denominator: 1,
                ..
            } => Some(numerator.clone()),
            _ => None,
        }
    }

    /// Rounded toward zero.
    pub fn truncated(&self) -> Option<Dim> {
        match self {
            Self::Number(number) => Self::Number(number.trunc()).whole(),
            Self::Quotient {
                numerator,
                denominator,
                ..
            } => {
                let up = numerator.ceil_div(*denominator);
                let down = numerator.floor_div(*denominator);
                Some(numerator.less(0).select(up, down))
            }
        }
    }

    /// As an element of `dtype` holds it. Floats of 16 bits have too few digits for a length.
    pub fn rounded_to(self, dtype: DType) -> Option<Self> {
        match self {
            Self::Number(number) => {
                let bytes = dtype.encode(number);
                dtype.read_float(&bytes[..dtype.bytes()]).map(Self::Number)
            }
            Self::Quotient { .. } if matches!(dtype, DType::F32 | DType::F64) => Some(self),
            Self::Quotient { .. } => None,
        }
    }

    pub fn unary(&self, function: Unary) -> Option<Self> {
        if function == Unary::Neg {
            return self.binary(Binary::Mul, &Self::Number(-1.0));
        }
        match self {
            Self::Number(x) => match function {
                Unary::Floor => Some(Self::Number(x.floor())),
                Unary::Ceil => Some(Self::Number(x.ceil())),
                Unary::Round => Some(Self::Number(x.round_ties_even())),
                Unary::Sqrt => Some(Self::Number(x.sqrt())),
                Unary::Reciprocal => Some(Self::Number(x.recip())),
                _ => None,
            },
            Self::Quotient {
                numerator,
                denominator,
                ..
            } => match function {
                Unary::Floor => Some(Self::integer(numerator.floor_div(*denominator))),
                Unary::Ceil => Some(Self::integer(numerator.ceil_div(*denominator))),
                _ => None,
            },
        }
    }

    pub fn binary(&self, function: Binary, other: &Self) -> Option<Self> {
        let (Self::Number(a), Self::Number(b)) = (self, other) else {
            return self.binary_of_fractions(function, other);
        };
        Some(Self::Number(match function {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Mul => a * b,
            Binary::Div => a / b,
            Binary::Pow => a.powf(*b),
            Binary::Min | Binary::Max if a.is_nan() || b.is_nan() => return None,
            Binary::Min => a.min(*b),
            Binary::Max => a.max(*b),
            _ => return None,
        }))
    }

    /// `a / m` with `b / n`.
    fn binary_of_fractions(&self, function: Binary, other: &Self) -> Option<Self> {
        let (a, m) = self.exact_fraction()?;
        let (b, n) = other.exact_fraction()?;
        let (numerator, denominator) = match function {
            Binary::Add => (a * n + b * m, m * n),
            Binary::Sub => (a * n - b * m, m * n),
            Binary::Mul if small_factor(&a).or(small_factor(&b)).is_some() => (a * b, m * n),
            Binary::Div => (a * n, m * small_factor(&b)?),
            Binary::Min => ((a * n).minimum(b * m), m * n),
            Binary::Max => ((a * n).maximum(b * m), m * n),
            _ => return None,
        };
        if !(1..=MAX_FACTOR).contains(&denominator) {
            return None;
        }
        // Binary floats hold only those fractions whose denominator is a power of two.
        let is_exact = denominator.count_ones() == 1;
        Some(Self::Quotient {
            numerator,
            denominator,
            is_exact,
        })
    }

    /// Its numerator and its denominator, if they are small and nothing has been rounded.
    fn exact_fraction(&self) -> Option<(Dim, i64)> {
        match self {
            Self::Number(number) => {
                for power in 0..=MAX_FACTOR.ilog2() {
                    let denominator = 1_i64 << power;
                    if let Some(numerator) = Self::Number(number * denominator as f64).whole() {
                        return Some((numerator, denominator));
                    }
                }
                None
            }
            Self::Quotient {
                numerator,
                denominator,
                is_exact: true,
            } => Some((numerator.clone(), *denominator)),
            Self::Quotient { .. } => None,
        }
    }
}

fn small_factor(dim: &Dim) -> Option<i64> {
    dim.as_const()
        .filter(|factor| (-MAX_FACTOR..=MAX_FACTOR).contains(factor))
}
