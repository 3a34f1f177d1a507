//! Fits weights, state and arena into one budget, by planning the tiler's schemes.
//!
//! As in [`Fit`], estimates only choose what to plan, and real plans have the last word.

use std::ops::RangeBounds;

use tenure_graph::Graph;
use tenure_plan::{CheckedPlan, OverTotalBudget, Reuse, TotalTradeoff, place_in_memories};
use tenure_tile::{Allowance, Front, Scheme, Schemes, prepare_for_streaming};

use crate::fit::{FINALISTS, Fit};
use crate::{Error, Tiling};

/// How often a scheme may turn out larger than its estimate, before the smallest plan is taken.
const MAX_TRIALS: usize = 12;

/// A plan, with its estimated time over that with whole tensors and resident weights.
struct Timed {
    plan: CheckedPlan,
    time: f64,
    /// `None` for a plan that was made without a total budget.
    scheme: Option<Scheme>,
}

impl Fit<'_> {
    /// The plan for options that limit the total, or ask for the least.
    pub(crate) fn plan_total(&self) -> Result<CheckedPlan, Error> {
        let budget = self.options.plan.total_budget;
        let is_least = self.options.least_total;
        let prepared = prepare_for_streaming(&self.graph, self.target)?;
        let graph = prepared.as_ref().unwrap_or(&self.graph);
        let schemes = Schemes::new(graph, self.target)?;
        if !is_least && budget >= Some(schemes.streamable_bytes() / 2) {
            match self.plan_resident() {
                Ok(plan) if Some(plan.total_bytes()) <= budget => return self.adopt(plan),
                Err(error) if !error.is_want_of_memory() => return Err(error),
                _ => {}
            }
        }
        let front = self.total_front(graph)?;
        let mut search = Search::new(self, schemes)?;
        let Some(budget) = budget.filter(|_| !is_least) else {
            search.add_front(front.as_ref(), ..)?;
            return self.adopt(search.floor()?.plan);
        };

        // The slowest tilings and the floor have the most commands, and so take most to plan. Well above the floor,
        // they are seldom needed.
        let most_time = search.most_tiling_time(budget);
        search.add_front(front.as_ref(), ..most_time)?;
        if search.is_ample(budget)
            && let Some(timed) = search.fastest_within(budget)?
        {
            return self.adopt(timed.plan);
        }
        search.add_front(front.as_ref(), most_time..)?;

        let floor = search.floor()?;
        if floor.plan.total_bytes() > budget {
            return self.adopt(floor.plan);
        }
        let faster = search.faster_than(&floor, budget)?;
        self.adopt(faster.unwrap_or(floor).plan)
    }

    /// `None` if the options allow no tiling.
    fn total_front(&self, graph: &Graph) -> Result<Option<Front>, Error> {
        if !self.may_tile() {
            return Ok(None);
        }
        let allowance = Allowance::most(self.target);
        Ok(Some(Front::for_streaming(graph, self.target, allowance)?))
    }

    /// About `count` plans, from all weights resident down to the smallest total. There are none if no weight can
    /// be streamed.
    pub(crate) fn total_tradeoffs(&self, count: usize) -> Result<Vec<TotalTradeoff>, Error> {
        let prepared = prepare_for_streaming(&self.graph, self.target)?;
        let graph = prepared.as_ref().unwrap_or(&self.graph);
        let schemes = Schemes::new(graph, self.target)?;
        if schemes.streamable_bytes() == 0 {
            return Ok(Vec::new());
        }
        let front = self.total_front(graph)?;
        let mut search = Search::new(self, schemes)?;
        search.add_front(front.as_ref(), ..)?;
        let floor = search.floor()?;
        let least = floor.plan.total_bytes();
        let resident = self.plan_resident()?;
        let most = resident.total_bytes();

        let mut rows = vec![row(most, &resident, 1.0)];
        // What lies above the state falls by the same factor from row to row.
        let state = resident.state_bytes().min(least);
        let ratio = (least - state).max(1) as f64 / most.saturating_sub(state).max(1) as f64;
        for step in 1..count {
            let share = ratio.powf(step as f64 / count as f64);
            let budget = state + (most.saturating_sub(state) as f64 * share) as u64;
            if budget <= least || budget >= most {
                continue;
            }
            let Some(Timed { plan, time, .. }) = search.faster_than(&floor, budget)? else {
                continue;
            };
            // Of the budgets that give one plan, only the smallest is worth a row.
            if rows.len() > 1 {
                rows.pop_if(|last| last.time == time);
            }
            rows.push(row(budget, &plan, time));
        }
        if least < most {
            rows.push(row(least, &floor.plan, floor.time));
        }
        Ok(rows)
    }

    /// `plan` with the total budget among its options, so that the checker confirms it.
    fn adopt(&self, plan: CheckedPlan) -> Result<CheckedPlan, Error> {
        let Some(budget) = self.options.plan.total_budget else {
            return Ok(plan);
        };
        if plan.total_bytes() > budget {
            return Err(Error::Plan(OverTotalBudget::new(&plan, budget).into()));
        }
        let mut plan = plan.into_inner();
        plan.options.total_budget = Some(budget);
        Ok(tenure_plan::check(plan, self.target).map_err(tenure_plan::Error::from)?)
    }
}

struct Search<'a> {
    fit: &'a Fit<'a>,
    schemes: Schemes<'a>,
    state_bytes: u64,
}

impl<'a> Search<'a> {
    fn new(fit: &'a Fit<'a>, schemes: Schemes<'a>) -> Result<Self, Error> {
        let state_bytes = match fit.plan_whole(&fit.tightest(None)) {
            Ok(whole) => whole.state_bytes(),
            // The first trial then shows what the state takes.
            Err(error) if error.is_want_of_memory() => 0,
            Err(error) => return Err(error),
        };
        Ok(Self {
            fit,
            schemes,
            state_bytes,
        })
    }

    fn add_front(
        &mut self,
        front: Option<&'a Front>,
        times: impl RangeBounds<f64>,
    ) -> Result<(), Error> {
        if let Some(front) = front {
            self.schemes.add_front(front, times)?;
        }
        Ok(())
    }

    /// The time past which a tiling is of no use within `budget`, judged by the schemes so far.
    fn most_tiling_time(&self, budget: u64) -> f64 {
        let bytes = self.room_in(budget);
        match self.schemes.fastest(bytes, u64::MAX) {
            Some(rival) if self.arena_limit() == u64::MAX => {
                self.schemes.most_tiling_time(bytes, &rival)
            }
            _ => f64::INFINITY,
        }
    }

    /// What `budget` leaves for a scheme.
    fn room_in(&self, budget: u64) -> u64 {
        budget.saturating_sub(self.state_bytes.saturating_add(self.schemes.fixed_bytes()))
    }

    /// What the other options allow a scheme's arena. The smallest is always tried, since its estimate may be too high.
    fn arena_limit(&self) -> u64 {
        let options = self.fit.options;
        let mut limit = u64::MAX;
        if let Some(budget) = options.plan.budget {
            limit = budget.saturating_sub(self.state_bytes);
        }
        if !options.memories.is_empty() {
            let capacities = options.memories.iter().copied();
            limit = limit.min(capacities.fold(0, u64::saturating_add));
        }
        if options.tiling == Tiling::Smallest {
            let smallest = self.schemes.smallest(1, limit);
            limit = smallest.first().map_or(limit, |scheme| scheme.arena_bytes);
        }
        limit.max(self.schemes.least_arena_bytes())
    }

    /// Whether `budget` is above the floor by more than an estimate is ever off.
    fn is_ample(&self, budget: u64) -> bool {
        let smallest = self.schemes.smallest(1, self.arena_limit());
        smallest
            .first()
            .is_some_and(|scheme| self.room_in(budget) / 3 * 2 > scheme.bytes)
    }

    /// The plan with the smallest total.
    fn floor(&self) -> Result<Timed, Error> {
        let mut floor: Option<Timed> = None;
        let mut failure = None;
        let limit = self.arena_limit();
        // The smallest of all come first, since they may keep to the limit even where their estimates do not.
        let mut arena_bytes = u64::MAX;
        for _ in 0..MAX_TRIALS {
            let finalists = self.schemes.smallest(FINALISTS, arena_bytes);
            arena_bytes = arena_bytes.min(limit);
            for scheme in &finalists {
                match self.plan(scheme) {
                    Ok(timed) => floor = Some(smaller(floor, timed)),
                    Err(error) if error.is_want_of_memory() => {
                        if scheme.arena_bytes <= limit {
                            arena_bytes = arena_bytes.min(below(scheme));
                        }
                        failure = Some(error);
                    }
                    Err(error) => return Err(error),
                }
            }
            if floor.is_some() || finalists.is_empty() {
                break;
            }
        }

        // Where the weights are few, their blocks and scratch may take more than they do.
        let streamable = self.schemes.streamable_bytes();
        if floor
            .as_ref()
            .is_none_or(|it| streamable <= it.plan.total_bytes())
        {
            for tiling in [self.fit.options.tiling, Tiling::Smallest] {
                match self.fit.plan_resident_with(tiling) {
                    Ok(plan) => {
                        let timed = Timed {
                            plan,
                            time: 1.0,
                            scheme: None,
                        };
                        floor = Some(smaller(floor, timed));
                    }
                    Err(error) => failure = Some(error),
                }
            }
        }
        floor.ok_or_else(|| failure.expect("each trial gave a plan or an error"))
    }

    /// The fastest plan within `budget`, if any is found.
    fn fastest_within(&self, budget: u64) -> Result<Option<Timed>, Error> {
        self.first_to_fit(budget, |bytes, arena_bytes| {
            self.schemes.fastest(bytes, arena_bytes)
        })
    }

    /// A plan within `budget` that is faster than `floor`, which fits it.
    fn faster_than(&self, floor: &Timed, budget: u64) -> Result<Option<Timed>, Error> {
        let is_faster = |timed: &Timed| timed.time < floor.time;
        let mut found = self.fastest_within(budget)?.filter(is_faster);
        // The floor's own arena is known to fit, so at the least its spare bytes can hold weights.
        if found.is_none()
            && let Some(scheme) = &floor.scheme
        {
            found = self.first_to_fit(budget, |bytes, arena_bytes| {
                let filled = self.schemes.filled(scheme, bytes);
                filled.filter(|filled| filled.arena_bytes <= arena_bytes)
            })?;
        }
        Ok(found.filter(is_faster))
    }

    /// Plans what `choose` gives for some bytes in all and in the arena, with ever fewer until a plan fits.
    fn first_to_fit(
        &self,
        budget: u64,
        choose: impl Fn(u64, u64) -> Option<Scheme>,
    ) -> Result<Option<Timed>, Error> {
        let mut bytes = self.room_in(budget);
        let mut arena_bytes = self.arena_limit();
        for trial in 0..MAX_TRIALS {
            let Some(scheme) = choose(bytes, arena_bytes) else {
                break;
            };
            match self.plan(&scheme) {
                Ok(timed) if timed.plan.total_bytes() <= budget => return Ok(Some(timed)),
                Ok(timed) => {
                    // An estimate that keeps falling short is corrected ever more boldly.
                    let excess = timed.plan.total_bytes() - budget;
                    let correction = excess.saturating_mul(1 << (trial / 3));
                    bytes = scheme.bytes.saturating_sub(correction);
                }
                Err(error) if error.is_want_of_memory() => arena_bytes = below(&scheme),
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Plans `scheme` under all the options but the total budget.
    fn plan(&self, scheme: &Scheme) -> Result<Timed, Error> {
        let Fit {
            target,
            options: asked,
            ..
        } = *self.fit;
        let mut options = self.fit.tightest(asked.plan.budget);
        // A load depends on nothing, so it joins the wave before it if it need not wait for that wave's bytes.
        if scheme.reads_ahead() && asked.plan.reuse == Reuse::Auto {
            options.reuse = Reuse::Waves;
        }
        let mut plan = tenure_plan::plan(self.schemes.build(scheme)?, target, &options)?;
        if !asked.memories.is_empty() {
            plan = place_in_memories(&plan, target, &asked.memories)?;
        }
        Ok(Timed {
            plan,
            time: scheme.time,
            scheme: Some(*scheme),
        })
    }
}

/// The limit to try next, once the arena of `scheme` has turned out not to fit.
fn below(scheme: &Scheme) -> u64 {
    scheme.arena_bytes - scheme.arena_bytes.div_ceil(16)
}

fn smaller(best: Option<Timed>, other: Timed) -> Timed {
    match best {
        Some(best) if best.plan.total_bytes() <= other.plan.total_bytes() => best,
        _ => other,
    }
}

fn row(total_budget: u64, plan: &CheckedPlan, time: f64) -> TotalTradeoff {
    TotalTradeoff {
        total_budget,
        weight_bytes: plan.weight_bytes(),
        streamed_bytes: plan.streamed_bytes(),
        time,
    }
}
