//! Rule 5: bytes are reused no sooner than the reuse mode allows.
//!
//! Whenever an heir takes bytes of a tenant:
//!
//! - 5a. Under `guarded`, every other command that touches the tenant is an ancestor of the heir's
//!   writer. [`ancestors`] checks this.
//! - 5b. Under `waves`, every such command is in an earlier wave, by the waves of the barrier floor.
//! - 5c. Under `none`, that is itself a breach, unless the tenant is what a first branch yields.
//!
//! `tight` promises only that those commands come earlier, which rule 4 has shown.

use super::ancestors;
use super::error::{CheckError, describe};
use super::history::{Breach, Dependencies, History};
use crate::{Action, Plan, Reuse};

pub(super) fn check(
    plan: &Plan,
    history: &History,
    dependencies: &Dependencies,
) -> Result<(), CheckError> {
    let breach = match plan.reuse {
        Reuse::Guarded => ancestors::first_breach(history, &dependencies.parents),
        Reuse::Waves => first_reuse_within_wave(history, &dependencies.floor_wave_starts),
        Reuse::None => first_reuse(plan, history),
        // Rule 2a has refused `Auto`.
        Reuse::Tight | Reuse::Auto => None,
    };
    let Some(Breach { old, heir, toucher }) = breach else {
        return Ok(());
    };
    Err(CheckError::BrokenPromise {
        reuse: plan.reuse,
        command: describe(plan, heir.written_at()),
        value: heir.name.clone(),
        old: old.name.clone(),
        toucher: describe(plan, toucher),
    })
}

/// Rule 5b.
fn first_reuse_within_wave<'a>(history: &'a History, waves: &[usize]) -> Option<Breach<'a>> {
    for old in &history.tenants {
        for heir in history.heirs(old) {
            // Waves never go back, so the last toucher decides. The writer itself runs in place.
            let writer = heir.written_at();
            if let Some(&toucher) = old.touchers.iter().rfind(|&&at| at != writer)
                && waves[toucher] >= waves[writer]
            {
                return Some(Breach { old, heir, toucher });
            }
        }
    }
    None
}

/// Rule 5c.
fn first_reuse<'a>(plan: &Plan, history: &'a History) -> Option<Breach<'a>> {
    for old in &history.tenants {
        let Some(heir) = history.heirs(old).next() else {
            continue;
        };
        let toucher = old.touchers.last().copied().unwrap_or(heir.written_at());

        // The second branch writes its result where the first did. A run takes only one of them, so
        // that is no reuse. Any other heir is still caught, when that result takes its bytes in turn.
        if !matches!(plan.commands[toucher].action, Action::Else(_)) {
            return Some(Breach { old, heir, toucher });
        }
    }
    None
}
