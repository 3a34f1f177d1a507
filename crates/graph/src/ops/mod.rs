//! The operators. Each is a struct with one implementation of a private trait, which holds all that the
//! rest of Tenure may know of it: its shape rule, whether it is a view, which operand its result may
//! overwrite, and how it evaluates on small shape tensors.

mod attention;
mod blocks;
mod bytes;
mod control;
mod conv_transpose;
mod cut;
mod image_norms;
mod index;
mod layout;
mod load;
mod map;
mod op;
mod opaque;
mod operator;
mod parts;
mod product;
mod quantized;
mod reduce;
mod resample;
mod rescale;
mod room;
mod sequence;
mod site;
mod source;
mod state;
mod suppress;
mod view;
mod window;

pub use attention::{Attention, AttentionOperands};
pub use blocks::{Activations, Bits, BlockMatMul, Blocks, DequantizeBlocks};
pub use bytes::{
    Arithmetic, IntegerBinary, IntegerPool, IntegerSoftmax, MapBytes, Requantize, SumBytes,
};
pub use control::{Fail, If, Loop, ReadDims, Require};
pub use conv_transpose::{ConvTranspose, Spread};
pub use cut::Cut;
pub use image_norms::{Moments, NormalizeGroups};
pub use index::{Append, Concat, Gather, GatherNd, NonZero, ScatterNd};
pub(crate) use layout::positions;
pub use load::{Load, LoadAxis, Positions};
pub use map::{Duplicate, Map, Pack};
pub use op::Op;
pub use opaque::{Aliasing, Opaque};
pub use parts::{Accumulation, Combine, Need, Needs, Piece, Reach};
pub use product::{Epilogue, EpilogueOperands, MatMul};
pub use quantized::{IntegerConv, IntegerMatMul, Quantize};
pub use reduce::{Normalize, Reduce, Reduction, Softmax};
pub use resample::{Locality, Resample};
pub(crate) use rescale::check_zero;
pub use rescale::{ByteRange, Factor, FixedPoint, Requantizing};
pub use room::{Join, Narrow, Room, Tiles};
pub use sequence::{CumSum, LocalNorm, TopK};
pub(crate) use site::Site;
pub use source::{Dims, Iota};
pub use state::{Commit, Corner, Overwrite, ScatterInto};
pub use suppress::NonMaxSuppression;
pub use view::{Broadcast, Reshape, Slice, Transpose};
pub use window::{Conv, Pool, Pooling, Window};
