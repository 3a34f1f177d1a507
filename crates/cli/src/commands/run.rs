//! `tenure run`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use tenure_runtime::backend::{PortError, symbols_of};
use tenure_runtime::{Backend, Compiled, Model, Tensor, TensorView};

use super::run_report::{Format, Report};
use super::runner::Runner;
use crate::failure::{WrongCall, note};
use crate::plan_file::PlanFile;
use crate::settings::Settings;
use crate::{device, npz, progress, seeded};

/// Run a model in its planned bytes
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  tenure run model.onnx --inputs in.npz --outputs out.npz
  tenure run model.onnx --dim batch=1 --repeat 20 --profile
  tenure run model.onnx --plan plan.json --inputs in.npz")]
pub(crate) struct Run {
    /// An .onnx or .onnxtxt file
    model: PathBuf,
    /// Arrays by tensor name, which also give the dimensions [default: seeded inputs]
    #[arg(long, value_name = "IN.npz")]
    inputs: Option<PathBuf>,
    /// Where outputs, kept values and states go [default: print a summary of each]
    #[arg(long, value_name = "OUT.npz")]
    outputs: Option<PathBuf>,
    /// Run this many times, carrying any state along
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// List the time by operator
    #[arg(long)]
    profile: bool,
    /// Use a saved plan and its options, without searching again
    #[arg(long, value_name = "PLAN.json")]
    plan: Option<PathBuf>,
    /// The GPU for --backend wgpu, by its number in `tenure devices` or a part of its name [default: 0]
    #[arg(long, value_name = "GPU", env = "TENURE_ADAPTER")]
    adapter: Option<String>,
    #[command(flatten)]
    settings: Settings,
}

type Named<T> = Vec<(String, T)>;

fn views(tensors: &Named<Tensor>) -> Vec<(&str, TensorView<'_>)> {
    tensors.iter().map(|(name, tensor)| (name.as_str(), tensor.view())).collect()
}

impl Run {
    pub fn execute(mut self) -> Result<()> {
        let saved = self.plan.as_deref().map(PlanFile::read).transpose()?;
        let start = Instant::now();
        let model = progress::during("loading", || Model::load(&self.model))?;
        let loading = start.elapsed();
        let given = self.inputs.as_deref().map(npz::read).transpose()?;
        match &saved {
            Some(saved) => self.adopt(saved.settings())?,
            None => self.fix_dimensions(&model, given.as_ref())?,
        }
        let start = Instant::now() - loading;
        let adapter = self.adapter.as_deref().unwrap_or_default();
        device::open(&self.settings, adapter, saved.is_some(), Job { run: &self, model, saved, given, start })
    }

    fn adopt(&mut self, saved: &Settings) -> Result<()> {
        // The environment's reuse mode is a default, and a saved plan overrides defaults.
        let is_default =
            std::env::var("TENURE_REUSE").is_ok_and(|mode| mode.parse() == Ok(self.settings.reuse));
        let reuse = if is_default { Default::default() } else { self.settings.reuse };
        if !(Settings { reuse, ..self.settings.clone() }).agrees_with(saved) {
            return Err(WrongCall(
                "a saved plan brings its own options, and those given differ from them".into(),
            )
            .into());
        }
        self.settings = saved.clone();
        Ok(())
    }

    /// Gives each dimension that no option mentions the length that it has in the inputs, or else a small one.
    fn fix_dimensions(&mut self, model: &Model, given: Option<&Named<Tensor>>) -> Result<()> {
        let graph = model.graph();
        let lengths = match given {
            Some(given) => symbols_of(graph, &views(given))?,
            None => seeded::lengths(graph, |symbol| self.settings.length_of(symbol.name())),
        };
        let mut needed = graph.inputs().filter(|input| !self.settings.is_state(input.name()));
        if let Some(given) = given
            && let Some(input) = needed.find(|input| given.iter().all(|(name, _)| name != input.name()))
        {
            return Err(PortError::Missing { kind: "input", name: input.name().into() }.into());
        }
        let open = lengths.into_iter().filter(|(symbol, _)| self.settings.length_of(symbol.name()).is_none());
        let open: Vec<_> = open.map(|(symbol, length)| (symbol.name().to_owned(), length as u64)).collect();
        if given.is_none() {
            open.iter().for_each(|(name, length)| {
                note(&format!("note: taking `{name}` as {length}; --dim sets it"))
            });
        }
        self.settings.dim.extend(open);
        Ok(())
    }
}

struct Job<'a> {
    run: &'a Run,
    model: Model,
    saved: Option<PlanFile>,
    given: Option<Named<Tensor>>,
    start: Instant,
}

impl device::Job for Job<'_> {
    fn on<B: Backend>(self, backend: B) -> Result<()> {
        let Self { run, model, saved, given, start } = self;
        let compiled = progress::during("compiling", || {
            let plan = match saved {
                Some(saved) => saved.restore(&model, &backend)?,
                None => model.plan(&backend, &run.settings.options())?,
            };
            drop(model);
            anyhow::Ok(Compiled::new(plan, backend)?)
        })?;
        let (plan, mut session) = (compiled.plan(), compiled.session()?);
        let load = start.elapsed();
        if run.profile {
            session.start_profile();
        }
        if given.is_none() {
            note("note: no --inputs, so running on seeded inputs");
        }
        let tensors = given.map_or_else(|| seeded::inputs(&plan.graph), Ok)?;
        let mut report = Report::new(plan, load);
        let mut runner = Runner::new(&mut session, plan, views(&tensors))?;
        for _ in 1..run.repeat {
            report.times.push(runner.run()?);
        }
        let deliver = |results: &[(&str, TensorView<'_>)]| match &run.outputs {
            Some(path) => npz::write(path, results),
            None => {
                report.describe(results);
                Ok(())
            }
        };
        let time = runner.run_last(deliver)?;
        report.times.push(time);
        report.finish(&session, run.format)
    }
}
