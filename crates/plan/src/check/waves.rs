//! Rule 6: the barriers are enough, and their count is honest.
//!
//! - 6a. No command depends on another of its wave, or has a read-after-write, write-after-write
//!   or write-after-read hazard with one. So the commands of a wave may run at once, and give what
//!   rule 4 saw when it ran them one by one.
//! - 6b. The plan states its true barrier floor, and in any mode but `tight` it is at that floor.
//!
//! Releases and extensions are not hazards here. A session runs each command that touches a counted
//! value, or has retains or releases, alone and in order, so rule 7 covers them.

use tenure_graph::Hazards;

use super::error::{CheckError, Mismatch, describe};
use super::history::{Dependencies, History, Tenant};
use super::memory::{Labels, Place};
use crate::{Plan, Reuse};

pub(super) fn check(
    plan: &Plan,
    history: &History,
    dependencies: &Dependencies,
    hazards: Hazards,
) -> Result<(), CheckError> {
    check_conflicts(plan, history, &dependencies.parents, hazards)?;
    check_floor(plan, &dependencies.floor_wave_starts)
}

/// Rule 6a.
fn check_conflicts(
    plan: &Plan,
    history: &History,
    parents: &[Vec<usize>],
    hazards: Hazards,
) -> Result<(), CheckError> {
    // Tenants are in the order of their writes, so one pass hands each command its own.
    let mut writes = history
        .tenants
        .iter()
        .skip_while(|tenant| tenant.writer.is_none())
        .peekable();
    let mut wave = Wave::default();

    for (at, command) in plan.commands.iter().enumerate() {
        if command.starts_wave {
            wave = Wave {
                start: at,
                ..Wave::default()
            };
        }

        let mut accesses = Accesses::default();
        for &tenant in &history.reads[at] {
            accesses
                .reads
                .push(extent(&history.tenants[tenant], hazards));
        }
        while let Some(tenant) = writes.next_if(|tenant| tenant.writer == Some(at)) {
            accesses.writes.push(extent(tenant, hazards));
        }

        if let Some(earlier) = wave.conflict(&accesses, &parents[at]) {
            return Err(CheckError::MissingBarrier {
                command: describe(plan, at),
                earlier: describe(plan, earlier),
            });
        }
        wave.add(&accesses, at);
    }
    Ok(())
}

/// The bytes that the target takes a command to touch when it touches `tenant`.
fn extent(tenant: &Tenant, hazards: Hazards) -> Place {
    match hazards {
        Hazards::ByRange => tenant.place.clone(),
        Hazards::ByArena => Place {
            block: tenant.place.block,
            bytes: 0..u64::MAX,
        },
    }
}

/// What one command touches.
#[derive(Default)]
struct Accesses {
    reads: Vec<Place>,
    writes: Vec<Place>,
}

/// What the commands since the last barrier have touched, labelled by command.
#[derive(Default)]
struct Wave {
    start: usize,
    read: Labels,
    written: Labels,
}

impl Wave {
    /// Rule 6a: a command of this wave that one with `accesses` and `parents` must wait for.
    fn conflict(&self, accesses: &Accesses, parents: &[usize]) -> Option<usize> {
        for place in accesses.reads.iter().chain(&accesses.writes) {
            if let Some(write) = self.written.within(place).next() {
                return Some(write.label);
            }
        }
        for place in &accesses.writes {
            if let Some(read) = self.read.within(place).next() {
                return Some(read.label);
            }
        }
        parents.iter().copied().find(|&parent| parent >= self.start)
    }

    fn add(&mut self, accesses: &Accesses, at: usize) {
        for place in &accesses.reads {
            self.read.cover(place, at);
        }
        for place in &accesses.writes {
            self.written.cover(place, at);
        }
    }
}

/// Rule 6b.
fn check_floor(plan: &Plan, floor_wave_starts: &[usize]) -> Result<(), CheckError> {
    // Every wave has a first command that says so, or the count below would miss a barrier.
    if !plan.commands[0].starts_wave {
        return Err(Mismatch::NoFirstWave.into());
    }

    // Barriers stand between waves of kernels. The host carries out fences, so theirs do not count.
    let mut kernel_waves = Vec::new();
    let mut planned_waves = 0_usize;
    for (command, &wave) in plan.commands.iter().zip(floor_wave_starts) {
        if command.action.is_fence() {
            continue;
        }
        kernel_waves.push(wave);
        if command.starts_wave {
            planned_waves += 1;
        }
    }
    kernel_waves.dedup();

    let floor = kernel_waves.len().saturating_sub(1);
    let claimed = plan.barrier_floor;
    let barriers = planned_waves.saturating_sub(1);
    let promises_floor = plan.reuse != Reuse::Tight;
    if claimed != floor || (promises_floor && barriers != floor) {
        return Err(CheckError::Barriers {
            barriers,
            claimed,
            floor,
        });
    }
    Ok(())
}
