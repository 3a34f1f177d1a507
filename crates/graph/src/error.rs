//! What can go wrong while building a graph.

use crate::TensorType;
use crate::types::joined;

/// Why a graph could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// An operator does not accept its operands.
    #[error("node `{node}`: {op}{}: {reason}", if operands.is_empty() { String::new() } else { format!(" of {}", joined(operands)) })]
    Operands {
        node: String,
        op: String,
        operands: Vec<TensorType>,
        reason: String,
    },
    /// A tensor cannot exist as described.
    #[error("tensor `{name}` of type {tensor}: {reason}")]
    Tensor {
        name: String,
        tensor: Box<TensorType>,
        reason: String,
    },
    /// Every run would fail, for this reason.
    #[error("{0}")]
    Unworkable(String),
    /// Nodes depend on each other.
    #[error("the graph has a cycle: {}", nodes.iter().chain(nodes.first()).map(|n| format!("`{n}`")).collect::<Vec<_>>().join(" -> "))]
    Cycle { nodes: Vec<String> },
    /// Two inputs, or two outputs, have one name.
    #[error("the name `{0}` is used twice")]
    DuplicateName(String),
    /// A value is from another builder, or from a region that has ended.
    #[error("a value is used outside the graph or region that defines it")]
    OutOfScope,
    /// Regions are nested past the limit.
    #[error("regions are nested too deeply, or their shapes take too long to settle")]
    TooDeep,
    /// A small weight could not be read.
    #[error(transparent)]
    Read(#[from] crate::ReadError),
    /// The fixed context cannot hold the graph.
    #[error(transparent)]
    Context(#[from] ctx_arena::Error),
}
