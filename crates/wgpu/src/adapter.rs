//! Finds adapters, and opens devices on them.

use std::fmt;

use pollster::block_on;
use tenure_backend::Error;

use crate::gpu::Gpu;
use crate::profile::Profile;

/// A GPU, or a driver that stands in for one.
#[derive(Clone, Debug)]
pub struct Adapter(wgpu::Adapter);

/// Every adapter, the likely fastest first. `WGPU_BACKEND` and wgpu's other variables apply.
pub fn adapters() -> Vec<Adapter> {
    let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
    let instance = wgpu::Instance::new(descriptor);
    let mut found = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    found.sort_by_cached_key(|adapter| slowness(adapter.get_info().device_type));
    found.into_iter().map(Adapter).collect()
}

fn slowness(kind: wgpu::DeviceType) -> u8 {
    match kind {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::IntegratedGpu => 1,
        wgpu::DeviceType::VirtualGpu => 2,
        wgpu::DeviceType::Other => 3,
        wgpu::DeviceType::Cpu => 4,
    }
}

impl Gpu {
    /// A device on the first of the [`adapters`]. Fails with [`Error::NoDevice`] if there is none.
    pub fn new() -> Result<Self, Error> {
        Adapter::find("")?.open()
    }
}

impl Adapter {
    /// The one that `choice` names: by its position among [`adapters`], or else by a part of its name, in any
    /// case. The empty string names the first.
    pub fn find(choice: &str) -> Result<Self, Error> {
        let found = adapters();
        if found.is_empty() {
            let reason = "wgpu found no adapter; it needs a Vulkan, Metal or Direct3D 12 driver";
            return Err(Error::NoDevice(reason.into()));
        }
        if let Some(adapter) = chosen(&found, choice) {
            return Ok(adapter.clone());
        }

        let mut known = Vec::new();
        for (position, adapter) in found.iter().enumerate() {
            known.push(format!("{position}: {adapter}"));
        }
        let known = known.join(", ");
        Err(Error::NoDevice(format!(
            "no adapter matches `{choice}`; there are {known}"
        )))
    }

    /// The name, kind and driver, as the driver reports them.
    pub fn info(&self) -> wgpu::AdapterInfo {
        self.0.get_info()
    }

    /// The most that a device on it can be opened with.
    pub fn limits(&self) -> wgpu::Limits {
        self.0.limits()
    }

    /// What plans for it must keep to.
    pub fn profile(&self) -> Profile {
        Profile::new(&self.limits())
    }

    /// A device with the largest buffers that the adapter has.
    pub fn open(&self) -> Result<Gpu, Error> {
        self.open_with(self.limits())
    }

    /// A device with these limits, such as those of a smaller one.
    pub fn open_with(&self, limits: wgpu::Limits) -> Result<Gpu, Error> {
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("tenure"),
            required_limits: limits,
            // Nothing is allocated once a session has started, so large blocks would only lie unused.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let opened = block_on(self.0.request_device(&descriptor));
        let (device, queue) =
            opened.map_err(|error| Error::NoDevice(format!("{self} did not open: {error}")))?;
        Gpu::from_device(device, queue)
    }
}

fn chosen<'a>(adapters: &'a [Adapter], choice: &str) -> Option<&'a Adapter> {
    // A small number that is past the list is a mistake, though some name may well contain that
    // digit.
    if let Ok(position) = choice.parse::<usize>()
        && position < adapters.len().max(10)
    {
        return adapters.get(position);
    }
    let wanted = choice.to_lowercase();
    adapters
        .iter()
        .find(|adapter| adapter.info().name.to_lowercase().contains(&wanted))
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.info();
        write!(f, "{} on {}", info.name, info.backend)
    }
}
