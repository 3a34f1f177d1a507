//! Keeps weights of 8 and 4 bits that size, in a graph that dequantises them before it uses them.
//!
//! A first pass deals with the filters of convolutions. One brings each other such weight into rows, once for all its readers.
//! The last has the readers take those rows.

mod arrange;
mod filters;
mod readers;
mod spelled;

pub(crate) use arrange::{arrange, defer};
pub(super) use filters::edits as convolve;
pub(super) use readers::edits as read;
