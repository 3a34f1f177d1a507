//! Tenure's CPU back end: it chooses a method of [`tenure_kernels`] for each node, and lends it threads.
//!
//! ```
//! use tenure_backend::{Program, Session, TensorView};
//! use tenure_cpu::Cpu;
//! use tenure_graph::{Builder, DType};
//!
//! let mut b = Builder::new("layer");
//! let x = b.input("x", DType::F32, [1, 2])?;
//! let w = b.weight("w", [2, 2], vec![1.0_f32, 2.0, 3.0, 4.0])?;
//! let y = b.matmul(x, w)?;
//! b.output("y", y)?;
//!
//! let cpu = Cpu::new(2);
//! let plan = tenure_plan::plan(b.finish(), &cpu, &Default::default())?;
//! let mut session = Session::new(Program::new(plan, cpu)?.into())?;
//! let outputs = session.run(&[("x", TensorView::new(&[1, 2], &[1.0_f32, 1.0]))])?;
//! assert_eq!(outputs.slice::<f32>("y")?, [4.0, 6.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The instruction set is chosen at run time. On one machine, results have the same bits on any number of
//! threads and under any plan.

mod arguments;
mod compiled;
mod convert;
mod costs;
mod cpu;
mod items;
mod loads;
mod packing;
mod padding;
mod recipe;
mod select;
mod support;
mod text;
mod wave;
mod workers;

pub use compiled::Compiled;
pub use convert::dtype as kernel_dtype;
pub use cpu::Cpu;
pub use recipe::{Recipe, prepared_weights};
pub use tenure_backend::Error;
pub use tenure_kernels as kernels;
