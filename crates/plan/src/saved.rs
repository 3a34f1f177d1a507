//! A plan's decisions, to store and to use again without searching.

use std::sync::Arc;

use tenure_graph::{Fingerprint, Graph, Target};
use tenure_liveness::{Lifetimes, Schedule};
use tenure_pack::{Placement, Solution};

use crate::plan::name_of;
use crate::planner::{Candidate, Planner};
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
    /// The buffers, by first command.
    pub buffers: Vec<SavedBuffer>,
    /// The size of each arena.
    pub arenas: Vec<u64>,
}

/// Where a buffer lies, and what the graph must agree to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SavedBuffer {
    /// As [`Plan::buffer_name`] gives it.
    pub name: String,
    /// An index into [`Saved::arenas`].
    pub arena: usize,
    /// Its first byte in that arena.
    pub offset: u64,
    /// In bytes, without padding.
    pub size: u64,
    /// The first command at which it is alive.
    pub first: u32,
    /// The last command at which it is alive.
    pub last: u32,
    /// The names of the values that take it over in place. They only describe: [`restore`] finds
    /// them again.
    #[cfg_attr(
        feature = "serde",
        serde(default, skip_serializing_if = "Vec::is_empty")
    )]
    pub in_place: Vec<String>,
}

impl Plan {
    /// What [`restore`] needs to make this plan again.
    pub fn saved(&self) -> Saved {
        let ids = (0..self.buffers.len() as u32).map(BufferId);
        Saved {
            reuse: self.reuse,
            order: self.order,
            commands: self.commands.iter().map(|command| command.source).collect(),
            buffers: ids.map(|id| self.saved_buffer(id)).collect(),
            arenas: self.arenas.clone(),
        }
    }

    fn saved_buffer(&self, id: BufferId) -> SavedBuffer {
        let buffer = &self.buffers[id.index()];
        let later_values = buffer.interval.values.iter().skip(1);
        let in_place = later_values.map(|&value| self.graph.value(value).name().into());
        SavedBuffer {
            name: self.buffer_name(id),
            arena: buffer.arena,
            offset: buffer.offset,
            size: buffer.interval.size,
            first: buffer.interval.first,
            last: buffer.interval.last,
            in_place: in_place.collect(),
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
        digest.add_number(interval.size as i64);
        digest.add_number(interval.first.into());
        digest.add_number(interval.last.into());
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
    let planner = Planner::new(&graph, target, options)?;
    if saved.reuse == Reuse::Auto {
        return Err(CheckError::from(Mismatch::AutoReuse).into());
    }

    require_order(&planner.source, &saved.commands)?;
    let schedule = planner.source.reordered(&saved.commands);
    let lifetimes = layout::lifetimes(&schedule, target, options.ownership, saved.reuse)?;
    require_buffers(&graph, &lifetimes, &saved.buffers)?;

    let placements = saved.buffers.iter().map(|buffer| Placement {
        arena: buffer.arena,
        offset: buffer.offset,
    });
    let solution = Solution {
        placements: placements.collect(),
        arenas: saved.arenas.clone(),
        ..Solution::default()
    };
    let mut plan = planner.assemble(&schedule, saved.reuse, lifetimes, &solution);
    plan.order = saved.order;
    plan.reason = Reason::Restored;

    // Nothing is searched, so only the lower bound can prove that no layout fits.
    let least = plan.lower_bound_bytes().saturating_add(plan.state_bytes());
    let cannot_fit = options.budget.is_some_and(|budget| budget < least);
    planner.finish(Candidate { plan, cannot_fit })
}

/// Refuses an order that [`Schedule::reordered`] could not take.
fn require_order(source: &Schedule<'_>, order: &[u32]) -> Result<(), CheckError> {
    let commands = source.commands();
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
            return Err(fault.for_value(&buffer.name));
        }

        let offset = buffer.offset;
        if offset > tenure_pack::Problem::MAX_BYTES {
            return Err(Misplacement::PastEveryArena { offset }.for_value(name));
        }
    }
    Ok(())
}
