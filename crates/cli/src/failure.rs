//! Turns an error into a message and an exit status.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use tenure_report::printable;
use tenure_runtime::{Error, backend, plan, rewrite};

/// A call that is wrong in a way that the argument parser cannot see.
#[derive(Debug)]
pub(crate) struct WrongCall(pub String);

impl fmt::Display for WrongCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongCall {}

/// No layout was found within a capacity.
#[derive(Debug)]
pub(crate) struct NoFit(pub String);

impl fmt::Display for NoFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NoFit {}

pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    // Whoever closed the pipe has all that they wanted.
    if error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    note(&format!("error: {error:#}"));
    let stage = error.downcast_ref::<Error>();
    if let Some(Error::Plan(plan::Error::UnboundSymbols(names))) = stage {
        note(&format!(
            "  fix each with `--dim {0}=N`, or bound it with `--max {0}=N`",
            names[0]
        ));
    }
    let is_over_budget = error.is::<NoFit>()
        || matches!(stage, Some(Error::Plan(plan::Error::OverBudget(_))))
        || matches!(
            stage,
            Some(Error::Backend(backend::Error::Store(
                backend::StoreError::OverBudget { .. }
            )))
        );
    let is_wrong_call = error.is::<WrongCall>()
        || matches!(
            stage,
            Some(
                Error::Rewrite(rewrite::Error::Options(_) | rewrite::Error::Unknown { .. })
                    | Error::Plan(plan::Error::Alignment(_))
            )
        );
    ExitCode::from(if is_over_budget {
        3
    } else {
        1 + u8::from(is_wrong_call)
    })
}

/// Tells the user something that is not a result. Names within it may be a file's, so it is escaped.
pub(crate) fn note(message: &str) {
    // A message's own further lines are indented; any other line break is a name's.
    let lines: Vec<_> = message.trim_end().split("\n  ").map(printable).collect();
    _ = writeln!(std::io::stderr(), "{}", lines.join("\n  "));
}
