//! Each kernel against a plain one in `f64`, at sizes that do not divide its tiles.

mod activations;
mod array;
mod attention;
mod blocks;
mod case;
mod elementwise;
mod moving;
mod products;
mod quantized;
mod random_windows;
mod resampling;
mod rows;
mod sequences;
mod text;
mod threads;
mod windows;
