//! The options of operators. The format has a table for each kind, and they share most of their fields.

use crate::error::{Error, Result};
use crate::flat::{Reader, Table};

/// What follows an operator's own arithmetic.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Activation {
    #[default]
    None,
    Relu,
    /// Clamps to -1 and 1.
    ReluOne,
    Relu6,
    /// Clamps to 0 and 1.
    Unit,
    /// One that is no clamp, and that TensorFlow Lite Micro does not apply.
    Other,
}

/// For each, bit `i` is for entry `i` of a strided slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct SliceMasks {
    pub begin: i32,
    pub end: i32,
    pub ellipsis: i32,
    pub new_axis: i32,
    pub shrink: i32,
    /// Whether ends count from their beginnings.
    pub ends_are_lengths: bool,
}

/// Those that an operator does not have are zero. Pairs are the height and the width.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub activation: Activation,
    /// Whether windows lie wholly within the image. If not, it is padded so that only the stride shortens it.
    pub is_valid_padding: bool,
    pub strides: [i32; 2],
    pub dilations: [i32; 2],
    pub window: [i32; 2],
    pub axis: i32,
    pub batch_axes: i32,
    pub keeps_axes: bool,
    /// A softmax's beta, or a leaky ReLU's slope.
    pub factor: f32,
    pub masks: SliceMasks,
    pub aligns_corners: bool,
    pub half_pixel_centers: bool,
    /// Of each factor of a product.
    pub is_transposed: [bool; 2],
    pub is_shuffled: bool,
    pub is_symmetric: bool,
    pub is_approximate: bool,
    /// Of a running sum.
    pub is_exclusive: bool,
    pub is_reversed: bool,
    pub block: i32,
    pub subgraph: i32,
    pub container: String,
    pub variable: String,
}

/// The members of the union `BuiltinOptions` that are read.
mod kind {
    pub const CONV: u8 = 1;
    pub const DEPTHWISE: u8 = 2;
    pub const POOL: u8 = 5;
    pub const FULLY_CONNECTED: u8 = 8;
    pub const SOFTMAX: u8 = 9;
    pub const CONCATENATION: u8 = 10;
    pub const ADD: u8 = 11;
    pub const BILINEAR: u8 = 15;
    pub const SPACE_TO_DEPTH: u8 = 19;
    pub const MUL: u8 = 21;
    pub const GATHER: u8 = 23;
    pub const REDUCER: u8 = 27;
    pub const SUB: u8 = 28;
    pub const DIV: u8 = 29;
    pub const STRIDED_SLICE: u8 = 32;
    pub const TRANSPOSE_CONV: u8 = 49;
    pub const PACK: u8 = 59;
    pub const UNPACK: u8 = 64;
    pub const NEAREST: u8 = 74;
    pub const LEAKY_RELU: u8 = 75;
    pub const MIRROR_PAD: u8 = 77;
    pub const DEPTH_TO_SPACE: u8 = 94;
    pub const BATCH_MATMUL: u8 = 101;
    pub const CUMSUM: u8 = 102;
    pub const CALL_ONCE: u8 = 103;
    pub const VAR_HANDLE: u8 = 111;
    pub const GELU: u8 = 116;
}

struct Fields<'r, 'a> {
    file: &'r mut Reader<'a>,
    table: Table,
}

impl Fields<'_, '_> {
    fn integer(&mut self, field: u16) -> Result<i32> {
        self.file.number(self.table, field)
    }

    fn flag(&mut self, field: u16) -> Result<bool> {
        Ok(self.file.number::<u8>(self.table, field)? != 0)
    }

    /// The file has the width first.
    fn pair(&mut self, field: u16, default: i32) -> Result<[i32; 2]> {
        let width = self.file.scalar(self.table, field)?.unwrap_or(default);
        let height = self.file.scalar(self.table, field + 1)?.unwrap_or(default);
        Ok([height, width])
    }

    fn activation(&mut self, field: u16) -> Result<Activation> {
        Ok(match self.file.number::<u8>(self.table, field)? {
            0 => Activation::None,
            1 => Activation::Relu,
            2 => Activation::ReluOne,
            3 => Activation::Relu6,
            4 | 5 => Activation::Other,
            code => return Err(Error::Damaged(format!("there is no activation {code}"))),
        })
    }
}

impl Options {
    pub(super) fn decode(file: &mut Reader<'_>, kind: u8, table: Table) -> Result<Self> {
        let mut fields = Fields { file, table };
        let mut options = Self::default();
        if matches!(
            kind,
            kind::CONV | kind::DEPTHWISE | kind::POOL | kind::TRANSPOSE_CONV
        ) {
            options.is_valid_padding = fields.flag(0)?;
            options.strides = fields.pair(1, 0)?;
            options.dilations = [1, 1];
        }
        match kind {
            kind::CONV => {
                options.activation = fields.activation(3)?;
                options.dilations = fields.pair(4, 1)?;
            }
            kind::DEPTHWISE => {
                options.activation = fields.activation(4)?;
                options.dilations = fields.pair(5, 1)?;
            }
            kind::POOL => {
                options.window = fields.pair(3, 0)?;
                options.activation = fields.activation(5)?;
            }
            kind::TRANSPOSE_CONV => options.activation = fields.activation(3)?,
            kind::FULLY_CONNECTED => {
                options.activation = fields.activation(0)?;
                options.is_shuffled = fields.flag(1)?;
                options.keeps_axes = fields.flag(2)?;
            }
            kind::ADD | kind::SUB | kind::MUL | kind::DIV => {
                options.activation = fields.activation(0)?
            }
            kind::CONCATENATION => {
                options.axis = fields.integer(0)?;
                options.activation = fields.activation(1)?;
            }
            kind::SOFTMAX | kind::LEAKY_RELU => options.factor = fields.file.number(table, 0)?,
            kind::REDUCER => options.keeps_axes = fields.flag(0)?,
            kind::STRIDED_SLICE => {
                options.masks = SliceMasks {
                    begin: fields.integer(0)?,
                    end: fields.integer(1)?,
                    ellipsis: fields.integer(2)?,
                    new_axis: fields.integer(3)?,
                    shrink: fields.integer(4)?,
                    ends_are_lengths: fields.flag(5)?,
                }
            }
            kind::GATHER => {
                options.axis = fields.integer(0)?;
                options.batch_axes = fields.integer(1)?;
            }
            kind::PACK | kind::UNPACK => options.axis = fields.integer(1)?,
            kind::NEAREST | kind::BILINEAR => {
                let first = if kind == kind::BILINEAR { 2 } else { 0 };
                options.aligns_corners = fields.flag(first)?;
                options.half_pixel_centers = fields.flag(first + 1)?;
            }
            kind::BATCH_MATMUL => options.is_transposed = [fields.flag(0)?, fields.flag(1)?],
            kind::CUMSUM => {
                options.is_exclusive = fields.flag(0)?;
                options.is_reversed = fields.flag(1)?;
            }
            kind::MIRROR_PAD => options.is_symmetric = fields.flag(0)?,
            kind::GELU => options.is_approximate = fields.flag(0)?,
            kind::SPACE_TO_DEPTH | kind::DEPTH_TO_SPACE => options.block = fields.integer(0)?,
            kind::CALL_ONCE => options.subgraph = fields.integer(0)?,
            kind::VAR_HANDLE => {
                options.container = fields.file.text(table, 0)?;
                options.variable = fields.file.text(table, 1)?;
            }
            _ => {}
        }
        Ok(options)
    }
}
