//! Turns a guard into conflicts between items.

mod ancestry;

pub use ancestry::Ancestry;

use crate::instance::{Instance, Item};
use crate::lists::Lists;
use crate::{Buffer, Guard, PackError};

/// Conflicts are listed one by one while the pairs to test are at most this many...
const PAIR_BUDGET: usize = 1 << 22;
/// ...plus this many for each buffer.
const PAIRS_PER_BUFFER: usize = 16;

/// Buffers under a guard.
pub(crate) struct Guarded<'a> {
    buffers: &'a [Buffer],
    touches: &'a [Vec<u32>],
    ancestry: Ancestry,
    /// For each buffer, the time from which any buffer that is born may take its bytes.
    releases: Vec<u64>,
    /// The buffers that hold bytes, by first step.
    births: Vec<u32>,
}

impl<'a> Guarded<'a> {
    pub fn new(buffers: &'a [Buffer], guard: &'a Guard) -> Result<Self, PackError> {
        let ancestry = Ancestry::new(guard.steps, &guard.edges)?;
        let mut births: Vec<u32> =
            (0..).zip(buffers).filter(|(_, buffer)| holds_bytes(buffer)).map(|(index, _)| index).collect();
        births.sort_by_key(|&index| buffers[index as usize].lower);
        let mut gives_birth = vec![false; guard.steps];
        births.iter().for_each(|&index| gives_birth[buffers[index as usize].lower as usize] = true);
        let horizons = ancestry.horizons(&gives_birth);
        let release = |(buffer, touches): (&Buffer, &Vec<u32>)| {
            let steps = touches.iter().copied().chain([buffer.lower as u32]);
            steps.map(|step| u64::from(horizons[step as usize])).fold(buffer.upper, u64::max)
        };
        let releases = buffers.iter().zip(&guard.touches).map(release).collect();
        Ok(Self { buffers, touches: &guard.touches, ancestry, releases, births })
    }

    /// Whether `heir` may take the bytes of `owner`.
    fn may_inherit(&self, heir: usize, owner: usize) -> bool {
        let (birth, buffer) = (self.buffers[heir].lower, &self.buffers[owner]);
        let mut steps = self.touches[owner].iter().rev().copied().chain([buffer.lower as u32]);
        buffer.upper <= birth && steps.all(|step| self.ancestry.precedes(step, birth as u32))
    }

    /// The instance with exactly the guard's conflicts, unless they are too many to list.
    pub fn listed(&self) -> Option<Instance> {
        let rivals = |position: usize| {
            let (release, later) =
                (self.releases[self.births[position] as usize], &self.births[position + 1..]);
            &later[..later.partition_point(|&index| self.buffers[index as usize].lower < release)]
        };
        let candidates: usize = (0..self.births.len()).map(|position| rivals(position).len()).sum();
        if candidates > PAIR_BUDGET + PAIRS_PER_BUFFER * self.births.len() {
            return None;
        }
        let mut pairs = Vec::new();
        for (position, &owner) in self.births.iter().enumerate() {
            let barred =
                rivals(position).iter().filter(|&&heir| !self.may_inherit(heir as usize, owner as usize));
            pairs.extend(barred.map(|&heir| (owner, heir)));
        }
        let both_ways = pairs.iter().flat_map(|&(a, b)| [(a as usize, b), (b as usize, a)]);
        let conflicts = Some(Lists::grouped(self.buffers.len(), both_ways));
        Some(Instance { conflicts, ..self.instance(|index| self.buffers[index].upper) })
    }

    /// An instance in which every buffer lives until its release. It may share less than it could.
    pub fn stretched(&self) -> Instance {
        self.instance(|index| self.releases[index])
    }

    fn instance(&self, upper: impl Fn(usize) -> u64) -> Instance {
        let times = self
            .buffers
            .iter()
            .enumerate()
            .map(|(index, buffer)| holds_bytes(buffer).then(|| buffer.lower..upper(index)));
        Instance::new(self.buffers.iter().map(Item::from).collect(), &times.collect())
    }
}

fn holds_bytes(buffer: &Buffer) -> bool {
    buffer.size > 0 && buffer.lower < buffer.upper
}
