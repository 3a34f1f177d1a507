//! Chooses an order and a reuse mode, and assembles the plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use tenure_graph::{Graph, Target};
use tenure_liveness::{Lifetimes, Schedule, count_references};
use tenure_pack::{Effort, PackError, Problem, Solution};

use crate::limits::{self, bytes_of};
use crate::order::Tasks;
use crate::plan::padded;
use crate::{
    Buffer, CheckedPlan, Command, Error, Options, Order, OverBudget, OverTotalBudget, Plan, Reason,
    Reuse, StateSize,
};
use crate::{barriers, check, extension, layout, order, tasks};

const MAX_ALIGNMENT: u64 = 1 << 30;

/// Plans `graph` for `target`, and checks the plan.
///
/// A graph with regions or states must have been lowered. The result is the same on every run and
/// machine.
pub fn plan(
    graph: impl Into<Arc<Graph>>,
    target: &dyn Target,
    options: &Options,
) -> Result<CheckedPlan, Error> {
    let _span = tracing::info_span!("plan").entered();
    let graph = graph.into();
    let planner = Planner::new(&graph, target, options)?;

    let order = match options.order {
        Order::Source => Vec::new(),
        Order::Memory => order::lowest_peak(&planner.tasks()),
        Order::Barriers => order::fewest_waves(&planner.tasks()),
        Order::Auto => order::balanced(&planner.tasks()),
    };

    // A lower peak may still pack into a larger arena, so `auto` tries the source order too.
    let mut candidates = Vec::new();
    if order.is_sorted() || options.order == Order::Auto {
        candidates.push(planner.choose_reuse(&planner.source, Order::Source)?);
    }
    if !order.is_sorted() {
        let schedule = planner.source.reordered(&order);
        candidates.push(planner.choose_reuse(&schedule, options.order)?);
    }

    let cannot_fit = candidates.iter().all(|candidate| candidate.cannot_fit);
    let plans = candidates.into_iter().map(|candidate| candidate.plan);
    let plan = plans
        .min_by_key(|plan| (plan.arena_bytes(), plan.barriers()))
        .expect("one order is always tried");
    tracing::debug!(order = %plan.order, reuse = %plan.reuse, reason = %plan.reason, arena = plan.arena_bytes(), "chose");
    planner.finish(Candidate { plan, cannot_fit })
}

pub(crate) struct Planner<'a> {
    /// The commands in source order.
    pub source: Schedule<'a>,
    /// The lifetimes in that order, with nothing in place.
    separate: Lifetimes,
    /// All of a plan that does not depend on the order or the mode.
    blank: Plan,
    target: &'a dyn Target,
    options: &'a Options,
}

/// A plan that is not yet checked, and may be over the budget.
pub(crate) struct Candidate {
    pub plan: Plan,
    /// Whether it is proved that its problem has no layout within the budget.
    pub cannot_fit: bool,
}

impl Candidate {
    fn because(mut self, reason: Reason) -> Self {
        self.plan.reason = reason;
        self
    }
}

impl<'a> Planner<'a> {
    /// Fails if no order or mode could plan `graph` for `target`.
    pub fn new(
        graph: &'a Arc<Graph>,
        target: &'a dyn Target,
        options: &'a Options,
    ) -> Result<Self, Error> {
        let alignment = target.alignment();
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
            return Err(Error::Alignment(alignment));
        }
        limits::require_bounds(graph)?;

        let source = Schedule::in_source_order(graph)?;
        let separate = Lifetimes::new(&source, target, options.ownership, |_, _| false)?;
        let blank = blank_plan(graph, &source, target, options)?;
        limits::require_within(&blank, &separate, target)?;
        Ok(Self {
            source,
            separate,
            blank,
            target,
            options,
        })
    }

    /// Checks a plan against the budget and the graph.
    pub fn finish(&self, candidate: Candidate) -> Result<CheckedPlan, Error> {
        if let Some(budget) = self.options.budget
            && budgeted_bytes(&candidate.plan) > budget
        {
            return Err(over_budget(&candidate, budget).into());
        }
        if let Some(budget) = self.options.total_budget
            && candidate.plan.total_bytes() > budget
        {
            return Err(OverTotalBudget::new(&candidate.plan, budget).into());
        }
        Ok(check(candidate.plan, self.target)?)
    }

    fn tasks(&self) -> Tasks {
        tasks::tasks(
            &self.source,
            &self.separate,
            self.target,
            self.options.reuse,
        )
    }

    fn choose_reuse(&self, schedule: &Schedule<'_>, order: Order) -> Result<Candidate, Error> {
        match (self.options.reuse, self.options.budget) {
            (Reuse::Auto, Some(budget)) => self.safest_within(schedule, order, budget),
            (Reuse::Auto, None) => self.safest_if_cheap(schedule, order),
            (reuse, _) => self.attempt(schedule, order, reuse),
        }
    }

    /// The mode with the strongest promise that fits `budget`, or else `tight`.
    fn safest_within(
        &self,
        schedule: &Schedule<'_>,
        order: Order,
        budget: u64,
    ) -> Result<Candidate, Error> {
        for reuse in [Reuse::Guarded, Reuse::Waves] {
            let candidate = self.attempt(schedule, order, reuse)?;
            if budgeted_bytes(&candidate.plan) <= budget {
                return Ok(candidate.because(Reason::FitsBudget));
            }
        }
        let smallest = self.attempt(schedule, order, Reuse::Tight)?;
        Ok(smallest.because(Reason::FitsBudget))
    }

    /// `guarded` if that is cheap, else `waves` if that is free, else `tight`.
    fn safest_if_cheap(&self, schedule: &Schedule<'_>, order: Order) -> Result<Candidate, Error> {
        let auto = self.options.auto;
        let smallest = self.attempt(schedule, order, Reuse::Tight)?;
        let tight = smallest.plan.arena_bytes();

        let mut costly_guard = None;
        if tight <= auto.max_tight_bytes {
            let guarded = self.attempt(schedule, order, Reuse::Guarded)?;
            let allowed = tight
                .saturating_mul(auto.factor)
                .saturating_add(auto.slack_bytes);
            if guarded.plan.arena_bytes() <= allowed {
                return Ok(guarded.because(Reason::GuardIsCheap { tight }));
            }
            costly_guard = Some(guarded.plan.arena_bytes());
        }

        let by_waves = self.attempt(schedule, order, Reuse::Waves)?;
        let waves = by_waves.plan.arena_bytes();
        let reason = match costly_guard {
            Some(guarded) => Reason::GuardIsCostly {
                guarded,
                tight,
                waves,
            },
            None => Reason::ArenaIsLarge { tight, waves },
        };
        let chosen = if waves <= tight { by_waves } else { smallest };
        Ok(chosen.because(reason))
    }

    /// The best plan that is found for one order and one mode.
    fn attempt(
        &self,
        schedule: &Schedule<'_>,
        order: Order,
        reuse: Reuse,
    ) -> Result<Candidate, Error> {
        let _span = tracing::debug_span!("attempt", %order, %reuse).entered();
        let lifetimes = layout::lifetimes(schedule, self.target, self.options.ownership, reuse)?;
        let problem = layout::packing_problem(schedule, &lifetimes, self.target, reuse);

        let (solution, cannot_fit) = self.pack(&problem)?;
        tracing::debug!(
            arena = solution.total(),
            bound = solution.lower_bound,
            "packed"
        );

        let mut plan = self.assemble(schedule, reuse, lifetimes, &solution);
        plan.order = order;
        Ok(Candidate { plan, cannot_fit })
    }

    /// The smallest layout found, after a longer search if the first misses the budget; and whether
    /// it is proved that none fits.
    fn pack(&self, problem: &Problem) -> Result<(Solution, bool), Error> {
        let mut options = tenure_pack::Options {
            effort: self.options.effort,
            ..Default::default()
        };
        let solution = tenure_pack::pack(problem, &options)?;

        let Some(budget) = self.options.budget else {
            return Ok((solution, false));
        };
        let Some(capacity) = budget.checked_sub(self.blank.state_bytes()) else {
            return Ok((solution, true));
        };
        if solution.total() <= capacity {
            return Ok((solution, false));
        }
        if solution.optimal {
            return Ok((solution, true));
        }

        options.capacity = Some(capacity);
        options.effort = options.effort.max(Effort::DEFAULT);
        match tenure_pack::pack(problem, &options) {
            Ok(fitting) => Ok((fitting, false)),
            Err(PackError::NotFound { .. }) => Ok((solution, false)),
            Err(PackError::PeakOverCapacity { .. } | PackError::CannotFit { .. }) => {
                Ok((solution, true))
            }
            Err(other) => Err(other.into()),
        }
    }

    /// The plan that follows from a layout: its buffers, barriers, retains and releases.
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
        let mut buffers = Vec::with_capacity(intervals.len());
        for (interval, placement) in intervals.into_iter().zip(&solution.placements) {
            buffers.push(Buffer {
                interval,
                arena: placement.arena,
                offset: placement.offset,
            });
        }

        let graph = schedule.graph();
        let starts =
            barriers::wave_starts(schedule, &homes, &scratch, &buffers, self.target.hazards());
        let actions: Vec<_> = schedule.commands().iter().map(|it| it.action).collect();
        let mut commands = Vec::with_capacity(actions.len());
        for (at, counts) in count_references(graph, &actions).into_iter().enumerate() {
            commands.push(Command {
                action: actions[at],
                source: schedule.commands()[at].source,
                starts_wave: starts[at],
                scratch: scratch[at],
                extends: extension::extends(graph, actions[at], &counts, self.target),
                counts,
            });
        }

        let alignment = self.blank.alignment;
        let arenas = solution.arenas.iter().map(|&size| padded(size, alignment));
        Plan {
            reuse,
            commands,
            buffers,
            arenas: arenas.collect(),
            homes,
            barrier_floor: barriers::floor(schedule),
            optimal: solution.optimal,
            ..self.blank.clone()
        }
    }
}

fn blank_plan(
    graph: &Arc<Graph>,
    schedule: &Schedule<'_>,
    target: &dyn Target,
    options: &Options,
) -> Result<Plan, Error> {
    // Only the constants that commands read are weights. The rest served to fold those.
    let mut constants = BTreeSet::new();
    for command in schedule.commands() {
        for &owner in &command.reads {
            if graph.value(owner).is_constant() {
                constants.insert(owner);
            }
        }
    }
    let mut weights = Vec::with_capacity(constants.len());
    for id in constants {
        weights.push((id, bytes_of(graph.value(id), target)?));
    }

    let mut states = Vec::new();
    for state in graph.states() {
        states.push(StateSize {
            bytes: bytes_of(graph.value(state.before), target)?,
            doubled: graph.value(state.after.value).root().id() != state.before,
        });
    }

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
        weights,
        states,
        barrier_floor: 0,
        optimal: false,
    })
}

/// What counts against the budget before a run.
fn budgeted_bytes(plan: &Plan) -> u64 {
    plan.arena_bytes().saturating_add(plan.state_bytes())
}

fn over_budget(candidate: &Candidate, budget: u64) -> OverBudget {
    let plan = &candidate.plan;
    let peak = plan.peak();
    let alive = peak.alive.into_iter().map(|alive| (alive.name, alive.size));
    OverBudget {
        budget,
        needed: budgeted_bytes(plan),
        state: plan.state_bytes(),
        reuse: plan.reuse,
        proved: candidate.cannot_fit,
        node: plan.command_name(peak.command).into(),
        alive: alive.collect(),
    }
}
