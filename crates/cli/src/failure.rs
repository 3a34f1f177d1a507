//! Turns an error into a message and an exit status.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use tenure_report::printable;
use tenure_runtime::backend::{self, StoreError};
use tenure_runtime::{Error, plan, rewrite};

const FAILED: u8 = 1;
/// The argument parser exits with this too.
const WRONG_CALL: u8 = 2;
const NOTHING_FITS: u8 = 3;

/// A call that is wrong in a way that the argument parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WrongCall(pub String);

/// No layout was found within a capacity.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NoFit(pub String);

pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    // Whoever closed the pipe has all that they wanted.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    note(&format!("error: {error:#}"));
    if let Some(Error::Plan(plan::Error::UnboundSymbols(names))) = error.downcast_ref() {
        note(&format!(
            "  fix each with `--dim {0}=N`, or bound it with `--max {0}=N`",
            names[0]
        ));
    }
    ExitCode::from(status(error))
}

fn status(error: &anyhow::Error) -> u8 {
    if error.is::<NoFit>() {
        return NOTHING_FITS;
    }
    if error.is::<WrongCall>() {
        return WRONG_CALL;
    }
    match error.downcast_ref::<Error>() {
        Some(
            Error::Plan(plan::Error::OverBudget(_))
            | Error::Backend(backend::Error::Store(StoreError::OverBudget { .. })),
        ) => NOTHING_FITS,
        Some(
            Error::Rewrite(rewrite::Error::Options(_) | rewrite::Error::Unknown { .. })
            | Error::Plan(plan::Error::Alignment(_)),
        ) => WRONG_CALL,
        _ => FAILED,
    }
}

/// Tells the user something that is not a result. Names within it may be a file's, so it is escaped.
pub(crate) fn note(message: &str) {
    // A message's own further lines are indented; any other line break is a name's.
    let lines: Vec<_> = message.trim_end().split("\n  ").map(printable).collect();
    _ = writeln!(std::io::stderr(), "{}", lines.join("\n  "));
}
