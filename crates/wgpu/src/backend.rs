//! The back end as a session sees it.

use std::sync::atomic::Ordering;

use tenure_backend::{Backend, Download, Error, MemoryRange, Wave, Wiring};
use tenure_graph::{DType, Node};
use tenure_plan::Size;
use wgpu::COPY_BUFFER_ALIGNMENT as WORD;

use crate::gpu::Gpu;
use crate::kernel::Kernel;
use crate::kernels;
use crate::limits::MAX_ELEMENTS;
use crate::memory::{Memory, STORAGE, VECTOR_BYTES};
use crate::queue::Queue;
use crate::refusal::Refusal;
use crate::staging::{Batch, Fetch};

/// How much written data may wait in wgpu's own staging buffers.
const MAX_PENDING_BYTES: u64 = 16 << 20;

impl Backend for Gpu {
    type Memory = Memory;
    type Kernel = Kernel;
    type Queue = Queue;

    fn shares_memory_with(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.device, &other.device)
    }

    fn allocate(&self, bytes: u64) -> Result<Memory, Error> {
        let limit = self.profile().buffer_bytes;
        if bytes > limit {
            return Err(Error::WrongPlan(format!(
                "it needs a buffer of {}, but the limit is {}",
                Size(bytes),
                Size(limit)
            )));
        }
        let padded = bytes.next_multiple_of(VECTOR_BYTES);
        let buffer = self.device.buffer("tensors", padded, STORAGE)?;
        Ok(Memory { buffer, bytes })
    }

    fn write(
        &self,
        memory: &mut Memory,
        offset: u64,
        _: DType,
        elements: &[u8],
    ) -> Result<(), Error> {
        let skipped = offset % WORD;
        let end = offset + elements.len() as u64;
        if skipped == 0 && end.is_multiple_of(WORD) {
            return self.write_words(memory, offset, elements);
        }

        // wgpu copies whole words, so the neighbours in the first and the last must be written too.
        let start = offset - skipped;
        let mut words = vec![0; (end.next_multiple_of(WORD) - start) as usize];
        if skipped > 0 || end < memory.bytes {
            self.read_bytes(memory, start, &mut words)?;
        }
        words[skipped as usize..][..elements.len()].copy_from_slice(elements);
        self.write_words(memory, start, &words)
    }

    fn read(&self, Download { from, to, .. }: Download<'_, Memory>) -> Result<(), Error> {
        self.read_bytes(from.memory, from.offset, to)
    }

    fn compile(&self, node: Node<'_>) -> Result<Kernel, Error> {
        check_elements(node).map_err(|refusal| refusal.at(node))?;
        let code = kernels::generate(node, self.tuning).map_err(|refusal| refusal.at(node))?;
        Ok(Kernel::new(code))
    }

    fn open(&self, wiring: Wiring<'_, Self>) -> Result<Queue, Error> {
        self.device.guarded(0, || Queue::new(&self.device, &wiring))
    }

    fn upload(
        &self,
        queue: &mut Queue,
        to: MemoryRange<'_, Memory>,
        _: DType,
        elements: &[u8],
    ) -> Result<(), Error> {
        self.device.guarded(to.bytes, || {
            queue
                .batch
                .send(&self.device, &to.memory.buffer, to.offset, elements)
        })
    }

    fn launch(&self, queue: &mut Queue, wave: Wave<'_, Self>) -> Result<(), Error> {
        self.device.guarded(0, || queue.launch(&self.device, &wave))
    }

    fn copy(
        &self,
        queue: &mut Queue,
        from: MemoryRange<'_, Memory>,
        to: MemoryRange<'_, Memory>,
    ) -> Result<(), Error> {
        let bytes = from.bytes.min(to.bytes).next_multiple_of(WORD);
        self.device.guarded(0, || {
            let encoder = queue.batch.encoder(&self.device);
            encoder.copy_buffer_to_buffer(
                &from.memory.buffer,
                from.offset,
                &to.memory.buffer,
                to.offset,
                bytes,
            );
            Ok(())
        })
    }

    fn finish(
        &self,
        queue: &mut Queue,
        downloads: &mut [Download<'_, Memory>],
    ) -> Result<(), Error> {
        self.device
            .guarded(0, || queue.finish(&self.device, downloads))
    }
}

impl Gpu {
    /// Writes whole words, and now and then waits so that wgpu can free what it has staged.
    fn write_words(&self, memory: &Memory, offset: u64, words: &[u8]) -> Result<(), Error> {
        let bytes = words.len() as u64;
        self.device.guarded(bytes, || {
            self.device
                .queue
                .write_buffer(&memory.buffer, offset, words);
            self.limit_pending(bytes)
        })
    }

    fn limit_pending(&self, added_bytes: u64) -> Result<(), Error> {
        let before = self.pending_bytes.fetch_add(added_bytes, Ordering::Relaxed);
        if before + added_bytes < MAX_PENDING_BYTES {
            return Ok(());
        }
        self.pending_bytes.store(0, Ordering::Relaxed);
        // Any submission takes the staged writes with it.
        let nothing = self.device.raw.create_command_encoder(&Default::default());
        self.device.complete(nothing.finish(), &[])
    }

    fn read_bytes(&self, memory: &Memory, offset: u64, to: &mut [u8]) -> Result<(), Error> {
        let bytes = to.len() as u64;
        let fetch = Fetch {
            from: &memory.buffer,
            offset,
            to,
        };
        self.device.guarded(bytes, || {
            Batch::new(&self.device, 0, &[], &[bytes])?.fetch(&self.device, [fetch])
        })
    }
}

/// A kernel counts through a view's elements, and addresses those of its root, so both must fit.
fn check_elements(node: Node<'_>) -> Result<(), Refusal> {
    for view in node.operands().chain(node.results()) {
        for value in [view, view.root()] {
            let elements = value.tensor_type().max_elements();
            if elements.is_none_or(|elements| elements > MAX_ELEMENTS) {
                let value = value.name().into();
                return Err(Refusal::TooManyElements { value });
            }
        }
    }
    Ok(())
}
