//! All operators as one type.

use super::attention::Attention;
use super::blocks::{BlockMatMul, DequantizeBlocks};
use super::bytes::{IntegerBinary, IntegerPool, IntegerSoftmax, MapBytes, Requantize, SumBytes};
use super::control::{Fail, If, Loop, ReadDims, Require};
use super::conv_transpose::ConvTranspose;
use super::image_norms::{Moments, NormalizeGroups};
use super::index::{Append, Concat, Gather, GatherNd, NonZero, ScatterNd};
use super::load::Load;
use super::map::{Duplicate, Map, Pack};
use super::opaque::Opaque;
use super::operator::Operator;
use super::parts::Piece;
use super::product::Epilogue;
use super::product::MatMul;
use super::quantized::{IntegerConv, IntegerMatMul, Quantize};
use super::reduce::{Normalize, Reduce, Softmax};
use super::resample::Resample;
use super::room::{Join, Narrow, Room, Tiles};
use super::sequence::{CumSum, LocalNorm, TopK};
use super::source::{Dims, Iota};
use super::state::{Commit, Corner, Overwrite, ScatterInto};
use super::suppress::NonMaxSuppression;
use super::view::{Broadcast, Reshape, Slice, Transpose};
use super::window::{Conv, Pool};
use crate::dim::Dim;
use crate::table::ValueInfo;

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

            pub(crate) fn restrict(&mut self, piece: &Piece, operands: &[ValueInfo<'_>]) {
                match self {
                    $(Self::$name(op) => op.restrict(piece, operands),)*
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
    Map, Duplicate, Pack, Load,
    Dims, Iota,
    MatMul, Attention, Conv, ConvTranspose, Pool,
    Reduce, Softmax, Normalize, NormalizeGroups, Moments,
    Resample, TopK, CumSum, LocalNorm,
    Quantize, IntegerMatMul, IntegerConv, IntegerBinary, IntegerPool, IntegerSoftmax, Requantize, MapBytes, SumBytes,
    Gather, GatherNd, ScatterNd, Concat, Append, NonZero,
    NonMaxSuppression,
    Room, Narrow, Join,
    DequantizeBlocks, BlockMatMul,
    Corner, Overwrite, ScatterInto, Commit,
    If, Loop, Tiles, ReadDims, Require, Fail,
    Opaque,
}

impl Op {
    /// Whether the host carries it out, and not a kernel.
    pub fn is_control(&self) -> bool {
        matches!(
            self,
            Self::If(_)
                | Self::Loop(_)
                | Self::Tiles(_)
                | Self::ReadDims(_)
                | Self::Require(_)
                | Self::Fail(_)
                | Self::Commit(_)
        )
    }

    /// Whether the same operands always give the same result, and nothing else comes of running it.
    pub fn is_pure(&self) -> bool {
        self.definition().is_foldable()
    }

    /// The axis along which its result is its operands side by side, if it is.
    pub fn concatenates(&self) -> Option<usize> {
        match self {
            Self::Concat(concat) => Some(concat.axis),
            _ => None,
        }
    }

    /// What follows its sums, if it is a product.
    pub fn epilogue_mut(&mut self) -> Option<&mut Epilogue> {
        match self {
            Self::MatMul(product) => Some(&mut product.epilogue),
            Self::BlockMatMul(product) => Some(&mut product.epilogue),
            Self::Conv(conv) => Some(&mut conv.epilogue),
            _ => None,
        }
    }

    /// If it is two operators fused that each slide a window: the first, and the one that takes its result.
    pub fn stages(&self) -> Option<(Op, Op)> {
        let Self::Conv(conv) = self else { return None };
        let mut first = conv.clone();
        let second = first.pool.take()?;
        Some((first.into(), second.into()))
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
