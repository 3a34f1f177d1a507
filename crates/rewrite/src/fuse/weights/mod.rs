//! Keeps weights of 8 and 4 bits that size, in a graph that dequantises them before it uses them.
//!
//! The first passes deal with the filters of convolutions. One brings each other such weight into rows, once for all its
//! readers. The last has the readers take those rows.

mod arrange;
mod filters;
mod readers;
mod spelled;
mod transposed;

pub(crate) use arrange::{arrange, defer};
pub(super) use filters::edits as convolve;
pub(super) use readers::edits as read;
pub(super) use transposed::edits as convolve_transposed;
