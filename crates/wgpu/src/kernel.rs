//! A compiled node.

use std::sync::{Arc, Mutex, PoisonError};

use tenure_backend::Error;

use crate::device::Device;
use crate::pipeline::Pipeline;
use crate::shader::{Code, Placement};

/// The WGSL of one node, short of its bindings. Those depend on the buffers of a session.
#[derive(Debug)]
pub struct Kernel {
    pub(crate) code: Code,
    /// Keeps its pipeline for later sessions, and for other kernels with the same text.
    pipeline: Mutex<Option<Arc<Pipeline>>>,
}

impl Kernel {
    pub(crate) fn new(code: Code) -> Self {
        Self {
            code,
            pipeline: Mutex::default(),
        }
    }

    /// The pipeline for these bindings, which is compiled unless the device has one already.
    pub(crate) fn pipeline(
        &self,
        device: &Device,
        placement: &Placement,
        label: &str,
    ) -> Result<Arc<Pipeline>, Error> {
        let source = self.code.source(placement);
        let pipeline = match device.pipelines.find(&source) {
            Some(pipeline) => pipeline,
            None => {
                let _span = tracing::debug_span!("pipeline", label, bytes = source.len()).entered();
                let pipeline = device.guarded(source.len() as u64, || {
                    Ok(Pipeline::new(
                        &device.raw,
                        &self.code,
                        placement,
                        label,
                        &source,
                    ))
                })?;
                device.pipelines.add(source, pipeline)
            }
        };
        *self.pipeline.lock().unwrap_or_else(PoisonError::into_inner) = Some(pipeline.clone());
        Ok(pipeline)
    }
}
