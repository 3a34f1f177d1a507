//! Turns a graph into an equivalent one that needs less memory, and that a target can run.
//!
//! ```
//! use tenure_graph::{Aligned, Builder, DType, shape};
//! use tenure_rewrite::{Bound, Options, rewrite};
//!
//! let mut b = Builder::new("layer");
//! let rows = b.symbol("rows");
//! let x = b.input("x", DType::F32, shape![rows, 3])?;
//! let w = b.weight("w", [3, 2], [0.5_f32; 6])?;
//! let bias = b.weight("bias", [2], [1.0_f32; 2])?;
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

mod checks;
mod depth_first;
mod edits;
mod error;
mod fold;
mod fuse;
mod in_place;
mod lower;
mod new_graph;
mod options;
mod output_bounds;
mod pass;
mod ports;
mod rebuild;
mod simplify;
mod specialise;
mod splice;
mod sums;
mod take;
mod uses;

use tenure_graph::{Graph, Target};

pub use depth_first::depth_first;
pub use error::Error;
pub use fuse::fuse;
pub use in_place::write_states_in_parts;
pub use lower::{insert_copies, lower, stage_windows};
pub use options::{Bound, Options};
pub use pass::splice;
pub use ports::starred;
pub use specialise::specialise;
pub use splice::Splice;
pub use take::{Index, Take, TakeError, push_slices};

/// [`specialise`](fn@specialise), then [`fuse`](fn@fuse) if the options say so, then [`push_slices`] and
/// [`lower`](fn@lower).
pub fn rewrite(graph: &Graph, target: &dyn Target, options: &Options) -> Result<Graph, Error> {
    let _span = tracing::info_span!("rewrite").entered();
    let mut graph = specialise(graph, options)?;
    if options.fuse {
        graph = fuse(graph, target)?;
    }
    lower(push_slices(graph, options)?, target)
}
