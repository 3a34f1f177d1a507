//! A wgpu device whose failures are values.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;

use pollster::block_on;
use tenure_backend::Error;
use wgpu::{Buffer, BufferUsages, ErrorFilter, MapMode};

use crate::limits::{ALIGNMENT, MAX_BINDINGS, MAX_SHARED_BYTES, MAX_THREADS};
use crate::pipeline::Pipelines;
use crate::profile::Profile;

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
    /// Fails with [`Error::NoDevice`] if the kernels could not run on it.
    pub fn new(raw: wgpu::Device, queue: wgpu::Queue) -> Result<Self, Error> {
        let limits = raw.limits();
        check_limits(&limits)?;
        Ok(Self {
            raw,
            queue,
            profile: Profile::new(&limits),
            max_groups: limits.max_compute_workgroups_per_dimension,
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
        // On a lost device everything fails, with errors that do not name that cause.
        if self.is_lost() {
            return Err(Error::DeviceLost(
                "it was reset, removed or destroyed".into(),
            ));
        }
        Err(error)
    }

    /// A buffer that the host may write starts out mapped.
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
        let Ok(status) = catch_unwind(AssertUnwindSafe(|| self.raw.poll(wait))) else {
            return Err(Error::DeviceLost("it stopped while running".into()));
        };
        status.map_err(failed)?;

        // Another thread's poll may have taken the callbacks, and be about to call them.
        for result in mapped {
            result.map_err(failed)?;
        }
        Ok(())
    }

    fn catching<T>(&self, work: impl FnOnce() -> T) -> (T, Option<wgpu::Error>) {
        let filters = [
            ErrorFilter::Validation,
            ErrorFilter::Internal,
            ErrorFilter::OutOfMemory,
        ];
        let scopes = filters.map(|filter| self.raw.push_error_scope(filter));
        let result = work();
        // Scopes are a stack, and each must be popped even after one has given an error.
        let mut raised = None;
        for scope in scopes.into_iter().rev() {
            let error = block_on(scope.pop());
            raised = raised.or(error);
        }
        (result, raised)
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

fn check_limits(limits: &wgpu::Limits) -> Result<(), Error> {
    let bindings = limits.max_storage_buffers_per_shader_stage;
    require(bindings, MAX_BINDINGS as i64, "storage buffers a kernel")?;
    let threads = limits.max_compute_invocations_per_workgroup;
    require(threads, MAX_THREADS, "threads a workgroup")?;
    let width = limits.max_compute_workgroup_size_x;
    require(width, MAX_THREADS, "threads along a workgroup")?;
    let shared_bytes = limits.max_compute_workgroup_storage_size;
    require(shared_bytes, MAX_SHARED_BYTES, "bytes of workgroup memory")?;
    let groups = limits.max_compute_workgroups_per_dimension;
    require(groups, 1, "workgroups a dimension")?;

    let alignment = limits
        .min_storage_buffer_offset_alignment
        .max(limits.min_uniform_buffer_offset_alignment);
    if u64::from(alignment) > ALIGNMENT {
        let reason = format!("the device aligns bindings to {alignment} bytes, not {ALIGNMENT}");
        return Err(Error::NoDevice(reason));
    }
    Ok(())
}

fn require(found: u32, needed: i64, what: &str) -> Result<(), Error> {
    if i64::from(found) < needed {
        let reason = format!("the device allows {found} {what}, but {needed} are needed");
        return Err(Error::NoDevice(reason));
    }
    Ok(())
}

pub(crate) fn failed(error: impl std::error::Error) -> Error {
    Error::Device(error.to_string())
}
