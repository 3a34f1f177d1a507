#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arenas;
mod bounds;
mod context;
#[cfg(feature = "csv")]
pub mod csv;
mod error;
mod extents;
mod greedy;
mod guard;
mod instance;
mod item;
mod lists;
mod memories;
mod minimize;
mod options;
mod partial;
mod problem;
mod repair;
mod search;
mod solution;
mod solve;
mod validate;

pub use error::PackError;
pub use guard::Ancestry;
pub use memories::pack_into;
pub use options::{Cancel, Effort, Options, Progress, ProgressHook};
pub use problem::{Buffer, Guard, Holding, Problem, Separation};
pub use solution::{Placement, Solution};
pub use solve::pack;
