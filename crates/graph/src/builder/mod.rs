//! Builds a graph, checking each node as it is added.

mod axis_names;
mod base;
mod branches;
mod contents;
mod defaults;
mod draft;
mod leaves;
mod loops;
mod nodes;
mod operators;
mod positions;
mod ranges;
mod read_dims;
mod regions;
mod scope;
mod states;
mod sums;
mod tiles;
mod unread;

pub use axis_names::AxisName;
pub use base::{Builder, Folding};
pub use defaults::InputDefault;
pub use loops::{Iteration, Next};
pub use regions::MAX_NESTING;
