//! When a buffer's bytes are safe to reuse, in every order of steps.

use std::ops::Range;

use super::ancestry::Ancestry;
use crate::instance::Instance;
use crate::item::Item;
use crate::lists::Lists;
use crate::{Buffer, Guard, PackError};

/// Conflicts are listed one by one while the pairs to test are at most this many...
const PAIR_BUDGET: usize = 1 << 21;
/// ...plus this many for each buffer.
const PAIRS_PER_BUFFER: usize = 16;

/// Buffers under a guard.
pub(crate) struct Guarded<'a> {
    pub(super) buffers: &'a [Buffer],
    pub(super) guard: &'a Guard,
    pub ancestry: Ancestry,
    /// For each buffer, the last step that touches it, and then those that are no ancestors of that.
    pub(super) finals: Lists<u32>,
    /// For each buffer, the time from which any buffer that is born may take its bytes.
    pub(super) releases: Vec<u64>,
}

impl<'a> Guarded<'a> {
    pub fn new(buffers: &'a [Buffer], guard: &'a Guard) -> Result<Self, PackError> {
        let ancestry = Ancestry::new(guard.steps, &guard.edges)?;
        let mut gives_birth = vec![false; guard.steps];
        for buffer in buffers {
            if holds_bytes(buffer) {
                gives_birth[buffer.lower as usize] = true;
            }
        }
        let horizons = ancestry.horizons(&gives_birth);

        let mut finals = Lists::default();
        let mut releases = Vec::with_capacity(buffers.len());
        for (index, (buffer, touches)) in buffers.iter().zip(&guard.touches).enumerate() {
            let steps = touches.iter().copied().chain([buffer.lower as u32]);
            let last = steps.clone().fold(0, u32::max);
            // Whatever follows the last step also follows its ancestors, so those need no test.
            let unordered = steps.filter(|&step| step != last && !ancestry.precedes(step, last));
            finals.push([last].into_iter().chain(unordered));

            let mut release = buffer.upper;
            for &step in &finals[index] {
                release = release.max(horizons[step as usize].into());
            }
            releases.push(release);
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
    pub(super) fn may_inherit(&self, heir: usize, owner: usize) -> bool {
        let birth = self.buffers[heir].lower;
        self.buffers[owner].upper <= birth
            && self.finals[owner]
                .iter()
                .all(|&step| self.ancestry.precedes(step, birth as u32))
    }

    pub(super) fn is_movable(&self, buffer: usize) -> bool {
        holds_bytes(&self.buffers[buffer]) && self.buffers[buffer].pin.is_none()
    }

    /// From a buffer's birth to its release; empty if it holds no bytes.
    pub(super) fn stretched_lifetime(&self, index: usize) -> Range<u64> {
        let buffer = &self.buffers[index];
        let end = if holds_bytes(buffer) {
            self.releases[index]
        } else {
            buffer.lower
        };
        buffer.lower..end
    }

    /// Those of `later`, which is in order of birth, that could conflict with `owner`.
    fn born_before_release<'b>(&self, owner: usize, later: &'b [usize]) -> &'b [usize] {
        let count = later.partition_point(|&heir| self.buffers[heir].lower < self.releases[owner]);
        &later[..count]
    }

    /// The instance with the guard's conflicts and no others, unless they are too many to list.
    pub fn listed(&self) -> Option<Instance> {
        let mut births: Vec<usize> = (0..self.buffers.len())
            .filter(|&index| holds_bytes(&self.buffers[index]))
            .collect();
        births.sort_by_key(|&index| self.buffers[index].lower);

        let mut tests = 0usize;
        for (position, &owner) in births.iter().enumerate() {
            let rivals = self.born_before_release(owner, &births[position + 1..]);
            let tests_per_rival = self.finals[owner].len().div_ceil(8);
            tests = tests.saturating_add(rivals.len().saturating_mul(tests_per_rival));
        }
        if tests > PAIR_BUDGET + PAIRS_PER_BUFFER * births.len() {
            return None;
        }

        let mut pairs = Vec::new();
        for (position, &owner) in births.iter().enumerate() {
            for &heir in self.born_before_release(owner, &births[position + 1..]) {
                if !self.may_inherit(heir, owner) {
                    pairs.push((owner as u32, heir as u32));
                }
            }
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
