//! What an operator declares about working in parts.

use smallvec::SmallVec;

use crate::dim::Dim;
use crate::formula::Binary;
use crate::table::ValueInfo;

/// Which positions of an operand's axis the positions `a..b` of a result's axis need.
#[derive(Clone, Debug, PartialEq)]
pub enum Reach {
    /// `a + offset..b + offset`.
    Shifted(Dim),
    /// `a..b`, which must be known at compile time, since the operand is weights that are packed part by part.
    Fixed,
    /// Those under a sliding window at its places `a..b`: `a * stride - before..b * stride + overlap - before`.
    /// What lies outside the axis is padding.
    #[allow(missing_docs, reason = "named in the formula")]
    Window {
        stride: i64,
        before: Dim,
        overlap: Dim,
    },
    /// Exactly `a * times / per..b * times / per`, so `a` and `b` must be multiples of `per`.
    #[allow(missing_docs, reason = "named in the formula")]
    Scaled { times: i64, per: i64 },
    /// At most `floor(a * times / per) - before..ceil(b * times / per) + after`.
    #[allow(missing_docs, reason = "named in the formula")]
    Near {
        times: i64,
        per: i64,
        before: i64,
        after: i64,
    },
}

impl Reach {
    /// `a..b`.
    pub const SAME: Self = Self::Shifted(Dim::ZERO);

    /// The same with each dimension replaced.
    pub fn map(&self, replace: impl Fn(&Dim) -> Dim) -> Self {
        match self {
            Self::Shifted(offset) => Self::Shifted(replace(offset)),
            Self::Window {
                stride,
                before,
                overlap,
            } => Self::Window {
                stride: *stride,
                before: replace(before),
                overlap: replace(overlap),
            },
            Self::Fixed | Self::Scaled { .. } | Self::Near { .. } => self.clone(),
        }
    }
}

/// What a range along one axis of a result needs of one operand.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// All of it.
    Whole,
    /// A range along one of its axes.
    Part {
        /// The operand's axis.
        axis: usize,
        /// Which range.
        reach: Reach,
    },
    /// The same range of the rows of a table of positions, counted anew from where another operand's part starts.
    Positions {
        /// That operand. It comes earlier.
        of: usize,
    },
}

/// One [`Need`] for each operand.
pub type Needs = SmallVec<[Need; 3]>;

impl Need {
    /// The same range along `axis`.
    pub(super) fn same(axis: usize) -> Self {
        Self::Part {
            axis,
            reach: Reach::SAME,
        }
    }

    /// For an operand that broadcasts to `shape`. `None` if only a run can tell whether it repeats along `axis`.
    pub(super) fn broadcast(operand: ValueInfo<'_>, shape: &[Dim], axis: usize) -> Option<Self> {
        let Some(own) = (axis + operand.rank()).checked_sub(shape.len()) else {
            return Some(Self::Whole);
        };
        let length = operand.dim(own);
        if length == 1 {
            Some(Self::Whole)
        } else if length == shape[axis] || length.lower_bound() > 1 {
            Some(Self::same(own))
        } else {
            None
        }
    }

    /// `first` for the first of `count` operands, and all of each other one.
    pub(super) fn of_first(first: Self, count: usize) -> Needs {
        let mut needs = Needs::from_elem(Self::Whole, count);
        needs[0] = first;
        needs
    }
}

/// A range of a result that a node is to compute from the parts that it [needs](Need).
#[derive(Clone, Debug, PartialEq)]
pub struct Piece {
    /// The result's axis.
    pub axis: usize,
    /// Where the range starts.
    pub start: Dim,
    /// The length of the range.
    pub length: Dim,
    /// Where the part of the first operand starts.
    pub origin: Dim,
    /// For a [`Reach::Window`], the padding before and after the operand's part.
    pub padding: Option<(Dim, Dim)>,
}

/// How the results for the parts of a reduced axis make the result for all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// By this function, element by element.
    Binary(Binary),
    /// As a mean that is weighed by the lengths of the parts.
    Mean,
    /// Each is the residual of the next one's [`Epilogue`](super::Epilogue).
    Residual,
    /// As their sum, of which only the first has the bias; see [`Op::drop_bias`](super::Op::drop_bias). Each is as large
    /// as the whole result, so this makes only the weights smaller.
    Sum,
}

/// An axis that a node reduces, and can go through in parts.
#[derive(Clone, Debug, PartialEq)]
pub struct Accumulation {
    /// The axis of the first operand.
    pub axis: usize,
    /// What a range of it needs.
    pub needs: Needs,
    /// What makes the whole result.
    pub combine: Combine,
}

/// The most that these lengths multiply to, as a number that cannot overflow.
pub(super) fn most_elements(shape: &[Dim]) -> f64 {
    shape
        .iter()
        .map(|dim| dim.upper_bound().max(0) as f64)
        .product()
}

/// The constant by which `short` multiplies to `long`, if there is one.
pub(super) fn whole_ratio(long: &Dim, short: &Dim) -> Option<i64> {
    let ratio = long.floor_div(short).as_const()?;
    (ratio > 0 && short * ratio == *long).then_some(ratio)
}
