//! The activations that models use most, each in one pass where a formula would take several.

use fearless_simd::prelude::*;

use crate::lanes::math;
use crate::simd::{at_least, at_most, load, load_padded, store_partly, vectorize};
use crate::team::Block;

/// A function of one `f32`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "named after the functions")]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Curve {
    Sigmoid,
    Tanh,
    Gelu,
    GeluTanh,
    /// `x * sigmoid(x)`.
    Swish,
    /// `x * clamp(x * slope + offset, 0, 1)`.
    HardSwish {
        slope: f32,
        offset: f32,
    },
    /// `max(x, x * slope)`.
    Leaky {
        slope: f32,
    },
}

impl Curve {
    /// Replaces each of `values`.
    pub(super) fn apply(self, values: &mut Block<'_, f32>) {
        // A macro, since a function passed by name might not be inlined, and would lose the instruction set.
        macro_rules! each {
            (|$x:ident| $body:expr) => {
                vectorize!(simd => for row in 0..values.rows() {
                    let (lines, rest) = values.row(row).as_chunks_mut();
                    for line in lines {
                        let $x = load(simd, line);
                        $body.store_array(line);
                    }
                    if !rest.is_empty() {
                        let $x = load_padded(simd, rest, 0.0);
                        store_partly($body, rest);
                    }
                })
            };
        }
        match self {
            Self::Sigmoid => each!(|x| math::sigmoid(x)),
            Self::Tanh => each!(|x| math::tanh(x)),
            Self::Gelu => each!(|x| math::gelu(x)),
            Self::GeluTanh => each!(|x| math::gelu_tanh(x)),
            Self::Swish => each!(|x| math::swish(x)),
            Self::HardSwish { slope, offset } => {
                each!(|x| x * at_most(at_least(x * slope + offset, 0.0), 1.0))
            }
            Self::Leaky { slope } => each!(|x| x.simd_gt(x * slope).select(x, x * slope)),
        }
    }
}
