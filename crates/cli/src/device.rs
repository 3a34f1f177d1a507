//! The back end that the settings name.

use anyhow::Result;
use tenure_runtime::{Backend, Cpu, Target};

use crate::settings::{BackendName, Settings};

/// Work that can be done on any back end.
pub(crate) trait Job {
    fn on<B: Backend>(self, backend: B) -> Result<()>;
}

/// What to plan for. It needs no device, unless the settings name one.
pub(crate) fn target(settings: &Settings) -> Result<Box<dyn Target>> {
    match settings.backend {
        BackendName::Cpu => Ok(Box::new(cpu(settings))),
        BackendName::Wgpu => gpu::target(settings),
    }
}

/// Opens the back end, and does `job` on it. If the job `is_planned` already, that was for [`target`].
pub(crate) fn open(settings: &Settings, is_planned: bool, job: impl Job) -> Result<()> {
    match settings.backend {
        BackendName::Cpu => job.on(cpu(settings)),
        BackendName::Wgpu => gpu::open(settings, is_planned, job),
    }
}

fn cpu(settings: &Settings) -> Cpu {
    let cpu = Cpu::new(settings.threads.unwrap_or(1).into());
    settings.align.into_iter().fold(cpu, Cpu::with_alignment)
}

#[cfg(feature = "wgpu")]
mod gpu {
    use anyhow::{Result, ensure};
    use tenure_runtime::Target;
    use tenure_runtime::gpu::{Adapter, Profile};

    use crate::failure::WrongCall;
    use crate::settings::Settings;

    pub(super) fn target(settings: &Settings) -> Result<Box<dyn Target>> {
        let adapter = settings.adapter.as_deref().map(Adapter::find).transpose()?;
        Ok(Box::new(profile(settings, adapter.as_ref())?))
    }

    pub(super) fn open(settings: &Settings, is_planned: bool, job: impl super::Job) -> Result<()> {
        let adapter = Adapter::find(settings.adapter.as_deref().unwrap_or_default())?;
        let has_default_limits = is_planned && settings.adapter.is_none();
        let profile = profile(settings, Some(&adapter).filter(|_| !has_default_limits))?;
        job.on(adapter.open()?.within(profile))
    }

    fn profile(settings: &Settings, adapter: Option<&Adapter>) -> Result<Profile> {
        let profile = adapter.map_or_else(Profile::default, Adapter::profile);
        let (least, alignment) = (profile.alignment, settings.align.unwrap_or(profile.alignment));
        ensure!(alignment >= least, WrongCall(format!("wgpu needs an alignment of at least {least}")));
        Ok(Profile { alignment, ..profile })
    }
}

#[cfg(not(feature = "wgpu"))]
mod gpu {
    use anyhow::{Result, bail};
    use tenure_runtime::Target;

    use crate::settings::Settings;

    pub(super) fn target(_: &Settings) -> Result<Box<dyn Target>> {
        bail!("this build has no wgpu back end; it needs the Cargo feature `wgpu`")
    }

    pub(super) fn open(settings: &Settings, _: bool, _: impl super::Job) -> Result<()> {
        target(settings).map(drop)
    }
}
