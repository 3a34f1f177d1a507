//! The checker's verdicts.

use crate::Reuse;

/// What is wrong with a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum CheckError {
    /// The tables do not describe this graph.
    #[error("the plan is not for this graph: {0}")]
    Mismatch(String),
    /// A value's bytes are misaligned, too few, out of bounds, or of the wrong kind.
    #[error("`{value}` is misplaced: {reason}")]
    Misplaced { value: String, reason: String },
    /// A command has moved across a branch, a loop, a size that is read from data, or a check of one.
    #[error("{command} must come {side} `{fence}` ({op})")]
    Misordered {
        command: String,
        side: &'static str,
        fence: String,
        op: String,
    },
    /// A command reads what nothing has written.
    #[error("{command} reads `{value}` before it is written")]
    Unwritten { command: String, value: String },
    /// A command needs a value whose bytes another has taken.
    #[error("{command} needs `{value}`, but {writer} put `{by}` over {bytes}")]
    Overwritten {
        command: String,
        value: String,
        writer: String,
        by: String,
        bytes: String,
    },
    /// Bytes are reused sooner than the mode allows.
    #[error(
        "{command} puts `{value}` over `{old}`, which `{reuse}` forbids while {toucher} may not have finished"
    )]
    BrokenPromise {
        reuse: Reuse,
        command: String,
        value: String,
        old: String,
        toucher: String,
    },
    /// Two commands of one wave conflict.
    #[error("{command} needs a barrier after {earlier}")]
    MissingBarrier { command: String, earlier: String },
    /// The barriers are not what the plan says, or what its mode promises.
    #[error(
        "the plan has {barriers} barriers and claims a floor of {claimed}, but the floor is {floor}"
    )]
    Barriers {
        barriers: usize,
        claimed: usize,
        floor: usize,
    },
    /// Retains and releases do not balance.
    #[error("the references to `{value}` do not balance: at {command}, {reason}")]
    Unbalanced {
        command: String,
        value: String,
        reason: &'static str,
    },
}
