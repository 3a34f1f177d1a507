//! One module for each subcommand.

pub(crate) mod check;
#[cfg(feature = "wgpu")]
pub(crate) mod devices;
pub(crate) mod explain;
pub(crate) mod export;
pub(crate) mod pack;
pub(crate) mod plan;
pub(crate) mod run;
mod run_report;
mod run_summary;
mod run_times;
mod runner;
