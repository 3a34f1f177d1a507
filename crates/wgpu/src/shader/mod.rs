//! Builds the WGSL of one kernel.
//!
//! A kernel is a file of plain WGSL that defines `run(group, thread)` in terms of names that it
//! leaves open: constants, lengths, and functions that read and write tensors. A [`Shader`] defines
//! those for one node, and gives its [`Code`].

mod access;
mod builder;
mod code;
mod link;
pub mod scalar;
mod storage;
pub mod view;

pub use builder::Shader;
pub use code::{
    Code, FAULT_BINDING, FIRST_TENSOR_BINDING, PARAMETERS_BINDING, Parameter, Placement, RESULT,
};
pub use view::{Axis, Tensor, View};
