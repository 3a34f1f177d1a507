//! The back end that the settings name.

use anyhow::Result;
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
        BackendName::Wgpu => gpu::target(settings),
    }
}

/// Opens the back end, and does `job` on it. If the job `is_planned` already, that was for [`target`].
pub(crate) fn open(
    settings: &Settings,
    adapter: &str,
    is_planned: bool,
    job: impl Job,
) -> Result<()> {
    match settings.backend {
        BackendName::Cpu => job.on(cpu(settings)),
        BackendName::Wgpu => gpu::open(settings, adapter, is_planned, job),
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
        Ok(Box::new(aligned(Profile::default(), settings)?))
    }

    pub(super) fn open(
        settings: &Settings,
        adapter: &str,
        is_planned: bool,
        job: impl super::Job,
    ) -> Result<()> {
        let adapter = Adapter::find(adapter)?;
        let profile = aligned(
            if is_planned {
                Profile::default()
            } else {
                adapter.profile()
            },
            settings,
        )?;
        job.on(adapter.open()?.within(profile))
    }

    fn aligned(profile: Profile, settings: &Settings) -> Result<Profile> {
        let (least, alignment) = (
            profile.alignment,
            settings.align.unwrap_or(profile.alignment),
        );
        ensure!(
            alignment >= least,
            WrongCall(format!("wgpu needs an alignment of at least {least}"))
        );
        Ok(Profile {
            alignment,
            ..profile
        })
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

    pub(super) fn open(settings: &Settings, _: &str, _: bool, _: impl super::Job) -> Result<()> {
        target(settings).map(drop)
    }
}
