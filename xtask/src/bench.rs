//! `cargo xtask bench`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::PossibleValuesParser;

use crate::cases::{self, Case};
use crate::tools;

/// Each case of `bench.py`, and the model that it needs.
const CASES: [Case; 17] = [
    ("minilm-1x128", Some("minilm")),
    ("minilm-8x256", Some("minilm")),
    ("resnet18", Some("resnet18")),
    ("resnet50", Some("resnet50")),
    ("mobilenetv2", Some("mobilenetv2")),
    ("efficientnet", Some("efficientnet")),
    ("vit", Some("vit")),
    ("unet", Some("unet")),
    ("upscaler", Some("upscaler")),
    ("dilated", Some("dilated")),
    ("whisper-encoder", Some("whisper_encoder")),
    ("distilgpt2", Some("distilgpt2")),
    ("minilm-f16", Some("minilm_f16")),
    ("minilm-int8", Some("minilm_q8")),
    ("bounded", Some("minilm")),
    ("generate", Some("distilgpt2")),
    ("loop", None),
];

/// Fetch the reference models, and compare with ONNX Runtime and rten in one run
#[derive(Debug, Args)]
pub struct Bench {
    /// The cases to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(CASES.map(|(case, _)| case)))]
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
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let mut bench = tools::script(&tools::python()?, "bench.py");
        cases::pass_to(&mut bench, &CASES, &self.cases)?;
        bench
            .arg("--tenure")
            .arg(tools::tenure(&["--no-default-features"])?);
        bench.args(["--threads", &self.threads.to_string()]);
        if let Some(other) = self.beside {
            return tools::run(bench.arg("--beside").arg(other));
        }
        if self.tiling {
            return tools::run(bench.arg("--tiling"));
        }

        if cases::is_chosen("generate", &self.cases) {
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
        }
        tools::run(&mut bench)
    }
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
