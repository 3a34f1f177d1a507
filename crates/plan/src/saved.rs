//! A plan's decisions, to store and to use again without searching.

use std::sync::Arc;

use tenure_graph::{Fingerprint, Graph, Target};
use tenure_liveness::{Lifetimes, Schedule};
use tenure_pack::{Placement, Solution};

use crate::plan::name_of;
use crate::planner::Planner;
use crate::{
    BufferId, CheckError, CheckedPlan, Error, Interval, Mismatch, Misplacement, Options, Order,
    Plan, Reason, Reuse, layout,
};

/// What the planner decided. All else in a plan follows from this and the graph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    /// The mode whose promise it keeps.
    pub reuse: Reuse,
    /// How the order was found.
    pub order: Order,
    /// For each command, its place in source order.
    pub commands: Vec<u32>,
    /// The buffers.
    pub buffers: Vec<SavedBuffer>,
    /// The size of each arena.
    pub arenas: Vec<u64>,
}

/// Where a buffer lies, and what the graph must agree to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "as in `Buffer` and `Interval`")]
pub struct SavedBuffer {
    pub name: String,
    pub arena: usize,
    pub offset: u64,
    pub size: u64,
    pub first: u32,
    pub last: u32,
}

impl Plan {
    /// Its decisions.
    pub fn saved(&self) -> Saved {
        let buffer = |(id, buffer): (u32, &crate::Buffer)| {
            let crate::Interval {
                size, first, last, ..
            } = buffer.interval;
            SavedBuffer {
                name: self.buffer_name(BufferId(id)),
                arena: buffer.arena,
                offset: buffer.offset,
                size,
                first,
                last,
            }
        };
        Saved {
            reuse: self.reuse,
            order: self.order,
            commands: self.commands.iter().map(|command| command.source).collect(),
            buffers: (0..).zip(&self.buffers).map(buffer).collect(),
            arenas: self.arenas.clone(),
        }
    }
}

/// A digest of the commands and buffers that `graph` has on `target`. A [`Saved`] plan holds only while this
/// stays the same, which another release or another processor need not keep it.
pub fn lowering_fingerprint(
    graph: &Graph,
    target: &dyn Target,
    options: &Options,
) -> Result<Fingerprint, Error> {
    let schedule = Schedule::in_source_order(graph)?;
    let mut digest = Fingerprint::default();
    digest.add(graph.to_string());
    digest.add_number(target.alignment() as i64);
    for interval in Lifetimes::new(&schedule, target, options.ownership, |_, _| true)?.intervals {
        [
            interval.size as i64,
            interval.first.into(),
            interval.last.into(),
        ]
        .into_iter()
        .for_each(|number| digest.add_number(number));
    }
    Ok(digest)
}

/// The plan that `saved` describes, once the checker has passed it.
pub fn restore(
    graph: impl Into<Arc<Graph>>,
    target: &dyn Target,
    options: &Options,
    saved: &Saved,
) -> Result<CheckedPlan, Error> {
    let _span = tracing::info_span!("restore").entered();
    let graph = graph.into();
    let (planner, source, _) = Planner::new(&graph, target, options)?;
    if saved.reuse == Reuse::Auto {
        return Err(CheckError::from(Mismatch::AutoReuse).into());
    }
    require_order(&source, &saved.commands)?;
    let schedule = source.reordered(&saved.commands);
    let (lifetimes, _) = layout::pose(&schedule, target, options.ownership, saved.reuse)?;
    require_buffers(&graph, &lifetimes, &saved.buffers)?;
    let placements = saved
        .buffers
        .iter()
        .map(|buffer| Placement {
            arena: buffer.arena,
            offset: buffer.offset,
        })
        .collect();
    let solution = Solution {
        placements,
        arenas: saved.arenas.clone(),
        ..Solution::default()
    };
    let plan = planner.assemble(&schedule, saved.reuse, lifetimes, &solution);
    let cannot_fit =
        options.budget < Some(plan.lower_bound_bytes().saturating_add(plan.state_bytes()));
    planner.finish(
        Plan {
            order: saved.order,
            reason: Reason::Restored,
            ..plan
        },
        cannot_fit,
    )
}

/// Refuses an order that [`Schedule::reordered`] could not take.
fn require_order(source: &Schedule<'_>, order: &[u32]) -> Result<(), CheckError> {
    let commands = source.steps();
    if order.len() != commands.len() {
        return Err(Mismatch::SavedCommandCount {
            saved: order.len(),
            graph: commands.len(),
        }
        .into());
    }

    let mut done = vec![false; commands.len()];
    for (at, &index) in order.iter().enumerate() {
        let index = index as usize;
        let is_pending = index < commands.len() && !done[index];
        if !is_pending
            || commands[index]
                .after
                .iter()
                .any(|&earlier| !done[earlier as usize])
        {
            return Err(Mismatch::SavedOrder { command: at }.into());
        }
        done[index] = true;
    }
    Ok(())
}

/// Refuses buffers that are not the graph's, or whose ends could wrap before the checker sees them.
fn require_buffers(
    graph: &Graph,
    lifetimes: &Lifetimes,
    saved: &[SavedBuffer],
) -> Result<(), CheckError> {
    if saved.len() != lifetimes.intervals.len() {
        return Err(Mismatch::SavedBufferCount {
            saved: saved.len(),
            graph: lifetimes.intervals.len(),
        }
        .into());
    }

    for (buffer, interval) in saved.iter().zip(&lifetimes.intervals) {
        let name = name_of(graph, interval);
        let Interval {
            size, first, last, ..
        } = *interval;
        if buffer.name != name
            || buffer.size != size
            || buffer.first != first
            || buffer.last != last
        {
            let fault = Misplacement::SavedBufferDiffers {
                name,
                size,
                first,
                last,
            };
            return Err(fault.of(&buffer.name));
        }

        let offset = buffer.offset;
        if offset > tenure_pack::Problem::MAX_BYTES {
            return Err(Misplacement::PastEveryArena { offset }.of(name));
        }
    }
    Ok(())
}
