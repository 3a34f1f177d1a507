//! Finds adapters, and opens devices on them.

use std::fmt;

use pollster::block_on;
use tenure_backend::Error;

use crate::{Gpu, Profile};

/// A GPU, or a driver that stands in for one.
#[derive(Clone, Debug)]
pub struct Adapter(wgpu::Adapter);

/// Every adapter, the likely fastest first. `WGPU_BACKEND` and wgpu's other variables apply.
pub fn adapters() -> Vec<Adapter> {
    use wgpu::DeviceType::{Cpu, DiscreteGpu, IntegratedGpu, Other, VirtualGpu};
    let instance =
        wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
    let mut found = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
    found.sort_by_cached_key(|adapter| {
        let kind = adapter.get_info().device_type;
        [DiscreteGpu, IntegratedGpu, VirtualGpu, Other, Cpu]
            .iter()
            .position(|&other| other == kind)
    });
    found.into_iter().map(Adapter).collect()
}

impl Adapter {
    /// The one that `choice` names: by its position among [`adapters`], or else by a part of its name, in any
    /// case. The empty string names the first.
    pub fn find(choice: &str) -> Result<Self, Error> {
        let (found, wanted) = (adapters(), choice.to_lowercase());
        let by_position = choice
            .parse()
            .ok()
            .and_then(|position: usize| found.get(position));
        let by_name = || {
            found
                .iter()
                .find(|adapter| adapter.info().name.to_lowercase().contains(&wanted))
        };
        // A small number that is past the list is a mistake, though some name may well contain that digit.
        let is_position = choice.parse::<u8>().is_ok_and(|number| number < 10);
        by_position
            .or_else(|| by_name().filter(|_| !is_position))
            .cloned()
            .ok_or_else(|| {
                let known: Vec<_> = found
                    .iter()
                    .enumerate()
                    .map(|(at, adapter)| format!("{at}: {adapter}"))
                    .collect();
                Error::NoDevice(match known.is_empty() {
                    true => "wgpu found no adapter; it needs a Vulkan, Metal or Direct3D 12 driver"
                        .into(),
                    false => format!(
                        "no adapter matches `{choice}`; there are {}",
                        known.join(", ")
                    ),
                })
            })
    }

    /// Its name, kind and driver.
    pub fn info(&self) -> wgpu::AdapterInfo {
        self.0.get_info()
    }

    /// All its limits.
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

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.info();
        write!(f, "{} on {}", info.name, info.backend)
    }
}
