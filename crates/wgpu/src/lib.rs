//! Runs Tenure's plans on a GPU through [wgpu], with weights, arenas and state resident on the device.
//!
//! ```
//! use tenure_backend::{Program, Session, TensorView};
//! use tenure_graph::{Builder, DType};
//! use tenure_wgpu::{Gpu, Profile};
//!
//! let mut b = Builder::new("rectify");
//! let x = b.input("x", DType::F32, [3])?;
//! let y = b.relu(x)?;
//! b.output("y", y)?;
//!
//! // Planning needs no adapter.
//! let plan = tenure_plan::plan(b.finish(), &Profile::default(), &Default::default())?;
//! assert_eq!(plan.arena_bytes(), 256);
//!
//! if let Ok(gpu) = Gpu::new() {
//!     let mut session = Session::new(Program::new(plan, gpu)?.into())?;
//!     let outputs = session.run(&[("x", TensorView::new(&[3], &[-1.0_f32, 0.0, 2.0]))])?;
//!     assert_eq!(outputs.slice::<f32>("y")?, [0.0, 0.0, 2.0]);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each command is one dispatch, and each wave one compute pass. A session makes its pipelines, bind groups
//! and staging buffers when it starts, so a run only uploads its inputs, submits, and reads back its outputs.

#![forbid(unsafe_code)]

mod adapter;
mod backend;
mod device;
mod dispatch;
mod gpu;
mod kernel;
mod kernels;
mod limits;
mod memory;
mod pipeline;
mod profile;
mod queue;
mod refusal;
mod shader;
mod staging;

pub use adapter::{Adapter, adapters};
pub use gpu::Gpu;
pub use kernel::Kernel;
pub use kernels::Tuning;
pub use memory::Memory;
pub use profile::Profile;
pub use queue::Queue;
pub use wgpu;
