//! What the pool refuses.

/// Why the pool refused a call. It is unchanged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum PoolError {
    /// A pool takes one plan.
    #[error("the pool has adopted a plan already")]
    AlreadyPlanned,
    /// The plan is for another graph.
    #[error("the plan is for another graph than the pool's")]
    OtherGraph,
    /// The value has a tensor, or the plan gives it one.
    #[error("`{0}` has a tensor already")]
    AlreadyBound(String),
    /// The value has no tensor.
    #[error("`{0}` has no tensor")]
    Unbound(String),
    /// The value or tensor is from another graph or pool.
    #[error("the value or tensor is not this pool's")]
    Foreign,
    /// The tensor has no fixed number of plain bytes.
    #[error("{0} has no bounded size in bytes, so a pool cannot hold it")]
    Unsized(String),
    /// The tensor is of another type, or too small.
    #[error("`{value}` is {needed}, which a tensor of {given} cannot hold")]
    Unsuitable {
        value: String,
        needed: String,
        given: String,
    },
    /// The caller's memory is too small.
    #[error("the memory given has {given} bytes, but {needed} are needed")]
    TooSmall { given: u64, needed: u64 },
    /// The caller's memory was offered to a back end that has its own.
    #[error("this back end cannot use the host's memory")]
    NotHost,
    /// A session's memory was offered to a plan on another device.
    #[error("the session's states are on another device")]
    OtherDevice,
    /// Two plans do not lay a state out alike.
    #[error(
        "the state `{name}` has {held}, but the other plan needs {needed}; give both plans the same states and the same bound on their lengths"
    )]
    OtherState {
        name: String,
        held: String,
        needed: String,
    },
    /// The tensor is shared, or a weight that lies where it was loaded.
    #[error("the tensor is read-only")]
    ReadOnly,
}
