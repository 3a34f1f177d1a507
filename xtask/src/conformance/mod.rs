//! `cargo xtask conformance`

mod case;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use tenure_runtime::{Backend, Cpu};

use crate::tools;
use case::Verdict;

/// Run the test cases of the `onnx` Python package, and variations that ONNX Runtime gives the results of
#[derive(Debug, Args)]
pub struct Conformance {
    /// The suites to run [default: all]
    suites: Vec<Suite>,
    /// Run only the cases whose names contain this
    #[arg(long, default_value = "")]
    only: String,
    /// Use the cases that an earlier call wrote
    #[arg(long)]
    cached: bool,
    /// Run on wgpu, which may refuse any number of cases
    #[cfg(feature = "wgpu")]
    #[arg(long)]
    wgpu: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Suite {
    /// ONNX's cases for each operator
    Node,
    /// ONNX's nine whole networks with constant weights
    Light,
    /// Seeded nodes in older opsets, other types, and with constant or symbolic operands
    Variations,
}

impl Suite {
    /// Its name, and how many of its cases must pass: refusing everything gives no wrong result either.
    fn terms(self) -> (&'static str, usize) {
        match self {
            Self::Node => ("node", 1600),
            Self::Light => ("light", 9),
            Self::Variations => ("variations", 1800),
        }
    }
}

/// How many cases a back end may refuse before the task fails.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Refusals {
    Few,
    Any,
}

impl Conformance {
    pub fn run(self) -> Result<()> {
        #[cfg(feature = "wgpu")]
        if self.wgpu {
            return self.run_on(&tenure_runtime::Gpu::new()?, Refusals::Any);
        }
        let refusals = if self.only.is_empty() {
            Refusals::Few
        } else {
            Refusals::Any
        };
        self.run_on(&Cpu::default(), refusals)
    }

    fn run_on(&self, backend: &impl Backend, refusals: Refusals) -> Result<()> {
        let suites = if self.suites.is_empty() {
            Suite::value_variants()
        } else {
            &self.suites
        };
        for (name, least) in suites.iter().map(|suite| suite.terms()) {
            let folder = tools::target().join("conformance").join(name);
            if !self.cached {
                if folder.exists() {
                    fs::remove_dir_all(&folder)?;
                }
                tools::run(
                    tools::script(&tools::python()?, "cases.py")
                        .arg(name)
                        .arg(&folder),
                )?;
            }
            let verdicts = self.judge(&folder, backend)?;
            let passed = report(name, &verdicts, &folder.with_extension("tsv"))?;
            ensure!(
                passed >= least || refusals == Refusals::Any,
                "fewer than {least} cases pass"
            );
        }
        Ok(())
    }

    fn judge(&self, folder: &Path, backend: &impl Backend) -> Result<BTreeMap<String, Verdict>> {
        let mut verdicts = BTreeMap::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if let Ok(name) = entry.file_name().into_string()
                && name.contains(&self.only)
            {
                verdicts.insert(name, case::judge(&entry.path(), backend));
            }
        }
        Ok(verdicts)
    }
}

/// Prints the counts and what went wrong, and writes every verdict to `list`. Returns how many cases passed.
fn report(name: &str, verdicts: &BTreeMap<String, Verdict>, list: &Path) -> Result<usize> {
    let mut out = anstream::stdout();
    let mut lines = String::new();
    let mut passed = 0;
    let mut near = 0;
    let mut random = 0;
    let mut refused = 0;
    let mut failed = 0;
    for (case, verdict) in verdicts {
        let line = format!("{case}\t{verdict}\n");
        match verdict {
            Verdict::Passed => passed += 1,
            Verdict::Near(_) => near += 1,
            Verdict::Random => random += 1,
            Verdict::Refused(_) => refused += 1,
            Verdict::Wrong(_) | Verdict::Panicked => failed += 1,
        }
        if !matches!(
            verdict,
            Verdict::Passed | Verdict::Random | Verdict::Refused(_)
        ) {
            write!(out, "{line}")?;
        }
        lines.push_str(&line);
    }
    fs::write(list, lines)?;

    writeln!(
        out,
        "{name}: {passed} pass, {near} are near, {random} are random, {refused} are refused and {failed} fail"
    )?;
    writeln!(
        out,
        "  each verdict, with its reason, is in {}",
        list.display()
    )?;
    ensure!(failed == 0, "some cases give a wrong result or panic");
    Ok(passed)
}

/// `cargo xtask families`
pub fn families() -> Result<()> {
    let packages = ["torch", "transformers", "onnx", "onnxscript", "onnxruntime"];
    let python = tools::python_with("families", "TENURE_EXPORT_PYTHON", &packages)?;
    tools::run(
        tools::script(&python, "families.py").arg(tools::tenure(&["--no-default-features"])?),
    )
}
