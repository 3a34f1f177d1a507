//! Chooses among the ways to tile a graph, by planning them.
//!
//! The tiler only estimates bytes. So each choice here rests on real plans, of a few points of its front.

use std::sync::Arc;

use tenure_graph::{Graph, Target};
use tenure_plan::{CheckedPlan, Reuse, Tradeoff};
use tenure_tile::{Allowance, Front, Point};

use crate::{Error, Options, Tiling};

/// The estimates of the smallest points lie close together, so this many are planned to find the very smallest.
pub(crate) const FINALISTS: usize = 3;

/// A graph that is specialised and fused, with the target and the options to plan it for.
pub(crate) struct Fit<'a> {
    pub graph: Graph,
    pub target: &'a dyn Target,
    pub options: &'a Options,
}

impl<'a> Fit<'a> {
    pub fn new(graph: &Graph, target: &'a dyn Target, options: &'a Options) -> Result<Self, Error> {
        let mut graph = tenure_rewrite::specialise(graph, &options.rewrite)?;
        if options.rewrite.fuse {
            graph = tenure_rewrite::fuse(graph, target)?;
        }
        graph = tenure_rewrite::push_slices(graph, &options.rewrite)?;
        Ok(Self {
            graph,
            target,
            options,
        })
    }

    /// The graph of [`Fit::plan`]; or, if there is no plan, the one with whole tensors.
    pub fn lower(self) -> Result<Graph, Error> {
        if (self.may_tile() || self.limits_total())
            && let Ok(plan) = self.plan()
            && let Some(graph) = Arc::into_inner(plan.into_inner().graph)
        {
            return Ok(graph);
        }
        Ok(tenure_rewrite::lower(self.graph, self.target)?)
    }

    fn limits_total(&self) -> bool {
        self.options.least_total || self.options.plan.total_budget.is_some()
    }

    pub fn may_tile(&self) -> bool {
        self.options.tiling != Tiling::Off && self.options.rewrite.fuse
    }

    /// The plan that the options ask for.
    pub fn plan(&self) -> Result<CheckedPlan, Error> {
        if self.limits_total() {
            return self.plan_total();
        }
        self.plan_resident()
    }

    /// The plan with all weights resident, whatever its total.
    pub fn plan_resident(&self) -> Result<CheckedPlan, Error> {
        self.plan_resident_with(self.options.tiling)
    }

    /// The same with another `tiling`, unless the options allow none.
    pub fn plan_resident_with(&self, tiling: Tiling) -> Result<CheckedPlan, Error> {
        let plan = self.plan_in_one_arena(tiling)?;
        if self.options.memories.is_empty() {
            return Ok(plan);
        }
        self.fit_memories(&plan)
    }

    fn plan_in_one_arena(&self, tiling: Tiling) -> Result<CheckedPlan, Error> {
        let options = self.plan_options();
        if !self.may_tile() {
            return self.plan_whole(&options);
        }
        match (tiling, options.budget) {
            (Tiling::Smallest, _) => {
                let front = self.front(Allowance::most(self.target))?;
                let smallest = self.smallest(&front)?;
                if options.budget.is_none() {
                    return Ok(smallest);
                }
                Ok(tenure_plan::plan(
                    smallest.graph.clone(),
                    self.target,
                    &self.tightest(options.budget),
                )?)
            }
            (_, Some(_)) => self.fastest_within_budget(),
            (_, None) => self.smallest_at_no_cost(&options),
        }
    }

    /// The plans that no other beats in both bytes and time, from the fastest to the smallest.
    pub fn tradeoffs(self, most: usize) -> Result<Vec<Tradeoff>, Error> {
        let tradeoff = |plan: &CheckedPlan, time: f64| Tradeoff {
            budget: plan.arena_bytes() + plan.state_bytes(),
            time,
            extra_work: plan.graph.extra_work(),
        };
        let options = self.tightest(None);
        let front = self.front(Allowance::most(self.target))?;
        let points = front.points();
        let spacing = points.len().div_ceil(most.max(1)).max(1);
        let mut tradeoffs = Vec::new();
        for (index, point) in points.iter().enumerate() {
            if index.is_multiple_of(spacing) || index + FINALISTS >= points.len() {
                tradeoffs.push(tradeoff(
                    &self.plan_point(&front, point, &options)?,
                    point.time,
                ));
            }
        }

        // Whole tensors head the list as what the others are measured against, even if they are beaten.
        let mut kept = vec![tradeoff(&self.plan_whole(&options)?, 1.0)];
        for tradeoff in tradeoffs {
            if kept.iter().all(|earlier| tradeoff.budget < earlier.budget) {
                kept.push(tradeoff);
            }
        }
        Ok(kept)
    }

    fn smallest_at_no_cost(&self, options: &tenure_plan::Options) -> Result<CheckedPlan, Error> {
        let whole = self.plan_whole(options);
        let front = self.front(Allowance::FREE)?;
        let Some(point) = front
            .points()
            .last()
            .filter(|point| front.changes(point, self.target))
        else {
            return whole;
        };
        // A tensor may be past the target's limit when it is whole, and not in parts.
        // Tiles are for memory, so here the guard must cost none.
        let mut thrifty = *options;
        thrifty.auto.factor = 1;
        thrifty.auto.slack_bytes = 0;
        match (whole, self.plan_point(&front, point, &thrifty)) {
            (Ok(whole), Ok(tiled)) if tiled.arena_bytes() < whole.arena_bytes() => Ok(tiled),
            (Err(_), Ok(tiled)) => Ok(tiled),
            (whole, _) => whole,
        }
    }

    fn fastest_within_budget(&self) -> Result<CheckedPlan, Error> {
        let options = &self.plan_options();
        let front = self.front(Allowance::most(self.target))?;
        let points = front.points();

        // Bisects for the first point that fits. The fastest goes first, since most budgets hold it.
        let mut untried = 0..points.len();
        let mut best = None;
        while !untried.is_empty() {
            let index = if untried.start == 0 {
                0
            } else {
                untried.start.midpoint(untried.end - 1)
            };
            match self.plan_point(&front, &points[index], options) {
                Ok(plan) => {
                    best = Some((plan, points[index].time));
                    untried.end = index;
                }
                Err(error) if error.is_want_of_memory() => untried.start = index + 1,
                Err(error) => return Err(error),
            }
        }

        match best {
            Some((plan, time)) if time <= 1.0 => Ok(plan),
            Some((plan, _)) => Ok(self.plan_whole(options).unwrap_or(plan)),
            // Either it fits after all, or the error tells what the least is.
            None => Ok(tenure_plan::plan(
                self.smallest(&front)?.graph.clone(),
                self.target,
                options,
            )?),
        }
    }

    /// The plan with the smallest arena, whatever the budget.
    fn smallest(&self, front: &Front) -> Result<CheckedPlan, Error> {
        let options = self.tightest(None);
        // A search with more time to spend takes other turns, and may miss the default plan.
        let mut smallest = self.smallest_at_no_cost(&options);
        let points = front.points();
        for point in &points[points.len().saturating_sub(FINALISTS)..] {
            match (&smallest, self.plan_point(front, point, &options)) {
                (Ok(best), Ok(plan)) if plan.arena_bytes() >= best.arena_bytes() => {}
                (_, Ok(plan)) => smallest = Ok(plan),
                (_, Err(error)) if error.is_want_of_memory() => {}
                (_, Err(error)) => return Err(error),
            }
        }
        smallest
    }

    /// The options with this budget, and with the reuse mode that needs least unless they name one.
    pub fn tightest(&self, budget: Option<u64>) -> tenure_plan::Options {
        let mut options = self.plan_options();
        options.budget = budget;
        if options.reuse == Reuse::Auto {
            options.reuse = Reuse::Tight;
        }
        options
    }

    /// Those for any one plan. Only the choice among plans looks at their totals.
    fn plan_options(&self) -> tenure_plan::Options {
        tenure_plan::Options {
            total_budget: None,
            ..self.options.plan
        }
    }

    pub fn front(&self, allowance: Allowance) -> Result<Front, Error> {
        Ok(Front::new(&self.graph, self.target, allowance)?)
    }

    pub fn plan_whole(&self, options: &tenure_plan::Options) -> Result<CheckedPlan, Error> {
        let copy = tenure_rewrite::splice(&self.graph, Vec::new())?;
        let lowered = tenure_rewrite::lower(copy, self.target)?;
        Ok(tenure_plan::plan(lowered, self.target, options)?)
    }

    pub fn plan_point(
        &self,
        front: &Front,
        point: &Point,
        options: &tenure_plan::Options,
    ) -> Result<CheckedPlan, Error> {
        let graph = Arc::new(front.build(point, self.target)?);
        Ok(tenure_plan::plan(graph, self.target, options)?)
    }
}
