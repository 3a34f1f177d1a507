#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arenas;
mod error;
mod greedy;
mod guard;
mod instance;
mod lists;
mod options;
mod problem;
mod solution;
mod solve;
mod validate;

pub use error::PackError;
pub use guard::Ancestry;
pub use options::{Cancel, Effort, Options, Progress, ProgressHook};
pub use problem::{Buffer, Guard, Problem, Separation};
pub use solution::{Placement, Solution};
pub use solve::pack;
