//! Turns a guard into conflicts between items.

mod ancestry;
mod slots;

pub use ancestry::Ancestry;
pub(crate) use slots::Slots;

use std::ops::Range;

use crate::instance::{Instance, Item};
use crate::lists::Lists;
use crate::{Buffer, Guard, PackError};

/// Conflicts are listed one by one while the pairs to test are at most this many...
const PAIR_BUDGET: usize = 1 << 21;
/// ...plus this many for each buffer.
const PAIRS_PER_BUFFER: usize = 16;

/// Buffers under a guard.
pub(crate) struct Guarded<'a> {
    buffers: &'a [Buffer],
    guard: &'a Guard,
    pub ancestry: Ancestry,
    /// For each buffer, the last step that touches it, and then those that are no ancestors of that.
    finals: Lists<u32>,
    /// For each buffer, the time from which any buffer that is born may take its bytes.
    releases: Vec<u64>,
}

impl<'a> Guarded<'a> {
    pub fn new(buffers: &'a [Buffer], guard: &'a Guard) -> Result<Self, PackError> {
        let ancestry = Ancestry::new(guard.steps, &guard.edges)?;
        let mut gives_birth = vec![false; guard.steps];
        buffers
            .iter()
            .filter(|buffer| holds_bytes(buffer))
            .for_each(|buffer| gives_birth[buffer.lower as usize] = true);
        let horizons = ancestry.horizons(&gives_birth);
        let (mut finals, mut releases) = (Lists::default(), Vec::with_capacity(buffers.len()));
        for (index, (buffer, touches)) in buffers.iter().zip(&guard.touches).enumerate() {
            let steps = touches.iter().copied().chain([buffer.lower as u32]);
            let last = steps.clone().fold(0, u32::max);
            finals.push(
                [last]
                    .into_iter()
                    .chain(steps.filter(|&step| step != last && !ancestry.precedes(step, last))),
            );
            releases.push(
                finals[index]
                    .iter()
                    .map(|&step| u64::from(horizons[step as usize]))
                    .fold(buffer.upper, u64::max),
            );
        }
        Ok(Self {
            buffers,
            guard,
            ancestry,
            finals,
            releases,
        })
    }

    /// Whether `heir` may take the bytes of `owner`.
    fn may_inherit(&self, heir: usize, owner: usize) -> bool {
        let birth = self.buffers[heir].lower;
        self.buffers[owner].upper <= birth
            && self.finals[owner]
                .iter()
                .all(|&step| self.ancestry.precedes(step, birth as u32))
    }

    fn is_movable(&self, buffer: usize) -> bool {
        holds_bytes(&self.buffers[buffer]) && self.buffers[buffer].pin.is_none()
    }

    /// From a buffer's birth to its release; empty if it holds no bytes.
    fn stretched_lifetime(&self, index: usize) -> Range<u64> {
        let buffer = &self.buffers[index];
        buffer.lower..if holds_bytes(buffer) {
            self.releases[index]
        } else {
            buffer.lower
        }
    }

    /// The instance with the guard's conflicts and no others, unless they are too many to list.
    pub fn listed(&self) -> Option<Instance> {
        let mut births: Vec<usize> = (0..self.buffers.len())
            .filter(|&index| holds_bytes(&self.buffers[index]))
            .collect();
        births.sort_by_key(|&index| self.buffers[index].lower);
        // Each buffer, with those born after it and before its release.
        let rivalries = births.iter().enumerate().map(|(position, &owner)| {
            let later = &births[position + 1..];
            (
                owner,
                &later[..later
                    .partition_point(|&index| self.buffers[index].lower < self.releases[owner])],
            )
        });
        let tests = rivalries.clone().map(|(owner, rivals)| {
            rivals
                .len()
                .saturating_mul(self.finals[owner].len().div_ceil(8))
        });
        if tests.fold(0, usize::saturating_add) > PAIR_BUDGET + PAIRS_PER_BUFFER * births.len() {
            return None;
        }
        let mut pairs = Vec::new();
        for (owner, rivals) in rivalries {
            pairs.extend(
                rivals
                    .iter()
                    .filter(|&&heir| !self.may_inherit(heir, owner))
                    .map(|&heir| (owner as u32, heir as u32)),
            );
        }
        let both_ways = pairs
            .iter()
            .flat_map(|&(a, b)| [(a as usize, b), (b as usize, a)]);
        let conflicts = Some(Lists::grouped(self.buffers.len(), both_ways));
        Some(Instance {
            conflicts,
            ..self.instance(|index| self.buffers[index].lower..self.buffers[index].upper)
        })
    }

    /// An instance in which every buffer lives until its release. It may share less than it could.
    pub fn stretched(&self) -> Instance {
        self.instance(|index| self.stretched_lifetime(index))
    }

    fn instance(&self, lifetime: impl Fn(usize) -> Range<u64>) -> Instance {
        let times = self
            .buffers
            .iter()
            .enumerate()
            .map(|(index, buffer)| holds_bytes(buffer).then(|| lifetime(index)));
        Instance::new(
            self.buffers.iter().map(Item::from).collect(),
            &times.collect(),
        )
    }
}

fn holds_bytes(buffer: &Buffer) -> bool {
    buffer.size > 0 && buffer.lower < buffer.upper
}
