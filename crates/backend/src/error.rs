//! Why compiling or running failed.

use tenure_graph::{DType, Symbol};
use tenure_plan::Size;

use crate::{PoolError, StoreError};

/// Why compiling or running failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// The host or the device could not supply memory.
    #[error("out of memory: could not allocate {}", Size(*bytes))]
    OutOfMemory { bytes: u64 },
    /// The back end cannot run a node.
    #[error("{backend} cannot run node `{node}` ({op}): {reason}")]
    Unsupported {
        backend: String,
        node: String,
        op: String,
        reason: String,
    },
    /// There is no device to run on.
    #[error("no device: {0}")]
    NoDevice(String),
    /// The device stopped working.
    #[error("the device was lost: {0}")]
    DeviceLost(String),
    /// The device refused a call.
    #[error("the device failed: {0}")]
    Device(String),
    /// A kernel refused its data.
    #[error("node `{node}` failed: {fault}")]
    Kernel { node: String, fault: Fault },
    /// A relation between dimensions does not hold.
    #[error("the shapes do not suit node `{node}`: {requirement}, but {symbols}")]
    Requirement {
        node: String,
        requirement: String,
        symbols: String,
    },
    /// The data would make an axis of an output longer than the caller's bound for it.
    #[error(
        "the dimension `{axis}` would pass its bound of {most}: `{symbol}` is {found}, but the plan is for at most {limit}"
    )]
    PastBound {
        axis: String,
        most: i64,
        symbol: String,
        found: i64,
        limit: i64,
    },
    /// The run reached a branch or a loop body that cannot work with the dimensions that were given.
    #[error("{0}")]
    Unworkable(String),
    /// A tensor's shape or view makes no sense in this run.
    #[error("`{name}`, of type {tensor}, is negative, too large or out of bounds, as {symbols}")]
    Shape {
        name: String,
        tensor: String,
        symbols: String,
    },
    /// The model's weights could not be read.
    #[error(transparent)]
    Weights(#[from] tenure_graph::ReadError),
    /// The plan cannot run on this back end.
    #[error("the plan does not suit the back end: {0}")]
    WrongPlan(String),
    /// A [`Canceller`](crate::Canceller) stopped the run.
    #[error("the run was cancelled")]
    Cancelled,
    /// Something is wrong with the caller's tensors.
    #[error(transparent)]
    Port(#[from] PortError),
    /// The pool refused a call.
    #[error(transparent)]
    Pool(#[from] PoolError),
    /// The counted store refused a call.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Error {
    /// The error for data that gives `symbol` a value outside its range.
    pub(crate) fn out_of_range(symbol: &Symbol, found: i64) -> Self {
        let name = symbol.name();
        let (least, limit) = symbol.range().into_inner();
        match symbol.output_bound() {
            Some(bound) if found > limit => Self::PastBound {
                axis: bound.axis.clone(),
                most: bound.most,
                symbol: name.into(),
                found,
                limit,
            },
            _ => Self::WrongPlan(format!(
                "`{name}` is {found}, but its nodes should keep it within {least}..={limit}"
            )),
        }
    }

    /// What a run reports when the command of `node` meets `fault`.
    pub(crate) fn of_kernel(node: &str, fault: Fault) -> Self {
        match fault {
            Fault::OutOfMemory { bytes } => Self::OutOfMemory { bytes },
            Fault::Store(error) => Self::Store(error),
            Fault::Weights(error) => Self::Weights(error),
            fault => Self::Kernel {
                node: node.into(),
                fault,
            },
        }
    }

    /// The error for a node that `backend` has no kernel for.
    pub fn unsupported(
        backend: &str,
        node: tenure_graph::Node<'_>,
        reason: impl Into<String>,
    ) -> Self {
        Self::Unsupported {
            backend: backend.into(),
            node: node.name().into(),
            op: node.op().name(),
            reason: reason.into(),
        }
    }
}

/// What a kernel found wrong with its data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Fault {
    /// An index names no element.
    #[error("index {index} is out of range for an axis of length {length}")]
    IndexOutOfRange { index: i64, length: usize },
    /// An integer was divided by zero.
    #[error("integer division by zero")]
    DivisionByZero,
    /// Text was cast to a number, but spells none. Of a long text this has the start.
    #[error("{text:?} is not a number of type {dtype}")]
    NotANumber { text: String, dtype: DType },
    /// The host could not supply memory for a result. A run reports it as [`Error::OutOfMemory`].
    #[error("out of memory: could not allocate {}", Size(*bytes))]
    OutOfMemory { bytes: u64 },
    /// The [`Allowance`](crate::Allowance) refused a charge. A run reports it as [`Error::Store`].
    #[error(transparent)]
    Store(#[from] StoreError),
    /// A streamed weight could not be read. A run reports it as [`Error::Weights`].
    #[error(transparent)]
    Weights(#[from] tenure_graph::ReadError),
    /// Anything else.
    #[error("{0}")]
    Other(String),
}

/// What is wrong with an input, an output or a state of the caller's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum PortError {
    /// The name is not the model's.
    #[error("the model has no {kind} `{name}`; it has {known}")]
    Unknown {
        kind: &'static str,
        name: String,
        known: String,
    },
    /// Something needed was not given.
    #[error("{kind} `{name}` is missing")]
    Missing { kind: &'static str, name: String },
    /// Something was given twice.
    #[error("`{0}` is given twice")]
    Repeated(String),
    /// The element type is wrong.
    #[error("`{name}` has element type {found}, but must have {expected}")]
    Type {
        name: String,
        found: DType,
        expected: DType,
    },
    /// The shape is wrong.
    #[error("`{name}` has shape {found:?}, but must be {expected}")]
    Shape {
        name: String,
        found: Vec<usize>,
        expected: String,
    },
    /// Two tensors disagree about a symbol.
    #[error("the dimension `{symbol}` is {} in `{}`, but {} in `{}`", first.1, first.0, second.1, second.0)]
    Conflict {
        symbol: String,
        first: (String, usize),
        second: (String, usize),
    },
    /// A symbol is past its bound.
    #[error("the dimension `{symbol}` is {found} in `{name}`, but the plan is for at most {limit}")]
    PastBound {
        symbol: String,
        name: String,
        found: usize,
        limit: i64,
    },
    /// The data and the shape disagree, or an output's buffer is too short.
    #[error("`{name}` has {found} elements, but needs {needed}")]
    Length {
        name: String,
        found: usize,
        needed: usize,
    },
    /// A cache cannot be cut to more than it holds.
    #[error("`{name}` holds {found} positions, so it cannot be cut back to {wanted}")]
    CacheTooShort {
        name: String,
        found: usize,
        wanted: usize,
    },
    /// There is nothing to cut back.
    #[error("the model has no state that grows in place")]
    NoCache,
    /// Raw bytes are not elements of their type.
    #[error("the bytes are not aligned, whole and valid elements of type {0}")]
    Bytes(DType),
    /// An output was asked of the session, but went to the caller's buffer.
    #[error("output `{0}` was written to the caller's buffer")]
    WithCaller(String),
}

impl PortError {
    /// For a `name` that is none of the `known` ones of its `kind`, such as "input".
    pub fn unknown<'a>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let known: Vec<_> = known.map(|name| format!("`{name}`")).collect();
        let known = if known.is_empty() {
            "none".into()
        } else {
            known.join(", ")
        };
        Self::Unknown {
            kind,
            name: name.into(),
            known,
        }
    }
}
