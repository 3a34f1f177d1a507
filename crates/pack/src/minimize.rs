//! Packs one arena: greedy layouts first, then search as far as the effort goes.

use crate::context::Context;
use crate::instance::{Instance, Layout};
use crate::repair::Repair;
use crate::search::{Aim, Model, Search};
use crate::{Effort, bounds, greedy};

/// The greedy passes that run before any search place at most this many items in all.
pub(crate) const EAGER_ITEMS: usize = 400_000;
/// This many listed conflicts take as long as one item.
const CONFLICTS_PER_ITEM: usize = 16;
/// At the default effort, one more pass runs if search ends more than `1 / n` above the floor.
const TOLERANCE: u64 = 32;
/// Up to this many items, searching the whole gains more than repairs do, and gets most of the work.
const SMALL: usize = 800;
/// The work for each item in one turn of repairs: enough to restack everything a few times.
const REPAIR_SLICE: u64 = 2_000;

/// Returns the best layout found, and a height that no layout is below.
pub(crate) fn minimize(
    instance: &Instance,
    capacity: Option<u64>,
    effort: Effort,
    context: &mut Context,
) -> (Layout, u64) {
    let until = context.after(effort.0);
    let mut aim = Aim {
        floor: bounds::floor(instance),
        capacity,
    };
    let (mut best, passes) = greedy::begin(instance);
    context.report(best.height);

    // A large instance defers most passes: repairs usually gain more for the same work.
    let conflicts = instance
        .conflicts
        .as_ref()
        .map_or(0, |lists| lists.values().len());
    let affordable = EAGER_ITEMS / (instance.len() + conflicts / CONFLICTS_PER_ITEM).max(1);
    let (eager, deferred) = passes.split_at(passes.len().min(affordable));
    greedy::improve(instance, eager, aim.goal(), &mut best, context);
    context.report(best.height);

    if !deferred.is_empty() {
        search(
            instance,
            &mut best,
            &mut aim,
            until.min(context.after(Effort::DEFAULT.0)),
            context,
        );
        let is_poor =
            capacity.is_some() || best.height.saturating_sub(aim.floor) > aim.floor / TOLERANCE;
        let count = if effort > Effort::DEFAULT {
            deferred.len()
        } else if is_poor && effort == Effort::DEFAULT {
            1
        } else {
            0
        };
        greedy::improve(instance, &deferred[..count], aim.goal(), &mut best, context);
    }
    search(instance, &mut best, &mut aim, until, context);
    context.report(best.height);
    tracing::debug!(
        best.height,
        aim.floor,
        work = context.work(),
        "packed an arena"
    );
    (best, aim.floor)
}

/// Shares the work between searching the whole instance, where that is affordable, and repairs.
fn search(
    instance: &Instance,
    best: &mut Layout,
    aim: &mut Aim,
    until: u64,
    context: &mut Context,
) {
    if aim.is_settled(best.height) || !context.allows(until) {
        return;
    }
    let cost = Model::cost(instance);
    let mut repair = Repair::new(instance);
    if cost > Model::MAX_COST || context.after(4 * cost) > until {
        // Repairs seldom prove anything, so a third of the work without any gain is a sign to stop.
        let patience = ((until - context.work()) / 3).max(1);
        while repair.run(best, aim, until.min(context.after(patience)), context)
            && context.allows(until)
        {}
        return;
    }
    // A first turn of repairs often reaches the goal for less than the model costs.
    let started = context.work();
    let slice = REPAIR_SLICE * instance.len() as u64;
    repair.run(
        best,
        aim,
        context.after(slice.min((until - started) / 8)),
        context,
    );
    if aim.is_settled(best.height) || context.is_stopped() {
        return;
    }
    let mut repaired = context.work() - started;
    context.spend(cost);
    let model = Model::new(instance);
    let mut whole = Search::new(&model, 0);
    // The share of the work that repairs get.
    let repair_eighths = if instance.len() <= SMALL { 1 } else { 6 };
    while !aim.is_settled(best.height) && context.allows(until) {
        let before = context.work();
        if repaired < (before - started) / 8 * repair_eighths {
            repair.run(best, aim, until.min(context.after(slice)), context);
            repaired += context.work() - before;
        } else {
            whole.round(&mut best.offsets, aim, until, context);
            *best = instance.layout(std::mem::take(&mut best.offsets));
            context.report(best.height);
        }
    }
}
