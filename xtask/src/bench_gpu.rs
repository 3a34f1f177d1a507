//! `cargo xtask bench-gpu`

use anyhow::Result;
use clap::Args;

use crate::{cases, tools};

const CASES: [&str; 6] = [
    "minilm-1x128",
    "minilm-8x256",
    "minilm-f16",
    "resnet50",
    "distilgpt2",
    "branches",
];

/// Compare the wgpu back end with ONNX Runtime's WebGPU provider, and guarded plans with tight ones
#[derive(Debug, Args)]
pub struct BenchGpu {
    /// The cases to run
    #[arg(value_parser = CASES, default_values = CASES)]
    cases: Vec<String>,
    /// How often the runtimes take turns
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

impl BenchGpu {
    pub fn run(self) -> Result<()> {
        // It has the name of the ordinary package, and so needs an environment of its own.
        let python = tools::python_with(
            "webgpu",
            "TENURE_WEBGPU_PYTHON",
            &["onnx", "onnxruntime-webgpu"],
        )?;
        let mut bench = tools::script(&python, "bench_gpu.py");
        cases::pass_to(&mut bench, &self.cases)?;
        bench.args(["--rounds", &self.rounds.to_string()]);
        tools::run(bench.arg("--tenure").arg(tools::tenure(&[])?))
    }
}
