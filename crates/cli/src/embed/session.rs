//! A session on whichever back end the options name, which returns tensors that the caller owns.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use anyhow::Result;
use tenure_runtime::backend::{self, PortError, symbols_of};
use tenure_runtime::graph::{Dim, Graph, Value};
use tenure_runtime::{Backend, CheckedPlan, DType, Error, Model, Tensor, TensorView, rewrite};

use super::open_dimensions::{Choice, open_in};
use crate::advice;
use crate::commands::run::{is_required, require_inputs};
use crate::device::{self, Limits};
use crate::failure::WrongCall;
use crate::outside::OutsideBuffers;
use crate::planned::Planned;
use crate::settings::Settings;

type Inputs<'a> = [(&'a str, TensorView<'a>)];

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Port {
    /// The name that runs know it by.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// Its axes, outermost first.
    pub shape: Vec<Axis>,
}

/// The length of an axis of a [`Port`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Axis {
    /// The same in every run.
    Fixed(i64),
    /// A dimension's name, or an expression over several.
    Named(String),
}

impl Port {
    fn new(name: &str, value: Value<'_>) -> Self {
        let axis = |dim: &Dim| match dim.as_const() {
            Some(length) => Axis::Fixed(length),
            None => Axis::Named(dim.to_string()),
        };
        Self {
            name: name.into(),
            dtype: value.dtype(),
            shape: value.shape().iter().map(axis).collect(),
        }
    }
}

/// Runs a model. A dimension that no option mentions takes its length from the inputs, and the model is planned
/// again when they outgrow the plan.
pub struct Session {
    model: Arc<Model>,
    settings: Settings,
    /// The graph under the options, with its open dimensions still open.
    specialised: Graph,
    open: HashSet<String>,
    /// The inputs with an initializer that runs have supplied.
    asked_for: HashSet<String>,
    compiler: Box<dyn Compiler>,
    ready: Option<Ready>,
}

/// A compiled model, with the lengths that it was planned for.
struct Ready {
    choice: Choice,
    runner: Box<dyn Runner>,
}

impl Session {
    pub(super) fn new(model: Arc<Model>, settings: Settings, adapter: &str) -> Result<Self> {
        let specialised = specialise(&model, &settings)?;
        let mut session = Self {
            open: open_in(&specialised),
            asked_for: HashSet::new(),
            compiler: device::open(&settings, adapter, Limits::Adapter, OpenCompiler)?,
            model,
            settings,
            specialised,
            ready: None,
        };
        // Planning again would lose the states, so with any, every dimension must be given now.
        if session.open.is_empty() || !session.settings.state.is_empty() {
            session.compile(Choice::default())?;
        }
        Ok(session)
    }

    /// What a run needs. States are not among them, nor are inputs that have a default.
    pub fn inputs(&self) -> Vec<Port> {
        let graph = &self.specialised;
        let inputs = graph
            .inputs()
            .filter(|input| graph.default_of(input.name()).is_none());
        inputs.map(|input| Port::new(input.name(), input)).collect()
    }

    /// What a run gives, in order. States are not among them.
    pub fn outputs(&self) -> Vec<Port> {
        let graph = &self.specialised;
        let imported = self.model.graph();
        let mut ports = Vec::new();
        for output in graph.outputs() {
            let value = graph.value(output.value);
            let mut port = Port::new(&output.name, value);
            // A length that depends on data goes by the name that bounds it.
            for (axis, length) in value.shape().iter().enumerate() {
                if length.is_run_time()
                    && let Some(index) = imported.find_output(&output.name)
                {
                    port.shape[axis] = Axis::Named(imported.output_axis_name(index, axis));
                }
            }
            ports.push(port);
        }
        ports
    }

    /// The plan in use. There is none before the first run if a dimension is open.
    pub fn plan(&self) -> Option<Planned> {
        let ready = self.ready.as_ref()?;
        let settings = ready.choice.added_to(&self.settings);
        Some(Planned::of(
            self.model.clone(),
            settings,
            ready.runner.plan().clone(),
        ))
    }

    /// Runs on `inputs`, and returns copies of the outputs called `wanted`.
    pub fn run(&mut self, inputs: &Inputs<'_>, wanted: &[&str]) -> Result<Vec<Tensor>> {
        // Found out after the run, a wrong name would have cost a step of the states.
        let graph = &self.specialised;
        if let Some(name) = wanted.iter().find(|name| graph.find_output(name).is_none()) {
            let names = graph.outputs().iter().map(|output| &*output.name);
            return Err(refusal(PortError::unknown("output", name, names)));
        }
        if self.settings.state.is_empty() {
            self.ask_for(inputs)?;
            if !self.open.is_empty() || self.ready.is_none() {
                self.make_room_for(inputs)?;
            }
        }
        Ok(self.runner()?.run(inputs, wanted)?)
    }

    /// A copy of a state.
    pub fn state(&mut self, name: &str) -> Result<Tensor> {
        Ok(self.runner()?.state(name)?)
    }

    /// Replaces a state.
    pub fn set_state(&mut self, name: &str, state: &TensorView<'_>) -> Result<()> {
        Ok(self.runner()?.set_state(name, state)?)
    }

    /// Makes every state as it is in a new session.
    pub fn reset_state(&mut self) -> Result<()> {
        match &mut self.ready {
            Some(ready) => Ok(ready.runner.reset_state()?),
            None => Ok(()),
        }
    }

    fn runner(&mut self) -> Result<&mut dyn Runner> {
        match &mut self.ready {
            Some(ready) => Ok(&mut *ready.runner),
            None => Err(WrongCall("the session has no states".into()).into()),
        }
    }

    /// Imports the model again if a run supplies, for the first time, what it took from an initializer.
    fn ask_for(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        let mut names = Vec::new();
        for &(name, _) in inputs {
            if !is_required(self.model.graph(), name) && !self.asked_for.contains(name) {
                names.push(name);
            }
        }
        if names.is_empty() {
            return Ok(());
        }
        let model = self.model.with_inputs(names.iter().copied())?;
        // A name that is no input at all is for the run to refuse.
        if names
            .iter()
            .all(|name| model.graph().find_input(name).is_some())
        {
            self.specialised = specialise(&model, &self.settings)?;
            self.open = open_in(&self.specialised);
            self.asked_for.extend(names.into_iter().map(String::from));
            self.model = Arc::new(model);
            self.ready = None;
        }
        Ok(())
    }

    fn make_room_for(&mut self, inputs: &Inputs<'_>) -> Result<()> {
        let model = self.model.clone();
        let mut lengths = Vec::new();
        for (symbol, length) in symbols_of(model.graph(), inputs).map_err(refusal)? {
            if self.open.contains(symbol.name()) {
                lengths.push((symbol.name(), length as u64));
            }
        }

        let Some(ready) = &self.ready else {
            let given = inputs.iter().map(|(name, _)| *name);
            require_inputs(&model, &self.settings, given).map_err(refusal)?;
            return self.compile(Choice::exactly(&lengths));
        };
        if ready.choice.admits(&lengths) {
            return Ok(());
        }
        // A bound may pass a budget where the lengths themselves fit, and cannot choose a branch that a length does.
        let widened = ready.choice.widened(&lengths);
        if model.graph().is_guessed() || self.compile(widened).is_err() {
            self.compile(Choice::exactly(&lengths))?;
        }
        Ok(())
    }

    fn compile(&mut self, choice: Choice) -> Result<()> {
        let runner = self
            .compiler
            .compile(&self.model, &choice.added_to(&self.settings))?;
        self.ready = Some(Ready { choice, runner });
        Ok(())
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({:?})", self.settings)
    }
}

fn specialise(model: &Model, settings: &Settings) -> Result<Graph, Error> {
    Ok(rewrite::specialise(
        model.graph(),
        &settings.options().rewrite,
    )?)
}

fn refusal(cause: PortError) -> anyhow::Error {
    Error::from(backend::Error::from(cause)).into()
}

/// A back end without its type.
trait Compiler: Send {
    fn compile(&self, model: &Model, settings: &Settings) -> Result<Box<dyn Runner>>;
}

struct OpenCompiler;

impl device::Job for OpenCompiler {
    type Output = Box<dyn Compiler>;

    fn on<B: Backend>(self, backend: B) -> Result<Self::Output> {
        Ok(Box::new(backend))
    }
}

impl<B: Backend> Compiler for B {
    fn compile(&self, model: &Model, settings: &Settings) -> Result<Box<dyn Runner>> {
        let compiled = model.compile(self.clone(), &settings.options());
        let compiled =
            compiled.map_err(|error| advice::with_advice(error, model, self, settings))?;
        Ok(Box::new(TypedRunner {
            outside: OutsideBuffers::new(compiled.plan())?,
            session: compiled.session()?,
        }))
    }
}

/// A session of the runtime without the type of its back end.
trait Runner: Send {
    fn plan(&self) -> &CheckedPlan;
    fn run(&mut self, inputs: &Inputs<'_>, wanted: &[&str]) -> Result<Vec<Tensor>, Error>;
    fn state(&self, name: &str) -> Result<Tensor, Error>;
    fn set_state(&mut self, name: &str, state: &TensorView<'_>) -> Result<(), Error>;
    fn reset_state(&mut self) -> Result<(), Error>;
}

struct TypedRunner<B: Backend> {
    session: tenure_runtime::Session<'static, B>,
    outside: OutsideBuffers,
}

impl<B: Backend> Runner for TypedRunner<B> {
    fn plan(&self) -> &CheckedPlan {
        self.session.program().plan()
    }

    fn run(&mut self, inputs: &Inputs<'_>, wanted: &[&str]) -> Result<Vec<Tensor>, Error> {
        let outputs = self.session.run_into(inputs, &mut self.outside.lend())?;
        let mut copies = Vec::new();
        for name in wanted {
            copies.push(self.outside.output(&outputs, name)?.to_tensor()?);
        }
        Ok(copies)
    }

    fn state(&self, name: &str) -> Result<Tensor, Error> {
        self.session.state(name)
    }

    fn set_state(&mut self, name: &str, state: &TensorView<'_>) -> Result<(), Error> {
        self.session.set_state(name, state)
    }

    fn reset_state(&mut self) -> Result<(), Error> {
        self.session.reset_state()
    }
}
