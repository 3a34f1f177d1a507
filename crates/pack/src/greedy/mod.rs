//! Layouts made in one pass. No rule wins everywhere, so several are tried.

mod occupancy;
mod priority;
mod skyline;
mod sweep;
mod timeline;

pub(crate) use occupancy::{Occupancy, check_pins};
pub(crate) use priority::{Priority, peaks};

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::context::Context;
use crate::instance::{Instance, Layout};

/// A pass gives up after this much work for each item, so that no input makes it quadratic.
const WORK_PER_ITEM: u64 = 20_000;
/// A pass looks at the clock after this much work.
const WORK_PER_POLL: u64 = 1 << 16;

/// One way to make a layout.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Pass {
    /// Each item in turn takes the lowest offset that is free throughout its life.
    FirstFit(Priority),
    /// The lowest ledge takes the first item that fits on it.
    Skyline(Priority),
}

/// The passes that suit `instance`, the most promising first.
pub(crate) fn portfolio(instance: &Instance) -> Vec<Pass> {
    use Priority::*;
    let mut passes = vec![
        Pass::Skyline(Area),
        Pass::FirstFit(Largest),
        Pass::Skyline(Contention),
        Pass::FirstFit(WeightedDegree),
        Pass::FirstFit(Degree),
        Pass::FirstFit(Area),
        Pass::Skyline(Earliest),
        Pass::FirstFit(Longest),
        Pass::FirstFit(Earliest),
    ];
    if instance.conflicts.is_some() || instance.items.iter().any(|item| item.pin.is_some()) {
        passes.retain(|pass| matches!(pass, Pass::FirstFit(_)));
    }
    passes
}

/// Some layout, in about linear time. It is never interrupted, so that there is one to return.
pub(crate) fn baseline(instance: &Instance) -> Layout {
    let offsets = match instance.conflicts {
        None => sweep::sweep(instance),
        Some(_) => first_fit(instance, &Priority::Largest.order(instance), |_| Some(u64::MAX))
            .expect("every item fits under no ceiling"),
    };
    instance.layout(offsets)
}

/// Replaces `best` by the lowest layout that `passes` make, or by the first that meets `goal`.
pub(crate) fn improve(instance: &Instance, passes: &[Pass], goal: u64, best: &mut Layout, context: &Context) {
    if best.height <= goal {
        return;
    }
    let ceiling = AtomicU64::new(best.height - 1);
    let run = |index: usize| {
        let limit = WORK_PER_ITEM * instance.spans.values().len() as u64;
        let layout = passes[index]
            .run(instance, &mut Allowance { context, ceiling: &ceiling, limit, next_poll: 0 })?;
        tracing::debug!(pass = ?passes[index], layout.height, "made a greedy layout");
        // A tie must be able to finish, since the earlier pass wins it whichever ends first.
        ceiling.fetch_min(layout.height.max(goal), Relaxed);
        Some(layout)
    };
    let layouts =
        context.race(passes.len(), run, |layout| layout.as_ref().is_some_and(|layout| layout.height <= goal));
    if let Some(layout) = layouts.into_iter().flatten().min_by_key(|layout| layout.height) {
        *best = layout;
    }
}

impl Pass {
    fn run(self, instance: &Instance, allowance: &mut Allowance) -> Option<Layout> {
        let offsets = match self {
            _ if allowance.context.is_stopped() => None,
            Self::Skyline(priority) => skyline::skyline(instance, &priority.order(instance), allowance),
            Self::FirstFit(priority) => first_fit(instance, &priority.order(instance), |work| {
                allowance.covers(work).then(|| allowance.ceiling())
            }),
        };
        offsets.map(|offsets| instance.layout(offsets))
    }
}

/// Tells a pass when to give up.
struct Allowance<'a> {
    context: &'a Context<'a>,
    ceiling: &'a AtomicU64,
    limit: u64,
    next_poll: u64,
}

impl Allowance<'_> {
    /// A layout higher than this is of no use.
    fn ceiling(&self) -> u64 {
        self.ceiling.load(Relaxed)
    }

    /// Whether a pass that has done `work` may go on.
    fn covers(&mut self, work: u64) -> bool {
        if work < self.next_poll {
            return true;
        }
        self.next_poll = work + WORK_PER_POLL;
        work <= self.limit && !self.context.is_stopped()
    }
}

/// `ceiling` is given the work so far, and says how high the next item may reach, or to give up.
fn first_fit(
    instance: &Instance,
    order: &[u32],
    mut ceiling: impl FnMut(u64) -> Option<u64>,
) -> Option<Vec<u64>> {
    let (mut occupancy, mut offsets) = (Occupancy::new(instance), instance.pins());
    for item in order.iter().map(|&item| item as usize) {
        offsets[item] = occupancy.lowest(item, 0..ceiling(occupancy.work)?)?;
        occupancy.place(item, offsets[item]);
    }
    Some(offsets)
}
