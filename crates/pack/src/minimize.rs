//! Packs one arena: greedy layouts first, then search as far as the effort goes.

use crate::context::Context;
use crate::instance::{Instance, Layout};
use crate::repair::Repair;
use crate::search::{Aim, Model, Search};
use crate::{Effort, bounds, greedy};

/// The greedy passes that run before any search place at most this many items in all.
const EAGER_ITEMS: usize = 400_000;
/// Passes beyond that run only if search leaves the layout more than `1 / n` above its goal.
const TOLERANCE: u64 = 32;
/// Up to this many items, windows would be no easier than the whole.
const SMALL: usize = 128;

/// Returns the best layout found, and a height that no layout is below.
pub(crate) fn minimize(
    instance: &Instance,
    capacity: Option<u64>,
    effort: Effort,
    context: &mut Context,
) -> (Layout, u64) {
    let until = context.after(effort.0);
    let mut aim = Aim { floor: bounds::floor(instance), capacity };
    let mut best = greedy::baseline(instance);
    context.report(best.height);
    let passes = greedy::portfolio(instance);
    let (eager, deferred) = passes.split_at(passes.len().min(EAGER_ITEMS / instance.len().max(1)));
    greedy::improve(instance, eager, aim.goal(), &mut best, context);
    context.report(best.height);
    if !deferred.is_empty() {
        search(instance, &mut best, &mut aim, until.min(context.after(Effort::DEFAULT.0)), context);
        if best.height.saturating_sub(aim.goal()) > aim.goal() / TOLERANCE || capacity.is_some() {
            let count =
                if effort > Effort::DEFAULT { deferred.len() } else { 2usize.saturating_sub(eager.len()) };
            greedy::improve(instance, &deferred[..count], aim.goal(), &mut best, context);
        }
    }
    search(instance, &mut best, &mut aim, until, context);
    context.report(best.height);
    tracing::debug!(best.height, aim.floor, work = context.work(), "packed an arena");
    (best, aim.floor)
}

/// Alternates between searching the whole instance, where that is affordable, and windows of it.
fn search(instance: &Instance, best: &mut Layout, aim: &mut Aim, until: u64, context: &mut Context) {
    if aim.is_settled(best.height) || !context.allows(until) {
        return;
    }
    let (grain, cost) = (bounds::grain(instance), Model::cost(instance));
    let model = (cost <= Model::MAX_COST && context.after(4 * cost) <= until).then(|| Model::new(instance));
    let Some(model) = model else {
        return Repair::new(instance, grain).run(best, aim.goal(), until, context);
    };
    context.spend(cost);
    let mut whole = Search::new(&model, grain, 0);
    let mut repair = (instance.len() > SMALL).then(|| Repair::new(instance, grain));
    let mut repaired = 0;
    let started = context.work();
    while !aim.is_settled(best.height) && context.allows(until) {
        // Windows get a quarter of the work, in slices that grow with it.
        let share = (context.work() - started) / 4;
        if let Some(repair) = repair.as_mut().filter(|_| share > 2 * repaired) {
            let before = context.work();
            repair.run(best, aim.goal(), until.min(context.after(share - repaired)), context);
            repaired += context.work() - before;
        } else {
            whole.round(&mut best.offsets, aim, until, context);
            *best = instance.layout(std::mem::take(&mut best.offsets));
            context.report(best.height);
        }
    }
}
