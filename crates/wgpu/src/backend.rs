//! The back end as a session sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tenure_backend::{Backend, Download, Error, MemoryRange, Wave, Wiring};
use tenure_graph::{DType, Hazards, Limits, Node, Packing, Target};
use tenure_plan::Size;
use wgpu::{BufferUsages, COPY_BUFFER_ALIGNMENT as WORD};

use crate::device::Device;
use crate::profile::MAX_ELEMENTS;
use crate::staging::Batch;
use crate::{Adapter, Kernel, Profile, Queue, Tuning, kernels};

/// Buffers and bindings are padded to whole vectors of four words.
pub(crate) const GRAIN: u64 = 16;

/// How much written data may wait in wgpu's own staging buffers.
const MAX_PENDING_BYTES: u64 = 16 << 20;

/// A device with its queue. A clone is another handle to the same device, and shares its pipelines.
#[derive(Clone, Debug)]
pub struct Gpu {
    device: Arc<Device>,
    profile: Profile,
    tuning: Tuning,
    pending_bytes: Arc<AtomicU64>,
}

/// One buffer on the device.
#[derive(Debug)]
pub struct Memory {
    pub(crate) buffer: wgpu::Buffer,
    /// Without the padding.
    bytes: u64,
}

impl Memory {
    /// The buffer, for use on the same device. Elements lie in it as they would on the host.
    pub fn buffer(&self) -> &wgpu::Buffer {
        &self.buffer
    }
}

impl Gpu {
    /// A device on the first of the [`adapters`](crate::adapters).
    pub fn new() -> Result<Self, Error> {
        Adapter::find("")?.open()
    }

    /// The caller's own device. It needs no features, and its error handlers are left as they are.
    pub fn from_device(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self, Error> {
        let info = device.adapter_info();
        let tuning = if info.device_type == wgpu::DeviceType::Cpu {
            Tuning::Software
        } else {
            Tuning::Hardware
        };
        tracing::debug!(adapter = info.name, backend = %info.backend, ?tuning, "opened");
        let device = Arc::new(Device::new(device, queue)?);
        Ok(Self {
            profile: device.profile,
            device,
            tuning,
            pending_bytes: Arc::default(),
        })
    }

    /// The same device, with kernels tuned for another kind than it says it is.
    pub fn tuned(self, tuning: Tuning) -> Self {
        Self { tuning, ..self }
    }

    /// The same device, planned for as if it also had the limits of `other`.
    pub fn within(self, other: Profile) -> Self {
        let profile = Profile {
            buffer_bytes: self.profile.buffer_bytes.min(other.buffer_bytes),
            binding_bytes: self.profile.binding_bytes.min(other.binding_bytes),
            alignment: self.profile.alignment.max(other.alignment),
        };
        Self { profile, ..self }
    }

    /// wgpu's handle to the device.
    pub fn device(&self) -> &wgpu::Device {
        &self.device.raw
    }

    /// What plans for it must keep to.
    pub fn profile(&self) -> Profile {
        self.profile
    }

    /// Writes whole words, and now and then waits so that wgpu can free what it has staged.
    fn write_words(&self, memory: &Memory, offset: u64, words: &[u8]) -> Result<(), Error> {
        let (device, bytes) = (&*self.device, words.len() as u64);
        device.guarded(bytes, || {
            device.queue.write_buffer(&memory.buffer, offset, words);
            if self.pending_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes < MAX_PENDING_BYTES {
                return Ok(());
            }
            self.pending_bytes.store(0, Ordering::Relaxed);
            device.complete(
                device
                    .raw
                    .create_command_encoder(&Default::default())
                    .finish(),
                &[],
            )
        })
    }

    fn read_bytes(&self, memory: &Memory, offset: u64, to: &mut [u8]) -> Result<(), Error> {
        let (device, bytes) = (&*self.device, to.len() as u64);
        let fetches = std::iter::once((&memory.buffer, offset, to));
        device.guarded(bytes, || {
            Batch::new(device, 0, &[], &[bytes])?.fetch(device, fetches)
        })
    }
}

impl Target for Gpu {
    fn name(&self) -> &str {
        self.profile.name()
    }

    fn alignment(&self) -> u64 {
        self.profile.alignment()
    }

    fn limits(&self) -> Limits {
        self.profile.limits()
    }

    fn hazards(&self) -> Hazards {
        self.profile.hazards()
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        self.profile.supports(node)
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        self.profile.packing(node, operand)
    }
}

impl Backend for Gpu {
    type Memory = Memory;
    type Kernel = Kernel;
    type Queue = Queue;

    fn allocate(&self, bytes: u64) -> Result<Memory, Error> {
        let limit = self.profile.buffer_bytes;
        if bytes > limit {
            return Err(Error::WrongPlan(format!(
                "it needs a buffer of {}, but the limit is {}",
                Size(bytes),
                Size(limit)
            )));
        }
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        Ok(Memory {
            buffer: self
                .device
                .buffer("tensors", bytes.next_multiple_of(GRAIN), usage)?,
            bytes,
        })
    }

    fn write(
        &self,
        memory: &mut Memory,
        offset: u64,
        _: DType,
        elements: &[u8],
    ) -> Result<(), Error> {
        let (skipped, end) = (offset % WORD, offset + elements.len() as u64);
        if skipped == 0 && end.is_multiple_of(WORD) {
            return self.write_words(memory, offset, elements);
        }
        // wgpu copies whole words, so the neighbours in the first and the last must be written too.
        let mut words = vec![0; (end.next_multiple_of(WORD) + skipped - offset) as usize];
        if skipped > 0 || end < memory.bytes {
            self.read_bytes(memory, offset - skipped, &mut words)?;
        }
        words[skipped as usize..][..elements.len()].copy_from_slice(elements);
        self.write_words(memory, offset - skipped, &words)
    }

    fn read(&self, Download { from, to, .. }: Download<'_, Memory>) -> Result<(), Error> {
        self.read_bytes(from.memory, from.offset, to)
    }

    fn compile(&self, node: Node<'_>) -> Result<Kernel, Error> {
        let refuse = |reason| Error::unsupported(self.name(), node, reason);
        for value in node
            .operands()
            .chain(node.results())
            .flat_map(|value| [value, value.root()])
        {
            if value
                .tensor_type()
                .max_elements()
                .is_none_or(|elements| elements > MAX_ELEMENTS)
            {
                return Err(refuse(format!(
                    "`{}` may have more elements than the limit of {MAX_ELEMENTS}",
                    value.name()
                )));
            }
        }
        kernels::generate(node, self.tuning)
            .map(Kernel::new)
            .map_err(refuse)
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
