//! From a graph to sessions.

use std::sync::Arc;

use tenure_backend::{Backend, Program, Session};
use tenure_graph::{Graph, Target};
use tenure_plan::CheckedPlan;

use crate::{Error, Options};

/// A graph, as it was imported or built.
#[derive(Debug)]
pub struct Model {
    graph: Graph,
    #[cfg(feature = "onnx")]
    path: Option<std::path::PathBuf>,
}

impl From<Graph> for Model {
    fn from(graph: Graph) -> Self {
        Self {
            graph,
            #[cfg(feature = "onnx")]
            path: None,
        }
    }
}

#[cfg(feature = "onnx")]
impl Model {
    /// Reads an `.onnx` or `.onnxtxt` file. It is mapped, and must not change while the model is in use.
    pub fn load(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        Ok(Self { graph: tenure_onnx::load(&path)?, path: Some(path.as_ref().into()) })
    }

    /// Reads ONNX's text syntax.
    pub fn from_text(text: &str) -> Result<Self, Error> {
        Ok(tenure_onnx::from_text(text)?.into())
    }

    /// Reads a binary ONNX model. It keeps `bytes` beside any packed weights, so prefer [`Model::load`].
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        Ok(tenure_onnx::from_bytes(bytes)?.into())
    }

    /// The file again with the fixed dimensions known, if they choose between branches of different rank.
    fn reloaded(&self, options: &Options) -> Result<Option<Graph>, Error> {
        let Some(path) = self.path.as_ref().filter(|_| self.graph.is_guessed()) else { return Ok(None) };
        let is_known = |name: &str| self.graph.symbols().iter().any(|symbol| symbol.answers_to(name));
        let fixed = options.rewrite.dims.iter().filter_map(|(name, bound)| match *bound {
            crate::Bound::Exactly(length) if is_known(name) => Some((name.as_str(), length.try_into().ok()?)),
            _ => None,
        });
        Ok(Some(tenure_onnx::load_with(path, &fixed.collect::<Vec<_>>())?))
    }
}

impl Model {
    /// The graph.
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The graph as `target` would run it.
    pub fn lower(&self, target: &dyn Target, options: &Options) -> Result<Graph, Error> {
        #[cfg(feature = "onnx")]
        if let Some(graph) = self.reloaded(options)? {
            return Ok(tenure_rewrite::rewrite(&graph, target, &options.rewrite)?);
        }
        Ok(tenure_rewrite::rewrite(&self.graph, target, &options.rewrite)?)
    }

    /// Tells how many bytes the model needs on `target`, without allocating them or reading the weights.
    pub fn plan(&self, target: &dyn Target, options: &Options) -> Result<CheckedPlan, Error> {
        Ok(tenure_plan::plan(self.lower(target, options)?, target, &options.plan)?)
    }

    /// Plans the model, compiles its kernels and loads its weights.
    pub fn compile<B: Backend>(&self, backend: B, options: &Options) -> Result<Compiled<B>, Error> {
        Compiled::new(self.plan(&backend, options)?, backend)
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
        let refusals: Vec<_> = plan.refusals(&backend).iter().map(ToString::to_string).collect();
        if !refusals.is_empty() {
            return Err(Error::Unsupported { backend: backend.name().into(), refusals });
        }
        Ok(Self { program: Arc::new(Program::new(plan, backend)?) })
    }

    /// The plan, with every size.
    pub fn plan(&self) -> &CheckedPlan {
        self.program.plan()
    }

    /// A session with an arena of its own.
    pub fn session(&self) -> Result<Session<'static, B>, Error> {
        Ok(Session::new(self.program.clone())?)
    }

    /// A session in the caller's `arena`. It needs the plan's `arena_bytes`, counted from its first address
    /// that is a multiple of 16.
    pub fn session_in<'m>(&self, arena: &'m mut [u8]) -> Result<Session<'m, B>, Error> {
        Ok(Session::in_arena(self.program.clone(), arena)?)
    }
}
