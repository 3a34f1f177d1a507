//! The entry point.

use crate::greedy::{Priority, first_fit};
use crate::guard::Guarded;
use crate::instance::Instance;
use crate::{Options, PackError, Placement, Problem, Solution, arenas, validate};

/// Places every buffer of `problem`.
///
/// # Errors
///
/// If the problem is malformed, or no layout was found within [`Options::capacity`].
pub fn pack(problem: &Problem, options: &Options) -> Result<Solution, PackError> {
    let _span = tracing::debug_span!("pack", buffers = problem.buffers.len()).entered();
    validate::validate(problem)?;
    let mut instance = Instance::from_buffers(&problem.buffers);
    let lower_bound = instance.peak();
    if let Some(guard) = &problem.guard {
        let guarded = Guarded::new(&problem.buffers, guard)?;
        instance = guarded.listed().unwrap_or_else(|| guarded.stretched());
    }
    let mut best: Option<Solution> = None;
    for priority in Priority::ALL {
        let order = priority.order(&instance);
        let offsets = first_fit(&instance, &order);
        let placements = if problem.separations.is_empty()
            && instance.height(&offsets) <= problem.max_arena_size.unwrap_or(u64::MAX)
        {
            offsets.into_iter().map(|offset| Placement { arena: 0, offset }).collect()
        } else {
            arenas::spread(problem, &instance, &order)?
        };
        let mut arenas = vec![0; placements.iter().map(|each| each.arena + 1).max().unwrap_or(0)];
        for (placement, buffer) in placements.iter().zip(&problem.buffers) {
            arenas[placement.arena] = arenas[placement.arena].max(placement.offset + buffer.size);
        }
        let optimal = arenas.iter().sum::<u64>() == lower_bound;
        let solution = Solution { placements, arenas, lower_bound, optimal };
        if let Some(hook) = &options.progress {
            hook.0(crate::Progress { best: solution.total(), lower_bound, work: 0 });
        }
        if best.as_ref().is_none_or(|best| solution.total() < best.total()) {
            best = Some(solution);
        }
        if optimal {
            break;
        }
    }
    let best = best.unwrap_or_default();
    match options.capacity {
        Some(capacity) if best.total() > capacity => {
            Err(PackError::NotFound { capacity, best: best.total() })
        }
        _ => Ok(best),
    }
}
