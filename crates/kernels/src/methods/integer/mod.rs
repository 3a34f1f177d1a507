//! Arithmetic on bytes that stand for real numbers.
//!
//! Weights lie in [panels](panel) and meet the activations four bytes at a time, in the [dot products](dot) that
//! processors have for that. The sums are exact. Zero points come off afterwards, as the sums are [finished](finish).

mod conv;
#[cfg(packed_arithmetic)]
mod cortex_m;
mod depthwise;
#[cfg_attr(
    packed_arithmetic,
    allow(dead_code, reason = "it has loops of its own")
)]
mod dot;
mod elementwise;
mod finish;
mod gather;
mod in_place;
mod lanes;
mod matmul;
mod panel;
mod pool;
mod product;
mod quantize;
mod rescale;
mod softmax;
#[cfg_attr(
    packed_arithmetic,
    allow(dead_code, reason = "it has loops of its own")
)]
mod sweep;
mod thin;
mod wide;
mod writer;
mod zeros;

pub use conv::IntegerConv;
pub use depthwise::IntegerDepthwise;
pub use elementwise::{Arithmetic, IntegerBinary, MapBytes, Requantize};
pub use matmul::IntegerMatMul;
pub use panel::PackBytes;
pub use pool::{AddSums, IntegerPool, SumBytes};
pub use quantize::Quantize;
pub use rescale::{ByteRange, Factor};
pub use softmax::IntegerSoftmax;
