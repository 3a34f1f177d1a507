//! Memory plans for tensor graphs, and an independent checker for them.
//!
//! ```
//! use tenure_graph::ops::Opaque;
//! use tenure_graph::{Aligned, Builder, DType, TensorType};
//! use tenure_plan::{Options, plan};
//!
//! let mut b = Builder::new("pipeline");
//! let mut value = b.input("x", DType::U8, [1024])?;
//! for bytes in [1024, 256, 1024] {
//!     value = b.apply(Opaque::new("Stage", [TensorType::new(DType::U8, [bytes])]), &[value])?;
//! }
//! b.output("y", value)?;
//!
//! let plan = plan(b.finish(), &Aligned(64), &Options::default())?;
//! assert_eq!((plan.arena_bytes(), plan.unpacked_bytes()), (1280, 2304));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`plan`] picks an order, finds lifetimes, packs them, and hands the result to [`check`]. A [`Plan`] is plain
//! data that anyone may edit; a [`CheckedPlan`] is one that the checker has passed.

#![forbid(unsafe_code)]

mod barriers;
mod check;
mod error;
mod extension;
mod layout;
mod limits;
mod loads;
mod memories;
mod options;
pub mod order;
mod plan;
mod planner;
mod refusals;
mod saved;
mod size;
mod tasks;
mod tradeoff;

pub use check::{CheckError, CheckedPlan, Imbalance, Mismatch, Misplacement, Side, check};
pub use error::{Error, OverBudget, OverMemories, OverTotalBudget};
pub use memories::place_in_memories;
pub use options::{AutoReuse, Options, Order, Reuse};
pub use plan::{Alive, Buffer, Command, Peak, Plan, Reason, StateSize};
pub use planner::plan;
pub use refusals::Refusal;
pub use saved::{Saved, SavedBuffer, lowering_fingerprint, restore};
pub use size::{ParseError, Size};
pub use tenure_liveness::{Action, BufferId, Count, Counts, Home, Interval, Ownership};
pub use tradeoff::{TotalTradeoff, Tradeoff};
