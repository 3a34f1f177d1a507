//! The entry point, which reduces every problem to packing single arenas.

use std::cmp::Reverse;
use std::time::Instant;

use crate::arenas::{self, Spread};
use crate::context::Context;
use crate::guard::{Guarded, Slots};
use crate::instance::{Instance, Layout};
use crate::lists::Lists;
use crate::minimize::minimize;
use crate::{Effort, Options, PackError, Placement, Problem, Solution, greedy, validate};

/// The most effort for each of several arenas.
const MAX_EFFORT_PER_ARENA: u64 = 10 * Effort::DEFAULT.0;

/// Places every buffer of `problem`.
///
/// Without a time limit or cancellation, the result is the same on every run and thread count.
///
/// # Errors
///
/// If the problem is malformed, or no layout was found within [`Options::capacity`].
pub fn pack(problem: &Problem, options: &Options) -> Result<Solution, PackError> {
    let started = Instant::now();
    let _span = tracing::debug_span!("pack", buffers = problem.buffers.len()).entered();
    validate::validate(problem)?;
    let guarded = problem.guard.as_ref().map(|guard| Guarded::new(&problem.buffers, guard)).transpose()?;
    let (lifetimes, listed) =
        (Instance::from_buffers(&problem.buffers), guarded.as_ref().and_then(Guarded::listed));
    let stretched = guarded.as_ref().filter(|_| listed.is_none()).map(Guarded::stretched);
    let instance = listed.as_ref().or(stretched.as_ref()).unwrap_or(&lifetimes);
    greedy::check_pins(instance)?;
    let lower_bound = lifetimes.peak();
    if let Some(capacity) = options.capacity.filter(|&capacity| capacity < lower_bound) {
        return Err(peak_over_capacity(problem, &lifetimes, capacity));
    }

    let too_wide = guarded.as_ref().filter(|_| listed.is_none());
    let mut job =
        Job { problem, options, instance, too_wide, context: Context::new(options, started, lower_bound) };
    let (Spread { placements, mut heights }, floor) = job.run(lower_bound)?;
    // A floor proves nothing if it rests on conflicts that the guard does not demand.
    let is_exact = guarded.as_ref().is_none_or(|guarded| guarded.ancestry.is_exact() && listed.is_some());
    let floor = if is_exact { floor } else { lower_bound };
    let best = heights.iter().sum();
    heights.truncate(placements.len());
    match options.capacity {
        Some(capacity) if capacity < floor => Err(PackError::CannotFit { capacity, best }),
        Some(capacity) if capacity < best => Err(PackError::NotFound { capacity, best }),
        _ => Ok(Solution { placements, arenas: heights, lower_bound, optimal: best <= floor }),
    }
}

fn peak_over_capacity(problem: &Problem, lifetimes: &Instance, capacity: u64) -> PackError {
    let needed = lifetimes.peak();
    let section = lifetimes.loads.iter().position(|&load| load == needed).unwrap_or(0);
    let mut alive: Vec<usize> = lifetimes.alive_in(section).collect();
    alive.sort_by_key(|&buffer| Reverse(problem.buffers[buffer].size));
    let since = |&buffer: &usize| {
        let mut spans = lifetimes.spans[buffer].iter().zip(problem.buffers[buffer].spans());
        spans.find(|(sections, _)| sections.range().contains(&section)).map(|(_, times)| times.start)
    };
    PackError::PeakOverCapacity {
        capacity,
        needed,
        time: alive.iter().filter_map(since).max().unwrap_or(0),
        alive,
    }
}

struct Job<'a> {
    problem: &'a Problem,
    options: &'a Options,
    instance: &'a Instance,
    /// The guard, if `instance` only approximates it by stretched lifetimes.
    too_wide: Option<&'a Guarded<'a>>,
    context: Context<'a>,
}

impl Job<'_> {
    /// Returns the best layout, and a total that none is below.
    fn run(&mut self, lower_bound: u64) -> Result<(Spread, u64), PackError> {
        let Options { capacity, effort, .. } = *self.options;
        let until = self.context.after(effort.0);
        let limit = self.problem.max_arena_size.unwrap_or(u64::MAX);
        let is_separated = self
            .problem
            .separations
            .iter()
            .any(|each| each.sets.iter().filter(|set| !set.is_empty()).count() > 1);
        if !is_separated && lower_bound <= limit {
            let is_bounded = self.problem.max_arena_size.is_some();
            // Keep some effort for the case that one arena will not do.
            let effort = if is_bounded { Effort(effort.0 / 2) } else { effort };
            let (layout, floor) = self.one_arena(capacity.map(|capacity| capacity.min(limit)), effort);
            if layout.height <= limit {
                let placements =
                    layout.offsets.into_iter().map(|offset| Placement { arena: 0, offset }).collect();
                // Several arenas could add up to less than the lowest single one.
                return Ok((
                    Spread { placements, heights: vec![layout.height] },
                    if is_bounded { lower_bound } else { floor },
                ));
            }
        }
        let goal = capacity.unwrap_or(lower_bound);
        let halfway = self.context.work().midpoint(until);
        let mut spread = arenas::spread(self.problem, self.instance, goal, halfway, &mut self.context)?;
        self.tighten(&mut spread, goal, until);
        Ok((spread, lower_bound))
    }

    fn one_arena(&mut self, capacity: Option<u64>, effort: Effort) -> (Layout, u64) {
        let slotted = self
            .too_wide
            .map(|guarded| Slots::new(guarded, |_| 0))
            .map(|slots| (slots.instance(), slots.slot_of));
        match slotted.filter(|(slots, _)| slots.peak() < self.instance.peak()) {
            None => minimize(self.instance, capacity, effort, &mut self.context),
            Some((slots, slot_of)) => {
                let (layout, floor) = minimize(&slots, capacity, effort, &mut self.context);
                (self.instance.layout(slot_of.iter().map(|&slot| layout.offsets[slot]).collect()), floor)
            }
        }
    }

    /// Packs each arena again by itself, with an even share of the effort that is left.
    fn tighten(&mut self, spread: &mut Spread, goal: u64, until: u64) {
        let (count, mut total) = (spread.heights.len(), spread.total());
        let arena_of: Vec<usize> = spread.placements.iter().map(|placement| placement.arena).collect();
        let slots = self
            .too_wide
            .map(|guarded| Slots::new(guarded, |buffer| arena_of[buffer]))
            .map(|slots| (slots.instance(), slots.slot_of));
        let item_of =
            |buffer: u32| slots.as_ref().map_or(buffer, |(_, slot_of)| slot_of[buffer as usize] as u32);
        let instance = slots.as_ref().map_or(self.instance, |(instance, _)| instance);
        let buffers = Lists::grouped(count, arena_of.iter().copied().zip(0..));
        for arena in 0..count {
            if total <= goal || self.context.is_stopped() {
                break;
            }
            let mut members: Vec<u32> = buffers[arena].iter().map(|&buffer| item_of(buffer)).collect();
            members.sort_unstable();
            members.dedup();
            // An even share of unlimited effort would starve the later arenas.
            let share = (until.saturating_sub(self.context.work()) / (count - arena) as u64)
                .min(MAX_EFFORT_PER_ARENA);
            self.context.elsewhere = total - spread.heights[arena];
            let (layout, _) = minimize(&instance.subset(&members), None, Effort(share), &mut self.context);
            if layout.height < spread.heights[arena] {
                (spread.heights[arena], total) = (layout.height, self.context.elsewhere + layout.height);
                for &buffer in &buffers[arena] {
                    spread.placements[buffer as usize].offset =
                        layout.offsets[members.partition_point(|&item| item < item_of(buffer))];
                }
            }
        }
    }
}
