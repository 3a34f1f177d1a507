//! `tenure run`

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use tenure_runtime::backend::{PortError, release_idle_pages, symbols_of};
use tenure_runtime::graph::{Graph, Symbol};
use tenure_runtime::{Backend, Compiled, Model, Reuse, Tensor, TensorView};

use super::run_report::{Format, Report};
use super::run_summary::Summaries;
use super::runner::{FirstStates, Runner};
use crate::device::Limits;
use crate::failure::{WrongCall, note};
use crate::open_terms::Source;
use crate::plan_file::PlanFile;
use crate::seeded::Seeder;
use crate::settings::Settings;
use crate::{advice, device, npz, open_terms, output, progress, seeded};

/// Run a model in its planned bytes
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  tenure run model.onnx --inputs in.npz --outputs out.npz
  tenure run model.onnx --dim batch=1 --repeat 20 --profile
  tenure run model.onnx --plan plan.json --inputs in.npz")]
pub(crate) struct Run {
    /// An .onnx, .onnxtxt or .tflite file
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
    tensors
        .iter()
        .map(|(name, tensor)| (name.as_str(), tensor.view()))
        .collect()
}

impl Run {
    pub fn execute(mut self) -> Result<()> {
        let saved = self.plan.as_deref().map(PlanFile::read).transpose()?;
        let start = Instant::now();
        let model = progress::during("loading", || Model::load(&self.model))?;
        let loading = start.elapsed();

        let given = self.inputs.as_deref().map(npz::read).transpose()?;
        let model = open_to(model, given.as_deref().unwrap_or_default())?;
        match &saved {
            Some(saved) => self.adopt(saved.settings())?,
            None => self.fix_dimensions(&model, given.as_ref())?,
        }
        self.protect_sources(&model)?;

        // The time to load counts the model and its compilation, but not the reading of the inputs in between.
        let start = Instant::now() - loading;
        let adapter = self.adapter.as_deref().unwrap_or_default();
        let limits = if saved.is_some() {
            Limits::Portable
        } else {
            Limits::Adapter
        };
        let job = Job {
            run: &self,
            model,
            saved,
            given,
            start,
        };
        device::open(&self.settings, adapter, limits, job)
    }

    /// Under a total budget, lets go of what only the stage so far has needed. Its code alone takes several MiB.
    fn end_stage(&self) {
        if self.settings.total_budget.is_some() {
            release_idle_pages();
        }
    }

    fn protect_sources(&self, model: &Model) -> Result<()> {
        let mut sources: Vec<_> = model.files().iter().chain(&self.plan).collect();
        // With states, writing the results over the inputs is how a step is saved.
        if self.settings.state.is_empty() {
            sources.extend(&self.inputs);
        }
        output::protect(sources, self.outputs.as_deref())
    }

    fn adopt(&mut self, saved: &Settings) -> Result<()> {
        // The environment's reuse mode is a default, and a saved plan overrides defaults.
        let is_default =
            std::env::var("TENURE_REUSE").is_ok_and(|mode| mode.parse() == Ok(self.settings.reuse));
        if is_default {
            self.settings.reuse = Reuse::default();
        }
        if !self.settings.agrees_with(saved) {
            let message = "a saved plan brings its own options, and those given differ from them";
            return Err(WrongCall(message.into()).into());
        }
        self.settings = saved.clone();
        Ok(())
    }

    /// Gives each dimension that no option mentions the length that it has in the inputs, or else a small one.
    fn fix_dimensions(&mut self, model: &Model, given: Option<&Named<Tensor>>) -> Result<()> {
        let graph = model.graph();
        let stated = self.settings.lengths();
        let stated_for =
            |symbol: &Symbol| symbol.names().find_map(|name| stated.get(name).copied());
        let lengths = match given {
            Some(given) => {
                let lengths = symbols_of(graph, &views(given))?;
                require_inputs(
                    model,
                    &self.settings,
                    given.iter().map(|(name, _)| name.as_str()),
                )?;
                lengths
            }
            None => seeded::lengths(graph, stated_for),
        };

        let source = match given {
            Some(_) => Source::Given,
            None => Source::Seeded,
        };
        let follow_sums = open_terms::following_sums(graph, &self.settings, source);
        let mut open = Vec::new();
        for (symbol, length) in lengths {
            if stated_for(symbol).is_some() || follow_sums.contains(symbol) {
                continue;
            }
            let name = symbol.name();
            if given.is_none() {
                note(&format!("note: taking `{name}` as {length}; --dim sets it"));
            }
            open.push((name.to_owned(), length as u64));
        }
        self.settings.dim.extend(open);
        Ok(())
    }

    /// Does every repeat, and hands the results of the last to the archive or to the report.
    fn repeat<B: Backend>(&self, runner: &mut Runner<'_, B>, report: &mut Report) -> Result<()> {
        for _ in 1..self.repeat {
            report.times.add(runner.run()?);
        }
        let time = match &self.outputs {
            Some(path) => {
                let (time, writer) = runner.run_last(|| {
                    self.end_stage();
                    npz::Writer::open(path)
                })?;
                writer.commit()?;
                time
            }
            None => {
                let (time, summaries) = runner.run_last(|| {
                    self.end_stage();
                    Ok(Summaries::default())
                })?;
                report.outputs = summaries.finish();
                time
            }
        };
        report.times.add(time);
        Ok(())
    }

    fn print(&self, report: &str) -> Result<()> {
        if self
            .outputs
            .as_deref()
            .is_some_and(output::is_standard_output)
        {
            // Standard output holds the archive, which nothing may follow.
            return Ok(anstream::stderr().write_all(report.as_bytes())?);
        }
        match self.format {
            Format::Json => output::deliver(None, report.as_bytes()),
            Format::Text => output::deliver_text(None, report),
        }
    }
}

/// The model, with those of the `given` tensors as inputs that it would take from their initializers.
fn open_to(model: Model, given: &[(String, Tensor)]) -> Result<Model> {
    if given
        .iter()
        .all(|(name, _)| is_required(model.graph(), name))
    {
        return Ok(model);
    }
    Ok(model.with_inputs(given.iter().map(|(name, _)| name))?)
}

/// Whether `name` is an input without a default.
pub(crate) fn is_required(graph: &Graph, name: &str) -> bool {
    graph.find_input(name).is_some() && graph.default_of(name).is_none()
}

/// Fails if an input that is no state and has no default is not among those `given`.
pub(crate) fn require_inputs<'a>(
    model: &Model,
    settings: &Settings,
    given: impl Iterator<Item = &'a str>,
) -> Result<(), PortError> {
    let given: HashSet<&str> = given.collect();
    let is_state = settings.state_matcher();
    let graph = model.graph();
    let names = graph.inputs().map(|input| input.name());
    let mut names = names.filter(|name| graph.default_of(name).is_none());
    match names.find(|name| !given.contains(name) && !is_state(name)) {
        Some(name) => Err(PortError::Missing {
            kind: "input",
            name: name.into(),
        }),
        None => Ok(()),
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
    type Output = ();

    fn on<B: Backend>(self, backend: B) -> Result<()> {
        let Self {
            run,
            model,
            saved,
            given,
            start,
        } = self;
        run.end_stage();
        let compiled = progress::during("compiling", || {
            let plan = match saved {
                Some(saved) => saved.restore(&model, &backend)?,
                None => advice::plan(&model, &backend, &run.settings)?,
            };
            drop(model);
            run.end_stage();
            anyhow::Ok(Compiled::new(plan, backend)?)
        })?;
        run.end_stage();
        let plan = compiled.plan();
        let mut session = compiled.session()?;
        let load = start.elapsed();
        if run.profile {
            session.start_profile();
        }

        let seeded_inputs;
        let (inputs, states) = match &given {
            Some(given) => {
                let is_state = |name: &str| plan.graph.find_state_before(name).is_some();
                let (states, inputs) = views(given)
                    .into_iter()
                    .partition(|(name, _)| is_state(name));
                (inputs, FirstStates::Given(states))
            }
            None => {
                note("note: no --inputs, so running on seeded inputs");
                let mut seeder = Seeder::new(&plan.graph);
                seeded_inputs = seeder.inputs()?;
                (views(&seeded_inputs), FirstStates::Seeded(seeder))
            }
        };

        let mut report = Report::new(plan, load);
        let mut runner = Runner::new(&mut session, plan, inputs, states)?;
        run.end_stage();
        run.repeat(&mut runner, &mut report)?;
        run.print(&report.finish(&session, run.format)?)
    }
}
