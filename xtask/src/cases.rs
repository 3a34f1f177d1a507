//! The cases of a benchmark script, and the reference models that they need.

use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::tools;

/// Gives `script` the chosen cases and the folder of their models, which are fetched if need be. Naming no case
/// chooses all.
pub fn pass_to(script: &mut Command, chosen: &[String]) -> Result<()> {
    let mut workloads = tools::script(&tools::python()?, "workloads.py");
    let listed = workloads.args(chosen).stderr(Stdio::inherit()).output()?;
    ensure!(listed.status.success(), "the cases cannot be listed");
    let models = String::from_utf8(listed.stdout)?;
    let models: Vec<_> = models.split_whitespace().collect();
    script
        .args(chosen)
        .arg("--models")
        .arg(tools::models(&models)?);
    Ok(())
}
