//! Why an operation could not be lowered.

use crate::{Error, Requirement};

/// Why an operation could not be lowered. Only [`Graph`](Self::Graph) names the node: for the others, the front
/// end adds the node and its own name for the operation.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the variants")]
pub enum LoweringError {
    #[error("{what}: {requirement}")]
    Unmet {
        what: &'static str,
        requirement: Box<Requirement>,
    },
    #[error("an operand has {found} axes where it must have {wanted}")]
    OtherRank { found: usize, wanted: usize },
    #[error("the result has too many axes")]
    TooManyAxes,
    #[error("rank {rank} has no axis {axis}")]
    NoAxis { rank: usize, axis: usize },
    #[error("it needs one {0} for each axis")]
    NotOnePerAxis(&'static str),
    #[error("scales must be positive")]
    ScaleNotPositive,
    #[error("only numbers can be interpolated or cropped")]
    NotNumbers,
    #[error("the image and the filters differ in rank")]
    RanksDiffer,
    #[error("it needs at least one group")]
    NoGroups,
    #[error("it takes numbers of one type")]
    MixedTypes,
    #[error("its length is not finite")]
    Endless,
    #[error("it takes floating-point numbers")]
    NotFloats,
    #[error("a signal needs an axis for its samples, and one for the parts of each")]
    NotSignal,
    #[error("it takes a sequence of three axes, and matrices of weights")]
    NotSequence,
    #[error("the result's labels must differ, and each must be an operand's")]
    ResultLabels,
    #[error(
        "the grid needs an axis and a coordinate for each of the image's one to three spatial axes"
    )]
    GridShape,
    /// The builder refused one of the operation's nodes.
    #[error(transparent)]
    Graph(#[from] Error),
}
