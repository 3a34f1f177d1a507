//! The checker. It trusts only the graph, and shares no code with liveness or the packer.
//!
//! It replays the commands and follows which value each byte holds. The rest of this crate may be wrong in
//! any way: what passes here gives right results, and never lets two slices of an arena alias.

mod commands;
mod counts;
mod error;
mod homes;
mod memory;
mod promise;
mod replay;
mod tables;

use std::ops::Deref;

use tenure_graph::Target;

pub use error::CheckError;

use crate::{BufferId, Plan};

/// A [`Plan`] that [`check`] has passed. Back ends take no other.
#[derive(Clone, Debug)]
pub struct CheckedPlan {
    plan: Plan,
    /// By buffer.
    last_uses: Vec<Option<usize>>,
}

impl CheckedPlan {
    /// The plan, to edit and check again.
    pub fn into_inner(self) -> Plan {
        self.plan
    }

    /// The command after which nothing needs the bytes of `buffer`, if any command touches them.
    ///
    /// The replay found it. The plan's own intervals only describe, and an edit may have left them behind.
    pub fn last_use(&self, buffer: BufferId) -> Option<usize> {
        *self.last_uses.get(buffer.index())?
    }
}

impl Deref for CheckedPlan {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

/// Confirms that `plan` computes its graph on `target`, and keeps the promise of its reuse mode.
pub fn check(plan: Plan, target: &dyn Target) -> Result<CheckedPlan, CheckError> {
    let _span = tracing::info_span!("check").entered();
    commands::check(&plan)?;
    tables::check(&plan, target)?;
    homes::check(&plan, target)?;
    let history = replay::check(&plan, target)?;
    promise::check(&plan, &history, target.hazards())?;
    counts::check(&plan, target)?;
    Ok(CheckedPlan {
        plan,
        last_uses: history.last_uses,
    })
}

/// A command as errors name it.
fn describe(plan: &Plan, command: usize) -> String {
    format!("command {command} (`{}`)", plan.command_name(command))
}
