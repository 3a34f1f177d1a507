//! Fills several memories of given sizes, the fastest first, with the bytes that are used most.

use std::time::Instant;

use crate::context::Context;
use crate::greedy::Occupancy;
use crate::instance::Instance;
use crate::minimize::minimize;
use crate::solve::{Reduced, reduce};
use crate::{Buffer, Effort, Options, PackError, Placement, Problem, Solution, pack};

/// An item's claim to a fast memory.
#[derive(Clone, Copy, Default)]
struct Heat {
    uses: f64,
    life: u64,
}

/// Places every buffer in one of the memories of these `capacities`, which are listed fastest first. Arena `i` of
/// the solution is memory `i`, and a pin is an offset in the first.
///
/// `uses` tells for each buffer how often one of its bytes is read or written; any that it leaves out count once. Each
/// memory takes all that is left if it can. Otherwise it takes the most used buffers that fit, and of equals those
/// that give their bytes back soonest. If the last memory then cannot hold the rest, any layout that fits is sought.
///
/// [`Options::capacity`] plays no part.
///
/// # Errors
///
/// If the problem is malformed, has rules of its own for arenas, or was not found to fit.
pub fn pack_into(
    problem: &Problem,
    capacities: &[u64],
    uses: &[f64],
    options: &Options,
) -> Result<Solution, PackError> {
    let started = Instant::now();
    if capacities.is_empty() || !problem.separations.is_empty() || problem.max_arena_size.is_some()
    {
        return Err(PackError::OtherArenas);
    }
    let lower_bound = require_room(problem, capacities)?;

    let Reduced {
        instance, item_of, ..
    } = reduce(problem, Instance::from_buffers(&problem.buffers))?;
    let item_of = item_of.unwrap_or_else(|| (0..problem.buffers.len()).collect());
    let mut heat = vec![Heat::default(); instance.len()];
    for (index, (buffer, &item)) in problem.buffers.iter().zip(&item_of).enumerate() {
        heat[item].uses += uses.get(index).copied().unwrap_or(1.0);
        heat[item].life = heat[item].life.max(buffer.upper - buffer.lower);
    }

    let mut context = Context::new(options, started, lower_bound);
    let mut placements =
        match fill_in_turn(&instance, &heat, capacities, options.effort, &mut context) {
            Some(placements) => item_of.iter().map(|&item| placements[item]).collect(),
            None => {
                let time_limit = options
                    .time_limit
                    .map(|limit| limit.saturating_sub(started.elapsed()));
                between_walls(
                    problem,
                    capacities,
                    Options {
                        time_limit,
                        ..options.clone()
                    },
                )?
            }
        };

    let mut arenas = vec![0; capacities.len()];
    for (buffer, placement) in problem.buffers.iter().zip(&mut placements) {
        // One that is never alive met nothing, but must still lie within a memory.
        if buffer.pin.is_none() && buffer.spans().next().is_none() {
            let arena = capacities
                .iter()
                .position(|&capacity| buffer.size <= capacity);
            *placement = Placement {
                arena: arena.unwrap_or(0),
                offset: 0,
            };
        }
        arenas[placement.arena] = arenas[placement.arena].max(placement.offset + buffer.size);
    }
    Ok(Solution {
        placements,
        optimal: arenas.iter().sum::<u64>() <= lower_bound,
        arenas,
        lower_bound,
    })
}

/// Refuses what no search could fit, and returns the most bytes alive at once.
fn require_room(problem: &Problem, capacities: &[u64]) -> Result<u64, PackError> {
    let all = capacities.iter().copied().fold(0, u64::saturating_add);
    let greedy = |capacity| Options {
        capacity,
        effort: Effort::GREEDY,
        ..Options::default()
    };
    let lower_bound = pack(problem, &greedy(None))?.lower_bound;
    if lower_bound > all {
        // This names the buffers at the peak.
        pack(problem, &greedy(Some(all)))?;
    }

    let largest = capacities.iter().copied().max().unwrap_or(0);
    for (index, buffer) in problem.buffers.iter().enumerate() {
        let needed = buffer.pin.unwrap_or(0) + buffer.size;
        let limit = if buffer.pin.is_some() {
            capacities[0]
        } else {
            largest
        };
        if needed > limit {
            return Err(PackError::BufferTooLarge {
                buffer: index,
                needed,
                limit,
            });
        }
    }
    Ok(lower_bound)
}

/// A place for each item, unless some are left after the last memory.
fn fill_in_turn(
    instance: &Instance,
    heat: &[Heat],
    capacities: &[u64],
    effort: Effort,
    context: &mut Context,
) -> Option<Vec<Placement>> {
    let share = Effort(effort.min(Effort::DEFAULT).0 / capacities.len() as u64);
    let mut placements = vec![Placement::default(); instance.len()];
    let mut left: Vec<u32> = (0..instance.len() as u32).collect();
    for (arena, &capacity) in capacities.iter().enumerate() {
        let rest = instance.subset(&left);
        let mut offsets = None;
        if rest.peak() <= capacity {
            let (layout, _) = minimize(&rest, None, share, context);
            offsets =
                (layout.height <= capacity).then(|| layout.offsets.into_iter().map(Some).collect());
        }
        let offsets = offsets
            .unwrap_or_else(|| most_used_first(&rest, |item| heat[left[item] as usize], capacity));

        let mut unplaced = Vec::new();
        for (&item, offset) in left.iter().zip(offsets) {
            match offset {
                Some(offset) => placements[item as usize] = Placement { arena, offset },
                None => unplaced.push(item),
            }
        }
        left = unplaced;
        if left.is_empty() {
            return Some(placements);
        }
    }
    None
}

/// First fit within `capacity`. The items that find no room have no offset.
fn most_used_first(
    instance: &Instance,
    heat: impl Fn(usize) -> Heat,
    capacity: u64,
) -> Vec<Option<u64>> {
    let mut order: Vec<usize> = instance.movable().collect();
    order.sort_by(|&a, &b| {
        let sooner = heat(a).life.cmp(&heat(b).life);
        let larger = instance.items[b].size.cmp(&instance.items[a].size);
        heat(b)
            .uses
            .total_cmp(&heat(a).uses)
            .then(sooner)
            .then(larger)
    });

    let mut offsets: Vec<_> = instance.pins().into_iter().map(Some).collect();
    let mut occupancy = Occupancy::new(instance);
    for item in order {
        offsets[item] = occupancy.lowest(item, 0..capacity.min(Problem::MAX_BYTES));
        if let Some(offset) = offsets[item] {
            occupancy.place(item, offset);
        }
    }
    offsets
}

/// Packs the memories as one, with a buffer that is always alive pinned between each and the next.
fn between_walls(
    problem: &Problem,
    capacities: &[u64],
    mut options: Options,
) -> Result<Vec<Placement>, PackError> {
    let mut walled = problem.clone();
    let end = problem
        .buffers
        .iter()
        .map(|buffer| buffer.upper)
        .max()
        .unwrap_or(0);
    let alignment = problem
        .buffers
        .iter()
        .map(|buffer| buffer.alignment)
        .fold(1, common_multiple);
    let mut starts = vec![0_u64];
    let mut top = capacities[0];
    for &capacity in &capacities[1..] {
        let start = top.saturating_add(alignment - top % alignment);
        walled
            .buffers
            .push(Buffer::new(0..end, start - top).pinned(top));
        if let Some(guard) = &mut walled.guard {
            guard.touches.push(Vec::new());
        }
        starts.push(start);
        top = start.saturating_add(capacity);
    }

    options.capacity = Some(top);
    let solution = pack(&walled, &options).map_err(|error| PackError::NoPlaceInMemories {
        proved: matches!(
            error,
            PackError::PeakOverCapacity { .. } | PackError::CannotFit { .. }
        ),
    })?;
    let place = |placement: &Placement| {
        let arena = starts.partition_point(|&start| start <= placement.offset) - 1;
        Placement {
            arena,
            offset: placement.offset - starts[arena],
        }
    };
    Ok(solution.placements[..problem.buffers.len()]
        .iter()
        .map(place)
        .collect())
}

/// The least, unless that overflows.
fn common_multiple(a: u64, b: u64) -> u64 {
    let mut divisor = a;
    let mut rest = b;
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}
