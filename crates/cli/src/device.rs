//! The back end that the settings name.

use anyhow::{Result, bail};
use tenure_runtime::{Backend, Cpu, Target};

use crate::settings::{BackendName, Settings};

/// Work that can be done on any back end.
pub(crate) trait Job {
    fn on<B: Backend>(self, backend: B) -> Result<()>;
}

/// What to plan for. It needs no device.
pub(crate) fn target(settings: &Settings) -> Result<Box<dyn Target>> {
    match settings.backend {
        BackendName::Cpu => Ok(Box::new(cpu(settings))),
        BackendName::Wgpu => bail!("this build has no wgpu back end"),
    }
}

/// Opens the back end, and does `job` on it.
pub(crate) fn open(settings: &Settings, job: impl Job) -> Result<()> {
    match settings.backend {
        BackendName::Cpu => job.on(cpu(settings)),
        BackendName::Wgpu => bail!("this build has no wgpu back end"),
    }
}

fn cpu(settings: &Settings) -> Cpu {
    let cpu = Cpu::new(settings.threads.unwrap_or(1).into());
    settings.align.into_iter().fold(cpu, Cpu::with_alignment)
}
