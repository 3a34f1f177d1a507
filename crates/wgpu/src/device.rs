//! A wgpu device whose failures are values.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use pollster::block_on;
use tenure_backend::Error;
use wgpu::{Buffer, BufferUsages, ErrorFilter, MapMode};

use crate::kernels::MAX_BINDINGS;
use crate::pipeline::Pipelines;
use crate::profile::{ALIGNMENT, Profile};
use crate::shader::{MAX_SHARED_BYTES, MAX_THREADS};

#[derive(Debug)]
pub(crate) struct Device {
    pub raw: wgpu::Device,
    pub queue: wgpu::Queue,
    pub profile: Profile,
    /// The most workgroups along one dimension of a dispatch.
    pub max_groups: u32,
    pub pipelines: Pipelines,
}

impl Device {
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue) -> Result<Self, Error> {
        let limits = raw.limits();
        for (name, found, needed) in [
            (
                "storage buffers a kernel",
                limits.max_storage_buffers_per_shader_stage,
                MAX_BINDINGS as i64,
            ),
            (
                "threads a workgroup",
                limits.max_compute_invocations_per_workgroup,
                MAX_THREADS,
            ),
            (
                "threads along a workgroup",
                limits.max_compute_workgroup_size_x,
                MAX_THREADS,
            ),
            (
                "bytes of workgroup memory",
                limits.max_compute_workgroup_storage_size,
                MAX_SHARED_BYTES,
            ),
            (
                "workgroups a dimension",
                limits.max_compute_workgroups_per_dimension,
                1,
            ),
        ] {
            if i64::from(found) < needed {
                return Err(Error::NoDevice(format!(
                    "the device allows {found} {name}, but {needed} are needed"
                )));
            }
        }
        let alignment = limits
            .min_storage_buffer_offset_alignment
            .max(limits.min_uniform_buffer_offset_alignment);
        if u64::from(alignment) > ALIGNMENT {
            return Err(Error::NoDevice(format!(
                "the device aligns bindings to {alignment} bytes, not {ALIGNMENT}"
            )));
        }
        let (profile, max_groups) = (
            Profile::new(&limits),
            limits.max_compute_workgroups_per_dimension,
        );
        Ok(Self {
            raw,
            queue,
            profile,
            max_groups,
            pipelines: Pipelines::default(),
        })
    }

    /// Does `work`, which asks for about `bytes` of memory, and returns what wgpu would have panicked over.
    pub fn guarded<T>(
        &self,
        bytes: u64,
        work: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (result, raised) = self.catching(work);
        let error = match (raised, result) {
            (Some(wgpu::Error::OutOfMemory { .. }), _) => Error::OutOfMemory { bytes },
            (Some(other), _) => Error::Device(other.to_string()),
            (None, Err(error @ Error::Device(_))) => error,
            (None, result) => return result,
        };
        Err(if self.is_lost() {
            Error::DeviceLost("it was reset, removed or destroyed".into())
        } else {
            error
        })
    }

    pub fn buffer(&self, label: &str, size: u64, usage: BufferUsages) -> Result<Buffer, Error> {
        let mapped_at_creation = usage.contains(BufferUsages::MAP_WRITE);
        let descriptor = wgpu::BufferDescriptor {
            label: Some(label),
            size,
            usage,
            mapped_at_creation,
        };
        self.guarded(size, || Ok(self.raw.create_buffer(&descriptor)))
    }

    /// Submits `commands`, waits for them, and maps `staging`.
    pub fn complete(
        &self,
        commands: wgpu::CommandBuffer,
        staging: &[(&Buffer, MapMode)],
    ) -> Result<(), Error> {
        let submission = self.queue.submit([commands]);
        let (sender, mapped) = mpsc::channel();
        for &(buffer, mode) in staging {
            let sender = sender.clone();
            buffer.map_async(mode, .., move |result| _ = sender.send(result));
        }
        drop(sender);
        let wait = wgpu::PollType::Wait {
            submission_index: submission,
            timeout: None,
        };
        // wgpu has no other way to say that the device was lost during the wait.
        let waited = catch_unwind(AssertUnwindSafe(|| self.raw.poll(wait)));
        waited
            .map_err(|_| Error::DeviceLost("it stopped while running".into()))?
            .map_err(failed)?;
        // Another thread's poll may have taken the callbacks, and be about to call them.
        mapped.iter().try_for_each(|result| result.map_err(failed))
    }

    fn catching<T>(&self, work: impl FnOnce() -> T) -> (T, Option<wgpu::Error>) {
        let filters = [
            ErrorFilter::Validation,
            ErrorFilter::Internal,
            ErrorFilter::OutOfMemory,
        ];
        let scopes = filters.map(|filter| self.raw.push_error_scope(filter));
        let result = work();
        let errors = scopes.into_iter().rev().map(|scope| block_on(scope.pop()));
        (result, errors.fold(None, Option::or))
    }

    /// A lost device hands out dead buffers without a word. Its callback would say so too, but that belongs to
    /// whoever made the device.
    fn is_lost(&self) -> bool {
        let usage = BufferUsages::MAP_WRITE;
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage,
            mapped_at_creation: true,
        };
        let (buffer, raised) = self.catching(|| self.raw.create_buffer(&descriptor));
        raised.is_none() && self.catching(|| buffer.get_mapped_range_mut(..).is_err()).0
    }
}

pub(crate) fn failed(error: impl std::error::Error) -> Error {
    Error::Device(error.to_string())
}
