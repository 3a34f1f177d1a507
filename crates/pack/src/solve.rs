//! The entry point, which reduces every problem to items in sections of time.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Instant;

use crate::arenas::{self, Rules, Spread};
use crate::context::Context;
use crate::guard::{Guarded, Slots};
use crate::instance::Instance;
use crate::lists::Lists;
use crate::partial::{Parts, minimize_parts};
use crate::{Buffer, Options, PackError, Problem, Solution, greedy, validate};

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
    let has_partial_gaps = problem
        .buffers
        .iter()
        .any(|buffer| !buffer.partial_gaps.is_empty());
    let outcome = if has_partial_gaps && problem.guard.is_none() {
        pack_parts(problem, options, started)?
    } else {
        pack_whole(problem, options, started)?
    };
    let Outcome {
        spread,
        lower_bound,
        floor,
    } = outcome;
    let best = spread.total();
    match options.capacity {
        Some(capacity) if capacity < floor => Err(PackError::CannotFit { capacity, best }),
        Some(capacity) if capacity < best => Err(PackError::NotFound { capacity, best }),
        _ => Ok(Solution {
            placements: spread.placements,
            arenas: if problem.buffers.is_empty() {
                Vec::new()
            } else {
                spread.heights
            },
            lower_bound,
            optimal: best <= floor,
        }),
    }
}

/// The best layout found, with a place for each buffer.
struct Outcome {
    spread: Spread,
    lower_bound: u64,
    /// It is proved that no layout of the problem is smaller.
    floor: u64,
}

/// Packs buffers that hold all their bytes or none.
fn pack_whole(
    problem: &Problem,
    options: &Options,
    started: Instant,
) -> Result<Outcome, PackError> {
    let lifetimes = Instance::from_buffers(&problem.buffers);
    let lower_bound = lifetimes.peak();
    let mut over_capacity = None;
    if let Some(capacity) = options.capacity
        && capacity < lower_bound
    {
        let times = problem.buffers.iter().map(Buffer::spans).collect();
        over_capacity = Some(peak_over_capacity(
            &lifetimes,
            &times,
            |buffer| buffer,
            capacity,
        ));
    }
    // A fault in the problem matters more than the capacity, so it is looked for first.
    let Reduced {
        instance,
        item_of,
        is_exact,
    } = reduce(problem, lifetimes)?;
    if let Some(error) = over_capacity {
        return Err(error);
    }

    let rules = Rules::new(problem, &instance, |buffer| {
        item_of.as_ref().map_or(buffer, |items| items[buffer])
    });
    let mut context = Context::new(options, started, lower_bound);
    let (mut spread, floor) =
        arenas::arrange(&rules, options.capacity, options.effort, &mut context)?;
    if let Some(items) = item_of {
        spread.placements = items
            .into_iter()
            .map(|item| spread.placements[item])
            .collect();
    }
    Ok(Outcome {
        spread,
        lower_bound,
        floor: if is_exact { floor } else { lower_bound },
    })
}

/// Packs buffers of which some have partial gaps.
fn pack_parts(
    problem: &Problem,
    options: &Options,
    started: Instant,
) -> Result<Outcome, PackError> {
    let parts = Parts::new(&problem.buffers);
    parts.check_pins()?;
    let lower_bound = parts.instance.peak();
    if let Some(capacity) = options.capacity
        && capacity < lower_bound
    {
        return Err(peak_over_capacity(
            &parts.instance,
            &parts.times,
            |part| parts.buffers[part],
            capacity,
        ));
    }

    let whole = Instance::from_buffers(&problem.buffers);
    let rules = Rules::new(problem, &whole, |buffer| buffer);
    let mut context = Context::new(options, started, lower_bound);
    if !rules.is_one_arena() {
        // Arenas are chosen for whole buffers, and what is proved of those says nothing of the problem.
        let (spread, _) = arenas::arrange(&rules, options.capacity, options.effort, &mut context)?;
        return Ok(Outcome {
            spread,
            lower_bound,
            floor: lower_bound,
        });
    }
    let (layout, floor) = minimize_parts(
        &parts,
        &whole,
        options.capacity,
        options.effort,
        &mut context,
    );
    Ok(Outcome {
        spread: layout.into(),
        lower_bound,
        floor,
    })
}

/// An instance whose layouts are layouts of the problem.
pub(crate) struct Reduced {
    pub instance: Instance,
    /// For each buffer, its item, unless they are numbered alike.
    pub item_of: Option<Vec<usize>>,
    /// Whether the converse holds too, so that a proof about the instance is one about the problem.
    is_exact: bool,
}

/// Under a guard, lists the conflicts if they are few enough, and else takes the better of two safe
/// approximations: stretched lifetimes, or slots.
pub(crate) fn reduce(problem: &Problem, lifetimes: Instance) -> Result<Reduced, PackError> {
    let Some(guard) = &problem.guard else {
        greedy::check_pins(&lifetimes)?;
        return Ok(Reduced {
            instance: lifetimes,
            item_of: None,
            is_exact: true,
        });
    };
    let guarded = Guarded::new(&problem.buffers, guard)?;
    if let Some(listed) = guarded.listed() {
        greedy::check_pins(&listed)?;
        return Ok(Reduced {
            instance: listed,
            item_of: None,
            is_exact: guarded.ancestry.is_exact(),
        });
    }

    let stretched = guarded.stretched();
    greedy::check_pins(&stretched)?;
    let memberships = arenas::memberships(problem, problem.buffers.len(), |buffer| buffer);
    let slots = Slots::new(&guarded, &memberships);
    let slotted = slots.instance();
    tracing::debug!(
        stretched = stretched.peak(),
        slotted = slotted.peak(),
        "too wide to list conflicts"
    );
    if slotted.peak() < stretched.peak() {
        return Ok(Reduced {
            instance: slotted,
            item_of: Some(slots.slot_of),
            is_exact: false,
        });
    }
    Ok(Reduced {
        instance: stretched,
        item_of: None,
        is_exact: false,
    })
}

/// `times` has the stretches of each item of `instance`, and `buffer_of` tells whose it is.
fn peak_over_capacity(
    instance: &Instance,
    times: &Lists<Range<u64>>,
    buffer_of: impl Fn(usize) -> usize,
    capacity: u64,
) -> PackError {
    let needed = instance.peak();
    let section = instance
        .loads
        .iter()
        .position(|&load| load == needed)
        .unwrap_or(0);
    let mut alive: Vec<usize> = instance.alive_in(section).collect();
    alive.sort_by_key(|&item| Reverse(instance.items[item].size));

    // The peak begins when the last of them comes alive.
    let mut time = 0;
    for &item in &alive {
        for (span, stretch) in instance.spans[item].iter().zip(&times[item]) {
            if span.range().contains(&section) {
                time = time.max(stretch.start);
            }
        }
    }
    PackError::PeakOverCapacity {
        capacity,
        needed,
        time,
        alive: alive.into_iter().map(buffer_of).collect(),
    }
}
