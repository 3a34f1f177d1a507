//! ONNX's operators, each spelled in those of the IR.

mod activations;
mod axes;
mod control;

mod elementwise;
mod indexing;
mod normalization;
mod operator;
mod pad;
mod products;
mod quantization;
mod reductions;
mod reshape;
mod resize;
mod sequences;
mod sources;
mod table;
mod views;
mod windows;

pub use operator::Operator;
pub(crate) use table::find;
pub use table::operators;
