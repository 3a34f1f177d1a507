//! Confirms that waves are free of hazards, and that the reuse mode keeps its promise.

use tenure_graph::Hazards;

use super::memory::{Labels, Place};
use super::replay::{History, Tenant};
use super::{CheckError, describe};
use crate::{Plan, Reuse};

pub(super) fn check(plan: &Plan, history: &History, hazards: Hazards) -> Result<(), CheckError> {
    let depends_on = with_fences(plan, history);
    let floor_waves = floor_waves(&depends_on);
    let breach = match plan.reuse {
        Reuse::Tight | Reuse::Auto => None,
        Reuse::Guarded => first_non_ancestor(history, &depends_on),
        Reuse::Waves => reuses(history).find_map(|(old, new, at)| {
            let toucher = *old.touchers.iter().rfind(|&&toucher| toucher != at)?;
            (floor_waves[toucher] >= floor_waves[at]).then_some((old, new, toucher))
        }),
        // The two branches' results are one buffer, so that is no reuse.
        Reuse::None => reuses(history)
            .find(|(old, _, at)| {
                !matches!(
                    old.touchers.last().map(|&last| plan.commands[last].action),
                    Some(crate::Action::Else(_))
                ) || old.touchers.contains(at)
            })
            .map(|(old, new, at)| (old, new, old.touchers.last().copied().unwrap_or(at))),
    };
    if let Some((old, new, toucher)) = breach {
        let (command, toucher) = (
            describe(plan, new.writer.unwrap_or(0)),
            describe(plan, toucher),
        );
        return Err(CheckError::BrokenPromise {
            reuse: plan.reuse,
            command,
            value: new.name.clone(),
            old: old.name.clone(),
            toucher,
        });
    }
    check_waves(plan, history, &depends_on, hazards)?;

    let mut kernel_waves: Vec<_> = (0..plan.commands.len())
        .filter(|&at| !plan.commands[at].action.is_fence())
        .collect();
    kernel_waves.dedup_by_key(|at| floor_waves[*at]);
    let (barriers, claimed, floor) = (
        plan.barriers(),
        plan.barrier_floor,
        kernel_waves.len().saturating_sub(1),
    );
    if claimed != floor || barriers != floor && plan.reuse != Reuse::Tight {
        return Err(CheckError::Barriers {
            barriers,
            claimed,
            floor,
        });
    }
    Ok(())
}

/// Each tenant with one that took its bytes, and the command at which that happened.
fn reuses(history: &History) -> impl Iterator<Item = (&Tenant, &Tenant, usize)> {
    history
        .tenants
        .iter()
        .flat_map(|old| heirs(history, old).map(move |(new, at)| (old, new, at)))
}

fn heirs<'a>(history: &'a History, old: &'a Tenant) -> impl Iterator<Item = (&'a Tenant, usize)> {
    old.heirs
        .iter()
        .map(|&new| &history.tenants[new])
        .map(|new| (new, new.writer.unwrap_or(0)))
}

fn with_fences(plan: &Plan, history: &History) -> Vec<Vec<usize>> {
    let mut depends_on = history.depends_on.clone();
    let mut fence = None;
    for (at, command) in plan.commands.iter().enumerate() {
        if command.action.is_fence() {
            depends_on[at] = (fence.replace(at).unwrap_or(0)..at).collect();
        } else {
            depends_on[at].extend(fence);
        }
    }
    depends_on
}

/// For each command, the first command of its wave when nothing is shared.
fn floor_waves(depends_on: &[Vec<usize>]) -> Vec<usize> {
    let wave = |start: &mut usize, (at, earlier): (usize, &Vec<usize>)| {
        if earlier.iter().any(|earlier| earlier >= start) {
            *start = at;
        }
        Some(*start)
    };
    depends_on.iter().enumerate().scan(0, wave).collect()
}

fn check_waves(
    plan: &Plan,
    history: &History,
    depends_on: &[Vec<usize>],
    hazards: Hazards,
) -> Result<(), CheckError> {
    let extent = |tenant: &Tenant| match hazards {
        Hazards::ByRange => tenant.place.clone(),
        Hazards::ByArena => Place {
            block: tenant.place.block,
            bytes: 0..u64::MAX,
        },
    };
    let mut made = history
        .tenants
        .iter()
        .skip_while(|tenant| tenant.writer.is_none())
        .peekable();
    let (mut start, mut read, mut written) = (0, Labels::default(), Labels::default());
    for (at, command) in plan.commands.iter().enumerate() {
        if command.starts_wave {
            (start, read, written) = (at, Labels::default(), Labels::default());
        }
        let reads: Vec<_> = history.reads[at]
            .iter()
            .map(|&tenant| extent(&history.tenants[tenant]))
            .collect();
        let writes: Vec<_> =
            std::iter::from_fn(|| made.next_if(|tenant| tenant.writer == Some(at)))
                .map(extent)
                .collect();
        let after_write = reads
            .iter()
            .chain(&writes)
            .flat_map(|place| written.within(place));
        let hazard = after_write
            .chain(writes.iter().flat_map(|place| read.within(place)))
            .map(|(_, earlier)| earlier)
            .next();
        if let Some(earlier) = hazard.or(depends_on[at]
            .iter()
            .copied()
            .find(|&earlier| earlier >= start))
        {
            return Err(CheckError::MissingBarrier {
                command: describe(plan, at),
                earlier: describe(plan, earlier),
            });
        }
        reads.iter().for_each(|place| _ = read.cover(place, at));
        writes.iter().for_each(|place| _ = written.cover(place, at));
    }
    Ok(())
}

const WORDS: usize = 8;
const BATCH: usize = WORDS * 64;

/// A set of the commands in one batch.
type Bits = [u64; WORDS];

/// Finds a command that touches a tenant without being an ancestor of one that takes its bytes.
///
/// It is exact in linear memory: for one batch of commands at a time, it carries the set of those that are
/// ancestors forward, as far as any question about them reaches.
fn first_non_ancestor<'a>(
    history: &'a History,
    depends_on: &[Vec<usize>],
) -> Option<(&'a Tenant, &'a Tenant, usize)> {
    let mut questions: Vec<Vec<(&Tenant, Bits)>> =
        vec![Vec::new(); depends_on.len().div_ceil(BATCH)];
    for old in history
        .tenants
        .iter()
        .filter(|tenant| !tenant.heirs.is_empty())
    {
        for touchers in old.touchers.chunk_by(|a, b| a / BATCH == b / BATCH) {
            let mut bits = Bits::default();
            touchers
                .iter()
                .for_each(|at| bits[at % BATCH / 64] |= 1 << (at % 64));
            questions[touchers[0] / BATCH].push((old, bits));
        }
    }
    let mut reached: Vec<Bits> = Vec::new();
    for (questions, base) in questions.iter().zip((0..).step_by(BATCH)) {
        let Some(last) = questions
            .iter()
            .flat_map(|(old, _)| heirs(history, old))
            .map(|(_, at)| at)
            .max()
        else {
            continue;
        };
        reached.clear();
        for (own, earlier) in depends_on.iter().take(last + 1).skip(base).enumerate() {
            // A command counts as reaching itself, which is what lets it run in place.
            let mut bits = Bits::default();
            bits.get_mut(own / 64)
                .into_iter()
                .for_each(|word| *word = 1 << (own % 64));
            for inherited in earlier
                .iter()
                .filter_map(|earlier| reached.get(earlier.checked_sub(base)?))
            {
                (0..WORDS).for_each(|word| bits[word] |= inherited[word]);
            }
            reached.push(bits);
        }
        for &(old, touchers) in questions {
            for (new, at) in heirs(history, old) {
                let ancestors = at
                    .checked_sub(base)
                    .map_or(Bits::default(), |own| reached[own]);
                if let Some(word) = (0..WORDS).find(|&word| touchers[word] & !ancestors[word] != 0)
                {
                    return Some((
                        old,
                        new,
                        base + word * 64
                            + (touchers[word] & !ancestors[word]).trailing_zeros() as usize,
                    ));
                }
            }
        }
    }
    None
}
