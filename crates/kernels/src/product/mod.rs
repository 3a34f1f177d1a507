//! The `f32` matrix product under `MatMul` and `Conv`.
//!
//! The right operand is taken in panels of one vector's width, and the left in rows that are read where they
//! lie. How a sum is ordered depends only on the shapes and strides, never on how the result was cut up.

mod buffers;
mod curve;
mod epilogue;
mod finish;
mod left;
mod matrix;
mod multiply;
mod stack;
mod thin;
mod tile;

pub use buffers::{Buffers, Workspace};
pub use curve::Curve;
pub use epilogue::{Activation, BoundEpilogue, Epilogue};
pub use finish::Finish;
pub use left::{DEPTH, Left, Rows, SEGMENTS, Table, list_zeros, point_at};
pub use matrix::{Matrix, Right};
pub use multiply::{Pass, multiply};
pub use stack::Stack;
pub use thin::{THIN_ROWS, multiply_thin};
pub use tile::{Panel, Panels, Segments, panels_at_once, sweep};
