//! The project's own tasks, run as `cargo xtask`.

#![forbid(unsafe_code)]

mod bench;
mod bench_pack;
mod browser;
mod conformance;
mod demo;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;

/// Tenure's own tasks.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Plan, print and run a small built-in transformer
    Demo,
    /// Dump a model's plan; it takes the arguments of `tenure plan`
    #[command(disable_help_flag = true)]
    Plan {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    Bench(bench::Bench),
    BenchPack(bench_pack::BenchPack),
    Conformance(conformance::Conformance),
    /// Export three published models of other families, and compare their results with ONNX Runtime's
    Families,
    /// Try the HTML report in Chromium
    Browser,
}

fn main() -> anyhow::Result<ExitCode> {
    match Task::parse() {
        Task::Plan { arguments } => {
            return Ok(tenure::main(["tenure".into(), "plan".into()].into_iter().chain(arguments)));
        }
        Task::Demo => demo::run()?,
        Task::Browser => browser::run()?,
        Task::Bench(bench) => bench.run()?,
        Task::BenchPack(bench) => bench.run()?,
        Task::Conformance(conformance) => conformance.run()?,
        Task::Families => conformance::families()?,
    }
    Ok(ExitCode::SUCCESS)
}
