//! `cargo xtask bench`

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::Args;

use crate::{cases, tools};

/// Fetch the reference models, and compare with ONNX Runtime and rten in one run
#[derive(Debug, Args)]
pub struct Bench {
    /// The cases to run, by their names in docs/benchmarks.md [default: all]
    cases: Vec<String>,
    /// Threads for each runtime
    #[arg(long, default_value_t = 1)]
    threads: u16,
    /// Compare the outputs only, and time nothing
    #[arg(long)]
    check: bool,
    /// Take turns with this other build of `tenure`, in place of the peers
    #[arg(long, value_name = "PROGRAM", conflicts_with = "check")]
    beside: Option<PathBuf>,
    /// Let whole tensors, the default and the smallest plan take turns, in place of the peers
    #[arg(long, conflicts_with_all = ["check", "beside"])]
    tiling: bool,
    /// Let resident and streamed weights take turns, in place of the peers
    #[arg(long, conflicts_with_all = ["check", "beside", "tiling"])]
    streaming: bool,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let python = tools::python()?;
        let script = if self.streaming {
            "bench_streaming.py"
        } else {
            "bench.py"
        };
        let mut bench = tools::script(&python, script);
        cases::pass_to(&mut bench, &self.cases)?;
        bench
            .arg("--tenure")
            .arg(tools::tenure(&["--no-default-features"])?);
        bench.args(["--threads", &self.threads.to_string()]);
        if let Some(other) = self.beside {
            return tools::run(bench.arg("--beside").arg(other));
        }
        if self.streaming {
            return tools::run(&mut bench);
        }
        if self.tiling {
            return tools::run(bench.arg("--tiling"));
        }

        if self.cases.is_empty() || self.cases.iter().any(|case| case == "generate") {
            tools::run(tools::cargo().args([
                "build",
                "--quiet",
                "--release",
                "--package",
                "tenure-runtime",
                "--example",
                "generate",
            ]))?;
            bench
                .arg("--generate")
                .arg(tools::target().join("release/examples/generate"));
        }
        if self.check {
            bench.arg("--check");
        } else {
            bench.arg("--rten").arg(rten()?);
            bench.arg("--package").env("PYTHONPATH", package(&python)?);
        }
        tools::run(&mut bench)
    }
}

/// Builds the Python package into a folder of its own, and returns that.
fn package(python: &Path) -> Result<PathBuf> {
    let folder = tools::cache("package");
    let mut pip = Command::new(python);
    pip.args([
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--upgrade",
        "--target",
    ]);
    tools::run(pip.arg(&folder).arg(tools::root().join("crates/python")))?;
    Ok(folder)
}

fn rten() -> Result<PathBuf> {
    if let Some(rten) = std::env::var_os("TENURE_RTEN") {
        return Ok(rten.into());
    }
    let folder = tools::cache("rten");
    tools::run(
        tools::cargo()
            .args([
                "install",
                "--quiet",
                "rten-cli",
                "--version",
                "^0.27",
                "--root",
            ])
            .arg(&folder),
    )?;
    Ok(folder.join("bin/rten"))
}
