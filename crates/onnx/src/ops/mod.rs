//! ONNX's operators, each spelled in those of the IR.

mod activations;
mod axes;
mod blocks;
mod control;
mod einsum;
mod elementwise;
mod fused;
mod grids;
mod indexing;
mod integer_products;
mod losses;
mod normalization;
mod one_hot;
mod operator;
mod pad;
mod products;
mod qlinear;
mod quantization;
mod random;
mod recurrent;
mod reductions;
mod reshape;
mod resize;
mod scatter;
mod selection;
mod sequences;
mod signals;
mod sources;
mod table;
mod transformers;
mod views;
mod windows;

pub use operator::Operator;
pub(crate) use random::RANDOM;
pub(crate) use table::find;
pub use table::operators;
