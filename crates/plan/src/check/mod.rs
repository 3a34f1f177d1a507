//! The checker. It shares no code with liveness or the packer, and trusts only the graph, the target,
//! and what [`Action`](crate::Action) says of its node and of being a fence.
//!
//! The planner may be wrong in any way: a plan that keeps the rules below gives right results, and
//! never lets two slices of an arena alias. The rules are checked in this order, but 9 before 4, and each may rely on
//! those before it. Each file's header splits its rule into lettered parts, and each function names
//! the part that it enforces.
//!
//! 1. [`commands`]: the commands are the graph's, each once, and none has crossed a fence.
//! 2. [`tables`]: the tables and figures describe this graph and this target.
//! 3. [`homes`]: every value lies in bytes of the right kind, aligned, in bounds and large enough.
//! 4. [`replay`]: when the commands run one by one, every read finds its value.
//! 5. [`promise`]: bytes are reused no sooner than the reuse mode allows.
//! 6. [`waves`]: no two commands of a wave conflict, and the barrier count is honest.
//! 7. [`counts`]: on every path, each counted value is alive where used, and freed exactly once.
//! 8. [`windows`]: a room is touched in the graph's order, and every row read from it was written.
//! 9. [`states`]: a state is read in the version that the graph means, and a failed run can restore it.
//!
//! [`memory`] and [`history`] enforce nothing. They keep the replay's books, so read them before
//! rule 4.
//!
//! The words that the rules use:
//!
//! - A *root* is a value that is not a view of another. A view has its root's bytes. A value is
//!   *dense* if it is row-major without gaps, and *plain* if it is numbers and not strings or objects.
//! - A value's [*home*](crate::Home) says where its bytes are. An *arena* is one allocation of a
//!   session, and a *buffer* is a range of it. *Scratch* is a buffer for one kernel's own use. A
//!   *state* is a tensor that a session keeps from one run to the next.
//! - A value is *counted* if a run makes it and no plan can place it: it is not plain, or data decides
//!   its size. It gets an allocation of its own, which is freed by reference counts.
//! - A *region* is a branch or a loop's body. In `yields(n)`, `n` is 0 for the first branch or the
//!   body, and 1 for the second branch.
//! - A *room* is a root that no one command computes: each of several writes a *window* of it.
//! - A *fence* is a command that the host carries out between kernels: any but a launch.
//! - A *hand-over* gives a value a second name without moving it. The graph lists them as
//!   `(from, to)` pairs: `entries` from a loop's operands to its parameters, `yields` from a region to
//!   those parameters or to a branch's results, and `exits` from the parameters to the loop's results.
//! - A *tenant* is one write to some bytes. It is *intact* until another write takes any of them.
//!   That write is an *update* if the graph asks for it, as for what a loop carries. Otherwise it is
//!   *reuse*, and the new tenant is an *heir* of the old. The [*mode*](crate::Reuse) limits reuse.
//! - An *ancestor* of a command is one that it depends on, directly or not, wherever the bytes lie.
//! - A *barrier* waits for all earlier commands. A *wave* is the commands between two barriers, which
//!   may all run at once. The *barrier floor* is how many this order needs if no bytes are shared.

mod ancestors;
mod commands;
mod counts;
mod error;
mod history;
mod homes;
mod memory;
mod promise;
mod replay;
mod states;
mod tables;
mod waves;
mod windows;

use std::ops::Deref;

use tenure_graph::Target;

pub use error::{CheckError, Imbalance, Mismatch, Misplacement, Side};
use history::Dependencies;

use crate::{BufferId, Plan};

/// Confirms that `plan` computes its graph on `target`, and keeps the promise of its reuse mode.
pub fn check(plan: Plan, target: &dyn Target) -> Result<CheckedPlan, CheckError> {
    let _span = tracing::info_span!("check").entered();

    commands::check(&plan)?;
    tables::check(&plan, target)?;
    homes::check(&plan, target)?;
    // The replay takes every view of a state for intact, so it relies on this.
    states::check(&plan)?;
    let history = replay::check(&plan, target)?;

    let dependencies = Dependencies::new(&plan, &history);
    promise::check(&plan, &history, &dependencies)?;
    waves::check(&plan, &history, &dependencies, target.hazards())?;
    counts::check(&plan, target)?;
    windows::check(&plan)?;

    Ok(CheckedPlan {
        plan,
        last_uses: history.last_uses,
    })
}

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
    /// The replay found it. The plan's own intervals only describe, and an edit may have left them
    /// behind.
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
