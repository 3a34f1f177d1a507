//! Has states updated where they lie, so that each is held once.

mod parts;
mod stale;
mod trace;

use std::collections::HashSet;

use tenure_graph::ops::{Append, ScatterInto};
use tenure_graph::{Graph, Value};

pub use self::parts::write_states_in_parts;
use self::trace::{Step, Update};
use crate::edits::{Edits, StateYield};
use crate::uses::Uses;

/// Adds the edits for each of `edits.states` that can be updated in place, and gives it the room that it needs.
pub(crate) fn update_states<'g>(graph: &'g Graph, edits: &mut Edits<'g>) {
    let uses = Uses::new(graph);
    let mut updates = Vec::new();
    let mut fed_back = HashSet::new();
    for (index, state) in edits.states.iter().enumerate() {
        // A value can lie in only one of the states that it is fed back to.
        if fed_back.contains(&state.after.value) {
            continue;
        }
        let after = graph.value(state.after.value);
        if let Some(update) = Update::of(index, graph.value(state.before), after, &uses) {
            fed_back.insert(state.after.value);
            updates.push(update);
        }
    }

    let stale = stale::states(graph, &updates);
    let mut taken = HashSet::new();
    for update in &updates {
        let is_free = update.places().all(|place| !taken.contains(&place));
        if is_free && !stale.contains(&update.index) {
            taken.extend(update.places());
            apply(update, edits);
        }
    }
}

fn apply<'g>(update: &Update<'g>, edits: &mut Edits<'g>) {
    let state = update.state;
    tracing::debug!(state = state.name(), "is updated in place");
    edits.states[update.index].room = update.room.clone();
    for step in &update.steps {
        match *step {
            Step::Append { node, axis } => {
                let room = update.room.as_ref().map_or(0, |room| room[axis]);
                edits.replace(node, node.operands(), move |new, operands| {
                    new.apply(Append { axis, room }, operands)
                });
            }
            Step::Scatter { node, scatter, .. } => {
                edits.replace(node, node.operands(), move |new, operands| {
                    new.apply(ScatterInto(scatter), operands)
                });
            }
            Step::Overwrite { side, .. } => {
                let written = StateYield::Overwritten(state.id());
                edits.state_yields.insert(side.place(), written);
            }
            Step::Keep { side } => {
                let kept = StateYield::Kept(state.id());
                edits.state_yields.insert(side.place(), kept);
                // Keeping a state reads its shape, which the file's own branch may not have done.
                let mut operands = side.nodes().into_iter().flat_map(|node| node.operands());
                if !operands.any(|operand: Value<'_>| operand == state) {
                    edits.guards.retain(|guard| guard.port != state.id());
                }
            }
        }
    }
}
