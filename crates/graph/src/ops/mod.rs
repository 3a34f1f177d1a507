//! The operators. Each is a struct with one implementation of a private trait, which holds all that the
//! rest of Tenure may know of it: its shape rule, whether it is a view, which operand its result may
//! overwrite, and how it evaluates on small shape tensors.

mod control;
mod conv_transpose;
mod index;
mod map;
mod opaque;
mod product;
mod quantized;
mod reduce;
mod resample;
mod sequence;
mod site;
mod source;
mod view;
mod window;

use smallvec::SmallVec;

pub use control::{Fail, If, Loop, ReadDims, Require};
pub use conv_transpose::{ConvTranspose, Spread};
pub use index::{Append, Concat, Gather, GatherNd, NonZero, ScatterNd};
pub use map::{Duplicate, Map, Pack};
pub use opaque::{Aliasing, Opaque};
pub use product::{Attention, AttentionOperands, Epilogue, EpilogueOperands, MatMul};
pub use quantized::{IntegerMatMul, Quantize};
pub use reduce::{Normalize, Reduce, Reduction, Softmax};
pub use resample::Resample;
pub use sequence::{CumSum, LocalNorm, TopK};
pub(crate) use site::Site;
pub use source::{Dims, Iota};
pub use view::{Broadcast, Cut, Reshape, Slice, Transpose};
pub use window::{Conv, Pool, Pooling, Window};

use crate::{AxisOrder, Dim, Layout, TensorType, Value};

/// The types of a node's results, or why its operands will not do.
pub(crate) type Inferred = Result<SmallVec<[TensorType; 1]>, String>;

pub(crate) trait Operator {
    /// The types of the results. What only a run can confirm goes to `site` as a requirement.
    fn infer(&self, site: &mut Site<'_>) -> Inferred;

    /// Its name in dumps and errors, if that says more than the name of the struct.
    fn name(&self) -> Option<String> {
        None
    }

    /// The layout that names the result within the first operand's storage, if there is one.
    fn view(&self, _shape: &[Dim], _layout: &Layout) -> Option<Layout> {
        None
    }

    /// How the axes of a result that owns its bytes are nested.
    fn order(&self, _operands: &[Value<'_>], _result: &[Dim]) -> AxisOrder {
        AxisOrder::RowMajor
    }

    /// Whether the first result may be written over this operand, where they address the same elements.
    fn overwrites(&self, _operand: usize) -> bool {
        false
    }

    /// Whether it may run once, at compile time, when its operands are constant.
    fn is_foldable(&self) -> bool {
        true
    }

    /// Whether some data makes its kernel fail.
    fn can_fail(&self) -> bool {
        false
    }

    /// The contents of a small integer result of this shape, from the contents of the operands.
    fn fold(&self, _operands: &[Value<'_>], _result: &[usize]) -> Option<Vec<Dim>> {
        None
    }

    /// Every dimension among its attributes.
    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        Vec::new()
    }
}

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

/// Keeps images channels-last through the operators between convolutions, so that none needs a copy.
fn order_of_images(operands: &[Value<'_>], result: &[Dim]) -> AxisOrder {
    let is_channels_last = |value: &Value<'_>| {
        let (shape, strides) = (value.shape(), value.layout().strides);
        shape.len() == result.len()
            && shape.len() >= 3
            && shape[1] != 1
            && strides[1] == 1
            && (2..shape.len()).any(|axis| shape[axis] != 1 && strides[axis] != 0)
    };
    if operands.iter().any(is_channels_last) {
        AxisOrder::ChannelsLast
    } else {
        AxisOrder::RowMajor
    }
}

/// The position of each element of `shape`, in row-major order, under these strides.
pub(crate) fn positions(shape: &[usize], strides: &[i64], offset: i64) -> Vec<usize> {
    let step = |found: Vec<i64>, (&length, &stride): (&usize, &i64)| {
        found
            .into_iter()
            .flat_map(|at| (0..length as i64).map(move |index| at + index * stride))
            .collect()
    };
    shape
        .iter()
        .zip(strides)
        .fold(vec![offset], step)
        .into_iter()
        .map(|at| at as usize)
        .collect()
}
