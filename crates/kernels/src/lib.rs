//! Tensor arithmetic on slices, without the standard library or an allocator.
//!
//! A *method* is a plain `Copy` value that says how to compute one operator. Both its scratch size and its run
//! follow from that value, so they cannot disagree, and it can be a constant in flash.
//!
//! ```
//! use tenure_kernels::{Activation, Arguments, Buffers, DType, Epilogue, Kernel, MatMul};
//! use tenure_kernels::{OneThread, Output, Team, Tensor};
//!
//! const LAYER: MatMul = MatMul {
//!     packed: false,
//!     epilogue: Epilogue { activation: Activation::Relu, ..Epilogue::NONE },
//!     // A product of one row reads its operands where they lie.
//!     buffers: Buffers::NONE,
//! };
//! assert_eq!(LAYER.scratch().bytes(1), 0);
//!
//! let x = [1.0_f32, 1.0];
//! let w = [1.0_f32, -2.0, 3.0, -4.0];
//! let mut y = [0.0_f32; 2];
//! LAYER.run(Arguments {
//!     operands: &[
//!         Tensor::new(DType::F32, bytemuck::cast_slice(&x), &[1, 2], &[2, 1]),
//!         Tensor::new(DType::F32, bytemuck::cast_slice(&w), &[2, 2], &[2, 1]),
//!     ],
//!     result: Output {
//!         dtype: DType::F32,
//!         shape: &[1, 2],
//!         strides: &[2, 1],
//!         bytes: bytemuck::cast_slice_mut(&mut y),
//!     },
//!     team: Team::new(&OneThread, &mut []),
//! })?;
//! assert_eq!(y, [4.0, 0.0]);
//! # Ok::<(), tenure_kernels::Error>(())
//! ```
//!
//! With the default `std` feature, vector instructions are detected at run time. Without it they are those of the
//! compilation target, and mathematical functions come from `libm`.

#![no_std]

#[cfg(feature = "std")]
extern crate std;

mod dtype;
mod error;
mod evaluator;
#[cfg(not(feature = "std"))]
mod float;
mod formula;
mod halves;
mod kernel;
mod lanes;
mod lattice;
mod methods;
mod product;
mod runs;
mod scalar;
mod simd;
mod slices;
#[cfg(feature = "export")]
mod source;
mod team;
mod tensor;
mod walk;

pub use dtype::DType;
pub use error::Error;
pub use formula::{Binary, Formula, Step, Term, Unary};
pub use kernel::{Arguments, Kernel};
pub use methods::*;
pub use product::{Activation, Buffers, Curve, Epilogue, THIN_ROWS};
pub use scalar::Scalar;
pub use simd::{WIDTH, instructions};
#[cfg(feature = "export")]
pub use source::source_files;
pub use team::{OneThread, ScratchSize, Team, Threads, WORTH_SHARING};
pub use tensor::{Output, Source, Tensor};
pub use walk::{MAX_RANK, Walk};
