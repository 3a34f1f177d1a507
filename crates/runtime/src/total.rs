//! Fits weights, state and arena into one budget, by planning the tiler's schemes.
//!
//! As in [`Fit`], estimates only choose what to plan, and real plans have the last word.

use std::ops::RangeBounds;

use tenure_plan::{CheckedPlan, OverTotalBudget, Reuse, TotalTradeoff};
use tenure_tile::{Allowance, Front, Scheme, Schemes};

use crate::fit::{FINALISTS, Fit};
use crate::{Error, Tiling};

/// How often a scheme may turn out larger than its estimate, before the smallest plan is taken.
const MAX_TRIALS: usize = 12;

/// A plan, with its estimated time over that with whole tensors and resident weights.
struct Timed {
    plan: CheckedPlan,
    time: f64,
}

impl Fit<'_> {
    /// The plan for options that limit the total, or ask for the least.
    pub(crate) fn plan_total(&self) -> Result<CheckedPlan, Error> {
        let budget = self.options.plan.total_budget;
        let is_least = self.options.least_total;
        let schemes = Schemes::new(&self.graph, self.target)?;
        if !is_least && budget >= Some(schemes.streamable_bytes() / 2) {
            match self.plan_resident() {
                Ok(plan) if Some(plan.total_bytes()) <= budget => return self.adopt(plan),
                Err(error) if !error.is_want_of_memory() => return Err(error),
                _ => {}
            }
        }
        let front = self.total_front()?;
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
            && let Some(timed) = search.fastest_within(budget, None)?
        {
            return self.adopt(timed.plan);
        }
        search.add_front(front.as_ref(), most_time..)?;

        let floor = search.floor()?;
        if floor.plan.total_bytes() > budget {
            return self.adopt(floor.plan);
        }
        let faster = search.fastest_within(budget, Some(&floor))?;
        self.adopt(faster.unwrap_or(floor).plan)
    }

    /// `None` if the options allow no tiling.
    fn total_front(&self) -> Result<Option<Front>, Error> {
        if !self.may_tile() {
            return Ok(None);
        }
        let allowance = Allowance::most(self.target);
        Ok(Some(Front::for_streaming(
            &self.graph,
            self.target,
            allowance,
        )?))
    }

    /// About `count` plans, from all weights resident down to the smallest total. There are none if no weight can
    /// be streamed.
    pub(crate) fn total_tradeoffs(&self, count: usize) -> Result<Vec<TotalTradeoff>, Error> {
        let schemes = Schemes::new(&self.graph, self.target)?;
        if schemes.streamable_bytes() == 0 {
            return Ok(Vec::new());
        }
        let front = self.total_front()?;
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
            if let Some(Timed { plan, time }) = search.fastest_within(budget, Some(&floor))? {
                rows.push(row(budget, &plan, time));
            }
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
    /// The schemes whose estimates are smallest.
    finalists: Vec<Scheme>,
    state_bytes: u64,
    /// The weights that no scheme counts, since they cannot be streamed.
    fixed_bytes: u64,
}

impl<'a> Search<'a> {
    fn new(fit: &'a Fit<'a>, schemes: Schemes<'a>) -> Result<Self, Error> {
        let mut search = Self {
            fit,
            finalists: schemes.smallest(FINALISTS),
            schemes,
            state_bytes: 0,
            fixed_bytes: 0,
        };
        match fit.plan_whole(&fit.tightest(None)) {
            Ok(whole) => {
                search.state_bytes = whole.state_bytes();
                search.fixed_bytes = whole
                    .weight_bytes()
                    .saturating_sub(search.schemes.streamable_bytes());
            }
            // The first trials then show what these take.
            Err(error) if error.is_want_of_memory() => {}
            Err(error) => return Err(error),
        }
        Ok(search)
    }

    fn add_front(
        &mut self,
        front: Option<&'a Front>,
        times: impl RangeBounds<f64>,
    ) -> Result<(), Error> {
        if let Some(front) = front {
            self.schemes.add_front(front, times)?;
            self.finalists = self.schemes.smallest(FINALISTS);
        }
        Ok(())
    }

    /// The time past which a tiling is of no use within `budget`, judged by the schemes so far.
    fn most_tiling_time(&self, budget: u64) -> f64 {
        let options = self.fit.options;
        let limits_arena = options.plan.budget.is_some() || options.tiling == Tiling::Smallest;
        let bytes = self.room_in(budget);
        match self.schemes.fastest(bytes, u64::MAX) {
            Some(rival) if !limits_arena => self.schemes.most_tiling_time(bytes, &rival),
            _ => f64::INFINITY,
        }
    }

    /// What `budget` leaves for a scheme.
    fn room_in(&self, budget: u64) -> u64 {
        budget.saturating_sub(self.state_bytes.saturating_add(self.fixed_bytes))
    }

    /// Whether `budget` is above the floor by more than an estimate is ever off.
    fn is_ample(&self, budget: u64) -> bool {
        let smallest = self.finalists.first();
        smallest.is_some_and(|scheme| self.room_in(budget) / 3 * 2 > scheme.bytes)
    }

    /// The plan with the smallest total.
    fn floor(&self) -> Result<Timed, Error> {
        let mut floor: Option<Timed> = None;
        let mut failure = None;
        for scheme in &self.finalists {
            match self.plan(scheme) {
                Ok(timed) => floor = Some(smaller(floor, timed)),
                Err(error) if error.is_want_of_memory() => _ = failure.get_or_insert(error),
                Err(error) => return Err(error),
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
                    Ok(plan) => floor = Some(smaller(floor, Timed { plan, time: 1.0 })),
                    Err(error) => _ = failure.get_or_insert(error),
                }
            }
        }
        floor.ok_or_else(|| failure.expect("each trial gave a plan or an error"))
    }

    /// The fastest plan within `budget`, unless none is found or it is no faster than `rival`.
    fn fastest_within(&self, budget: u64, rival: Option<&Timed>) -> Result<Option<Timed>, Error> {
        let options = self.fit.options;
        let mut bytes = self.room_in(budget);
        let mut arena_bytes = match options.plan.budget {
            Some(budget) => budget.saturating_sub(self.state_bytes),
            None => u64::MAX,
        };
        if options.tiling == Tiling::Smallest
            && let Some(smallest) = self.finalists.first()
        {
            arena_bytes = arena_bytes.min(smallest.arena_bytes);
        }

        for trial in 0..MAX_TRIALS {
            let Some(scheme) = self.schemes.fastest(bytes, arena_bytes) else {
                break;
            };
            if rival.is_some_and(|rival| rival.time <= scheme.time) {
                break;
            }
            match self.plan(&scheme) {
                Ok(timed) if timed.plan.total_bytes() <= budget => return Ok(Some(timed)),
                Ok(timed) => {
                    // An estimate that keeps falling short is corrected ever more boldly.
                    let excess = timed.plan.total_bytes() - budget;
                    let correction = excess.saturating_mul(1 << (trial / 3));
                    bytes = scheme.bytes.saturating_sub(correction);
                }
                Err(error) if error.is_want_of_memory() => {
                    arena_bytes = scheme.arena_bytes - scheme.arena_bytes.div_ceil(8);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Plans `scheme`, whatever its total.
    fn plan(&self, scheme: &Scheme) -> Result<Timed, Error> {
        let asked = self.fit.options.plan;
        let mut options = self.fit.tightest(asked.budget);
        // A load depends on nothing, so it joins the wave before it if it need not wait for that wave's bytes.
        if scheme.reads_ahead() && asked.reuse == Reuse::Auto {
            options.reuse = Reuse::Waves;
        }
        Ok(Timed {
            plan: tenure_plan::plan(self.schemes.build(scheme)?, self.fit.target, &options)?,
            time: scheme.time,
        })
    }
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
