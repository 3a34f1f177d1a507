//! Buffers that hold tensors.

use wgpu::{Buffer, BufferUsages};

/// Buffers and bindings are padded to whole vectors of four words, which are this many bytes.
pub(crate) const VECTOR_BYTES: u64 = 16;

/// For a buffer that kernels bind, and that copies reach in both directions.
pub(crate) const STORAGE: BufferUsages = BufferUsages::STORAGE
    .union(BufferUsages::COPY_SRC)
    .union(BufferUsages::COPY_DST);

/// One buffer on the device.
#[derive(Debug)]
pub struct Memory {
    pub(crate) buffer: Buffer,
    /// Without the padding.
    pub(crate) bytes: u64,
}

impl Memory {
    /// The buffer, for use on the same device. Elements lie in it as they would on the host.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }
}
