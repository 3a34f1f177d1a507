//! What can go wrong while building a graph.

use crate::constant::ReadError;
use crate::refusal::Refusal;
use crate::text::joined;
use crate::types::TensorType;

/// Why a graph could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// An operator does not accept its operands.
    #[error("node `{node}`: {op}{}: {reason}", of_operands(operands))]
    Operands {
        node: String,
        op: String,
        operands: Vec<TensorType>,
        reason: Refusal,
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
    #[error("the graph has a cycle: {}", round_trip(nodes))]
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
    Read(#[from] ReadError),
    /// The fixed context cannot hold the graph.
    #[error(transparent)]
    Context(#[from] ctx_arena::Error),
}

impl Error {
    pub(crate) fn tensor(name: &str, tensor: &TensorType, reason: impl Into<String>) -> Self {
        Self::Tensor {
            name: name.into(),
            tensor: Box::new(tensor.clone()),
            reason: reason.into(),
        }
    }
}

fn of_operands(operands: &[TensorType]) -> String {
    if operands.is_empty() {
        return String::new();
    }
    format!(" of {}", joined(operands))
}

fn round_trip(nodes: &[String]) -> String {
    let stops = nodes.iter().chain(nodes.first());
    let quoted: Vec<String> = stops.map(|node| format!("`{node}`")).collect();
    quoted.join(" -> ")
}
