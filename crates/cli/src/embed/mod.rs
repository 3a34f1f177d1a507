//! What a binding to another language calls, so that it has the command's options, reports and messages.

mod layout;
mod open_dimensions;
mod session;

use std::sync::Arc;

use anyhow::Result;
use clap::Parser;
use tenure_runtime::Model;

use crate::failure::WrongCall;
use crate::settings::Settings;

pub use crate::failure::{Cause, message};
pub use crate::planned::{Format, Planned};
pub use layout::{Layout, pack};
pub use session::{Axis, Port, Session};

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct PlanArguments {
    #[command(flatten)]
    settings: Settings,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct SessionArguments {
    #[arg(long, env = "TENURE_ADAPTER", default_value = "")]
    adapter: String,
    #[command(flatten)]
    settings: Settings,
}

/// Plans `model` under plan options as the command takes them, such as `--max=batch=8`.
pub fn plan(model: Arc<Model>, arguments: &[String]) -> Result<Planned> {
    let PlanArguments { settings } = parse(arguments)?;
    Planned::new(model, settings)
}

/// Readies `model` to run, under plan options and `--adapter` as the command takes them.
pub fn session(model: Arc<Model>, arguments: &[String]) -> Result<Session> {
    let SessionArguments { adapter, settings } = parse(arguments)?;
    Session::new(model, settings, &adapter)
}

/// A report without its ANSI styles.
pub fn plain(report: &str) -> String {
    anstream::adapter::strip_str(report).to_string()
}

fn parse<P: Parser>(arguments: &[String]) -> Result<P, WrongCall> {
    P::try_parse_from(arguments).map_err(|error| {
        // What follows the first paragraph is the usage of a command line.
        let text = error.to_string();
        let complaint = text.split("\n\n").next().unwrap_or_default();
        WrongCall(complaint.trim_start_matches("error: ").trim_end().into())
    })
}
