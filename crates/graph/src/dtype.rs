//! Element types.

use std::fmt;

use half::{bf16, f16};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[allow(missing_docs, reason = "named after the Rust types")]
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
    /// Text. It lives on the host, outside the arena.
    String,
    /// -8 to 7. Tensors hold it as an `i8`, and it can only be moved and cast. Weights are held two to a byte.
    I4,
    /// 0 to 15. Tensors hold it as a `u8`, and it can only be moved and cast. Weights are held two to a byte.
    U4,
    /// A kind of value that a user's own operators make and read, told apart by the number.
    Object(u16),
}

impl DType {
    /// Every type but [`DType::Object`].
    pub const BUILT_IN: [Self; 16] = {
        use DType::*;
        [
            F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool, String, I4, U4,
        ]
    };

    /// The bytes of one element on the host; zero for strings and objects, which are not plain bytes.
    pub const fn bytes(self) -> usize {
        match self {
            Self::String | Self::Object(_) => 0,
            Self::I8 | Self::U8 | Self::Bool | Self::I4 | Self::U4 => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Whether elements are plain bytes, which an arena can hold.
    pub const fn is_plain(self) -> bool {
        self.bytes() > 0
    }

    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    /// Whether this is a type of 4 bits.
    pub const fn is_nibble(self) -> bool {
        matches!(self, Self::I4 | Self::U4)
    }

    /// Whether this is an integer type that has arithmetic.
    pub const fn is_integer(self) -> bool {
        self.is_number() && !self.is_float()
    }

    /// Whether this is a floating-point or an integer type that has arithmetic.
    pub const fn is_number(self) -> bool {
        self.is_plain() && !matches!(self, Self::Bool) && !self.is_nibble()
    }

    pub(crate) const fn is_built_in(self) -> bool {
        !matches!(self, Self::Object(_))
    }

    /// The least and the most that an integer or bool type holds, as far as `i64` reaches.
    pub const fn integer_range(self) -> Option<(i64, i64)> {
        Some(match self {
            Self::Bool => (0, 1),
            Self::I4 => (-8, 7),
            Self::U4 => (0, 15),
            Self::I8 => (i8::MIN as i64, i8::MAX as i64),
            Self::I16 => (i16::MIN as i64, i16::MAX as i64),
            Self::I32 => (i32::MIN as i64, i32::MAX as i64),
            Self::I64 => (i64::MIN, i64::MAX),
            Self::U8 => (0, u8::MAX as i64),
            Self::U16 => (0, u16::MAX as i64),
            Self::U32 => (0, u32::MAX as i64),
            Self::U64 => (0, i64::MAX),
            _ => return None,
        })
    }

    /// Reads one integer or bool element, if `i64` can hold it.
    pub fn read_integer(self, element: &[u8]) -> Option<i64> {
        use bytemuck::pod_read_unaligned as read;
        Some(match self {
            Self::Bool => (element[0] != 0).into(),
            Self::I8 | Self::I4 => read::<i8>(element).into(),
            Self::I16 => read::<i16>(element).into(),
            Self::I32 => read::<i32>(element).into(),
            Self::I64 => read(element),
            Self::U8 | Self::U4 => element[0].into(),
            Self::U16 => read::<u16>(element).into(),
            Self::U32 => read::<u32>(element).into(),
            Self::U64 => read::<u64>(element).try_into().ok()?,
            _ => return None,
        })
    }

    /// Reads one floating-point element.
    pub fn read_float(self, element: &[u8]) -> Option<f64> {
        use bytemuck::pod_read_unaligned as read;
        Some(match self {
            Self::F32 => read::<f32>(element).into(),
            Self::F16 => read::<f16>(element).into(),
            Self::BF16 => read::<bf16>(element).into(),
            Self::F64 => read(element),
            _ => return None,
        })
    }

    /// `value` as one element of this type, in the first [`DType::bytes`] bytes.
    pub fn encode(self, value: f64) -> [u8; 8] {
        let bits = match self {
            Self::F32 => (value as f32).to_bits().into(),
            Self::F16 => f16::from_f64(value).to_bits().into(),
            Self::BF16 => bf16::from_f64(value).to_bits().into(),
            Self::F64 => value.to_bits(),
            Self::Bool => (value != 0.0).into(),
            Self::U64 => value as u64,
            _ => value as i64 as u64,
        };
        bits.to_le_bytes()
    }

    /// The number that stands for it in a context's records.
    pub(crate) fn code(self) -> u32 {
        match self {
            Self::Object(kind) => Self::BUILT_IN.len() as u32 + u32::from(kind),
            _ => Self::BUILT_IN
                .iter()
                .take_while(|&&other| other != self)
                .count() as u32,
        }
    }

    pub(crate) fn from_code(code: u32) -> Self {
        match Self::BUILT_IN.get(code as usize) {
            Some(&dtype) => dtype,
            None => Self::Object((code as usize - Self::BUILT_IN.len()) as u16),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 16] = [
            "f32", "f16", "bf16", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64",
            "bool", "string", "i4", "u4",
        ];
        match self {
            Self::Object(kind) => write!(f, "object{kind}"),
            _ => f.pad(NAMES[self.code() as usize]),
        }
    }
}

/// A Rust type that a tensor of plain bytes can hold.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern + Send + Sync {
    /// Its name in a graph.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        })*
    };
}

elements!(f32 => F32, f16 => F16, bf16 => BF16, f64 => F64, bool => Bool);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
