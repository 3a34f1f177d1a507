//! Chooses an order and a reuse mode, and assembles the plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenure_graph::{Graph, Target, ValueId};
use tenure_liveness::{Lifetimes, Schedule, count_references};
use tenure_pack::{Effort, PackError, Problem, Solution};

use crate::limits::{self, bytes_of};
use crate::{
    Buffer, CheckedPlan, Command, Error, Options, Order, OverBudget, Plan, Reason, Reuse, StateSize,
};
use crate::{barriers, check, extension, layout, order, tasks};

const MAX_ALIGNMENT: u64 = 1 << 30;

/// Plans `graph` for `target`, and checks the plan.
///
/// A graph with regions or states must have been lowered. The result is the same on every run and machine.
pub fn plan(
    graph: impl Into<Arc<Graph>>,
    target: &dyn Target,
    options: &Options,
) -> Result<CheckedPlan, Error> {
    let _span = tracing::info_span!("plan").entered();
    let graph = graph.into();
    let (planner, source, separate) = Planner::new(&graph, target, options)?;
    let tasks = || tasks::tasks(&source, &separate, target, options);
    let order = match options.order {
        Order::Source => Vec::new(),
        Order::Memory => order::lowest_peak(&tasks()),
        Order::Barriers => order::fewest_waves(&tasks()),
        Order::Auto => order::balanced(&tasks()),
    };
    let mut candidates = Vec::new();
    if order.is_sorted() || options.order == Order::Auto {
        candidates.push(planner.choose_reuse(&source, Order::Source)?);
    }
    if !order.is_sorted() {
        candidates.push(planner.choose_reuse(&source.reordered(&order), options.order)?);
    }
    let proved = candidates.iter().all(|candidate| candidate.cannot_fit);
    let plans = candidates.into_iter().map(|candidate| candidate.plan);
    let plan = plans
        .min_by_key(|plan| (plan.arena_bytes(), plan.barriers()))
        .expect("one order is always tried");
    tracing::debug!(order = %plan.order, reuse = %plan.reuse, reason = %plan.reason, arena = plan.arena_bytes(), "chose");
    planner.finish(plan, proved)
}

pub(crate) struct Planner<'a> {
    /// All that does not depend on the order or the mode.
    blank: Plan,
    target: &'a dyn Target,
    options: &'a Options,
}

struct Candidate {
    plan: Plan,
    /// Whether it is proved that its problem has no layout within the budget.
    cannot_fit: bool,
}

impl<'a> Planner<'a> {
    /// A planner, the schedule in source order, and its lifetimes with nothing in place.
    pub fn new(
        graph: &'a Arc<Graph>,
        target: &'a dyn Target,
        options: &'a Options,
    ) -> Result<(Self, Schedule<'a>, Lifetimes), Error> {
        let alignment = target.alignment();
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
            return Err(Error::Alignment(alignment));
        }
        limits::require_bounds(graph)?;
        let source = Schedule::in_source_order(graph)?;
        let separate = Lifetimes::new(&source, target, options.ownership, |_, _| false)?;
        let blank = blank_plan(graph, &source, target, options)?;
        limits::require_within(&blank, &separate, target)?;
        Ok((
            Self {
                blank,
                target,
                options,
            },
            source,
            separate,
        ))
    }

    /// Checks a plan against the budget and the graph.
    pub fn finish(&self, plan: Plan, cannot_fit: bool) -> Result<CheckedPlan, Error> {
        match self.options.budget {
            Some(budget) if !self.fits(&plan) => Err(over_budget(&plan, budget, cannot_fit).into()),
            _ => Ok(check(plan, self.target)?),
        }
    }

    fn choose_reuse(&self, schedule: &Schedule<'_>, order: Order) -> Result<Candidate, Error> {
        let attempt = |reuse| self.attempt(schedule, order, reuse);
        let because = |candidate: Candidate, reason| {
            Ok(Candidate {
                plan: Plan {
                    reason,
                    ..candidate.plan
                },
                ..candidate
            })
        };
        if self.options.reuse != Reuse::Auto {
            return attempt(self.options.reuse);
        }
        if self.options.budget.is_some() {
            for reuse in [Reuse::Guarded, Reuse::Waves] {
                let candidate = attempt(reuse)?;
                if self.fits(&candidate.plan) {
                    return because(candidate, Reason::FitsBudget);
                }
            }
            return because(attempt(Reuse::Tight)?, Reason::FitsBudget);
        }
        let (auto, smallest) = (self.options.auto, attempt(Reuse::Tight)?);
        let tight = smallest.plan.arena_bytes();
        let guarded = match (tight <= auto.max_tight_bytes)
            .then(|| attempt(Reuse::Guarded))
            .transpose()?
        {
            Some(guarded)
                if guarded.plan.arena_bytes()
                    <= tight
                        .saturating_mul(auto.factor)
                        .saturating_add(auto.slack_bytes) =>
            {
                return because(guarded, Reason::GuardIsCheap { tight });
            }
            costly => costly.map(|guarded| guarded.plan.arena_bytes()),
        };
        let by_waves = attempt(Reuse::Waves)?;
        let waves = by_waves.plan.arena_bytes();
        let reason = guarded.map_or(Reason::ArenaIsLarge { tight, waves }, |guarded| {
            Reason::GuardIsCostly {
                guarded,
                tight,
                waves,
            }
        });
        because(if waves <= tight { by_waves } else { smallest }, reason)
    }

    fn attempt(
        &self,
        schedule: &Schedule<'_>,
        order: Order,
        reuse: Reuse,
    ) -> Result<Candidate, Error> {
        let _span = tracing::debug_span!("attempt", %order, %reuse).entered();
        let (lifetimes, problem) =
            layout::pose(schedule, self.target, self.options.ownership, reuse)?;
        let (solution, cannot_fit) = self.pack(&problem)?;
        tracing::debug!(
            arena = solution.total(),
            bound = solution.lower_bound,
            "packed"
        );
        Ok(Candidate {
            plan: Plan {
                order,
                ..self.assemble(schedule, reuse, lifetimes, &solution)
            },
            cannot_fit,
        })
    }

    pub fn assemble(
        &self,
        schedule: &Schedule<'_>,
        reuse: Reuse,
        lifetimes: Lifetimes,
        solution: &Solution,
    ) -> Plan {
        let Lifetimes {
            intervals,
            homes,
            scratch,
        } = lifetimes;
        let placed = |(interval, at): (_, &tenure_pack::Placement)| Buffer {
            interval,
            arena: at.arena,
            offset: at.offset,
        };
        let buffers: Vec<_> = intervals
            .into_iter()
            .zip(&solution.placements)
            .map(placed)
            .collect();
        let starts =
            barriers::wave_starts(schedule, &homes, &scratch, &buffers, self.target.hazards());
        let actions: Vec<_> = schedule.steps().iter().map(|step| step.action).collect();
        let commands = (count_references(schedule.graph(), &actions)
            .into_iter()
            .enumerate())
        .map(|(at, counts)| Command {
            action: actions[at],
            source: schedule.steps()[at].source,
            starts_wave: starts[at],
            scratch: scratch[at],
            extends: extension::extends(schedule.graph(), actions[at], &counts, self.target),
            counts,
        });
        let kernel_waves: BTreeSet<u32> = actions
            .iter()
            .zip(schedule.waves())
            .filter(|(action, _)| !action.is_fence())
            .map(|(_, wave)| wave)
            .collect();
        Plan {
            reuse,
            commands: commands.collect(),
            buffers,
            arenas: solution
                .arenas
                .iter()
                .map(|size| {
                    size.checked_next_multiple_of(self.blank.alignment)
                        .unwrap_or(u64::MAX)
                })
                .collect(),
            homes,
            barrier_floor: kernel_waves.len().saturating_sub(1),
            optimal: solution.optimal,
            ..self.blank.clone()
        }
    }

    /// The smallest layout found, after a longer search if the first misses the budget.
    fn pack(&self, problem: &Problem) -> Result<(Solution, bool), Error> {
        let options = tenure_pack::Options {
            effort: self.options.effort,
            ..Default::default()
        };
        let solution = tenure_pack::pack(problem, &options)?;
        let Some(budget) = self.options.budget else {
            return Ok((solution, false));
        };
        let capacity = match budget.checked_sub(self.blank.state_bytes()) {
            Some(capacity) if solution.total() <= capacity => return Ok((solution, false)),
            Some(capacity) if !solution.optimal => Some(capacity),
            _ => return Ok((solution, true)),
        };
        match tenure_pack::pack(
            problem,
            &tenure_pack::Options {
                capacity,
                effort: options.effort.max(Effort::DEFAULT),
                ..options
            },
        ) {
            Ok(fitting) => Ok((fitting, false)),
            Err(PackError::NotFound { .. }) => Ok((solution, false)),
            Err(PackError::PeakOverCapacity { .. } | PackError::CannotFit { .. }) => {
                Ok((solution, true))
            }
            Err(other) => Err(other.into()),
        }
    }

    fn fits(&self, plan: &Plan) -> bool {
        self.options
            .budget
            .is_none_or(|budget| plan.arena_bytes().saturating_add(plan.state_bytes()) <= budget)
    }
}

fn blank_plan(
    graph: &Arc<Graph>,
    schedule: &Schedule<'_>,
    target: &dyn Target,
    options: &Options,
) -> Result<Plan, Error> {
    let read = schedule
        .steps()
        .iter()
        .flat_map(|step| step.reads.iter().copied());
    let weights: BTreeSet<ValueId> = read
        .filter(|&owner| graph.value(owner).is_constant())
        .collect();
    let state = |state: &tenure_graph::State| {
        let doubled = graph.value(state.after.value).root().id() != state.before;
        Ok(StateSize {
            bytes: bytes_of(graph.value(state.before), target)?,
            doubled,
        })
    };
    Ok(Plan {
        graph: graph.clone(),
        target: target.name().into(),
        alignment: target.alignment(),
        options: *options,
        reuse: Reuse::None,
        reason: Reason::Requested,
        order: Order::Source,
        commands: Vec::new(),
        buffers: Vec::new(),
        arenas: Vec::new(),
        homes: Vec::new(),
        weights: weights
            .into_iter()
            .map(|id| Ok((id, bytes_of(graph.value(id), target)?)))
            .collect::<Result<_, Error>>()?,
        states: graph
            .states()
            .iter()
            .map(state)
            .collect::<Result<_, Error>>()?,
        barrier_floor: 0,
        optimal: false,
    })
}

fn over_budget(plan: &Plan, budget: u64, proved: bool) -> OverBudget {
    let peak = plan.peak();
    OverBudget {
        budget,
        needed: plan.arena_bytes().saturating_add(plan.state_bytes()),
        state: plan.state_bytes(),
        proved,
        node: plan.command_name(peak.command).into(),
        alive: peak
            .alive
            .into_iter()
            .map(|alive| (alive.name, alive.size))
            .collect(),
    }
}
