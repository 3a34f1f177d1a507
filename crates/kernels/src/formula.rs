//! Straight-line programs over one element of each operand.

use core::fmt;

use crate::dtype::DType;

/// A function of one element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after the functions")]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Unary {
    Abs,
    Neg,
    Relu,
    Ceil,
    Floor,
    /// Ties go to even.
    Round,
    Sqrt,
    Reciprocal,
    Exp,
    /// `exp(x) - 1`, with all its digits near zero.
    Expm1,
    Log,
    /// `log(1 + x)`, with all its digits near zero.
    Log1p,
    Sin,
    Cos,
    Atan,
    Erf,
    Tanh,
    Sigmoid,
    Gelu,
    /// GELU's approximation by `tanh`.
    GeluTanh,
    IsNan,
    Not,
    /// The output function of SplitMix64, which makes a counter of type `u64` look random.
    Scramble,
}

/// A function of two elements of one type. Integers wrap, and `Min` and `Max` let a NaN through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after the functions")]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// Of floats, and exact. It has the sign of the dividend.
    Remainder,
    Pow,
    Min,
    Max,
    Equal,
    Less,
    LessOrEqual,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    /// A count that is negative or past the type's width shifts all bits out.
    ShiftLeft,
    /// It repeats the sign bit of a signed type. Counts are as for `ShiftLeft`.
    ShiftRight,
}

/// What a [`Step`] computes. The indices are bytes, to keep a [`Formula`] small.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Term {
    /// Loads the operand of this index.
    Operand(u8),
    /// A constant of a floating-point type.
    Literal(f64),
    /// Applies a function to an earlier step.
    Unary(Unary, u8),
    /// Applies a function to two earlier steps.
    Binary(Binary, u8, u8),
    /// Chooses by the first step: the second if it is true, and otherwise the third.
    Select(u8, u8, u8),
    /// Converts an earlier step. Floats round toward zero to integers, and integers wrap.
    Cast(u8),
}

/// One instruction of a [`Formula`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Step {
    /// It may name only earlier steps.
    pub term: Term,
    /// The type that the term gives.
    pub dtype: DType,
}

/// Well-typed steps, of which the last is the result. They are held inline, so that a method is `Copy`.
#[derive(Clone, Copy, PartialEq)]
pub struct Formula {
    steps: [Step; Self::MAX_STEPS],
    length: usize,
}

impl Formula {
    /// The most steps, and the most operands.
    pub const MAX_STEPS: usize = 24;

    /// Panics if there are no steps, or more than [`Formula::MAX_STEPS`].
    pub const fn new(steps: &[Step]) -> Self {
        let mut padded = [steps[0]; Self::MAX_STEPS];
        padded.split_at_mut(steps.len()).0.copy_from_slice(steps);
        Self {
            steps: padded,
            length: steps.len(),
        }
    }

    /// The steps that it was made from.
    #[inline]
    pub fn steps(&self) -> &[Step] {
        &self.steps[..self.length]
    }
}

impl fmt::Debug for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Formula").field(&self.steps()).finish()
    }
}

/// As the call that makes it.
#[cfg(feature = "export")]
impl serde::Serialize for Formula {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_newtype_struct("Formula::new", self.steps())
    }
}
