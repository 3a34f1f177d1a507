//! Why an operator does not accept its operands.

use crate::dim::Dim;
use crate::requirement::Requirement;
use crate::text::joined;
use crate::types::TensorType;

/// The cause of an [`Error::Operands`](crate::Error::Operands). In the messages, "it" is the operator.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the variants")]
pub enum Refusal {
    // The number of operands and results.
    #[error("it takes {0} operands")]
    OperandCount(usize),
    #[error("it takes {least} to {most} operands")]
    OperandCountOutside { least: usize, most: usize },
    #[error("it takes at most {0} operands")]
    OperandCountAbove(usize),
    #[error("it has too many operands")]
    TooManyOperands,
    #[error("it needs an operand")]
    NoOperand,
    #[error("it needs a result")]
    NoResult,

    // Element types.
    #[error("the element types differ")]
    TypesDiffer,
    #[error("it takes numbers")]
    NotNumbers,
    #[error("it takes numbers or bools")]
    NotPlain,
    #[error("it takes floating-point numbers")]
    NotFloats,
    #[error("it takes f32")]
    NotF32,
    #[error("its floats are f32, f16 or bf16")]
    NotSingles,
    #[error("it takes i8 or u8")]
    NotBytes,
    #[error("it makes i8 or u8")]
    ZeroPointType,
    #[error("the factors are f32, or fixed-point pairs of i32 for a result in bytes")]
    ScaleType,
    #[error("the bias is i32, or f32 beside factors in f32")]
    BiasType,
    #[error("a zero point or a limit lies outside its type, or the limits are out of order")]
    ByteRange,
    #[error("the count is a scalar of i64")]
    CountNotScalar,
    #[error("indices must be i32 or i64")]
    IndexType,
    #[error("it does not take this element type")]
    PoolType,
    #[error("it does not take this type")]
    ResampleType,
    #[error("weights are f32")]
    TapWeightType,
    #[error("the ends of a span of keys are i32")]
    SpanType,
    #[error("a condition must be a bool")]
    ConditionType,

    // Ranks and axes.
    #[error("there is no axis {0}")]
    NoSuchAxis(usize),
    #[error("it needs an axis")]
    NoAxis,
    #[error("it needs a spatial axis")]
    NoSpatialAxis,
    #[error("it takes at least two axes")]
    NotMatrices,
    #[error("heads in groups take at least four axes, and at least one head in a group")]
    HeadGroups,
    #[error("the ranks differ")]
    RanksDiffer,
    #[error("ranks {0} and {1} must be equal")]
    UnequalRanks(usize, usize),
    #[error("rank {from} cannot broadcast to rank {to}")]
    BroadcastRank { from: usize, to: usize },
    #[error("the result must have the operand's rank")]
    ResultRank,
    #[error("the image and the filters differ in rank")]
    FilterRank,
    #[error("the filters must be a matrix")]
    FiltersNotMatrix,
    #[error("the scale and the zero point are scalars")]
    ScaleNotScalar,
    #[error("the codes, the scales and the zero points are matrices")]
    BlocksNotMatrices,
    #[error("the fill must be a scalar")]
    FillNotScalar,
    #[error("positions are a matrix of i64")]
    PositionsNotMatrix,
    #[error("the indices name more axes than there are")]
    IndexTooLong,

    // Lengths.
    #[error("{0}")]
    Unmet(Box<Requirement>),
    #[error("the inner lengths differ: {0}")]
    InnerLengths(Box<Refusal>),
    #[error("the channels do not match: {0}")]
    Channels(Box<Refusal>),
    #[error("to become [{}], its element count {cause}", joined(shape))]
    ElementCount {
        shape: Box<[Dim]>,
        cause: Box<Refusal>,
    },
    #[error("an index must have a fixed length")]
    IndexLengthVaries,
    #[error("an empty axis has nothing to read")]
    EmptyAxis,
    #[error("its size must be known before the run")]
    SizeFromData,
    #[error("a shape, axis or bound must be a fixed number of integers, {most} at most")]
    NotDims { most: usize },

    // Attributes.
    #[error("{0:?} is not an order of its axes")]
    NotPermutation(Box<[usize]>),
    #[error("it needs rising axes")]
    AxesNotRising,
    #[error("it needs one cut for each axis")]
    CutCount,
    #[error("a block has from 1 to 2^30 codes")]
    BlockSize,
    #[error("a step is zero")]
    ZeroStep,
    #[error("it needs a window for each spatial axis")]
    WindowCount,
    #[error("sizes, strides and dilations must be positive")]
    WindowNotPositive,
    #[error("its window is too large")]
    WindowTooLarge,
    #[error("the window is empty")]
    EmptyWindow,
    #[error("it needs at least one group")]
    NoGroup,
    #[error("it cannot both add a residual and pool")]
    ResidualAndPool,
    #[error("it cannot combine so")]
    Combination,
    #[error("the formula is empty")]
    EmptyFormula,
    #[error("the formula is for other operands")]
    FormulaOperands,
    #[error("the activation must be a formula of the sum alone")]
    Activation,
    #[error("a view has one result, of its operand's type")]
    ViewResults,

    // States and regions.
    #[error("it adds other elements to a state")]
    NotAppendable,
    #[error("it writes other elements over a state")]
    NotAState,
    #[error("a state grows once")]
    StateGrowsAgain,
    #[error("the state has other room")]
    OtherRoom,
    #[error("it is made by `Builder::{0}`")]
    MadeByMethod(&'static str),
    #[error("the branches yield {0}")]
    BranchesDiffer(Box<Mismatch>),
    #[error("it starts with and its body yields {0}")]
    CarriedValuesDiffer(Box<Mismatch>),

    // Rooms and their windows.
    #[error("its operands must be the windows of one room, side by side")]
    NotSideBySide,
    #[error("it must fill a room of its own region, or one that its tiles were given whole")]
    NotWritable,
    #[error("it cannot read the room that it writes")]
    ReadsItsRoom,
    #[error("it cannot fill a window of {0}")]
    WindowType(Box<TensorType>),

    /// What a front end or a rewrite gave to [`Builder::refusal`](crate::Builder::refusal).
    #[error("{0}")]
    Other(String),
}

impl Refusal {
    pub(crate) fn of_inner_lengths(self) -> Self {
        Self::InnerLengths(Box::new(self))
    }

    pub(crate) fn of_channels(self) -> Self {
        Self::Channels(Box::new(self))
    }
}

/// Two lists of values, one of which cannot stand in for the other.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "({}) and ({}), which differ in number, type or rank",
    joined(first),
    joined(second)
)]
pub struct Mismatch {
    /// What the first branch yields, or what a loop starts with.
    pub first: Vec<TensorType>,
    /// What the second branch yields, or the loop's body.
    pub second: Vec<TensorType>,
}

impl Mismatch {
    /// `None` if the lists differ only in the lengths of axes.
    pub(crate) fn between(first: &[TensorType], second: &[TensorType]) -> Option<Box<Self>> {
        let mut pairs = first.iter().zip(second);
        if first.len() == second.len()
            && pairs.all(|(a, b)| a.dtype == b.dtype && a.rank() == b.rank())
        {
            return None;
        }
        Some(Box::new(Self {
            first: first.into(),
            second: second.into(),
        }))
    }
}
