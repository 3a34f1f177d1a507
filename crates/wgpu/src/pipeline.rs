//! Kernels, and the pipelines that they share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tenure_backend::Error;
use wgpu::BufferBindingType;

use crate::device::Device;
use crate::shader::{Code, FAULT_BINDING, FIRST_TENSOR_BINDING, PARAMETERS_BINDING, Placement};

/// The WGSL of one node, short of its bindings. Those depend on the buffers of a session.
#[derive(Debug)]
pub struct Kernel {
    pub(crate) code: Code,
    /// Keeps its pipeline for later sessions, and for other kernels with the same text.
    pipeline: Mutex<Option<Arc<Pipeline>>>,
}

#[derive(Debug)]
pub(crate) struct Pipeline {
    pub raw: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
}

/// The pipelines that some kernel still holds, by their WGSL.
pub(crate) type Pipelines = Mutex<HashMap<String, Weak<Pipeline>>>;

impl Kernel {
    pub(crate) fn new(code: Code) -> Self {
        Self {
            code,
            pipeline: Mutex::default(),
        }
    }

    pub(crate) fn pipeline(
        &self,
        device: &Device,
        placement: &Placement,
        label: &str,
    ) -> Result<Arc<Pipeline>, Error> {
        let source = self.code.source(placement);
        let known = || {
            device
                .pipelines
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let shared = known().get(&source).and_then(Weak::upgrade);
        let pipeline = match shared {
            Some(pipeline) => pipeline,
            None => {
                let _span = tracing::debug_span!("pipeline", label, bytes = source.len()).entered();
                let made = device.guarded(source.len() as u64, || {
                    Ok(self.build(device, placement, label, &source))
                });
                let (pipeline, mut known) = (Arc::new(made?), known());
                known.retain(|_, other| other.strong_count() > 0);
                known.insert(source, Arc::downgrade(&pipeline));
                pipeline
            }
        };
        *self.pipeline.lock().unwrap_or_else(PoisonError::into_inner) = Some(pipeline.clone());
        Ok(pipeline)
    }

    fn build(&self, device: &Device, placement: &Placement, label: &str, source: &str) -> Pipeline {
        let (device, label) = (&device.raw, Some(label));
        let entries = self.entries(placement);
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let whole = wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        };
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&whole)),
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
            entry_point: Some("main"),
            // Every kernel writes its workgroup memory before it reads it.
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Pipeline { raw, layout }
    }

    fn entries(&self, placement: &Placement) -> Vec<wgpu::BindGroupLayoutEntry> {
        let storage = |writable: bool| BufferBindingType::Storage {
            read_only: !writable,
        };
        let parameters = self
            .code
            .has_parameters()
            .then_some((PARAMETERS_BINDING, BufferBindingType::Uniform));
        let fault = self.code.can_fail.then_some((FAULT_BINDING, storage(true)));
        let tensors = (FIRST_TENSOR_BINDING..).zip(placement.writable.iter().copied().map(storage));
        let entry = |(binding, ty)| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty,
                has_dynamic_offset: false,
                min_binding_size: None,
            },
            count: None,
        };
        parameters
            .into_iter()
            .chain(fault)
            .chain(tensors)
            .map(entry)
            .collect()
    }
}
