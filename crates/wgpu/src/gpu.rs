//! A handle to a device, and the target that plans for it are made for.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tenure_backend::Error;
use tenure_graph::{Hazards, Limits, Node, Packing, Target};

use crate::device::Device;
use crate::kernels::Tuning;
use crate::profile::Profile;
use tenure_graph::{Costs, WindowKind};

/// A device with its queue. A clone is another handle to the same device, and shares its pipelines.
#[derive(Clone, Debug)]
pub struct Gpu {
    pub(crate) device: Arc<Device>,
    /// The device's own, or a stricter one.
    profile: Profile,
    pub(crate) tuning: Tuning,
    /// Written since the last wait, and so still held in wgpu's own staging buffers.
    pub(crate) pending_bytes: Arc<AtomicU64>,
}

impl Gpu {
    /// The caller's own device. It needs no features, and its error handlers are left as they are.
    pub fn from_device(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self, Error> {
        let info = device.adapter_info();
        let tuning = match info.device_type {
            wgpu::DeviceType::Cpu => Tuning::Software,
            _ => Tuning::Hardware,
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

    /// wgpu's handle to the device, for work of the caller's own on its buffers.
    pub fn device(&self) -> &wgpu::Device {
        &self.device.raw
    }

    /// What plans for it must keep to.
    pub fn profile(&self) -> Profile {
        self.profile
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

    fn writes_windows(&self, node: Node<'_>) -> WindowKind {
        self.profile.writes_windows(node)
    }

    fn costs(&self, node: Node<'_>) -> Option<Costs> {
        self.profile.costs(node)
    }

    fn most_slowdown(&self) -> f64 {
        self.profile.most_slowdown()
    }
}
