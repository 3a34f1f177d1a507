//! Reading, writing and filling a pool's tensors.

use std::sync::Arc;

use super::{PoolError, PoolTensor, TensorId, TensorPool};
use crate::{Backend, Download, Error, MemoryRange};

/// The most elements that one write of a fill covers.
const FILL_ELEMENTS: u64 = 1 << 14;

impl<B: Backend> TensorPool<'_, B> {
    /// Where a tensor lies on the device.
    pub fn region(&self, id: TensorId) -> Result<MemoryRange<'_, B::Memory>, PoolError> {
        let tensor = self.tensor(id)?;
        let base = tensor.arena.map_or(0, |arena| self.arenas[arena].offset);
        Ok(MemoryRange {
            memory: &self.blocks[tensor.block],
            offset: base + tensor.offset,
            bytes: tensor.bytes,
        })
    }

    /// A tensor's bytes, if the back end's memory is the host's.
    pub fn host_bytes(&self, id: TensorId) -> Result<&[u8], PoolError> {
        let MemoryRange {
            memory,
            offset,
            bytes,
        } = self.region(id)?;
        let block = B::as_host(memory).ok_or(PoolError::NotHost)?.bytes();
        let end = offset.saturating_add(bytes);
        block
            .get(offset as usize..end as usize)
            .ok_or(PoolError::TooSmall {
                given: block.len() as u64,
                needed: end,
            })
    }

    /// Reads a tensor's first elements into `elements`.
    pub fn read(&self, id: TensorId, elements: &mut [u8]) -> Result<(), Error> {
        self.read_from(id, 0, elements)
    }

    /// Writes `elements` to the start of a tensor.
    pub fn write(&mut self, id: TensorId, elements: &[u8]) -> Result<(), Error> {
        self.write_from(id, 0, elements)
    }

    /// Reads elements of a tensor, from the one at index `first` on.
    pub(crate) fn read_from(
        &self,
        id: TensorId,
        first: usize,
        elements: &mut [u8],
    ) -> Result<(), Error> {
        let dtype = self.tensor(id)?.dtype;
        let skipped = self.device_bytes(id, first * dtype.bytes())?;
        let end = self.device_bytes(id, first * dtype.bytes() + elements.len())?;
        let whole = self.region(id)?;
        let from = MemoryRange {
            offset: whole.offset + skipped,
            bytes: end - skipped,
            ..whole
        };
        self.backend.read(Download {
            from,
            dtype,
            to: elements,
        })
    }

    /// Writes elements of a tensor, from the one at index `first` on.
    pub(crate) fn write_from(
        &mut self,
        id: TensorId,
        first: usize,
        elements: &[u8],
    ) -> Result<(), Error> {
        let skipped = first * self.tensor(id)?.dtype.bytes();
        self.device_bytes(id, skipped + elements.len())?;
        self.write_at(id, self.device_bytes(id, skipped)?, elements)
    }

    /// Notes that every element of a tensor is to become `value` at the next flush.
    pub fn queue_fill(&mut self, id: TensorId, value: f64) -> Result<(), PoolError> {
        if !self.tensor(id)?.writable {
            return Err(PoolError::ReadOnly);
        }
        self.fills.push((id, value));
        Ok(())
    }

    /// Carries out the queued fills, each once and in order. Returns how many there were.
    pub fn flush_fills(&mut self) -> Result<usize, Error> {
        let fills = std::mem::take(&mut self.fills);
        for &(id, value) in &fills {
            self.fill(id, value)?;
        }
        Ok(fills.len())
    }

    pub(super) fn fill(&mut self, id: TensorId, value: f64) -> Result<(), Error> {
        let PoolTensor { dtype, bytes, .. } = *self.tensor(id)?;
        let unit = self.backend.element_bytes(dtype);
        let count = bytes / unit;
        let chunk = dtype.encode(value)[..dtype.bytes()].repeat(count.min(FILL_ELEMENTS) as usize);
        for done in (0..count).step_by(FILL_ELEMENTS as usize) {
            let elements = (count - done).min(FILL_ELEMENTS) as usize;
            self.write_at(id, done * unit, &chunk[..elements * dtype.bytes()])?;
        }
        Ok(())
    }

    fn write_at(&mut self, id: TensorId, offset: u64, elements: &[u8]) -> Result<(), Error> {
        let PoolTensor {
            dtype,
            block,
            writable,
            ..
        } = *self.tensor(id)?;
        let start = self.region(id)?.offset;
        // Whoever else holds the block may be reading it.
        match Arc::get_mut(&mut self.blocks[block]) {
            Some(memory) if writable => self.backend.write(memory, start + offset, dtype, elements),
            _ => Err(PoolError::ReadOnly.into()),
        }
    }

    /// What `host_bytes` of a tensor's elements take on the device, if it has that many.
    fn device_bytes(&self, id: TensorId, host_bytes: usize) -> Result<u64, PoolError> {
        let PoolTensor { dtype, bytes, .. } = *self.tensor(id)?;
        let needed = host_bytes.div_ceil(dtype.bytes()) as u64 * self.backend.element_bytes(dtype);
        if needed <= bytes {
            Ok(needed)
        } else {
            Err(PoolError::TooSmall {
                given: bytes,
                needed,
            })
        }
    }
}
