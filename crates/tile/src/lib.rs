//! Makes a graph work in parts, so that its large tensors are never held whole.
//!
//! ```
//! use tenure_graph::{Builder, Costs, DType, Node, Target};
//! use tenure_tile::{Allowance, Front};
//!
//! struct Device;
//!
//! impl Target for Device {
//!     fn name(&self) -> &str {
//!         "device"
//!     }
//!     fn alignment(&self) -> u64 {
//!         64
//!     }
//!     fn costs(&self, _: Node<'_>) -> Option<Costs> {
//!         Some(Costs::default())
//!     }
//! }
//!
//! // Two layers, with 4 MiB between them.
//! let mut b = Builder::new("mlp");
//! let x = b.input("x", DType::F32, [1024, 16])?;
//! let up = b.weight("up", [16, 1024], vec![0.5_f32; 16 * 1024])?;
//! let down = b.weight("down", [1024, 16], vec![0.5_f32; 16 * 1024])?;
//! let hidden = b.matmul(x, up)?;
//! let y = b.matmul(hidden, down)?;
//! b.output("y", y)?;
//!
//! let front = Front::new(&b.finish(), &Device, Allowance::most(&Device))?;
//! let smallest = front.points().last().unwrap();
//! assert!(smallest.bytes < 128 << 10);
//! assert!(front.build(smallest, &Device)?.to_string().contains("Tiles"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! All that it knows of an operator is what that [declares](tenure_graph::Node::needs), and all that it knows of a
//! machine is what its [`Target`](tenure_graph::Target) estimates. No clock is read, so the choice is the same everywhere.

#![forbid(unsafe_code)]

mod concat;
mod emit;
mod estimate;
mod front;
mod hasten;
mod loads;
mod profile;
mod run;
mod search;
mod span;
mod storage;
mod variants;

pub use front::{Allowance, Front, Point};
pub use loads::{Scheme, Schemes, prepare_for_streaming};
