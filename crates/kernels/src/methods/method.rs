//! All methods as one type.

use super::normalize_channels;
use super::{attention, conv, conv_transpose, copy, index, integer, map, matmul};
use super::{blocks, suppress};
use super::{normalize, pack, pool, reduce, resample, running, softmax, top_k};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::team::ScratchSize;

macro_rules! methods {
    ($($module:ident::$name:ident,)*) => {
        /// Any [`Kernel`] of this crate. Running one links them all, so a program that must be small runs the
        /// values inside.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[cfg_attr(feature = "export", derive(serde::Serialize), serde(untagged))]
        #[allow(missing_docs, reason = "each variant is named after what it holds")]
        #[allow(clippy::large_enum_variant, reason = "there is no allocator to box them")]
        pub enum Method {
            $($name($module::$name),)*
        }

        impl Kernel for Method {
            #[inline]
            fn run(&self, arguments: Arguments<'_>) -> Outcome {
                match self {
                    $(Self::$name(method) => method.run(arguments),)*
                }
            }

            fn scratch(&self) -> ScratchSize {
                match self {
                    $(Self::$name(method) => method.scratch(),)*
                }
            }
        }

        $(impl From<$module::$name> for Method {
            fn from(method: $module::$name) -> Self {
                Self::$name(method)
            }
        })*
    };
}

methods! {
    attention::Attention,
    blocks::BlockMatMul,
    blocks::DequantizeBlocks,
    conv::Conv,
    conv_transpose::ConvTranspose,
    copy::Concat,
    copy::Duplicate,
    copy::Overwrite,
    index::Gather,
    index::GatherNd,
    index::Iota,
    index::NonZero,
    index::ScatterNd,
    integer::AddSums,
    integer::IntegerBinary,
    integer::IntegerConv,
    integer::IntegerDepthwise,
    integer::IntegerMatMul,
    integer::IntegerPool,
    integer::IntegerSoftmax,
    integer::MapBytes,
    integer::PackBytes,
    integer::Quantize,
    integer::Requantize,
    integer::SumBytes,
    map::Map,
    matmul::MatMul,
    normalize::Normalize,
    normalize_channels::Moments,
    normalize_channels::NormalizeGroups,
    pack::Pack,
    pool::Pool,
    reduce::Reduce,
    resample::Resample,
    running::CumSum,
    running::LocalNorm,
    softmax::Softmax,
    suppress::NonMaxSuppression,
    top_k::TopK,
}
