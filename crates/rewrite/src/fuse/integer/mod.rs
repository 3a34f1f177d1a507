//! Keeps tensors in bytes, in a graph that dequantises them for each operator and quantises its result.
//!
//! First, [`products`] of dequantised bytes become integer products with real results. Once their scales and biases
//! have moved into them, [`requantize`] computes the result of each `Quantize` from the bytes that it comes from.

mod dequantized;
pub(super) mod products;
mod recipe;
pub(super) mod requantize;
mod table;
