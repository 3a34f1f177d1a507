//! Who owns the bytes of a graph, and for how long.
//!
//! ```
//! use tenure_graph::{Aligned, Builder, DType};
//! use tenure_liveness::{Lifetimes, Ownership, Schedule};
//!
//! let mut b = Builder::new("chain");
//! let x = b.input("x", DType::F32, [8])?;
//! let doubled = b.add(x, x)?;
//! let y = b.relu(doubled)?;
//! b.output("y", y)?;
//! let graph = b.finish();
//!
//! let schedule = Schedule::in_source_order(&graph)?;
//! let lifetimes = Lifetimes::new(&schedule, &Aligned(64), Ownership::default(), |_, _| true)?;
//!
//! // The Relu runs in place, so one buffer serves from the first command to the return.
//! let [buffer] = &lifetimes.intervals[..] else { panic!() };
//! assert_eq!((buffer.first, buffer.last, buffer.size), (0, 2, 32));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Schedule`] lists the commands, what each touches and what it waits for. [`Lifetimes`] gives each owner
//! of bytes an interval. [`count_references`] frees the values that no plan can place.

#![forbid(unsafe_code)]

mod action;
mod counts;
mod error;
mod homes;
mod lifetimes;
mod owners;
mod schedule;

pub use action::Action;
pub use counts::{Count, Counts, count_references};
pub use error::Error;
pub use homes::{BufferId, Home, Ownership};
pub use lifetimes::{Interval, Lifetimes};
pub use schedule::{Schedule, ScheduledCommand};
