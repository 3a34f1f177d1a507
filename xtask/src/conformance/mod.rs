//! `cargo xtask conformance`

mod case;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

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
            Self::Node => ("node", 1200),
            Self::Light => ("light", 9),
            Self::Variations => ("variations", 1300),
        }
    }
}

impl Conformance {
    pub fn run(self) -> Result<()> {
        #[cfg(feature = "wgpu")]
        if self.wgpu {
            return self.run_on(&tenure_runtime::Gpu::new()?, false);
        }
        self.run_on(&Cpu::default(), self.only.is_empty())
    }

    fn run_on(&self, backend: &impl Backend, counts: bool) -> Result<()> {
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
            ensure!(passed >= least || !counts, "fewer than {least} cases pass");
        }
        Ok(())
    }

    fn judge(&self, folder: &Path, backend: &impl Backend) -> Result<BTreeMap<String, Verdict>> {
        let cases: Vec<PathBuf> = fs::read_dir(folder)?
            .map(|entry| Ok(entry?.path()))
            .collect::<Result<_>>()?;
        let named = cases
            .iter()
            .filter_map(|case| Some((case.file_name()?.to_str()?, case)));
        Ok(named
            .filter(|(name, _)| name.contains(&self.only))
            .map(|(name, case)| (name.into(), case::judge(case, backend)))
            .collect())
    }
}

/// Prints the counts and what went wrong, and writes every verdict to `list`. Returns how many cases passed.
fn report(name: &str, verdicts: &BTreeMap<String, Verdict>, list: &Path) -> Result<usize> {
    fs::write(
        list,
        verdicts
            .iter()
            .map(|(case, verdict)| format!("{case}\t{verdict}\n"))
            .collect::<String>(),
    )?;
    let count =
        |test: fn(&Verdict) -> bool| verdicts.values().filter(|verdict| test(verdict)).count();
    let (passed, failed) = (
        count(|it| matches!(it, Verdict::Passed)),
        count(Verdict::is_failure),
    );
    let (near, refused) = (
        count(|it| matches!(it, Verdict::Near(_))),
        count(|it| matches!(it, Verdict::Refused(_))),
    );
    let mut out = anstream::stdout();
    for (case, verdict) in verdicts
        .iter()
        .filter(|(_, it)| !matches!(it, Verdict::Passed | Verdict::Refused(_)))
    {
        writeln!(out, "{case}\t{verdict}")?;
    }
    writeln!(
        out,
        "{name}: {passed} pass, {near} are near, {refused} are refused and {failed} fail"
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
