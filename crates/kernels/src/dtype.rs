//! Element types.

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "named after the Rust types")]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum DType {
    F32,
    F16,
    BF16,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    /// One byte, 0 or 1.
    Bool,
}

impl DType {
    /// The size of one element, which is also its alignment.
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        self.is_single() || matches!(self, Self::F64)
    }

    /// Whether it is computed in `f32`.
    #[inline]
    pub const fn is_single(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16)
    }

    /// The least and the most of an integer or bool type. Those of `u64` are its bits.
    pub(crate) const fn limits(self) -> (i64, i64) {
        let bits = 8 * self.bytes() as u32;
        match self {
            Self::Bool => (0, 1),
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => (0, (u64::MAX >> (64 - bits)) as i64),
            _ => (i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
        }
    }
}
