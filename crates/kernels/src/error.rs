//! What the data can make a kernel fail with.

use core::fmt;

/// Why a kernel stopped. Its result is then partly written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// An index names no element.
    IndexOutOfRange {
        /// As it was given, so it may be negative.
        index: i64,
        /// The length of the axis that it indexes.
        length: usize,
    },
    /// An integer was divided by zero.
    DivisionByZero,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::IndexOutOfRange { index, length } => {
                write!(
                    f,
                    "index {index} is out of range for an axis of length {length}"
                )
            }
            Self::DivisionByZero => f.write_str("integer division by zero"),
        }
    }
}

impl core::error::Error for Error {}

/// How a kernel, or a part of one, ended.
pub type Outcome = Result<(), Error>;
