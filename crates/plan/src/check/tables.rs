//! Confirms that the plan's tables and figures describe this graph and this target, so that the later checks
//! may index by them.

use tenure_graph::{State, Target, ValueId};

use super::CheckError;
use crate::{Buffer, Plan, Reuse, StateSize};

/// The most that one address space holds. Below it, no sum of an offset and a size can wrap.
const MAX_BYTES: u64 = i64::MAX as u64;

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<(), CheckError> {
    let graph = &plan.graph;
    require(plan.target == target.name(), "it names another target")?;
    require(
        plan.alignment == target.alignment(),
        "it has another alignment than the target",
    )?;
    require(
        plan.reuse != Reuse::Auto,
        "`auto` is not a mode that a plan can keep",
    )?;
    require(
        plan.homes.len() == graph.values().len(),
        "it has another number of values",
    )?;
    for buffer in &plan.buffers {
        require(
            names_what_exists(plan, buffer),
            "a buffer names what does not exist",
        )?;
    }

    // A session gives each of these a block that all sessions share, so none may be written.
    require(
        plan.weights.is_sorted_by(|a, b| a.0 < b.0),
        "its weights are repeated or out of order",
    )?;
    for &(id, bytes) in &plan.weights {
        require(
            is_weight(plan, id, bytes, target),
            "a weight is no constant of that size",
        )?;
    }

    require(
        plan.states.len() == graph.states().len(),
        "its states differ",
    )?;
    for (state, size) in graph.states().iter().zip(&plan.states) {
        require(
            *size == size_of_state(plan, state, target),
            "its states differ",
        )?;
    }

    for &size in &plan.arenas {
        let is_allowed = target.limits().arena.is_none_or(|limit| size <= limit);
        require(is_allowed, "an arena is past the target's limit")?;
    }
    let bytes = plan.arena_bytes().saturating_add(plan.state_bytes());
    require(bytes <= MAX_BYTES, "its arenas are larger than any memory")?;
    require(
        plan.options.budget.is_none_or(|budget| bytes <= budget),
        "its arenas and state are over its budget",
    )
}

fn require(holds: bool, fault: &str) -> Result<(), CheckError> {
    if holds {
        Ok(())
    } else {
        Err(CheckError::Mismatch(fault.into()))
    }
}

fn names_what_exists(plan: &Plan, Buffer { interval, .. }: &Buffer) -> bool {
    let is_command = |&at: &u32| (at as usize) < plan.commands.len();
    interval
        .values
        .iter()
        .all(|value| value.index() < plan.homes.len())
        && interval
            .scratch_of
            .is_none_or(|node| node.index() < plan.graph.node_count())
        && interval.first <= interval.last
        && is_command(&interval.last)
        && interval.touches.iter().all(is_command)
}

fn is_weight(plan: &Plan, id: ValueId, bytes: u64, target: &dyn Target) -> bool {
    if id.index() >= plan.homes.len() {
        return false;
    }
    let value = plan.graph.value(id);
    value.is_root() && value.is_constant() && value.max_bytes(target) == Some(bytes)
}

fn size_of_state(plan: &Plan, state: &State, target: &dyn Target) -> StateSize {
    StateSize {
        bytes: plan
            .graph
            .value(state.before)
            .max_bytes(target)
            .unwrap_or(u64::MAX),
        doubled: plan.graph.value(state.after.value).root().id() != state.before,
    }
}
