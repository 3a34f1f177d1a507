//! NumPy's `.npz` files: a zip archive with an `.npy` array for each tensor.

mod read;
mod write;

use tenure_runtime::DType;

pub use read::read;
pub(crate) use write::Writer;
pub use write::write;

/// What one character takes in an array of `dtype=str`.
const CHARACTER_BYTES: usize = 4;

/// NumPy's kind and size for each type of plain bytes. It has no bf16, and saves that as two raw bytes.
const CODES: [(DType, &str); 15] = [
    (DType::F32, "f4"),
    (DType::F16, "f2"),
    (DType::BF16, "V2"),
    (DType::F64, "f8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::Bool, "b1"),
    // These are written as the bytes that hold them.
    (DType::I4, "i1"),
    (DType::U4, "u1"),
];
