//! The project's own tasks, run as `cargo xtask`.

#![forbid(unsafe_code)]

mod bench;
mod bench_gpu;
mod bench_pack;
mod browser;
mod cases;
mod conformance;
mod demo;
mod memcheck;
mod tools;

use std::ffi::OsString;
use std::process::{Command, ExitCode};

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
    BenchGpu(bench_gpu::BenchGpu),
    BenchPack(bench_pack::BenchPack),
    Conformance(conformance::Conformance),
    /// Export three published models of other families, and compare their results with ONNX Runtime's
    Families,
    /// Compare with TensorFlow Lite Micro: on the .tflite files given, or else on samples of every operator
    #[command(disable_help_flag = true)]
    Tflite {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Export a model under plan options, and run it from C on the host and on an emulated Cortex-M4
    #[command(disable_help_flag = true)]
    Firmware {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Try the HTML report in Chromium
    Browser,
    Memcheck(memcheck::Memcheck),
}

fn main() -> anyhow::Result<ExitCode> {
    match Task::parse() {
        // xtask is built without wgpu, so that the other tasks need not wait for it to compile.
        Task::Plan { arguments }
            if arguments
                .iter()
                .any(|word| word == "wgpu" || word == "--backend=wgpu") =>
        {
            let status = Command::new(tools::tenure(&[])?)
                .arg("plan")
                .args(arguments)
                .status()?;
            return Ok(status
                .code()
                .map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)));
        }
        Task::Plan { arguments } => {
            return Ok(tenure::main(
                ["tenure".into(), "plan".into()]
                    .into_iter()
                    .chain(arguments),
            ));
        }
        Task::Demo => demo::run()?,
        Task::Tflite { arguments } => compare_tflite(&arguments)?,
        Task::Firmware { arguments } => firmware(&arguments)?,
        Task::Browser => browser::run()?,
        Task::Bench(bench) => bench.run()?,
        Task::BenchGpu(bench) => bench.run()?,
        Task::BenchPack(bench) => bench.run()?,
        Task::Conformance(conformance) => conformance.run()?,
        Task::Memcheck(memcheck) => memcheck.run()?,
        Task::Families => conformance::families()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn compare_tflite(arguments: &[OsString]) -> anyhow::Result<()> {
    let packages = ["tflite-micro", "ai-edge-litert"];
    let python = tools::python_with("tflite", "TENURE_TFLITE_PYTHON", &packages)?;
    let tenure = tools::tenure(&["--no-default-features"])?;
    let mut script = tools::script(&python, "compare_tflite.py");
    tools::run(script.arg("--tenure").arg(tenure).args(arguments))
}

fn firmware(arguments: &[OsString]) -> anyhow::Result<()> {
    let mut script = tools::script(&tools::python()?, "firmware.py");
    script
        .arg("--tenure")
        .arg(tools::tenure(&["--no-default-features"])?);
    tools::run(
        script
            .arg("--folder")
            .arg(tools::cache("firmware"))
            .args(arguments),
    )
}
