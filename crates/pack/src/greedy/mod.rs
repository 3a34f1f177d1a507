//! Layouts made in one pass. No rule wins everywhere, so several are tried.

mod occupancy;
mod pressure;
mod priority;
mod skyline;
mod timeline;

pub(crate) use occupancy::{Occupancy, check_pins};
pub(crate) use pressure::{Pressure, root, squared};
pub(crate) use priority::{Priority, peaks};
pub(crate) use skyline::skyline;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::context::Context;
use crate::instance::{Instance, Layout};

/// A pass gives up after this much work for each item, so that no input makes it quadratic.
pub(crate) const WORK_PER_ITEM: u64 = 20_000;
/// About what the skyline spends on an item, its sorting included.
pub(crate) const SKYLINE_WORK_PER_ITEM: u64 = 250;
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

/// Some layout, in about linear time, and the other passes that suit `instance`, best first.
///
/// It is never interrupted, so that there is a layout to return.
pub(crate) fn begin(instance: &Instance) -> (Layout, Vec<Pass>) {
    use Priority::*;
    let mut passes = vec![
        Pass::Skyline(Pressed(Pressure::new(3, 2))),
        Pass::Skyline(Contention),
        Pass::Skyline(Area),
        Pass::FirstFit(Largest),
        Pass::FirstFit(WeightedDegree),
        Pass::FirstFit(Degree),
        Pass::Skyline(Earliest),
        Pass::FirstFit(Area),
        Pass::FirstFit(Longest),
        Pass::FirstFit(Earliest),
    ];
    // The skyline knows nothing of listed conflicts, and can only build on top of all pins.
    if instance.conflicts.is_some() || instance.items.iter().any(|item| item.pin().is_some()) {
        passes.retain(|pass| matches!(pass, Pass::FirstFit(_)));
    }
    let offsets = match instance.conflicts {
        None => skyline(
            instance,
            &Pressed(Pressure::new(4, 6)).order(instance),
            &ground(instance),
            |_| true,
        ),
        Some(_) => {
            passes.remove(0);
            first_fit(instance, &Largest.order(instance), |_| Some(u64::MAX))
        }
    };
    (
        instance.layout(offsets.expect("a pass that is never abandoned places every item")),
        passes,
    )
}

/// Replaces `best` by the lowest layout that `passes` make, or by the first that meets `goal`.
pub(crate) fn improve(
    instance: &Instance,
    passes: &[Pass],
    goal: u64,
    best: &mut Layout,
    context: &Context,
) {
    if best.height <= goal {
        return;
    }

    // A pass stops as soon as it is higher than a finished one, which spares the losers most of their work.
    let ceilings: Vec<AtomicU64> = passes
        .iter()
        .map(|_| AtomicU64::new(best.height - 1))
        .collect();
    let limit = WORK_PER_ITEM * instance.spans.values().len() as u64;
    let run = |index: usize| {
        let mut allowance = Allowance {
            context,
            ceiling: &ceilings[index],
            limit,
            next_poll: 0,
        };
        let layout = passes[index].run(instance, &mut allowance)?;
        tracing::debug!(pass = ?passes[index], layout.height, "made a greedy layout");
        lower_ceilings(&ceilings, index, layout.height, goal);
        Some(layout)
    };
    let layouts = context.race(passes.len(), run, |layout| {
        layout.as_ref().is_some_and(|layout| layout.height <= goal)
    });
    if let Some(layout) = layouts
        .into_iter()
        .flatten()
        .min_by_key(|layout| layout.height)
    {
        *best = layout;
    }
}

/// Tells every pass that pass `finished` has reached `height`.
fn lower_ceilings(ceilings: &[AtomicU64], finished: usize, height: u64, goal: u64) {
    for (pass, ceiling) in ceilings.iter().enumerate() {
        // An earlier pass wins a tie, whichever of the two ends first.
        let useful = if pass > finished { height - 1 } else { height };
        ceiling.fetch_min(useful.max(goal), Relaxed);
    }
}

impl Pass {
    fn run(self, instance: &Instance, allowance: &mut Allowance) -> Option<Layout> {
        if allowance.context.is_stopped() {
            return None;
        }
        let offsets = match self {
            Self::Skyline(priority) => {
                let mut work = 0;
                let go_on = |top| {
                    work += SKYLINE_WORK_PER_ITEM;
                    top <= allowance.ceiling() && allowance.covers(work)
                };
                skyline(
                    instance,
                    &priority.order(instance),
                    &ground(instance),
                    go_on,
                )?
            }
            Self::FirstFit(priority) => {
                let ceiling = |work| allowance.covers(work).then(|| allowance.ceiling());
                first_fit(instance, &priority.order(instance), ceiling)?
            }
        };
        Some(instance.layout(offsets))
    }
}

/// For each section, a height above every pinned item.
fn ground(instance: &Instance) -> Vec<u64> {
    let pinned = instance
        .items
        .iter()
        .filter_map(|item| Some(item.pin()? + item.size));
    vec![pinned.max().unwrap_or(0); instance.loads.len()]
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
    let mut occupancy = Occupancy::new(instance);
    let mut offsets = instance.pins();
    for item in order.iter().map(|&item| item as usize) {
        offsets[item] = occupancy.lowest(item, 0..ceiling(occupancy.work)?)?;
        occupancy.place(item, offsets[item]);
    }
    Some(offsets)
}
