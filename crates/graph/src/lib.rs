//! Tenure's graph IR: typed values with symbolic shapes, operators, nested regions and a builder.
//!
//! ```
//! use tenure_graph::{Builder, DType, shape};
//!
//! let mut b = Builder::new("layer");
//! let rows = b.symbol("rows");
//! let x = b.input("x", DType::F32, shape![&rows, 3])?;
//! let w = b.weight("w", [3, 2], vec![0.5_f32; 6])?;
//! let product = b.matmul(x, w)?;
//! let y = b.relu(product)?;
//! b.output("y", y)?;
//!
//! let graph = b.finish();
//! assert_eq!(graph.value(y).tensor_type().to_string(), "f32[rows, 2]");
//! # Ok::<(), tenure_graph::Error>(())
//! ```
//!
//! No operator takes a shape, an axis or a bound as a tensor: it takes [`Dim`]s. [`Builder::dims_of`] turns
//! a tensor into dims, at no cost if shapes determine it, and else through symbols that a run fills in.

#![forbid(unsafe_code)]

mod builder;
mod constant;
mod costs;
mod dim;
mod display;
mod dtype;
mod error;
mod fingerprint;
mod formula;
mod graph;
mod guard;
mod ids;
pub mod loading;
pub mod lowering;
mod node;
pub mod ops;
mod order;
mod packing;
mod ports;
mod refusal;
mod requirement;
mod state_writes;
mod substitution;
mod sums;
mod table;
mod target;
mod text;
mod types;
mod unmet;
mod value;
mod window_kind;

pub use builder::{AxisName, Builder, Folding, InputDefault, Iteration, MAX_NESTING, Next};
pub use constant::{Constant, Data, ReadError, Reader, Source};
pub use costs::{Costs, ReadCosts};
pub use dim::{Dim, OutputBound, SumLimit, Symbol};
pub use dtype::{DType, Element};
pub use error::Error;
pub use fingerprint::Fingerprint;
pub use formula::{Binary, Formula, Step, Term, Unary};
pub use graph::{Graph, Region};
pub use guard::Guard;
pub use ids::{NodeId, Origin, ValueId, Values};
pub use node::Node;
pub use ops::Op;
pub use order::topological_order;
pub use packing::Packing;
pub use ports::{Output, State};
pub use refusal::{Mismatch, Refusal};
pub use requirement::{Relation, Requirement};
pub use state_writes::Undo;
pub use substitution::Substitution;
pub use sums::Sum;
pub use target::{Aligned, Hazards, Limits, Target};
pub use types::{AxisOrder, Layout, MAX_RANK, Shape, TensorType};
pub use unmet::{Allowed, Unmet};
pub use value::Value;
pub use window_kind::WindowKind;

#[cfg(target_endian = "big")]
compile_error!("tensor data is little-endian, and is read in place");
