//! Tells which options would save most, by planning with each.

mod changes;
mod pairs;

use std::cmp::Reverse;
use std::fmt::Write;

use anyhow::Result;
use tenure_runtime::{CheckedPlan, Error, Model, Size, Target};

use crate::failure::{Cause, NoFit, note};
use crate::settings::{Budget, Settings};
use changes::Change;

/// Each suggestion takes a plan of its own, so a graph with more nodes than this gets none.
const MAX_NODES: usize = 20_000;
/// A suggestion must save this many bytes, and this share of the arena.
const LEAST_SAVING: u64 = 1 << 10;
const LEAST_SHARE: u64 = 20;

/// Plans `model`. If that misses a budget, the error ends with what would help.
pub(crate) fn plan(model: &Model, target: &dyn Target, settings: &Settings) -> Result<CheckedPlan> {
    let plan = model.plan(target, &settings.options());
    let plan = plan.map_err(|error| with_advice(error, model, target, settings))?;
    for symbol in plan.graph.symbols() {
        if let (Some(most), Some(bound)) = (plan.graph.longest_runnable(symbol), symbol.limit()) {
            let name = symbol.name();
            note(&format!(
                "note: `{name}` is bounded at {bound}, but the model runs with at most {most}"
            ));
        }
    }
    Ok(plan)
}

/// `error`, with what would help if it is that of a budget.
pub(crate) fn with_advice(
    error: Error,
    model: &Model,
    target: &dyn Target,
    settings: &Settings,
) -> anyhow::Error {
    let error = error.into();
    if Cause::of(&error) != Cause::NothingFits {
        return error;
    }
    let Some(best) = best_over_budget(model, target, settings) else {
        return error;
    };
    let advisor = Advisor {
        model,
        target,
        settings,
        plan: &best,
    };
    let mut message = error.to_string();
    for suggestion in advisor.ways_to_fit() {
        _ = write!(message, "\n  {}", suggestion.line);
    }
    NoFit(message).into()
}

/// The plan that comes nearest to budgets that none meets.
pub(crate) fn best_over_budget(
    model: &Model,
    target: &dyn Target,
    settings: &Settings,
) -> Option<CheckedPlan> {
    let mut least = settings.clone();
    if least.budget.is_some() || !least.memory.is_empty() {
        least.budget = Some(Budget::Min);
    }
    least.total_budget = least.total_budget.and(Some(Budget::Min));
    least.memory.clear();
    model.plan(target, &least.options()).ok()
}

/// The end of a report on `plan`. It is empty if nothing would save much.
pub(crate) fn section(
    model: &Model,
    target: &dyn Target,
    settings: &Settings,
    plan: &CheckedPlan,
) -> String {
    let mut text = String::new();
    for suggestion in (Advisor {
        model,
        target,
        settings,
        plan,
    })
    .savings()
    {
        _ = write!(text, "\n{}", suggestion.line);
    }
    if !text.is_empty() {
        text.push('\n');
    }
    text
}

struct Suggestion {
    line: String,
    saving: u64,
    /// How many values that were counted get a place in the plan.
    newly_planned: usize,
}

/// Compares other options with those that gave `plan`.
struct Advisor<'a> {
    model: &'a Model,
    target: &'a dyn Target,
    settings: &'a Settings,
    plan: &'a CheckedPlan,
}

impl Advisor<'_> {
    fn changes(&self) -> Vec<Change> {
        if self.model.graph().node_count() > MAX_NODES {
            return Vec::new();
        }
        changes::worth_trying(self.model.graph(), self.settings, self.plan)
    }

    /// The largest first.
    fn savings(&self) -> Vec<Suggestion> {
        let mut changes = self.changes();
        // What was given as a size is met already, and is the user's own choice.
        changes.retain(|change| !change.replaces_budget(self.settings));
        let mut suggestions: Vec<_> = changes
            .iter()
            .filter_map(|change| self.attempt(change))
            .collect();
        suggestions.retain(|suggestion| self.is_worthwhile(suggestion));
        suggestions
            .sort_by_key(|suggestion| Reverse((suggestion.newly_planned, suggestion.saving)));
        // Of two that save the same, the first asks less of the caller.
        suggestions.dedup_by_key(|suggestion| (suggestion.newly_planned, suggestion.saving));
        suggestions
    }

    /// First the changes that meet the budgets, then those that come nearer, and last the least budgets as it is.
    fn ways_to_fit(&self) -> Vec<Suggestion> {
        let least = Change::least_budgets(self.settings);
        let mut fitting = Vec::new();
        let mut nearer = Vec::new();
        for change in self.changes() {
            if change.is_budget() {
                continue;
            }
            if let Some(suggestion) = self.attempt(&change) {
                fitting.push(suggestion);
            } else if let Some(suggestion) = self.attempt(&change.and(&least)) {
                nearer.push(suggestion);
            }
        }
        nearer.retain(|suggestion| self.is_worthwhile(suggestion));
        fitting.sort_by_key(|suggestion| Reverse(suggestion.saving));
        nearer.sort_by_key(|suggestion| Reverse(suggestion.saving));
        fitting
            .into_iter()
            .chain(nearer)
            .chain(self.attempt(&least))
            .collect()
    }

    fn is_worthwhile(&self, suggestion: &Suggestion) -> bool {
        let least = LEAST_SAVING.max(self.plan.arena_bytes() / LEAST_SHARE);
        suggestion.saving >= least || suggestion.newly_planned > 0
    }

    /// What `change` gives, if it can be pasted and has a plan.
    fn attempt(&self, change: &Change) -> Option<Suggestion> {
        let words = change.for_a_shell()?;
        let changed = self
            .model
            .plan(self.target, &change.applied_to(self.settings).options())
            .ok()?;
        // A state takes the place of an input that the caller held.
        let before = self
            .plan
            .total_bytes()
            .saturating_add(inputs_that_become_states(self.plan, &changed));
        let saving = before.saturating_sub(changed.total_bytes());

        let newly_planned = self
            .plan
            .counted()
            .count()
            .saturating_sub(changed.counted().count());

        let mut line = format!("with `{words}`");
        if newly_planned > 0 {
            _ = write!(line, " {newly_planned} counted values are planned");
        } else if saving > 0 {
            _ = write!(line, " {} less", Size(saving));
        }
        _ = write!(
            line,
            ": a total of {} ({} bytes), with an arena of {}",
            Size(changed.total_bytes()),
            changed.total_bytes(),
            Size(changed.arena_bytes())
        );
        for effect in change.effects() {
            _ = write!(line, "; {effect}");
        }
        Some(Suggestion {
            line,
            saving,
            newly_planned,
        })
    }
}

fn inputs_that_become_states(before: &CheckedPlan, after: &CheckedPlan) -> u64 {
    if before.options.ownership.arena_inputs {
        return 0;
    }
    let inputs = before.graph.inputs();
    let held = inputs.filter(|input| after.graph.find_state_before(input.name()).is_some());
    let bytes = held.filter_map(|input| {
        input
            .tensor_type()
            .max_elements()?
            .checked_mul(input.dtype().bytes() as u64)
    });
    bytes.fold(0, u64::saturating_add)
}
