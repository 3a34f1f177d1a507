//! Fits weights, state and arena into one budget, by planning the tiler's schemes.
//!
//! As in [`Fit`], estimates only choose what to plan, and real plans have the last word.

use tenure_plan::{CheckedPlan, OverTotalBudget, Reuse, TotalTradeoff};
use tenure_tile::{Allowance, Scheme, Schemes};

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
        let front;
        let mut schemes = Schemes::new(&self.graph, self.target)?;
        if !self.options.least_total && budget >= Some(schemes.streamable_bytes() / 2) {
            match self.plan_resident() {
                Ok(plan) if Some(plan.total_bytes()) <= budget => return self.adopt(plan),
                Err(error) if !error.is_want_of_memory() => return Err(error),
                _ => {}
            }
        }
        if self.may_tile() {
            front = self.front(Allowance::most(self.target))?;
            schemes.add_front(&front)?;
        }

        let floor = self.floor(&schemes)?;
        let Some(budget) = budget else {
            return Ok(floor.plan);
        };
        if floor.plan.total_bytes() > budget {
            return Err(tenure_plan::Error::from(OverTotalBudget::new(&floor.plan, budget)).into());
        }
        if self.options.least_total {
            return self.adopt(floor.plan);
        }
        let floor = Floor::of(floor, &schemes);
        self.adopt(self.fastest_within_total(&schemes, &floor, budget)?.plan)
    }

    /// About `count` plans, from all weights resident down to the smallest total. There are none if no weight can
    /// be streamed.
    pub(crate) fn total_tradeoffs(&self, count: usize) -> Result<Vec<TotalTradeoff>, Error> {
        let front;
        let mut schemes = Schemes::new(&self.graph, self.target)?;
        if schemes.streamable_bytes() == 0 {
            return Ok(Vec::new());
        }
        if self.may_tile() {
            front = self.front(Allowance::most(self.target))?;
            schemes.add_front(&front)?;
        }
        let floor = Floor::of(self.floor(&schemes)?, &schemes);
        let least = floor.timed.plan.total_bytes();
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
            let Timed { plan, time } = self.fastest_within_total(&schemes, &floor, budget)?;
            if plan.total_bytes() > least {
                rows.push(row(budget, &plan, time));
            }
        }
        if least < most {
            rows.push(row(least, &floor.timed.plan, floor.timed.time));
        }
        Ok(rows)
    }

    /// The plan with the smallest total.
    fn floor(&self, schemes: &Schemes<'_>) -> Result<Timed, Error> {
        let mut floor: Option<Timed> = None;
        let mut failure = None;
        for scheme in schemes.smallest().iter().take(FINALISTS) {
            match self.plan_scheme(schemes, scheme) {
                Ok(timed) => floor = Some(smaller(floor, timed)),
                Err(error) if error.is_want_of_memory() => _ = failure.get_or_insert(error),
                Err(error) => return Err(error),
            }
        }

        // Where the weights are few, their blocks and scratch may take more than they do.
        let streamable = schemes.streamable_bytes();
        if floor
            .as_ref()
            .is_none_or(|it| streamable <= it.plan.total_bytes())
        {
            for tiling in [self.options.tiling, Tiling::Smallest] {
                match self.plan_resident_with(tiling) {
                    Ok(plan) => floor = Some(smaller(floor, Timed { plan, time: 1.0 })),
                    Err(error) => _ = failure.get_or_insert(error),
                }
            }
        }
        floor.ok_or_else(|| failure.expect("each trial gave a plan or an error"))
    }

    fn fastest_within_total(
        &self,
        schemes: &Schemes<'_>,
        floor: &Floor,
        budget: u64,
    ) -> Result<Timed, Error> {
        let state = floor.timed.plan.state_bytes();
        let mut bytes = budget.saturating_sub(state + floor.fixed_weights);
        let mut arena_bytes = match self.options.plan.budget {
            Some(budget) => budget.saturating_sub(state),
            None => u64::MAX,
        };
        if self.options.tiling == Tiling::Smallest {
            arena_bytes = arena_bytes.min(floor.timed.plan.arena_bytes());
        }

        for trial in 0..MAX_TRIALS {
            let scheme = schemes.fastest(bytes, arena_bytes);
            let Some(scheme) = scheme.filter(|scheme| scheme.time < floor.timed.time) else {
                break;
            };
            match self.plan_scheme(schemes, &scheme) {
                Ok(timed) if timed.plan.total_bytes() <= budget => return Ok(timed),
                Ok(timed) => {
                    // An estimate that keeps falling short is corrected ever more boldly.
                    let excess = timed.plan.total_bytes() - budget;
                    bytes = scheme
                        .bytes
                        .saturating_sub(excess.saturating_mul(1 << (trial / 3)));
                }
                Err(error) if error.is_want_of_memory() => {
                    arena_bytes = scheme.arena_bytes - scheme.arena_bytes.div_ceil(8);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Timed {
            plan: floor.timed.plan.clone(),
            time: floor.timed.time,
        })
    }

    /// Plans `scheme`, whatever its total.
    fn plan_scheme(&self, schemes: &Schemes<'_>, scheme: &Scheme) -> Result<Timed, Error> {
        let mut options = self.tightest(self.options.plan.budget);
        // A load depends on nothing, so it joins the wave before it if it need not wait for that wave's bytes.
        if scheme.reads_ahead() && self.options.plan.reuse == Reuse::Auto {
            options.reuse = Reuse::Waves;
        }
        let plan = tenure_plan::plan(schemes.build(scheme)?, self.target, &options)?;
        Ok(Timed {
            plan,
            time: scheme.time,
        })
    }

    /// `plan` with the total budget among its options, so that the checker confirms it.
    fn adopt(&self, plan: CheckedPlan) -> Result<CheckedPlan, Error> {
        let mut plan = plan.into_inner();
        plan.options.total_budget = self.options.plan.total_budget;
        Ok(tenure_plan::check(plan, self.target).map_err(tenure_plan::Error::from)?)
    }
}

struct Floor {
    timed: Timed,
    /// The weights that no scheme counts, since they cannot be streamed.
    fixed_weights: u64,
}

impl Floor {
    fn of(timed: Timed, schemes: &Schemes<'_>) -> Self {
        let mut fixed_weights = timed.plan.weight_bytes();
        if timed.plan.streamed_bytes() == 0 {
            fixed_weights = fixed_weights.saturating_sub(schemes.streamable_bytes());
        }
        Self {
            timed,
            fixed_weights,
        }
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
