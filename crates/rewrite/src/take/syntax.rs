//! `NAME[SLICES]`, as NumPy writes it.

use std::num::NonZeroI64;
use std::str::FromStr;

/// An output, and the part of it that is wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Take {
    /// The output's name.
    pub name: String,
    /// For its axes in turn. Those that are left over are taken whole.
    pub indices: Vec<Index>,
}

/// One entry between the brackets. A negative position counts from the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// One position, without its axis.
    At(i64),
    /// `start:end:step`, whose ends are clamped to the axis.
    #[allow(missing_docs, reason = "named in the syntax")]
    Slice {
        start: Option<i64>,
        end: Option<i64>,
        step: NonZeroI64,
    },
    /// `...`: all of as many axes as the others leave.
    Ellipsis,
    /// `None`: a new axis of length 1.
    NewAxis,
}

/// Why a part of an output cannot be taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the variants")]
pub enum TakeError {
    #[error("expected NAME or NAME[SLICES], as in `logits[:,-1:]`")]
    Form,
    #[error("`{0}` is not a position, a slice such as `2:-1`, `...` or `None`")]
    Entry(String),
    #[error("the step of a slice cannot be zero")]
    ZeroStep,
    #[error("there can be only one `...`")]
    Ellipses,
    #[error("it indexes {given} axes, but the output has {rank}")]
    TooManyIndices { given: usize, rank: usize },
    #[error("axis {axis} has at most {length} positions, so it has no position {position}")]
    OutOfRange {
        axis: usize,
        position: i64,
        length: i64,
    },
    #[error("the output is taken twice")]
    Twice,
    #[error("the output is a state, which is kept whole")]
    State,
}

impl FromStr for Take {
    type Err = TakeError;

    /// A name that ends in brackets of its own is followed by `[...]`.
    fn from_str(text: &str) -> Result<Self, TakeError> {
        let (name, entries) = match text.trim_end().strip_suffix(']') {
            Some(open) => open.rsplit_once('[').ok_or(TakeError::Form)?,
            None if text.matches('[').count() > text.matches(']').count() => {
                return Err(TakeError::Form);
            }
            None => (text, "..."),
        };
        if name.is_empty() {
            return Err(TakeError::Form);
        }

        let entries = entries.trim_end();
        let mut indices = Vec::new();
        for entry in entries.strip_suffix(',').unwrap_or(entries).split(',') {
            let index = entry.trim().parse()?;
            if index == Index::Ellipsis && indices.contains(&index) {
                return Err(TakeError::Ellipses);
            }
            indices.push(index);
        }
        Ok(Self {
            name: name.into(),
            indices,
        })
    }
}

impl FromStr for Index {
    type Err = TakeError;

    fn from_str(entry: &str) -> Result<Self, TakeError> {
        match entry {
            "..." => return Ok(Self::Ellipsis),
            "None" => return Ok(Self::NewAxis),
            _ => {}
        }
        let unknown = || TakeError::Entry(entry.into());
        let mut numbers = Vec::new();
        for number in entry.split(':').map(str::trim) {
            numbers.push(match number {
                "" => None,
                _ => Some(number.parse::<i64>().map_err(|_| unknown())?),
            });
        }
        let (start, end, step) = match numbers[..] {
            [Some(position)] => return Ok(Self::At(position)),
            [start, end] => (start, end, None),
            [start, end, step] => (start, end, step),
            _ => return Err(unknown()),
        };
        let step = NonZeroI64::new(step.unwrap_or(1)).ok_or(TakeError::ZeroStep)?;
        Ok(Self::Slice { start, end, step })
    }
}
