//! Arithmetic on runs of elements.
//!
//! Kernels compute in three types only, so that each is compiled three times and not thirteen: `f32` for the
//! floats of up to 32 bits, `f64`, and `i64` for all integers and for bools.

mod cast;
mod double;
mod integer;
mod lane;
pub mod math;
mod sine;
mod single;
mod sum;

pub use cast::cast;
pub(crate) use lane::with_lane;
pub use lane::{CHUNK, Lane, Real, is_nan, lane_bytes, map, modify, zip};
pub use sum::sum_of;
