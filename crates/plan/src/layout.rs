//! One order and one reuse mode, as a problem for the packer.

use std::collections::BTreeSet;

use tenure_graph::{Graph, Hazards, Target, ValueId};
use tenure_liveness::{Lifetimes, Schedule};
use tenure_pack::{Ancestry, Buffer, Guard, Problem, Separation};

use crate::plan::padded;
use crate::{BufferId, Error, Interval, Ownership, Plan, Reuse};

/// Kernels cut their scratch into vectors, whatever alignment was asked for.
const SCRATCH_ALIGNMENT: u64 = 16;

/// The lifetimes under `reuse`, which decides what runs in place.
pub(crate) fn lifetimes(
    schedule: &Schedule<'_>,
    target: &dyn Target,
    ownership: Ownership,
    reuse: Reuse,
) -> Result<Lifetimes, Error> {
    // To run in place is reuse too, so the operand's other readers must meet the mode's condition.
    let lifetimes = match reuse {
        Reuse::Guarded => {
            let ancestry = Ancestry::new(schedule.commands().len(), &schedule.edges())?;
            Lifetimes::new(schedule, target, ownership, |earlier, later| {
                ancestry.precedes(earlier, later)
            })
        }
        Reuse::Waves => {
            let waves = schedule.waves();
            Lifetimes::new(schedule, target, ownership, |earlier, later| {
                waves[earlier as usize] < waves[later as usize]
            })
        }
        _ => Lifetimes::new(schedule, target, ownership, |_, _| reuse == Reuse::Tight),
    };
    Ok(lifetimes?)
}

/// The problem whose every solution keeps the promise of `reuse`.
pub(crate) fn packing_problem(
    schedule: &Schedule<'_>,
    lifetimes: &Lifetimes,
    target: &dyn Target,
    reuse: Reuse,
) -> Problem {
    let waves = schedule.waves();
    let mut buffers = Vec::with_capacity(lifetimes.intervals.len());
    for interval in &lifetimes.intervals {
        let mut buffer = padded_buffer(schedule.graph(), interval, target.alignment());
        match reuse {
            // All are alive at one time, so none share.
            Reuse::None => {
                buffer.lower = 0;
                buffer.upper = 1;
            }
            // Time counts waves, so two buffers that one wave touches never share.
            Reuse::Waves => {
                buffer.lower = u64::from(waves[interval.first as usize]);
                buffer.upper = u64::from(waves[interval.last as usize]) + 1;
            }
            _ => {}
        }
        buffers.push(buffer);
    }

    let mut problem = Problem::new(buffers);
    problem.max_arena_size = target.limits().arena;
    if reuse == Reuse::Guarded {
        let touches = lifetimes.intervals.iter().map(|it| it.touches.clone());
        problem.guard = Some(Guard {
            steps: schedule.commands().len(),
            edges: schedule.edges(),
            touches: touches.collect(),
        });
    }
    // Every mode but `tight` promises the barrier floor.
    if target.hazards() == Hazards::ByArena && reuse != Reuse::Tight {
        problem.separations = separations(schedule, lifetimes, &waves);
    }
    problem
}

impl Plan {
    /// The packing problem of [`Reuse::Tight`] for these buffers, in their order.
    pub fn tight_problem(&self) -> Problem {
        let intervals = self.buffers.iter().map(|buffer| &buffer.interval);
        let buffers = intervals.map(|it| padded_buffer(&self.graph, it, self.alignment));
        Problem::new(buffers.collect())
    }
}

/// Padding costs nothing, as the next buffer is aligned too, and it makes the lower bound reachable.
fn padded_buffer(graph: &Graph, interval: &Interval, alignment: u64) -> Buffer {
    let own_alignment = match interval.values.first() {
        Some(&value) => graph.value(value).dtype().bytes() as u64,
        None => SCRATCH_ALIGNMENT,
    };
    let time = u64::from(interval.first)..u64::from(interval.last) + 1;
    Buffer::new(time, padded(interval.size, alignment)).aligned(alignment.max(own_alignment))
}

/// Where hazards go by arena, the commands of a wave must write arenas that no other of them touches.
fn separations(schedule: &Schedule<'_>, lifetimes: &Lifetimes, waves: &[u32]) -> Vec<Separation> {
    let commands: Vec<usize> = (0..waves.len()).collect();
    commands
        .chunk_by(|&a, &b| waves[a] == waves[b])
        .filter(|wave| wave.len() > 1)
        .map(|wave| separation(schedule, lifetimes, wave))
        .collect()
}

/// One set for what each command of `wave` writes, and one for what they only read.
fn separation(schedule: &Schedule<'_>, lifetimes: &Lifetimes, wave: &[usize]) -> Separation {
    let buffer_of = |owner: &ValueId| lifetimes.homes[owner.index()].buffer();
    let mut sets: Vec<Vec<usize>> = Vec::new();
    let mut only_read = BTreeSet::new();
    for &at in wave {
        let command = &schedule.commands()[at];
        let results = command.writes.iter().filter_map(buffer_of);
        sets.push(
            results
                .chain(lifetimes.scratch[at])
                .map(BufferId::index)
                .collect(),
        );
        only_read.extend(
            command
                .reads
                .iter()
                .filter_map(buffer_of)
                .map(BufferId::index),
        );
    }
    for written in sets.iter().flatten() {
        only_read.remove(written);
    }

    sets.push(only_read.into_iter().collect());
    sets.retain(|set| !set.is_empty());
    Separation { sets }
}
