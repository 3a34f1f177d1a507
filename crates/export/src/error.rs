//! Why a plan cannot be exported.

/// Why a plan cannot be exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// A value has no place in the plan.
    #[error(
        "`{name}`, {tensor}, is counted: its size is known only during a run, and an export has no allocator"
    )]
    Counted { name: String, tensor: String },
    /// An input, an output or a state is not numbers of one fixed shape.
    #[error(
        "`{name}` is {tensor}, but the inputs, outputs and states of an export are numbers of a fixed shape"
    )]
    Varying { name: String, tensor: String },
    /// The plan reads weights from a file.
    #[error(
        "the plan streams weights from a file, but those of an export stay in flash: use a budget for the arena in place of a total"
    )]
    Streamed,
    /// A node needs more than the kernels.
    #[error(
        "node `{node}` ({op}) cannot be exported: it has no kernel that runs without the standard library"
    )]
    Unsupported { node: String, op: String },
    /// The weights could not be prepared.
    #[error(transparent)]
    Weights(#[from] tenure_cpu::Error),
    /// A state's first value could not be read.
    #[error(transparent)]
    Read(#[from] tenure_graph::ReadError),
}
