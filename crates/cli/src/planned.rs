//! A plan with the model and the options that it came from, and the reports on it.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use tenure_report::{Diagram, printable};
use tenure_runtime::graph::Value;
use tenure_runtime::plan::BufferId;
use tenure_runtime::{CheckedPlan, Model, rewrite};

use crate::failure::WrongCall;
use crate::settings::Settings;
use crate::{advice, device, memory, plan_file};

/// A form of report.
#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    /// A summary on one screen
    #[default]
    Text,
    /// The plan, to read or to run with --plan
    Json,
    /// The packing problem, for `tenure pack`
    Csv,
    /// A picture of offsets against time
    Svg,
    /// A page to explore
    Html,
    /// The graph with its offsets, for Graphviz
    Dot,
}

impl Format {
    /// The one that `--format` knows by `name`.
    pub fn named(name: &str) -> Result<Self> {
        Self::from_str(name, false).map_err(|_| {
            let message =
                format!("`{name}` is none of the formats text, json, csv, svg, html and dot");
            WrongCall(message).into()
        })
    }
}

/// A plan with the model and the options that it came from.
#[derive(Debug)]
pub struct Planned {
    model: Arc<Model>,
    settings: Settings,
    plan: CheckedPlan,
}

impl Planned {
    pub(crate) fn new(model: Arc<Model>, settings: Settings) -> Result<Self> {
        let plan = advice::plan(&model, &*device::target(&settings)?, &settings)?;
        Ok(Self::of(model, settings, plan))
    }

    pub(crate) fn of(model: Arc<Model>, settings: Settings, plan: CheckedPlan) -> Self {
        Self {
            model,
            settings,
            plan,
        }
    }

    pub(crate) fn plan(&self) -> &CheckedPlan {
        &self.plan
    }

    /// What `tenure plan` prints, but for its [advice](Planned::advice). Text carries ANSI styles.
    pub fn report(&self, format: Format) -> Result<String> {
        let plan = &self.plan;
        let target = device::target(&self.settings)?;
        Ok(match format {
            Format::Text => {
                tenure_report::summary(plan, &*target)
                    + &memory::usage(&self.settings.memory, &plan.arenas)
            }
            Format::Json => plan_file::to_json(&self.model, plan, &*target, &self.settings)?,
            Format::Csv => problem(plan)?,
            Format::Svg => tenure_report::svg(&Diagram::of_plan(plan)),
            Format::Html => tenure_report::html(&Diagram::of_plan(plan)),
            Format::Dot => tenure_report::dot(plan),
        })
    }

    /// The options that would save most, each on a line. It takes a plan for each.
    pub fn advice(&self) -> Result<String> {
        let target = device::target(&self.settings)?;
        Ok(advice::section(
            &self.model,
            &*target,
            &self.settings,
            &self.plan,
        ))
    }

    /// Why a tensor lies where it does, with ANSI styles. It may be named as a report shows it.
    pub fn explain(&self, tensor: &str) -> Result<String> {
        let target = device::target(&self.settings)?;
        let names = || self.model.graph().values().map(Value::name);
        let meant = tenure_report::full_names(&self.plan, tensor);
        if let [name] = &meant[..]
            && let Some(explanation) = tenure_report::explain(&self.plan, &*target, name)
        {
            return Ok(explanation);
        }
        if names().any(|name| name == tensor) {
            return Ok(format!(
                "`{}` takes no bytes of its own: it was fused into a later command, folded, found to be another\n\
                 tensor over again, or is not needed. Add --keep to see what holding it would cost.\n",
                printable(tensor)
            ));
        }
        if let [first, second, others @ ..] = &meant[..] {
            let count = 2 + others.len();
            let message =
                format!("`{tensor}` stands for {count} tensors, such as `{first}` and `{second}`");
            return Err(WrongCall(message).into());
        }
        Err(rewrite::Error::unknown("tensor", tensor, names()).into())
    }
}

fn problem(plan: &CheckedPlan) -> Result<String> {
    let problem = plan.tight_problem();
    // Ids must differ, but the parts of one node share its name.
    let mut taken = HashSet::new();
    let mut ids = Vec::new();
    for index in 0..problem.buffers.len() as u32 {
        let mut id = plan.buffer_name(BufferId(index)).trim().to_owned();
        while id.is_empty() || !taken.insert(id.clone()) {
            id += &format!("#{index}");
        }
        ids.push(id);
    }

    let mut csv = Vec::new();
    tenure_pack::csv::write_problem(
        ids.iter().map(String::as_str).zip(&problem.buffers),
        &mut csv,
    )?;
    Ok(String::from_utf8(csv)?)
}
