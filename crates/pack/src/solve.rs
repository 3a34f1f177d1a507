//! The entry point, which reduces every problem to items in sections of time.

use std::cmp::Reverse;
use std::time::Instant;

use crate::arenas::{self, Rules};
use crate::context::Context;
use crate::guard::{Guarded, Slots};
use crate::instance::Instance;
use crate::{Options, PackError, Problem, Solution, greedy, validate};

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
    let lifetimes = Instance::from_buffers(&problem.buffers);
    let lower_bound = lifetimes.peak();
    let over_capacity = options.capacity.filter(|&capacity| capacity < lower_bound);
    let over_capacity = over_capacity.map(|capacity| peak_over_capacity(problem, &lifetimes, capacity));
    // A fault in the problem matters more than the capacity, so it is looked for first.
    let Reduced { instance, item_of, is_exact } = reduce(problem, lifetimes)?;
    over_capacity.map_or(Ok(()), Err)?;

    let item_of = |buffer: usize| item_of.as_ref().map_or(buffer, |items| items[buffer]);
    let rules = Rules::new(problem, &instance, item_of);
    let (spread, floor) = arenas::arrange(
        &rules,
        options.capacity,
        options.effort,
        &mut Context::new(options, started, lower_bound),
    )?;
    let (best, floor) = (spread.total(), if is_exact { floor } else { lower_bound });
    match options.capacity {
        Some(capacity) if capacity < floor => Err(PackError::CannotFit { capacity, best }),
        Some(capacity) if capacity < best => Err(PackError::NotFound { capacity, best }),
        _ => Ok(Solution {
            placements: (0..problem.buffers.len()).map(|buffer| spread.placements[item_of(buffer)]).collect(),
            arenas: if problem.buffers.is_empty() { Vec::new() } else { spread.heights },
            lower_bound,
            optimal: best <= floor,
        }),
    }
}

/// An instance whose layouts are layouts of the problem.
struct Reduced {
    instance: Instance,
    /// For each buffer, its item, unless they are numbered alike.
    item_of: Option<Vec<usize>>,
    /// Whether the converse holds too, so that a proof about the instance is one about the problem.
    is_exact: bool,
}

fn reduce(problem: &Problem, lifetimes: Instance) -> Result<Reduced, PackError> {
    let checked = |instance, is_exact| {
        greedy::check_pins(&instance).map(|()| Reduced { instance, item_of: None, is_exact })
    };
    let Some(guard) = &problem.guard else { return checked(lifetimes, true) };
    let guarded = Guarded::new(&problem.buffers, guard)?;
    if let Some(listed) = guarded.listed() {
        return checked(listed, guarded.ancestry.is_exact());
    }
    let stretched = checked(guarded.stretched(), false)?;
    let slots = Slots::new(&guarded, &arenas::memberships(problem, problem.buffers.len(), |buffer| buffer));
    let slotted = slots.instance();
    tracing::debug!(
        stretched = stretched.instance.peak(),
        slotted = slotted.peak(),
        "too wide to list conflicts"
    );
    if slotted.peak() < stretched.instance.peak() {
        return Ok(Reduced { instance: slotted, item_of: Some(slots.slot_of), is_exact: false });
    }
    Ok(stretched)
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
