//! The order and the manner in which a back end makes its weights, so that it never holds much more than the result.
//!
//! What a weight is computed from exists only for a moment, and takes the room of the weights that come later. A
//! weight for which that room is too small is computed in pieces. One that cannot be is reported, and rewriting
//! then leaves it to the run, where its temporaries are planned.

mod cutter;
mod jobs;
mod memory;
mod pieces;
mod strip;

pub use jobs::{Job, Method, jobs, whole};
pub use pieces::Pieces;
