//! The `tenure` command, as a function.
//!
//! ```
//! use std::process::ExitCode;
//!
//! assert_eq!(tenure::main(["tenure", "plan", "no-such-model.onnx"]), ExitCode::FAILURE);
//! ```
//!
//! Programs should use `tenure-runtime`. This library is here so that the Python package and the project's own
//! tools run the same code.

#![forbid(unsafe_code)]

mod advice;
mod commands;
mod device;
pub mod embed;
mod failure;
mod memory;
pub mod npz;
mod open_terms;
mod output;
mod outside;
mod plan_file;
mod planned;
mod progress;
mod results;
mod seeded;
mod settings;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

/// Tells how many bytes a tensor graph needs, and runs it in those bytes.
#[derive(Debug, Parser)]
#[command(name = "tenure", version, after_help = EXAMPLES)]
// So that a suggestion can be added to a command line that has the option already.
#[command(args_override_self = true)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Show each stage and its time; twice for each decision too. RUST_LOG selects by crate
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
}

const EXAMPLES: &str = "\
Examples:
  tenure plan model.onnx --dim batch=1                  how many bytes, and where the peak is
  tenure explain model.onnx hidden --dim batch=1        why one tensor lives so long
  tenure run model.onnx --inputs in.npz --outputs out.npz
  tenure export model.tflite --budget min --name model -o model
  tenure pack buffers.csv --capacity 1MiB

Exit status: 0 for success, 2 for a wrong call, 3 when nothing fits the budget or capacity, else 1.";

#[derive(Debug, Subcommand)]
enum Command {
    Plan(commands::plan::Plan),
    Run(commands::run::Run),
    Explain(commands::explain::Explain),
    Check(commands::check::Check),
    Export(commands::export::Export),
    #[cfg(feature = "wgpu")]
    Devices(commands::devices::Devices),
    Pack(commands::pack::Pack),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(tenure completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the command line `arguments`, which starts with the program's name.
pub fn main(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> ExitCode {
    ExitCode::from(exit_status(arguments))
}

/// As [`main`], with the exit status as a number.
pub fn exit_status(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = Arguments::parse_from(arguments);
    start_tracing(arguments.verbose);
    let outcome = match arguments.command {
        Command::Plan(plan) => plan.execute(),
        Command::Run(run) => run.execute(),
        Command::Explain(explain) => explain.execute(),
        Command::Export(export) => export.execute(),
        Command::Check(check) => check.execute(),
        #[cfg(feature = "wgpu")]
        Command::Devices(devices) => devices.execute(),
        Command::Pack(pack) => pack.execute(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tenure", &mut script);
            output::deliver(None, &script)
        }
    };
    match outcome {
        Ok(()) => 0,
        Err(error) => failure::report(&error),
    }
}

fn start_tracing(verbose: u8) {
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_span_events(FmtSpan::CLOSE);
    let layer = layer.with_timer(tracing_subscriber::fmt::time::uptime());
    // A caller that has a subscriber already keeps it.
    _ = tracing_subscriber::registry()
        .with(layer)
        .with(trace_filter(verbose))
        .try_init();
}

/// `RUST_LOG` counts only without `-v`.
fn trace_filter(verbose: u8) -> Targets {
    if verbose == 0
        && let Ok(text) = std::env::var("RUST_LOG")
        && let Ok(filter) = text.parse()
    {
        return filter;
    }
    let level = match verbose {
        0 => LevelFilter::OFF,
        1 => LevelFilter::INFO,
        2 => LevelFilter::DEBUG,
        _ => LevelFilter::TRACE,
    };
    Targets::new().with_target("tenure", level)
}
