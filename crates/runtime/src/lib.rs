//! Loads, plans and runs tensor graphs in a fixed number of bytes.
//!
//! ```
//! # #[cfg(feature = "onnx")] {
//! use tenure_runtime::{Cpu, Model, Options, TensorView};
//!
//! let model = Model::from_text(
//!     r#"<opset_import: ["" : 21]> double (float[n] x) => (float[n] y) { y = Add(x, x) }"#,
//! )?;
//! let compiled = model.compile(Cpu::default(), &Options::new().max("n", 1024))?;
//! assert_eq!(compiled.plan().arena_bytes(), 4096);
//!
//! let mut session = compiled.session()?;
//! let outputs = session.run(&[("x", TensorView::new(&[2], &[1.0_f32, 2.0]))])?;
//! assert_eq!(outputs.slice::<f32>("y")?, [2.0, 4.0]);
//! # }
//! # Ok::<(), tenure_runtime::Error>(())
//! ```
//!
//! A [`Model`] is a graph. A [`Compiled`] model has a plan, kernels and weights, and any number of threads may
//! share it. A [`Session`] has an arena and state of its own, and runs without allocating. All of them
//! fail with the one [`Error`].
//!
//! The features `onnx` and `tflite` (on by default) and `wgpu` add the importers and the GPU back end.

#![forbid(unsafe_code)]

mod error;
mod fit;
mod memories;
mod model;
mod options;
mod siblings;
mod total;

pub use error::Error;
pub use model::{Compiled, Model, Outputs, Session};
pub use options::{Options, Tiling};
pub use tenure_backend::{
    self as backend, Backend, OutputBuffer, SessionMemory, Tensor, TensorView,
};
pub use tenure_cpu::Cpu;
pub use tenure_graph::{self as graph, Builder, DType, Target};
#[cfg(feature = "onnx")]
pub use tenure_onnx as onnx;
pub use tenure_plan::{self as plan, CheckedPlan, Order, Reuse, Size};
pub use tenure_rewrite::{self as rewrite, Bound};
#[cfg(feature = "tflite")]
pub use tenure_tflite as tflite;
pub use tenure_tile as tile;
#[cfg(feature = "wgpu")]
pub use tenure_wgpu::{self as gpu, Gpu};
