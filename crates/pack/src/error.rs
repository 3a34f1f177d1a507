//! Why there is no layout.

use std::ops::Range;

use crate::Problem;

/// A fault in the problem, or a capacity that was not met. Buffers are named by index.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant's fields")]
pub enum PackError {
    /// The capacity is below the lower bound. `alive` is sorted by falling size.
    #[error("cannot fit in {capacity} bytes: {} buffers alive at time {time} need {needed}", alive.len())]
    PeakOverCapacity { capacity: u64, needed: u64, time: u64, alive: Vec<usize> },
    /// It is proved that no layout fits, though the bytes alive at once would.
    #[error("cannot fit in {capacity} bytes: every layout was ruled out; the smallest found takes {best}")]
    CannotFit { capacity: u64, best: u64 },
    /// Effort or time ran out, or the call was cancelled. A layout may still exist.
    #[error("found no layout in {capacity} bytes, though one may exist; the smallest found takes {best}")]
    NotFound { capacity: u64, best: u64 },
    /// A lifetime ends before it begins.
    #[error("buffer {buffer} ends at {upper}, before it begins at {lower}")]
    ReversedLifetime { buffer: usize, lower: u64, upper: u64 },
    /// A gap is reversed, or reaches outside its buffer's lifetime.
    #[error("gap {gap:?} of buffer {buffer} is reversed or outside its lifetime {lifetime:?}")]
    BadGap { buffer: usize, gap: Range<u64>, lifetime: Range<u64> },
    /// An alignment is zero.
    #[error("buffer {buffer} has alignment 0; use 1 for no alignment")]
    ZeroAlignment { buffer: usize },
    /// A pin contradicts its buffer's alignment.
    #[error("buffer {buffer} is pinned at {offset}, which is not a multiple of its alignment {alignment}")]
    MisalignedPin { buffer: usize, offset: u64, alignment: u64 },
    /// Two pinned buffers overlap but may not share bytes, or must lie in different arenas.
    #[error("the pins of buffers {first} and {second} collide")]
    CollidingPins { first: usize, second: usize },
    /// One buffer is too large for any arena.
    #[error("buffer {buffer} needs an arena of {needed} bytes, but the largest allowed is {limit}")]
    BufferTooLarge { buffer: usize, needed: u64, limit: u64 },
    /// Offsets could overflow: see [`Problem::MAX_BYTES`].
    #[error("sizes, alignments and pins add up to more than 2^62 bytes at buffer {buffer}")]
    TooManyBytes { buffer: usize },
    /// See [`Problem::MAX_COUNT`].
    #[error("the problem has {count} {what}, but the limit is {}", Problem::MAX_COUNT)]
    TooMany { what: &'static str, count: usize },
    /// An edge does not lead from a step to a later one.
    #[error("edge {from} -> {to} must lead to a later step, among {steps} steps")]
    BadEdge { from: u32, to: u32, steps: usize },
    /// The guard does not have one list of steps for each buffer.
    #[error("the guard lists the steps of {lists} buffers, but there are {buffers}")]
    TouchCount { lists: usize, buffers: usize },
    /// A buffer is touched before its first step, or by a step that does not exist.
    #[error("buffer {buffer} begins at step {lower} of {steps}, so step {step} cannot touch it")]
    BadTouch { buffer: usize, step: u64, lower: u64, steps: usize },
    /// A separation names a buffer that does not exist.
    #[error("separation {separation} names buffer {buffer}, but there are only {buffers}")]
    UnknownBuffer { separation: usize, buffer: usize, buffers: usize },
    /// A separation puts one buffer in two sets.
    #[error("separation {separation} has buffer {buffer} in two sets")]
    SeparatedFromItself { separation: usize, buffer: usize },
}
