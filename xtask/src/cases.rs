//! The cases of a benchmark script, and the reference models that they need.

use std::process::Command;

use anyhow::Result;

use crate::tools;

/// A case's name in its script, and the model that it runs, unless it makes its own.
pub type Case = (&'static str, Option<&'static str>);

/// Naming no case chooses all.
pub fn is_chosen(case: &str, chosen: &[String]) -> bool {
    chosen.is_empty() || chosen.iter().any(|name| name == case)
}

/// Gives `script` the chosen cases and the folder of their models, which are fetched if need be.
pub fn pass_to(script: &mut Command, cases: &[Case], chosen: &[String]) -> Result<()> {
    let mut models = Vec::new();
    for &(case, model) in cases {
        if is_chosen(case, chosen) {
            script.arg(case);
            models.extend(model);
        }
    }
    script.arg("--models").arg(tools::models(&models)?);
    Ok(())
}
