//! The back end that the settings name.

use anyhow::Result;
use tenure_runtime::{Backend, Cpu, Target};

use crate::failure::WrongCall;
use crate::memory;
use crate::settings::{BackendName, Settings};

/// Work that can be done on any back end.
pub(crate) trait Job {
    type Output;

    fn on<B: Backend>(self, backend: B) -> Result<Self::Output>;
}

/// Whose limits a GPU keeps to.
#[derive(Clone, Copy)]
pub(crate) enum Limits {
    /// Those of [`target`], which a saved plan was made for.
    Portable,
    /// Its own, which may allow larger buffers.
    Adapter,
}

/// What to plan for. It needs no device.
pub(crate) fn target(settings: &Settings) -> Result<Box<dyn Target>> {
    check_memories(settings)?;
    match settings.backend {
        BackendName::Cpu => Ok(Box::new(cpu(settings))),
        BackendName::Wgpu => gpu::target(settings),
    }
}

/// Opens the back end, and does `job` on it.
pub(crate) fn open<J: Job>(
    settings: &Settings,
    adapter: &str,
    limits: Limits,
    job: J,
) -> Result<J::Output> {
    check_memories(settings)?;
    match settings.backend {
        BackendName::Cpu => job.on(cpu(settings)),
        BackendName::Wgpu => gpu::open(settings, adapter, limits, job),
    }
}

pub(crate) fn check_memories(settings: &Settings) -> Result<(), WrongCall> {
    if !settings.memory.is_empty() && settings.backend != BackendName::Cpu {
        return Err(WrongCall("--memory is for the CPU".into()));
    }
    memory::require_distinct(&settings.memory)
}

pub(crate) fn cpu(settings: &Settings) -> Cpu {
    let cpu = Cpu::new(settings.threads.unwrap_or(1).into());
    match settings.align {
        Some(alignment) => cpu.with_alignment(alignment),
        None => cpu,
    }
}

#[cfg(feature = "wgpu")]
mod gpu {
    use anyhow::{Result, ensure};
    use tenure_runtime::Target;
    use tenure_runtime::gpu::{Adapter, Profile};

    use super::{Job, Limits};
    use crate::failure::WrongCall;
    use crate::settings::Settings;

    pub(super) fn target(settings: &Settings) -> Result<Box<dyn Target>> {
        Ok(Box::new(aligned(Profile::default(), settings)?))
    }

    pub(super) fn open<J: Job>(
        settings: &Settings,
        adapter: &str,
        limits: Limits,
        job: J,
    ) -> Result<J::Output> {
        let adapter = Adapter::find(adapter)?;
        let profile = match limits {
            Limits::Portable => Profile::default(),
            Limits::Adapter => adapter.profile(),
        };
        let profile = aligned(profile, settings)?;
        job.on(adapter.open()?.within(profile))
    }

    fn aligned(profile: Profile, settings: &Settings) -> Result<Profile> {
        let least = profile.alignment;
        let alignment = settings.align.unwrap_or(least);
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

    use super::{Job, Limits};
    use crate::settings::Settings;

    const ABSENT: &str = "this build has no wgpu back end; it needs the Cargo feature `wgpu`";

    pub(super) fn target(_: &Settings) -> Result<Box<dyn Target>> {
        bail!(ABSENT)
    }

    pub(super) fn open<J: Job>(_: &Settings, _: &str, _: Limits, _: J) -> Result<J::Output> {
        bail!(ABSENT)
    }
}
