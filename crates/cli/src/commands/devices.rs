//! `tenure devices`

use anyhow::Result;
use clap::Args;
use tenure_report::Table;
use tenure_runtime::Size;
use tenure_runtime::gpu::wgpu::DeviceType;
use tenure_runtime::gpu::{Adapter, adapters};

use super::run_report::Format;
use crate::failure::note;
use crate::output::{deliver, deliver_text};

/// List the GPUs that --backend wgpu can use, with their limits
#[derive(Debug, Args)]
#[command(
    after_help = "Example:\n  tenure devices\n  tenure run model.onnx --backend wgpu --adapter 1"
)]
pub(crate) struct Devices {
    /// What to print
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(serde::Serialize)]
struct Device {
    adapter: usize,
    name: String,
    kind: &'static str,
    api: String,
    driver: String,
    buffer_bytes: u64,
    binding_bytes: u64,
    workgroups_per_dimension: u32,
}

impl Devices {
    pub fn execute(self) -> Result<()> {
        let devices: Vec<_> = adapters().iter().enumerate().map(describe).collect();
        if devices.is_empty() {
            note("note: wgpu found no adapter; it needs a Vulkan, Metal or Direct3D 12 driver");
        }
        match self.format {
            Format::Json => deliver(
                None,
                (serde_json::to_string_pretty(&devices)? + "\n").as_bytes(),
            ),
            Format::Text if devices.is_empty() => Ok(()),
            Format::Text => deliver_text(None, &table(&devices).to_string()),
        }
    }
}

fn describe((position, adapter): (usize, &Adapter)) -> Device {
    let info = adapter.info();
    let profile = adapter.profile();
    let kind = match info.device_type {
        DeviceType::DiscreteGpu => "discrete",
        DeviceType::IntegratedGpu => "integrated",
        DeviceType::VirtualGpu => "virtual",
        DeviceType::Cpu => "software",
        DeviceType::Other => "other",
    };
    Device {
        adapter: position,
        name: info.name,
        kind,
        api: info.backend.to_string(),
        driver: format!("{} {}", info.driver, info.driver_info)
            .trim()
            .into(),
        buffer_bytes: profile.buffer_bytes,
        binding_bytes: profile.binding_bytes,
        workgroups_per_dimension: adapter.limits().max_compute_workgroups_per_dimension,
    }
}

fn table(devices: &[Device]) -> Table {
    let heading = [
        "adapter",
        "name",
        "kind",
        "API",
        "buffer",
        "binding",
        "workgroups",
        "driver",
    ];
    let mut table = Table::with_heading("><<<>>><", &heading);
    for device in devices {
        table.row(&[
            &device.adapter,
            &device.name,
            &device.kind,
            &device.api,
            &Size(device.buffer_bytes),
            &Size(device.binding_bytes),
            &device.workgroups_per_dimension,
            &device.driver,
        ]);
    }
    table
}
