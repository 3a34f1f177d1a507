//! The checker's verdicts.

use std::fmt;

use crate::{Home, Plan, Reuse};

/// What is wrong with a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum CheckError {
    /// The tables do not describe this graph.
    #[error("the plan is not for this graph: {0}")]
    Mismatch(Mismatch),
    /// A value's bytes are misaligned, too few, out of bounds, or of the wrong kind.
    #[error("`{value}` is misplaced: {reason}")]
    Misplaced { value: String, reason: Misplacement },
    /// A command has moved across a branch, a loop, a size that is read from data, or a check of one.
    #[error("{command} must come {side} `{fence}` ({op})")]
    Misordered {
        command: String,
        side: Side,
        fence: String,
        op: String,
    },
    /// A command reads what nothing has written, or elements that a state no longer has.
    #[error("{command} reads `{value}` before it is written")]
    Unwritten { command: String, value: String },
    /// A command has moved across a write to a room that it touches.
    #[error("{command} is out of order with the writes to a tensor that it shares")]
    WindowOrder { command: String },
    /// A state is written out of turn, or so that a run which fails could not restore it.
    #[error("{command} could leave a state changed in a way that cannot be taken back")]
    Irreversible { command: String },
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
        reason: Imbalance,
    },
}

impl From<Mismatch> for CheckError {
    fn from(mismatch: Mismatch) -> Self {
        Self::Mismatch(mismatch)
    }
}

/// How a plan's commands or tables differ from those of its graph and target.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the variants")]
pub enum Mismatch {
    #[error("commands follow the return")]
    CommandsAfterReturn,
    #[error("its commands end early")]
    CommandsEndEarly,
    #[error("no command runs `{node}`")]
    MissingCommand { node: String },
    #[error("command {command} is repeated, unknown, or not in its region")]
    StrayCommand { command: usize },
    #[error("it names another target")]
    Target,
    #[error("it has another alignment than the target")]
    Alignment,
    #[error("`auto` is not a mode that a plan can keep")]
    AutoReuse,
    #[error("it has another number of values")]
    ValueCount,
    #[error("a buffer names what does not exist")]
    DanglingBuffer,
    #[error("its weights are repeated or out of order")]
    WeightOrder,
    #[error("a weight is no constant of that size")]
    NotAWeight,
    #[error("no command reads the weight `{weight}`")]
    UnreadWeight { weight: String },
    #[error("the size or place of a tile overflows")]
    TileOverflows,
    #[error("its states differ")]
    States,
    #[error("an arena is past the target's limit")]
    ArenaOverLimit,
    #[error("its arenas are larger than any memory")]
    TooLarge,
    #[error("its arenas and state are over its budget")]
    OverBudget,
    #[error("its arenas, state and weights are over its total budget")]
    OverTotalBudget,
    #[error("its first command starts no wave")]
    NoFirstWave,
    #[error("{command} has no operand that it can extend")]
    NothingToExtend { command: String },
    // No rule raises the rest: `restore` does, before there is a plan to check.
    #[error("it has {saved} commands, but the graph has {graph}")]
    SavedCommandCount { saved: usize, graph: usize },
    #[error("command {command} is unknown, repeated, or before one that it depends on")]
    SavedOrder { command: usize },
    #[error("it has {saved} buffers, but the graph has {graph}")]
    SavedBufferCount { saved: usize, graph: usize },
}

/// What is wrong with the place of a value or of a kernel's scratch. Sizes are in bytes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the variants")]
pub enum Misplacement {
    #[error("there is no arena {arena}")]
    NoArena { arena: usize },
    #[error("offset {offset} is not a multiple of {alignment}")]
    Misaligned { offset: u64, alignment: u64 },
    #[error(
        "{size} bytes at offset {offset} do not lie within arena {arena}, of {arena_size} bytes"
    )]
    OutOfBounds {
        size: u64,
        offset: u64,
        arena: usize,
        arena_size: u64,
    },
    #[error("it needs {needed} bytes, and has {given}")]
    Scratch { needed: u64, given: u64 },
    #[error("it cannot lie in {0:?}")]
    WrongHome(Home),
    #[error("its buffer does not exist")]
    NoBuffer,
    #[error("{size} bytes at offset {offset} cannot hold {tensor}")]
    CannotHold {
        size: u64,
        offset: u64,
        tensor: String,
    },
    #[error("it is not in its state")]
    NotInState,
    #[error("it is handed to `{to}`, which lies elsewhere")]
    HandedElsewhere { to: String },
    // No rule raises the rest: `restore` does, before there is a plan to check.
    #[error("in its place the graph has `{name}`, of {size} bytes, from command {first} to {last}")]
    SavedBufferDiffers {
        name: String,
        size: u64,
        first: u32,
        last: u32,
    },
    #[error("offset {offset} is past every arena")]
    PastEveryArena { offset: u64 },
}

impl Misplacement {
    /// This fault, as the error of the value called `value`.
    pub(crate) fn for_value(self, value: impl Into<String>) -> CheckError {
        CheckError::Misplaced {
            value: value.into(),
            reason: self,
        }
    }
}

/// How the references to a counted value go wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the variants")]
pub enum Imbalance {
    #[error("it is not alive")]
    NotAlive,
    #[error("it is still alive")]
    Leaked,
    #[error("it is replaced while it is alive")]
    ReplacedAlive,
    #[error("its block is taken over while it is alive")]
    ExtendedAlive,
    #[error("an iteration changes its count")]
    IterationDiffers,
    #[error("the branches leave different counts")]
    BranchesDiffer,
}

/// The side of a fence on which the graph has a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// It must run before the fence.
    Before,
    /// It must run after the fence.
    After,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Before => "before",
            Self::After => "after",
        })
    }
}

/// A command as errors name it.
pub(super) fn describe(plan: &Plan, command: usize) -> String {
    format!("command {command} (`{}`)", plan.command_name(command))
}
