//! Sharing a kernel's result and scratch among threads.

mod block;
mod scratch;
mod share;

pub use block::{Block, Grid, Task};
pub use scratch::{Scratch, ScratchSize};
pub use share::{OneThread, Team, Threads, WORTH_SHARING};
