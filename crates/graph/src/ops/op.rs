//! All operators as one type.

use super::control::{Fail, If, Loop, ReadDims, Require};
use super::conv_transpose::ConvTranspose;
use super::index::{Append, Concat, Gather, GatherNd, NonZero, ScatterNd};
use super::map::{Duplicate, Map, Pack};
use super::opaque::Opaque;
use super::operator::Operator;
use super::product::{Attention, MatMul};
use super::quantized::{IntegerMatMul, Quantize};
use super::reduce::{Normalize, Reduce, Softmax};
use super::resample::Resample;
use super::sequence::{CumSum, LocalNorm, TopK};
use super::source::{Dims, Iota};
use super::view::{Broadcast, Reshape, Slice, Transpose};
use super::window::{Conv, Pool};
use crate::dim::Dim;

macro_rules! operators {
    ($($name:ident),* $(,)?) => {
        /// What a node does.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Op {
            $(#[doc = concat!("See [`", stringify!($name), "`].")] $name($name),)*
        }

        impl Op {
            /// Its name in dumps and errors.
            pub fn name(&self) -> String {
                match self {
                    $(Self::$name(op) => Operator::name(op).unwrap_or_else(|| stringify!($name).into()),)*
                }
            }

            /// Every dimension among its attributes.
            pub fn dims_mut(&mut self) -> Vec<&mut Dim> {
                match self {
                    $(Self::$name(op) => op.dims_mut(),)*
                }
            }

            pub(crate) fn definition(&self) -> &dyn Operator {
                match self {
                    $(Self::$name(op) => op,)*
                }
            }
        }

        $(impl From<$name> for Op {
            fn from(op: $name) -> Self {
                Self::$name(op)
            }
        })*
    };
}

operators! {
    Reshape, Transpose, Slice, Broadcast,
    Map, Duplicate, Pack,
    Dims, Iota,
    MatMul, Attention, Conv, ConvTranspose, Pool,
    Reduce, Softmax, Normalize,
    Resample, TopK, CumSum, LocalNorm,
    Quantize, IntegerMatMul,
    Gather, GatherNd, ScatterNd, Concat, Append, NonZero,
    If, Loop, ReadDims, Require, Fail,
    Opaque,
}

impl Op {
    /// Whether the host carries it out, and not a kernel.
    pub fn is_control(&self) -> bool {
        matches!(
            self,
            Self::If(_) | Self::Loop(_) | Self::ReadDims(_) | Self::Require(_) | Self::Fail(_)
        )
    }

    /// Whether the first result may be written over this operand, where they address the same elements.
    pub fn overwrites(&self, operand: usize) -> bool {
        self.definition().overwrites(operand)
    }

    /// Whether the result starts with the bytes of its first operand, so that a growing block can hold both.
    pub fn extends_first_operand(&self) -> bool {
        matches!(self, Self::Concat(Concat { axis: 0 }))
    }
}
