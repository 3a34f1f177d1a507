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
    if instance.conflicts.is_some() || instance.items.iter().any(|item| item.pin.is_some()) {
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
    let ceilings: Vec<AtomicU64> = passes
        .iter()
        .map(|_| AtomicU64::new(best.height - 1))
        .collect();
    let run = |index: usize| {
        let limit = WORK_PER_ITEM * instance.spans.values().len() as u64;
        let layout = passes[index].run(
            instance,
            &mut Allowance {
                context,
                ceiling: &ceilings[index],
                limit,
                next_poll: 0,
            },
        )?;
        tracing::debug!(pass = ?passes[index], layout.height, "made a greedy layout");
        // An earlier pass wins a tie, whichever of the two ends first.
        for (other, ceiling) in ceilings.iter().enumerate() {
            ceiling.fetch_min(
                (layout.height - u64::from(other > index)).max(goal),
                Relaxed,
            );
        }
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

impl Pass {
    fn run(self, instance: &Instance, allowance: &mut Allowance) -> Option<Layout> {
        let offsets = match self {
            _ if allowance.context.is_stopped() => None,
            Self::Skyline(priority) => {
                let mut work = 0;
                skyline(
                    instance,
                    &priority.order(instance),
                    &ground(instance),
                    |top| {
                        work += SKYLINE_WORK_PER_ITEM;
                        top <= allowance.ceiling() && allowance.covers(work)
                    },
                )
            }
            Self::FirstFit(priority) => first_fit(instance, &priority.order(instance), |work| {
                allowance.covers(work).then(|| allowance.ceiling())
            }),
        };
        offsets.map(|offsets| instance.layout(offsets))
    }
}

/// For each section, a height above every pinned item.
fn ground(instance: &Instance) -> Vec<u64> {
    let pinned = instance
        .items
        .iter()
        .filter_map(|item| Some(item.pin? + item.size));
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
    let (mut occupancy, mut offsets) = (Occupancy::new(instance), instance.pins());
    for item in order.iter().map(|&item| item as usize) {
        offsets[item] = occupancy.lowest(item, 0..ceiling(occupancy.work)?)?;
        occupancy.place(item, offsets[item]);
    }
    Some(offsets)
}
