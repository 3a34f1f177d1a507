//! Why there is no layout.

use std::fmt;
use std::ops::Range;

use crate::Problem;

/// A fault in the problem, or a capacity that was not met. Buffers are named by index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`describe` explains each variant's fields")]
pub enum PackError {
    /// The capacity is below the lower bound. `alive` is sorted by the bytes held at `time`, most first.
    PeakOverCapacity {
        capacity: u64,
        needed: u64,
        time: u64,
        alive: Vec<usize>,
    },
    /// It is proved that no layout fits, though the bytes alive at once would.
    CannotFit { capacity: u64, best: u64 },
    /// Effort or time ran out, or the call was cancelled. A layout may still exist.
    NotFound { capacity: u64, best: u64 },
    /// The memories are large enough together, but the buffers were not found to divide among them.
    NoPlaceInMemories { proved: bool },
    /// [`pack_into`](crate::pack_into) was given no memory, or a problem with its own rules for arenas.
    OtherArenas,
    /// A lifetime ends before it begins.
    ReversedLifetime {
        buffer: usize,
        lower: u64,
        upper: u64,
    },
    /// A gap is reversed, or reaches outside its buffer's lifetime.
    BadGap {
        buffer: usize,
        gap: Range<u64>,
        lifetime: Range<u64>,
    },
    /// The window of a partial gap is reversed, or reaches past its buffer's end.
    BadWindow {
        buffer: usize,
        window: Range<u64>,
        size: u64,
    },
    /// An alignment is zero.
    ZeroAlignment { buffer: usize },
    /// A pin contradicts its buffer's alignment.
    MisalignedPin {
        buffer: usize,
        offset: u64,
        alignment: u64,
    },
    /// Two pinned buffers overlap but may not share bytes, or must lie in different arenas.
    CollidingPins { first: usize, second: usize },
    /// One buffer is too large for any arena.
    BufferTooLarge {
        buffer: usize,
        needed: u64,
        limit: u64,
    },
    /// Offsets could overflow: see [`Problem::MAX_BYTES`].
    TooManyBytes { buffer: usize },
    /// See [`Problem::MAX_COUNT`].
    TooMany { what: &'static str, count: usize },
    /// An edge does not lead from a step to a later one.
    BadEdge { from: u32, to: u32, steps: usize },
    /// The guard does not have one list of steps for each buffer.
    TouchCount { lists: usize, buffers: usize },
    /// A buffer is touched before its first step, or by a step that does not exist.
    BadTouch {
        buffer: usize,
        step: u64,
        lower: u64,
        steps: usize,
    },
    /// A separation names a buffer that does not exist.
    UnknownBuffer {
        separation: usize,
        buffer: usize,
        buffers: usize,
    },
    /// A separation puts one buffer in two sets.
    SeparatedFromItself { separation: usize, buffer: usize },
}

impl PackError {
    /// Whether the problem is well formed, but no layout was found within the capacity.
    pub fn is_over_capacity(&self) -> bool {
        matches!(
            self,
            Self::PeakOverCapacity { .. }
                | Self::CannotFit { .. }
                | Self::NotFound { .. }
                | Self::NoPlaceInMemories { .. }
        )
    }

    /// The message, with each buffer's index replaced by what `name` makes of it.
    pub fn describe(&self, name: impl Fn(usize) -> String) -> String {
        match *self {
            Self::PeakOverCapacity {
                capacity,
                needed,
                time,
                ..
            } => format!(
                "cannot fit in {capacity} bytes (proved): the buffers alive at time {time} need {needed}"
            ),
            Self::CannotFit { capacity, best } => format!(
                "cannot fit in {capacity} bytes (proved): every layout was ruled out; the smallest found takes {best}"
            ),
            Self::NotFound { capacity, best } => format!(
                "found no layout in {capacity} bytes (not proved: one may exist); the smallest found takes {best}"
            ),
            Self::NoPlaceInMemories { proved: true } => {
                "cannot fit in these memories (proved): no buffer may lie across two".into()
            }
            Self::NoPlaceInMemories { proved: false } => {
                "found no layout in these memories (not proved: one may exist)".into()
            }
            Self::OtherArenas => {
                "packing into memories takes at least one, and no separations or largest arena"
                    .into()
            }
            Self::ReversedLifetime {
                buffer,
                lower,
                upper,
            } => {
                format!(
                    "buffer {} ends at {upper}, before it begins at {lower}",
                    name(buffer)
                )
            }
            Self::BadGap {
                buffer,
                ref gap,
                ref lifetime,
            } => format!(
                "gap {gap:?} of buffer {} is reversed or outside its lifetime {lifetime:?}",
                name(buffer)
            ),
            Self::BadWindow {
                buffer,
                ref window,
                size,
            } => {
                format!(
                    "window {window:?} of buffer {} is reversed or outside its {size} bytes",
                    name(buffer)
                )
            }
            Self::ZeroAlignment { buffer } => {
                format!(
                    "buffer {} has alignment 0; use 1 for no alignment",
                    name(buffer)
                )
            }
            Self::MisalignedPin {
                buffer,
                offset,
                alignment,
            } => format!(
                "buffer {} is pinned at {offset}, which is not a multiple of its alignment {alignment}",
                name(buffer)
            ),
            Self::CollidingPins { first, second } => {
                format!(
                    "the pinned offsets of buffers {} and {} collide",
                    name(first),
                    name(second)
                )
            }
            Self::BufferTooLarge {
                buffer,
                needed,
                limit,
            } => format!(
                "buffer {} needs an arena of {needed} bytes, but the largest allowed is {limit}",
                name(buffer)
            ),
            Self::TooManyBytes { buffer } => format!(
                "sizes, alignments and pins overflow the limit of 2^62 bytes at buffer {}",
                name(buffer)
            ),
            Self::TooMany { what, count } => {
                format!(
                    "the problem has {count} {what}, but the limit is {}",
                    Problem::MAX_COUNT
                )
            }
            Self::BadEdge { from, to, steps } => {
                format!("edge {from} -> {to} must lead to a later step, among {steps} steps")
            }
            Self::TouchCount { lists, buffers } => {
                format!("the guard lists the steps of {lists} buffers, but there are {buffers}")
            }
            Self::BadTouch {
                buffer,
                step,
                lower,
                steps,
            } => format!(
                "buffer {} begins at step {lower} of {steps}, so step {step} cannot touch it",
                name(buffer)
            ),
            Self::UnknownBuffer {
                separation,
                buffer,
                buffers,
            } => {
                format!(
                    "separation {separation} names buffer {buffer}, but there are only {buffers}"
                )
            }
            Self::SeparatedFromItself { separation, buffer } => {
                format!(
                    "separation {separation} has buffer {} in two sets",
                    name(buffer)
                )
            }
        }
    }
}

impl fmt::Display for PackError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.describe(|buffer| buffer.to_string()))
    }
}

impl std::error::Error for PackError {}
