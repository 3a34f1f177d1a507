//! `tenure plan`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use tenure_report::Diagram;
use tenure_runtime::{CheckedPlan, Error, Model, Options, Target, plan};

use crate::failure::{Cause, WrongCall};
use crate::output::{deliver, deliver_text, protect};
use crate::planned::{Format, Planned};
use crate::settings::Settings;
use crate::{advice, device, progress};

/// Tell how many bytes a model needs, and where they go
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  tenure plan model.onnx --dim batch=1 --max seq=256
  tenure plan model.onnx --budget 4MiB --format json -o plan.json
  tenure plan model.onnx --total-budget 8MiB
  tenure plan model.onnx --format html -o plan.html
  tenure plan model.onnx --tradeoff
  tenure plan model.onnx --compare")]
pub(crate) struct Plan {
    /// An .onnx, .onnxtxt or .tflite file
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
    #[arg(long, conflicts_with_all = ["full", "budget", "total_budget"])]
    compare: bool,
    /// Show memory against estimated time, from whole tensors and resident weights down to the least
    #[arg(long, conflicts_with_all = ["full", "compare", "budget", "no_tiling", "no_rewrite"])]
    tradeoff: bool,
    #[command(flatten)]
    settings: Settings,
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
        let report = progress::during("planning", || self.report(Arc::new(model), &*target))?;
        match self.format {
            Format::Text => deliver_text(self.output.as_deref(), &report),
            _ => deliver(self.output.as_deref(), report.as_bytes()),
        }
    }

    fn report(&self, model: Arc<Model>, target: &dyn Target) -> Result<String> {
        let options = self.settings.options();
        if self.compare {
            return compare(&model, target, &options);
        }
        if self.tradeoff {
            return tradeoff(&model, target, &options, self.format);
        }
        let mut settings = self.settings.clone();
        if self.format == Format::Csv {
            settings.reuse = plan::Reuse::Tight;
        }
        let planned = match Planned::new(model.clone(), settings) {
            Err(error) if Cause::of(&error) == Cause::NothingFits => {
                self.draw_the_nearest(&model, target, &error)?;
                return Err(error);
            }
            planned => planned?,
        };
        let mut report = planned.report(self.format)?;
        if self.full {
            report += &format!("\n{}", tenure_report::listing(planned.plan()));
        }
        if self.format == Format::Text {
            report += &planned.advice()?;
        }
        Ok(report)
    }

    /// A picture of what does not fit is the one that is most needed.
    fn draw_the_nearest(
        &self,
        model: &Model,
        target: &dyn Target,
        error: &anyhow::Error,
    ) -> Result<()> {
        let (Some(path), Format::Svg | Format::Html) = (&self.output, self.format) else {
            return Ok(());
        };
        let Some(plan) = advice::best_over_budget(model, target, &self.settings) else {
            return Ok(());
        };
        let mut diagram = Diagram::of_plan(&plan);
        diagram.title += " (over budget)";
        diagram.caption = error.to_string().lines().next().unwrap_or_default().into();
        let picture = match self.format {
            Format::Svg => tenure_report::svg(&diagram),
            _ => tenure_report::html(&diagram),
        };
        deliver(Some(path), picture.as_bytes())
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
    let arena = model.tradeoffs(target, options, ROWS)?;
    let mut total = model.total_tradeoffs(target, options, ROWS)?;
    if let Some(most) = options.plan.total_budget {
        total.retain(|plan| plan.total_budget <= most);
    }
    let fronts = tenure_report::Fronts {
        arena: &arena,
        total: &total,
    };
    let title = model.graph().name();
    Ok(match format {
        Format::Json => tenure_report::to_json(&tenure_report::tradeoff_json(fronts))?,
        Format::Svg => tenure_report::tradeoff_svg(title, fronts),
        Format::Html => tenure_report::tradeoff_html(title, fronts),
        _ => tenure_report::tradeoff_table(fronts),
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
