//! Operations that front ends share, each made of several nodes.
//!
//! They are methods of [`Builder`](crate::Builder), such as [`pad`](crate::Builder::pad),
//! [`resize`](crate::Builder::resize) and [`conv_transpose`](crate::Builder::conv_transpose). This module holds
//! their options, so that a front end only translates its own names and attributes.

mod arithmetic;
mod attention;
mod blocks;
mod cache;
mod conv_transpose;
mod einsum;
mod error;
mod fourier;
mod functions;
mod grid_sample;
mod integer;
mod known;
mod lengths;
mod noise;
mod pad;
mod range;
mod recurrence;
mod resample;
mod resize;
mod rotary;
#[cfg(test)]
mod tests;
mod windows;

pub use arithmetic::{Argument, widened};
pub use attention::{Attended, Heads, Scoring, Stage};
pub use blocks::{Quantized, QuantizedRows};
pub use conv_transpose::TransposedConv;
pub use einsum::Labelled;
pub use error::LoweringError;
pub use fourier::{Fourier, Spectrum, Way};
pub use functions::Function;
pub use grid_sample::{Beyond, Ends, GridSample, Sampling};
pub use integer::Requantization;
pub use noise::{Distribution, Noise, RUN_COUNTER};
pub use pad::{Margin, PadMode};
pub use recurrence::{Cell, Direction, ForgetGate, Recurred, Recurrence, Reset};
pub use resize::options::{
    AspectRatio, Filter, FilterShape, Interpolation, NewSize, Resize, Rounding, Transform,
};
pub use rotary::{Pairing, Rotation};
pub use windows::Padding;
