//! `cargo xtask browser`

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::tools;

const BUFFERS: u32 = 20_000;

/// Tries the HTML reports of MiniLM, tiled and streamed, and of a large layout in Chromium, and leaves screenshots beside them.
pub fn run() -> Result<()> {
    let tenure = tools::tenure(&["--no-default-features"])?;
    let folder = tools::cache("browser");
    std::fs::create_dir_all(&folder)?;
    let report = |name: &str, command: &str, input: &Path, options: &[&str]| {
        let page = folder.join(name).with_extension("html");
        tools::run(
            Command::new(&tenure)
                .arg(command)
                .arg(input)
                .args(options)
                .args(["--format", "html", "-o"])
                .arg(&page),
        )?;
        anyhow::Ok(page)
    };
    let minilm = tools::models(&["minilm"])?.join("minilm.onnx");
    let problem = folder.join("large.csv");
    std::fs::write(&problem, large_problem())?;
    let short = ["--dim", "batch_size=1", "--dim", "sequence_length=128"];
    let pages = [
        report("tiled", "plan", &minilm, &short)?,
        report(
            "streamed",
            "plan",
            &minilm,
            &[&short[..], &["--total-budget", "4MiB"]].concat(),
        )?,
        report("large", "pack", &problem, &["--time-limit", "1"])?,
    ];
    let python = tools::python_with("playwright", "TENURE_BROWSER_PYTHON", &["playwright"])?;
    tools::run(
        tools::script(&python, "browser.py")
            .arg("--shots")
            .arg(&folder)
            .args(pages),
    )
}

fn large_problem() -> String {
    let mut random = fastrand::Rng::with_seed(0);
    let mut csv = String::from("id,lower,upper,size\n");
    for id in 0..BUFFERS {
        let upper = id + random.u32(1..200);
        let size = random.u32(64..65_536);
        // The page must show the markup in an id as text.
        _ = writeln!(csv, "<b>{id}</b>,{id},{upper},{size}");
    }
    csv
}
