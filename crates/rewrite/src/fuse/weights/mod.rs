//! Keeps weights of 8 and 4 bits that size, in a graph that dequantises them before it uses them.
//!
//! One pass brings each such weight into rows, once for all its readers. The next has the readers take those rows.

mod arrange;
mod readers;
mod spelled;

pub(crate) use arrange::{arrange, defer};
pub(super) use readers::edits as read;
