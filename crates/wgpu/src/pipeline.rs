//! Compute pipelines, which kernels with the same text share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use wgpu::{BindGroupLayoutEntry, BufferBindingType};

use crate::shader::{Code, FAULT_BINDING, FIRST_TENSOR_BINDING, PARAMETERS_BINDING, Placement};

#[derive(Debug)]
pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// The pipelines that some kernel still holds, by their WGSL.
#[derive(Debug, Default)]
pub(crate) struct Pipelines(Mutex<HashMap<String, Weak<Pipeline>>>);

impl Pipelines {
    pub fn find(&self, source: &str) -> Option<Arc<Pipeline>> {
        self.lock().get(source)?.upgrade()
    }

    /// Also forgets the pipelines that have been dropped.
    pub fn add(&self, source: String, pipeline: Pipeline) -> Arc<Pipeline> {
        let pipeline = Arc::new(pipeline);
        let mut known = self.lock();
        known.retain(|_, other| other.strong_count() > 0);
        known.insert(source, Arc::downgrade(&pipeline));
        pipeline
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Weak<Pipeline>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pipeline {
    /// Compiles `source`, which is that of `code` under `placement`.
    pub fn new(
        device: &wgpu::Device,
        code: &Code,
        placement: &Placement,
        label: &str,
        source: &str,
    ) -> Self {
        let label = Some(label);
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &layout_entries(code, placement),
        });
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        });
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source });

        let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&pipeline_layout),
            module: &module,
            entry_point: Some("main"),
            // Every kernel writes its workgroup memory before it reads it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Self { raw, layout }
    }
}

fn layout_entries(code: &Code, placement: &Placement) -> Vec<BindGroupLayoutEntry> {
    let mut entries = Vec::new();
    if !code.parameters.is_empty() {
        entries.push(layout_entry(PARAMETERS_BINDING, BufferBindingType::Uniform));
    }
    if code.can_fail {
        let ty = BufferBindingType::Storage { read_only: false };
        entries.push(layout_entry(FAULT_BINDING, ty));
    }
    for (binding, &writable) in (FIRST_TENSOR_BINDING..).zip(&placement.writable) {
        let ty = BufferBindingType::Storage {
            read_only: !writable,
        };
        entries.push(layout_entry(binding, ty));
    }
    entries
}

fn layout_entry(binding: u32, ty: BufferBindingType) -> BindGroupLayoutEntry {
    BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: false,
            min_binding_size: None,
        },
        count: None,
    }
}
