//! Turns a graph into an equivalent one that needs less memory, and that a target can run.
//!
//! ```
//! use tenure_graph::{Aligned, Builder, DType, shape};
//! use tenure_rewrite::{Bound, Options, rewrite};
//!
//! let mut b = Builder::new("layer");
//! let rows = b.symbol("rows");
//! let x = b.input("x", DType::F32, shape![rows, 3])?;
//! let (w, bias) = (b.weight("w", [3, 2], [0.5_f32; 6])?, b.weight("bias", [2], [1.0_f32; 2])?);
//! let product = b.matmul(x, w)?;
//! let sum = b.add(product, bias)?;
//! let y = b.relu(sum)?;
//! b.output("y", y)?;
//!
//! let options = Options { dims: vec![("rows".into(), Bound::Exactly(8))], ..Options::default() };
//! let graph = rewrite(&b.finish(), &Aligned(64), &options)?;
//! assert!(graph.to_string().contains("y: f32[8, 2] = MatMul+Bias+Relu(x, w, bias)"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each pass looks at a graph and lists its edits; one routine then builds the new graph, leaving out whatever
//! nothing reads any more. So no pass can lose a value that is an output, is kept, or is read elsewhere.

#![forbid(unsafe_code)]

mod edits;
mod error;
mod fold;
mod fuse;
mod lower;
mod ports;
mod rebuild;
mod simplify;
mod split;
mod uses;

use tenure_graph::{Graph, Target, Value};

pub use error::Error;
pub use fuse::fuse;
pub use lower::lower;
pub use ports::starred;

/// What is known of a symbol before any run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    /// Its value.
    Exactly(u64),
    /// The most that it may be.
    AtMost(u64),
}

/// How to rewrite.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Symbols, by name, and what is known of them.
    pub dims: Vec<(String, Bound)>,
    /// Pairs of an input and the output that is fed back to it. A `*` in both stands for the same text.
    pub states: Vec<(String, String)>,
    /// Intermediate values that become outputs.
    pub keep: Vec<String>,
    /// Whether to fuse operators.
    pub fuse: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dims: Vec::new(),
            states: Vec::new(),
            keep: Vec::new(),
            fuse: true,
        }
    }
}

/// [`specialise`], then [`fuse`](fn@fuse) if the options say so, then [`lower`](fn@lower).
pub fn rewrite(graph: &Graph, target: &dyn Target, options: &Options) -> Result<Graph, Error> {
    let _span = tracing::info_span!("rewrite").entered();
    let graph = specialise(graph, options)?;
    lower(
        if options.fuse {
            fuse(graph, target)?
        } else {
            graph
        },
        target,
    )
}

/// Applies the options' dimensions, kept values and states, folds shape arithmetic, and drops dead nodes and
/// empty work. Constants that would make the model larger are left to the run.
pub fn specialise(graph: &Graph, options: &Options) -> Result<Graph, Error> {
    let _span = tracing::debug_span!("specialise").entered();
    let (bound, in_bound) = rebuild::rebuild_traced(graph, &ports::bind(graph, options)?)?;
    let (simple, in_simple) = rebuild::rebuild_traced(&bound, &simplify::edits(&bound))?;
    drop(bound);

    let mut was_constant = vec![false; simple.values().len()];
    for old in graph.values().filter(|old| old.is_constant()) {
        if let Some(new) = in_bound[old.id().index()].and_then(|id| in_simple[id.index()]) {
            was_constant[new.index()] = true;
        }
    }
    let graph = fold::defer_growth(simple, |value: Value<'_>| !was_constant[value.id().index()])?;
    if options.states.is_empty() {
        return Ok(graph);
    }
    rebuild::rebuild(&graph, &ports::feed_back(&graph, &options.states)?)
}
