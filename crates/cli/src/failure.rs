//! Turns an error into a message and an exit status.

use std::io::{ErrorKind, Write};

use tenure_report::printable;
use tenure_runtime::backend::{self, StoreError};
use tenure_runtime::{Error, plan, rewrite};

/// The argument parser exits with this too.
const WRONG_CALL: u8 = 2;
const NOTHING_FITS: u8 = 3;
const FAILED: u8 = 1;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The model's file is missing, unreadable or damaged, or cannot be imported.
    Model,
    /// The options are wrong, or do not suit the model.
    Options,
    /// A dimension has neither a length nor a bound.
    OpenDimension,
    /// Nothing fits the budget or capacity.
    NothingFits,
    /// The back end has no kernel for an operator.
    Unsupported,
    /// The caller's tensors do not suit the plan.
    Tensors,
    /// Anything else.
    Other,
}

impl Cause {
    /// The cause of one of this library's errors.
    pub fn of(error: &anyhow::Error) -> Self {
        if error.is::<NoFit>() {
            return Self::NothingFits;
        }
        if error.is::<WrongCall>() {
            return Self::Options;
        }
        // A name that `explain` does not find.
        if error.is::<rewrite::Error>() {
            return Self::Tensors;
        }
        let Some(error) = error.downcast_ref::<Error>() else {
            return Self::Other;
        };
        match error {
            Error::Import(_) | Error::Tflite(_) | Error::Backend(backend::Error::Weights(_)) => {
                Self::Model
            }
            Error::Rewrite(
                rewrite::Error::Options(_)
                | rewrite::Error::Unknown { .. }
                | rewrite::Error::Take { .. },
            )
            | Error::Plan(plan::Error::Alignment(_)) => Self::Options,
            Error::Rewrite(rewrite::Error::Unmet(_)) => Self::Tensors,
            Error::Plan(plan::Error::UnboundSymbols(_)) => Self::OpenDimension,
            Error::Plan(
                plan::Error::OverBudget(_)
                | plan::Error::OverMemories(_)
                | plan::Error::OverTotalBudget(_),
            )
            | Error::Backend(backend::Error::Store(StoreError::OverBudget { .. })) => {
                Self::NothingFits
            }
            Error::Unsupported { .. } | Error::Backend(backend::Error::Unsupported { .. }) => {
                Self::Unsupported
            }
            Error::Backend(backend::Error::Port(_) | backend::Error::Requirement { .. }) => {
                Self::Tensors
            }
            _ => Self::Other,
        }
    }
}

/// A call that is wrong in a way that the argument parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongCall(pub String);

/// No layout was found within a capacity.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoFit(pub String);

/// Prints the message, and returns the exit status.
pub(crate) fn report(error: &anyhow::Error) -> u8 {
    // Whoever closed the pipe has all that they wanted.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return 0;
    }
    note(&format!("error: {}", message(error)));
    match Cause::of(error) {
        Cause::NothingFits => NOTHING_FITS,
        Cause::Options => WRONG_CALL,
        _ => FAILED,
    }
}

/// What went wrong, with each cause, and what to do about it.
pub fn message(error: &anyhow::Error) -> String {
    let mut message = format!("{error:#}");
    if let Some(Error::Plan(plan::Error::UnboundSymbols(names))) = error.downcast_ref() {
        let name = &names[0];
        message +=
            &format!("\n  fix each with `--dim {name}=N`, or bound it with `--max {name}=N`");
    }
    message
}

/// Tells the user something that is not a result. Names within it may be a file's, so it is escaped.
pub(crate) fn note(message: &str) {
    // A message's own further lines are indented; any other line break is a name's.
    let lines: Vec<_> = message.trim_end().split("\n  ").map(printable).collect();
    _ = writeln!(std::io::stderr(), "{}", lines.join("\n  "));
}
