//! What the kernels count on. Every WebGPU device offers at least this much.

/// Kernels index with `i32`, and must be able to step past the end.
pub(crate) const MAX_ELEMENTS: u64 = 1 << 30;

/// What the offset of a binding must be a multiple of, in bytes, on the most demanding device.
pub(crate) const ALIGNMENT: u64 = 256;

/// The storage buffers that one kernel may bind.
pub(crate) const MAX_BINDINGS: usize = 8;

/// The threads of one workgroup.
pub(crate) const MAX_THREADS: i64 = 256;

/// The memory that the threads of one workgroup share.
pub(crate) const MAX_SHARED_BYTES: i64 = 16 << 10;
