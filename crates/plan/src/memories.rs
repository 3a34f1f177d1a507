//! Lays a plan's buffers out again, in several memories of which some are faster.

use tenure_graph::{Op, Target, Value};
use tenure_liveness::{Lifetimes, Schedule};
use tenure_pack::{Effort, PackError};

use crate::planner::{Candidate, Planner};
use crate::{Action, CheckedPlan, Error, OverMemories, Plan, Reason, Reuse, layout};

/// How often a loop is taken to run, if only its condition ends it.
const UNKNOWN_TRIPS: f64 = 8.0;

/// `plan` with an arena in each memory of these `capacities`, fastest first, and with the bytes that are used most in
/// the fastest that holds them. States and weights lie apart from all of them.
///
/// Unless its options name a reuse mode it takes [`Reuse::Tight`], so that the fastest memory holds as much as it can.
pub fn place_in_memories(
    plan: &Plan,
    target: &dyn Target,
    capacities: &[u64],
) -> Result<CheckedPlan, Error> {
    let reuse = match plan.options.reuse {
        Reuse::Auto => Reuse::Tight,
        named => named,
    };
    let planner = Planner::new(&plan.graph, target, &plan.options)?;
    let order: Vec<u32> = plan.commands.iter().map(|command| command.source).collect();
    let schedule = planner.source.reordered(&order);
    let lifetimes = layout::lifetimes(&schedule, target, plan.options.ownership, reuse)?;
    let problem = layout::packing_problem(&schedule, &lifetimes, target, reuse);

    // An arena's size is a multiple of the alignment.
    let usable: Vec<u64> = capacities
        .iter()
        .map(|bytes| bytes - bytes % plan.alignment)
        .collect();
    let options = tenure_pack::Options {
        effort: plan.options.effort.max(Effort::DEFAULT),
        ..Default::default()
    };
    let uses = uses_per_byte(&schedule, &lifetimes, target);
    let solution = match tenure_pack::pack_into(&problem, &usable, &uses, &options) {
        Ok(solution) => solution,
        Err(error)
            if error.is_over_capacity() || matches!(error, PackError::BufferTooLarge { .. }) =>
        {
            return Err(OverMemories::new(plan, capacities).into());
        }
        Err(error) => return Err(error.into()),
    };

    let mut placed = planner.assemble(&schedule, reuse, lifetimes, &solution);
    placed.order = plan.order;
    placed.reason = Reason::Requested;
    planner.finish(Candidate {
        plan: placed,
        cannot_fit: false,
    })
}

/// By buffer: the bytes that a run reads and writes in it, over its size.
fn uses_per_byte(schedule: &Schedule<'_>, lifetimes: &Lifetimes, target: &dyn Target) -> Vec<f64> {
    let mut traffic = vec![0.0; lifetimes.intervals.len()];
    // For each loop that is open, how often its body runs in all.
    let mut repeats = vec![1.0];
    for (at, command) in schedule.commands().iter().enumerate() {
        let times = repeats[repeats.len() - 1];
        match command.action {
            Action::Loop(id) => repeats.push(times * trips(schedule.graph().node(id).op())),
            Action::EndLoop(_) => _ = repeats.pop(),
            Action::Launch(id) => {
                let node = schedule.graph().node(id);
                let bytes = |value: Value<'_>| {
                    value.tensor_type().max_elements().unwrap_or(0) as f64
                        * target.element_bytes(value.dtype()) as f64
                };
                for value in node.operands().chain(node.results()) {
                    if let Some(buffer) = lifetimes.homes[value.id().index()].buffer() {
                        traffic[buffer.index()] += times * bytes(value);
                    }
                }
                // A kernel's sums pass through its scratch, and a product reads it for every multiply-add.
                if let Some(scratch) = lifetimes.scratch[at] {
                    traffic[scratch.index()] +=
                        times * (2.0 * bytes(node.result(0)) + node.multiply_adds());
                }
            }
            _ => {}
        }
    }
    let sizes = lifetimes
        .intervals
        .iter()
        .map(|interval| interval.size.max(1) as f64);
    traffic
        .into_iter()
        .zip(sizes)
        .map(|(bytes, size)| bytes / size)
        .collect()
}

fn trips(op: &Op) -> f64 {
    let most = match op {
        Op::Tiles(tiles) => Some(tiles.trips.upper_bound()),
        Op::Loop(repeat) => repeat.trips.as_ref().and_then(|trips| trips.as_const()),
        _ => None,
    };
    most.map_or(UNKNOWN_TRIPS, |trips| trips as f64)
}
