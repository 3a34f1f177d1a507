//! `tenure plan`

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, ValueEnum};
use tenure_report::Diagram;
use tenure_runtime::plan::BufferId;
use tenure_runtime::{CheckedPlan, Error, Model, Options, Target, plan};

use crate::failure::WrongCall;
use crate::output::{deliver, deliver_text, protect};
use crate::settings::Settings;
use crate::{device, plan_file, progress};

/// Tell how many bytes a model needs, and where they go
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  tenure plan model.onnx --dim batch=1 --max seq=256
  tenure plan model.onnx --budget 4MiB --format json -o plan.json
  tenure plan model.onnx --format html -o plan.html
  tenure plan model.onnx --tradeoff
  tenure plan model.onnx --compare")]
pub(crate) struct Plan {
    /// An .onnx or .onnxtxt file
    model: PathBuf,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Write to this file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// List every buffer and command too
    #[arg(long)]
    full: bool,
    /// Show every reuse mode in every order, side by side
    #[arg(long, conflicts_with_all = ["full", "budget"])]
    compare: bool,
    /// Show memory against estimated time, from whole tensors down to the smallest parts
    #[arg(long, conflicts_with_all = ["full", "compare", "budget", "no_tiling", "no_rewrite"])]
    tradeoff: bool,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
enum Format {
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

impl Plan {
    pub fn execute(self) -> Result<()> {
        if self.format != Format::Text && (self.compare || self.full) {
            return Err(WrongCall("--compare and --full are for the text format".into()).into());
        }
        if self.tradeoff && matches!(self.format, Format::Csv | Format::Dot) {
            return Err(
                WrongCall("--tradeoff is for the formats text, json, svg and html".into()).into(),
            );
        }
        let model = progress::during("loading", || Model::load(&self.model))?;
        protect(model.files(), self.output.as_deref())?;
        let target = device::target(&self.settings)?;
        let report = progress::during("planning", || self.report(&model, &*target))?;
        match self.format {
            Format::Text => deliver_text(self.output.as_deref(), &report),
            _ => deliver(self.output.as_deref(), report.as_bytes()),
        }
    }

    fn report(&self, model: &Model, target: &dyn Target) -> Result<String> {
        let mut options = self.settings.options();
        if self.compare {
            return compare(model, target, &options);
        }
        if self.tradeoff {
            return tradeoff(model, target, &options, self.format);
        }
        if self.format == Format::Csv {
            options.plan.reuse = plan::Reuse::Tight;
        }
        let plan = model.plan(target, &options)?;
        Ok(match self.format {
            Format::Text if self.full => {
                format!(
                    "{}\n{}",
                    tenure_report::summary(&plan, target),
                    tenure_report::listing(&plan)
                )
            }
            Format::Text => tenure_report::summary(&plan, target),
            Format::Json => plan_file::to_json(model, &plan, target, &self.settings)?,
            Format::Csv => problem(&plan)?,
            Format::Svg => tenure_report::svg(&Diagram::of_plan(&plan)),
            Format::Html => tenure_report::html(&Diagram::of_plan(&plan)),
            Format::Dot => tenure_report::dot(&plan),
        })
    }
}

fn tradeoff(
    model: &Model,
    target: &dyn Target,
    options: &Options,
    format: Format,
) -> Result<String> {
    // As many as fit on a screen.
    const ROWS: usize = 16;
    let plans = model.tradeoffs(target, options, ROWS)?;
    let title = model.graph().name();
    Ok(match format {
        Format::Json => tenure_report::to_json(&tenure_report::tradeoff_json(&plans))?,
        Format::Svg => tenure_report::tradeoff_svg(title, &plans),
        Format::Html => tenure_report::tradeoff_html(title, &plans),
        _ => tenure_report::tradeoff_table(&plans),
    })
}

/// Plans in every reuse mode and order, from one lowering.
fn compare(model: &Model, target: &dyn Target, options: &Options) -> Result<String> {
    let graph = Arc::new(model.lower(target, options)?);
    let table = tenure_report::comparison(|reuse, order| {
        let options = plan::Options {
            reuse,
            order,
            ..options.plan
        };
        plan::plan(graph.clone(), target, &options).map(CheckedPlan::into_inner)
    });
    Ok(table.map_err(Error::from)?)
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
