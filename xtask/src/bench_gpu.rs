//! `cargo xtask bench-gpu`

use anyhow::Result;
use clap::Args;
use clap::builder::PossibleValuesParser;

use crate::cases::{self, Case};
use crate::tools;

/// Each case of `bench_gpu.py`, and the model that it needs.
const CASES: [Case; 6] = [
    ("minilm-1x128", Some("minilm")),
    ("minilm-8x256", Some("minilm")),
    ("minilm-f16", Some("minilm_f16")),
    ("resnet50", Some("resnet50")),
    ("distilgpt2", Some("distilgpt2")),
    ("branches", None),
];

/// Compare the wgpu back end with ONNX Runtime's WebGPU provider, and guarded plans with tight ones
#[derive(Debug, Args)]
pub struct BenchGpu {
    /// The cases to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(CASES.map(|(case, _)| case)))]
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
        cases::pass_to(&mut bench, &CASES, &self.cases)?;
        bench.args(["--rounds", &self.rounds.to_string()]);
        tools::run(bench.arg("--tenure").arg(tools::tenure(&[])?))
    }
}
