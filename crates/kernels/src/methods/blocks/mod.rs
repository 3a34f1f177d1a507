//! Weights of 4 or 8 bits, with a scale and a zero point for each block of a row.
//!
//! They are read as files store them, a row for each column of the product. So nothing is packed, and a lookup and a
//! product can share one table.

mod bytes;
mod chunks;
mod dequantize;
mod product;
mod thin;
mod weights;
mod wide;

pub use dequantize::DequantizeBlocks;
pub use product::{Activations, BlockMatMul};
pub use weights::{Bits, Blocks};
