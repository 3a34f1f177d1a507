//! Rule 2: the plan's tables and figures describe this graph and this target.
//!
//! - 2a. The plan is for this target, and has a definite reuse mode.
//! - 2b. Each value has a home, and what a buffer names exists, so later rules may index by them.
//! - 2c. The weights are distinct constants, at their sizes.
//! - 2d. The states are the graph's, at their sizes.
//! - 2e. Each arena keeps to the target's limit. Arenas and states together, without the weights,
//!   keep to one address space and to the budget. With the weights, they keep to the total budget.

use tenure_graph::{State, Target, ValueId};

use super::error::Mismatch;
use crate::{Interval, Plan, Reuse, StateSize};

/// The most that one address space holds. Below it, no sum of an offset and a size can wrap.
const MAX_BYTES: u64 = i64::MAX as u64;

pub(super) fn check(plan: &Plan, target: &dyn Target) -> Result<(), Mismatch> {
    check_settings(plan, target)?;
    check_indices(plan)?;
    check_weights(plan, target)?;
    check_states(plan, target)?;
    check_arenas(plan, target)
}

/// Rule 2a.
fn check_settings(plan: &Plan, target: &dyn Target) -> Result<(), Mismatch> {
    if plan.target != target.name() {
        return Err(Mismatch::Target);
    }
    if plan.alignment != target.alignment() {
        return Err(Mismatch::Alignment);
    }
    if plan.reuse == Reuse::Auto {
        return Err(Mismatch::AutoReuse);
    }
    Ok(())
}

/// Rule 2b.
fn check_indices(plan: &Plan) -> Result<(), Mismatch> {
    if plan.homes.len() != plan.graph.values().len() {
        return Err(Mismatch::ValueCount);
    }
    for buffer in &plan.buffers {
        if !names_what_exists(plan, &buffer.interval) {
            return Err(Mismatch::DanglingBuffer);
        }
    }
    Ok(())
}

/// Rule 2b, for one buffer. No run relies on these fields, but reports index by them.
fn names_what_exists(plan: &Plan, interval: &Interval) -> bool {
    let is_command = |&at: &u32| (at as usize) < plan.commands.len();
    let values_exist = interval
        .values
        .iter()
        .all(|value| value.index() < plan.homes.len());
    let node_exists = interval
        .scratch_of
        .is_none_or(|node| node.index() < plan.graph.node_count());
    let commands_exist = is_command(&interval.last) && interval.touches.iter().all(is_command);
    values_exist && node_exists && commands_exist && interval.first <= interval.last
}

/// Rule 2c. All sessions share one allocation for each weight, so runs must not write it.
fn check_weights(plan: &Plan, target: &dyn Target) -> Result<(), Mismatch> {
    // Strict order rules out repeats, and lets the replay search the list.
    if !plan.weights.is_sorted_by(|a, b| a.0 < b.0) {
        return Err(Mismatch::WeightOrder);
    }
    for &(id, bytes) in &plan.weights {
        if !is_weight(plan, id, bytes, target) {
            return Err(Mismatch::NotAWeight);
        }
    }
    Ok(())
}

/// Rule 2c, for one weight.
fn is_weight(plan: &Plan, id: ValueId, bytes: u64, target: &dyn Target) -> bool {
    if id.index() >= plan.homes.len() {
        return false;
    }
    let value = plan.graph.value(id);
    value.is_root() && value.is_constant() && value.max_bytes(target) == Some(bytes)
}

/// Rule 2d.
fn check_states(plan: &Plan, target: &dyn Target) -> Result<(), Mismatch> {
    let states = plan.graph.states().iter();
    let expected = states.map(|state| size_of_state(plan, state, target));
    if !expected.eq(plan.states.iter().copied()) {
        return Err(Mismatch::States);
    }
    Ok(())
}

/// What rule 2d expects. A state needs a second copy unless its next value lies in the first,
/// which rule 4e allows only where it is laid out as the state is.
fn size_of_state(plan: &Plan, state: &State, target: &dyn Target) -> StateSize {
    let before = plan.graph.value(state.before);
    let after = plan.graph.value(state.after.value);
    StateSize {
        bytes: before.max_bytes(target).unwrap_or(u64::MAX),
        doubled: after.root().id() != state.before,
    }
}

/// Rule 2e.
fn check_arenas(plan: &Plan, target: &dyn Target) -> Result<(), Mismatch> {
    if let Some(limit) = target.limits().arena
        && plan.arenas.iter().any(|&size| size > limit)
    {
        return Err(Mismatch::ArenaOverLimit);
    }

    let mut bytes = plan.arenas.iter().copied().fold(0, u64::saturating_add);
    for state in &plan.states {
        let copies = if state.doubled { 2 } else { 1 };
        bytes = bytes.saturating_add(state.bytes.saturating_mul(copies));
    }
    if bytes > MAX_BYTES {
        return Err(Mismatch::TooLarge);
    }
    if plan.options.budget.is_some_and(|budget| bytes > budget) {
        return Err(Mismatch::OverBudget);
    }

    for &(_, weight_bytes) in &plan.weights {
        bytes = bytes.saturating_add(weight_bytes);
    }
    if plan.options.total_budget.is_some_and(|total| bytes > total) {
        return Err(Mismatch::OverTotalBudget);
    }
    Ok(())
}
