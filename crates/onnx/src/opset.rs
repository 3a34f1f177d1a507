//! Versions of ONNX's default operator set.

/// The newest version of ONNX's default operator set that is understood.
pub const NEWEST_OPSET: i64 = 29;
