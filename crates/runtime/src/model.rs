//! From a graph to sessions.

use std::sync::Arc;

use tenure_backend::{Backend, Program, SessionMemory};
use tenure_graph::{Graph, Target};
#[cfg(feature = "onnx")]
use tenure_onnx::ModelFile;
use tenure_plan::{CheckedPlan, TotalTradeoff, Tradeoff};

use crate::fit::Fit;
use crate::siblings::Siblings;
use crate::{Error, Options};

/// One thread's arena and state for a [`Compiled`] model. Its methods are [the back end's](tenure_backend::Session).
pub type Session<'m, B> = tenure_backend::Session<'m, B, Error>;

/// The outputs of a run, borrowed from its [`Session`]. Its methods are [the back end's](tenure_backend::Outputs).
pub type Outputs<'s> = tenure_backend::Outputs<'s, Error>;

/// A graph, as it was imported or built.
#[derive(Debug)]
pub struct Model {
    graph: Graph,
    compiled: Siblings,
    #[cfg(feature = "onnx")]
    file: Option<ModelFile>,
    #[cfg(feature = "onnx")]
    files: Vec<std::path::PathBuf>,
}

impl From<Graph> for Model {
    fn from(graph: Graph) -> Self {
        Self {
            graph,
            compiled: Siblings::default(),
            #[cfg(feature = "onnx")]
            file: None,
            #[cfg(feature = "onnx")]
            files: Vec::new(),
        }
    }
}

#[cfg(feature = "onnx")]
impl Model {
    /// Reads an `.onnx`, `.onnxtxt` or `.tflite` file. Its weights are read when it is compiled, into memory of the back end's.
    ///
    /// If a file is written to before that, compiling fails with [`ReadError::Changed`](crate::graph::ReadError).
    /// Writing to it later does no harm, and nor does giving its name to another file.
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        Self::from_file(ModelFile::open(path)?)
    }

    /// Imports a file that is open already, or [mapped](ModelFile::map).
    pub fn from_file(file: ModelFile) -> Result<Self, Error> {
        Ok(Self {
            graph: import(&file)?,
            compiled: Siblings::default(),
            files: file.paths(),
            file: Some(file),
        })
    }

    /// The same model, whose runs may supply these inputs, which have an initializer. That needs asking only for those
    /// that decide a shape, and in a network that lists its weights as inputs. Other names are passed over.
    pub fn with_inputs(
        &self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, Error> {
        match &self.file {
            Some(file) => Self::from_file(file.clone().with_inputs(names)),
            None => Ok(tenure_rewrite::splice(&self.graph, Vec::new())?.into()),
        }
    }

    /// The file that it was loaded from, then those of its external data.
    pub fn files(&self) -> &[std::path::PathBuf] {
        &self.files
    }

    /// Reads ONNX's text syntax.
    pub fn from_text(text: &str) -> Result<Self, Error> {
        Ok(tenure_onnx::from_text(text)?.into())
    }

    /// Reads a binary ONNX model, or a TensorFlow Lite one. It holds `bytes` until it is dropped, or [turned into](Model::into_compiled) a
    /// compiled model.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Self::from_file(ModelFile::from_bytes(bytes))
    }

    /// The file again with the fixed dimensions known, if they choose between branches of different rank.
    fn reloaded(&self, options: &Options) -> Result<Option<Graph>, Error> {
        let Some(file) = &self.file else {
            return Ok(None);
        };
        if !self.graph.is_guessed() {
            return Ok(None);
        }

        let is_known = |name: &str| {
            self.graph
                .symbols()
                .iter()
                .any(|symbol| symbol.answers_to(name))
        };
        let mut fixed = Vec::new();
        for (name, bound) in &options.rewrite.dims {
            // Rewriting reports the names and lengths that this passes over.
            if let crate::Bound::Exactly(length) = *bound
                && is_known(name)
                && let Ok(length) = length.try_into()
            {
                fixed.push((name.as_str(), length));
            }
        }
        Ok(Some(file.import(&fixed)?))
    }

    fn holds_bytes(&self) -> bool {
        self.file.as_ref().is_some_and(ModelFile::is_in_memory)
    }

    fn give_up_bytes(&self) {
        if let Some(file) = &self.file {
            file.give_up();
        }
    }
}

#[cfg(feature = "onnx")]
fn import(file: &ModelFile) -> Result<Graph, Error> {
    #[cfg(feature = "tflite")]
    if tenure_tflite::is_model(file.data()) || file.has_extension("tflite") {
        return Ok(tenure_tflite::import(file.data())?);
    }
    Ok(file.import(&[])?)
}

#[cfg(not(feature = "onnx"))]
impl Model {
    fn reloaded(&self, _: &Options) -> Result<Option<Graph>, Error> {
        Ok(None)
    }

    fn holds_bytes(&self) -> bool {
        false
    }

    fn give_up_bytes(&self) {}
}

impl Model {
    /// The graph before any rewriting, with the names that options refer to.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The graph as `target` would run it. Its tiles are chosen by planning it, unless they are turned off.
    pub fn lower(&self, target: &dyn Target, options: &Options) -> Result<Graph, Error> {
        self.fit(target, options)?.lower()
    }

    /// Tells how many bytes the model needs on `target`, without allocating them or holding the weights.
    pub fn plan(&self, target: &dyn Target, options: &Options) -> Result<CheckedPlan, Error> {
        self.fit(target, options)?.plan()
    }

    /// The front of memory against estimated time: first whole tensors, and then about `count` ever smaller plans.
    pub fn tradeoffs(
        &self,
        target: &dyn Target,
        options: &Options,
        count: usize,
    ) -> Result<Vec<Tradeoff>, Error> {
        self.fit(target, options)?.tradeoffs(count)
    }

    /// The front of all memory against estimated time: first with all weights resident, and then about `count` ever
    /// smaller [total budgets](Options::total_budget). It is empty if no weight can be streamed.
    pub fn total_tradeoffs(
        &self,
        target: &dyn Target,
        options: &Options,
        count: usize,
    ) -> Result<Vec<TotalTradeoff>, Error> {
        self.fit(target, options)?.total_tradeoffs(count)
    }

    fn fit<'a>(&self, target: &'a dyn Target, options: &'a Options) -> Result<Fit<'a>, Error> {
        let reloaded = self.reloaded(options)?;
        Fit::new(reloaded.as_ref().unwrap_or(&self.graph), target, options)
    }

    /// Plans the model, compiles its kernels and loads its weights. Those that an earlier result of this call still
    /// holds on the same device are [shared](Compiled::shared_weight_bytes) with it.
    pub fn compile<B: Backend>(&self, backend: B, options: &Options) -> Result<Compiled<B>, Error> {
        let mut fit = self.fit(&backend, options)?;
        if self.holds_bytes() {
            // The compiled model keeps its graph, and must not keep the bytes with it.
            fit.graph.borrow_weights();
        }
        let plan = fit.plan()?;
        drop(fit);
        let compiled = Compiled::beside(plan, backend, &self.compiled.alive())?;
        self.compiled.add(&compiled.program);
        Ok(compiled)
    }

    /// As [`Model::compile`], for a model that is not needed again. One that was made from bytes frees those of
    /// each weight as the back end takes it, so that the weights are never held twice. Plans that were made from it
    /// before cannot be compiled afterwards.
    pub fn into_compiled<B: Backend>(
        self,
        backend: B,
        options: &Options,
    ) -> Result<Compiled<B>, Error> {
        self.give_up_bytes();
        self.compile(backend, options)
    }
}

/// A plan with its kernels and weights. Clones and sessions share them.
#[derive(Clone, Debug)]
pub struct Compiled<B: Backend> {
    program: Arc<Program<B>>,
}

impl<B: Backend> Compiled<B> {
    /// Compiles a plan that was made for `backend`.
    pub fn new(plan: CheckedPlan, backend: B) -> Result<Self, Error> {
        Self::beside(plan, backend, &[])
    }

    fn beside(plan: CheckedPlan, backend: B, others: &[Arc<Program<B>>]) -> Result<Self, Error> {
        let refusals = plan.refusals(&backend);
        if !refusals.is_empty() {
            return Err(Error::Unsupported {
                backend: backend.name().into(),
                refusals,
            });
        }
        Ok(Self {
            program: Arc::new(Program::beside(plan, backend, others)?),
        })
    }

    /// The plan, with every size.
    pub fn plan(&self) -> &CheckedPlan {
        self.program.plan()
    }

    /// How many of the plan's `weight_bytes` another plan of the same [`Model`] uses too.
    pub fn shared_weight_bytes(&self) -> u64 {
        self.program.shared_weight_bytes()
    }

    /// Has `session` run this plan from now on, as when decoding follows a prompt. Its states stay as they are and
    /// where they are, so both plans must give them the same room. If it fails, the session is unchanged.
    pub fn take_over(&self, session: &mut Session<'_, B>) -> Result<(), Error> {
        session.switch_to(self.program.clone())
    }

    /// A session whose arena, states or both lie in the caller's `memory`.
    pub fn session_with<'m>(&self, memory: SessionMemory<'m>) -> Result<Session<'m, B>, Error> {
        Ok(tenure_backend::Session::in_memory(self.program.clone(), memory)?.with_error())
    }

    /// A session with an arena of its own.
    pub fn session(&self) -> Result<Session<'static, B>, Error> {
        Ok(tenure_backend::Session::new(self.program.clone())?.with_error())
    }

    /// A session in the caller's `arena`. It needs the plan's `arena_bytes`, counted from its first address
    /// that is a multiple of 16.
    pub fn session_in<'m>(&self, arena: &'m mut [u8]) -> Result<Session<'m, B>, Error> {
        Ok(tenure_backend::Session::in_arena(self.program.clone(), arena)?.with_error())
    }
}
