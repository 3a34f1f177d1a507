//! Plans as JSON files.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tenure_report::{Figures, PlanJson};
use tenure_runtime::{CheckedPlan, Error, Model, Target, plan};

use crate::failure::note;
use crate::memory::Memory;
use crate::settings::Settings;

const FORMAT_VERSION: u64 = 1;

/// What every version of the format has, so that any release can plan again from it.
#[derive(Debug, Serialize, Deserialize)]
struct Header {
    format_version: u64,
    /// Of the model's structure.
    fingerprint: String,
    /// Of the commands and buffers that the model was lowered to.
    lowering: String,
    options: Settings,
}

#[derive(Serialize)]
struct Contents {
    #[serde(flatten)]
    header: Header,
    #[serde(flatten)]
    plan: PlanJson,
}

pub(crate) fn to_json(
    model: &Model,
    plan: &CheckedPlan,
    target: &dyn Target,
    settings: &Settings,
) -> Result<String> {
    let header = Header {
        format_version: FORMAT_VERSION,
        fingerprint: model.graph().fingerprint().to_string(),
        lowering: plan::lowering_fingerprint(&plan.graph, target, &plan.options)?.to_string(),
        options: settings.clone(),
    };
    Ok(tenure_report::to_json(&Contents {
        header,
        plan: PlanJson::of(plan, target),
    })?)
}

pub(crate) struct PlanFile {
    name: String,
    header: Header,
    text: String,
}

impl PlanFile {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format_version: u64,
        }
        let name = path.display().to_string();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read `{name}`"))?;
        // Shells and editors on Windows save JSON with a byte-order mark, some of them as UTF-16.
        let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        let not_a_plan = || format!("`{name}` is not a plan from `tenure plan --format json`");
        let Version { format_version } = serde_json::from_str(&text).with_context(not_a_plan)?;
        ensure!(
            (1..=FORMAT_VERSION).contains(&format_version),
            "`{name}` has format version {format_version}, but the newest that this release reads is {FORMAT_VERSION}"
        );
        let header = serde_json::from_str(&text).with_context(not_a_plan)?;
        Ok(Self { name, header, text })
    }

    pub fn settings(&self) -> &Settings {
        &self.header.options
    }

    /// The saved plan, checked; or a new one from its options, if the model is lowered differently now.
    pub fn restore(&self, model: &Model, target: &dyn Target) -> Result<CheckedPlan> {
        let name = &self.name;
        let fingerprint = model.graph().fingerprint().to_string();
        if fingerprint != self.header.fingerprint {
            bail!(
                "`{name}` is a plan for another graph: its fingerprint is {}, and the model's is {fingerprint}",
                self.header.fingerprint
            );
        }

        let options = self.settings().options();
        let graph = model.lower(target, &options)?;
        let lowering = plan::lowering_fingerprint(&graph, target, &options.plan)?;
        if lowering.to_string() != self.header.lowering {
            note(&format!(
                "note: `{name}` was made when the model was lowered differently (by another release, device or options); planned again from its options"
            ));
            return Ok(model.plan(target, &options)?);
        }

        let refused = || format!("`{name}` is refused");
        let stated: PlanJson = serde_json::from_str(&self.text).with_context(refused)?;
        let saved = stated.saved().with_context(refused)?;
        let plan = plan::restore(graph, target, &options.plan, &saved)
            .map_err(Error::from)
            .with_context(refused)?;
        check_memories(&self.settings().memory, &plan.arenas).with_context(refused)?;
        check_sizes(&stated.figures, &Figures::of(&plan)).with_context(refused)?;
        Ok(plan)
    }
}

fn check_memories(memories: &[Memory], arenas: &[u64]) -> Result<()> {
    ensure!(
        memories.is_empty() || memories.len() == arenas.len(),
        "it has not one arena for each memory"
    );
    for (memory, &bytes) in memories.iter().zip(arenas) {
        ensure!(
            bytes <= memory.capacity_bytes,
            "its arena in `{}` is larger than that memory",
            memory.name
        );
    }
    Ok(())
}

/// Compares only the sizes. Moving a buffer may rightly change the barriers, which are worked out again.
fn check_sizes(stated: &Figures, actual: &Figures) -> Result<()> {
    let stated = serde_json::json!(stated);
    let actual = serde_json::json!(actual);
    for (key, value) in actual.as_object().into_iter().flatten() {
        if key.ends_with("_bytes") && stated[key] != *value {
            bail!("it gives `{key}` as {}, but that is {value}", stated[key]);
        }
    }
    Ok(())
}
