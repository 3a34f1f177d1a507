//! One order and one reuse mode, as a problem for the packer.

use std::collections::BTreeSet;

use tenure_graph::{Graph, Hazards, Target};
use tenure_liveness::{Lifetimes, Schedule};
use tenure_pack::{Ancestry, Buffer, Guard, Problem, Separation};

use crate::{Error, Home, Interval, Ownership, Reuse};

/// Kernels cut their scratch into vectors, whatever alignment was asked for.
const SCRATCH_ALIGNMENT: u64 = 16;

/// The lifetimes under `reuse`, which decides what runs in place, and the problem that keeps its promise.
pub(crate) fn pose(
    schedule: &Schedule<'_>,
    target: &dyn Target,
    ownership: Ownership,
    reuse: Reuse,
) -> Result<(Lifetimes, Problem), Error> {
    let (steps, waves) = (schedule.steps().len(), schedule.waves());
    let edges = if reuse == Reuse::Guarded {
        schedule.edges()
    } else {
        Vec::new()
    };
    let ancestry = (reuse == Reuse::Guarded)
        .then(|| Ancestry::new(steps, &edges))
        .transpose()?;
    let lifetimes = Lifetimes::new(schedule, target, ownership, |earlier, later| {
        match (reuse, &ancestry) {
            (_, Some(ancestry)) => ancestry.precedes(earlier, later),
            (Reuse::Waves, _) => waves[earlier as usize] < waves[later as usize],
            _ => reuse == Reuse::Tight,
        }
    })?;

    let buffer = |interval: &Interval| {
        let buffer = padded_buffer(schedule.graph(), interval, target.alignment());
        let wave = |command: u32| u64::from(waves[command as usize]);
        match reuse {
            Reuse::None => Buffer {
                lower: 0,
                upper: 1,
                ..buffer
            },
            Reuse::Waves => Buffer {
                lower: wave(interval.first),
                upper: wave(interval.last) + 1,
                ..buffer
            },
            _ => buffer,
        }
    };
    let touches = || {
        lifetimes
            .intervals
            .iter()
            .map(|interval| interval.touches.clone())
            .collect()
    };
    let keeps_floor = target.hazards() == Hazards::ByArena && reuse != Reuse::Tight;
    let problem = Problem {
        buffers: lifetimes.intervals.iter().map(buffer).collect(),
        guard: ancestry.map(|_| Guard {
            steps,
            edges,
            touches: touches(),
        }),
        separations: if keeps_floor {
            separations(schedule, &lifetimes, &waves)
        } else {
            Vec::new()
        },
        max_arena_size: target.limits().arena,
    };
    Ok((lifetimes, problem))
}

/// Padding costs nothing, as the next buffer is aligned too, and it makes the lower bound reachable.
pub(crate) fn padded_buffer(graph: &Graph, interval: &Interval, alignment: u64) -> Buffer {
    let element = interval
        .values
        .first()
        .map(|&value| graph.value(value).dtype().bytes() as u64);
    let size = interval
        .size
        .checked_next_multiple_of(alignment)
        .unwrap_or(u64::MAX);
    Buffer::new(interval.first.into()..u64::from(interval.last) + 1, size)
        .aligned(alignment.max(element.unwrap_or(SCRATCH_ALIGNMENT)))
}

/// Where hazards go by arena, the commands of a wave must write arenas that no other of them touches.
fn separations(schedule: &Schedule<'_>, lifetimes: &Lifetimes, waves: &[u32]) -> Vec<Separation> {
    let buffers = |owners: &[tenure_graph::ValueId]| -> Vec<usize> {
        let homes = owners.iter().map(|owner| lifetimes.homes[owner.index()]);
        homes
            .filter_map(|home| {
                if let Home::Arena(id) = home {
                    Some(id.index())
                } else {
                    None
                }
            })
            .collect()
    };
    let separation = |wave: &[usize]| {
        let steps = schedule.steps();
        let written = |&at: &usize| {
            [
                buffers(&steps[at].writes),
                lifetimes.scratch[at].iter().map(|id| id.index()).collect(),
            ]
            .concat()
        };
        let mut sets: Vec<Vec<usize>> = wave.iter().map(written).collect();
        let mut read: BTreeSet<usize> = wave
            .iter()
            .flat_map(|&at| buffers(&steps[at].reads))
            .collect();
        sets.iter()
            .flatten()
            .for_each(|buffer| _ = read.remove(buffer));
        sets.push(read.into_iter().collect());
        sets.retain(|set| !set.is_empty());
        Separation { sets }
    };
    let commands: Vec<usize> = (0..waves.len()).collect();
    commands
        .chunk_by(|&a, &b| waves[a] == waves[b])
        .filter(|wave| wave.len() > 1)
        .map(separation)
        .collect()
}
