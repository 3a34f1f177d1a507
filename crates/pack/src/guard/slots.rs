//! Sharing within parallel branches, for graphs too wide to list their conflicts.
//!
//! Stretching each lifetime to its release shares nothing until the branches join. So buffers that
//! follow one another along a branch are first strung into a *slot*, which is packed as one item.
//! Ancestry is transitive, so each buffer need only be an heir of the one before it.

use std::collections::HashMap;
use std::ops::Range;

use super::Guarded;
use crate::arenas::Membership;
use crate::instance::{Instance, Item};
use crate::lists::Lists;

/// How many dead buffers each step passes on to its children as candidates.
const ESTATE: usize = 16;
/// A buffer that ends at more unordered steps than this is too costly to test again and again.
const MAX_FINALS: usize = 32;
/// A buffer and its slot differ in size by at most this factor.
const SIZE_RATIO: u64 = 16;

struct Slot {
    item: Item,
    lifetime: Range<u64>,
    /// The buffer that had it last.
    owner: u32,
}

/// Buffers, strung into slots.
pub(crate) struct Slots {
    slots: Vec<Slot>,
    /// The set that a slot belongs to, by slot and separation.
    sets: HashMap<(usize, usize), usize>,
    /// For each buffer, its slot.
    pub slot_of: Vec<usize>,
}

impl Slots {
    /// `memberships` gives the sets of each buffer. Those that must lie apart never share a slot.
    pub fn new(guarded: &Guarded, memberships: &Lists<Membership>) -> Self {
        let (buffers, steps) = (guarded.buffers, guarded.guard.steps);
        let mut slots = Self {
            slots: Vec::new(),
            sets: HashMap::new(),
            slot_of: vec![0; buffers.len()],
        };
        let parents = Lists::grouped(
            steps,
            guarded
                .guard
                .edges
                .iter()
                .map(|&(from, to)| (to as usize, from)),
        );
        let births = Lists::grouped(
            steps,
            buffers
                .iter()
                .zip(0..)
                .map(|(buffer, index)| (buffer.lower as usize, index)),
        );
        let heritable = (0..buffers.len()).filter(|&buffer| {
            guarded.is_movable(buffer) && guarded.finals[buffer].len() <= MAX_FINALS
        });
        let deaths = Lists::grouped(
            steps,
            heritable.map(|buffer| (guarded.finals[buffer][0] as usize, buffer as u32)),
        );
        let (mut estates, mut estate) = (Lists::<u32>::default(), Vec::<u32>::new());
        for step in 0..steps {
            estate.extend(
                parents[step]
                    .iter()
                    .flat_map(|&parent| &estates[parent as usize]),
            );
            // Once a buffer is released, the packer can give its bytes to anything, with no slot.
            estate.retain(|&buffer| {
                slots.slot(buffer).owner == buffer
                    && guarded.releases[buffer as usize] > step as u64
            });
            keep_latest(&mut estate, guarded);
            for &heir in &births[step] {
                slots.assign(guarded, heir, &memberships[heir as usize], &estate);
            }
            estate.extend(&deaths[step]);
            keep_latest(&mut estate, guarded);
            estates.push(estate.drain(..));
        }
        slots
    }

    fn slot(&self, buffer: u32) -> &Slot {
        &self.slots[self.slot_of[buffer as usize]]
    }

    /// Gives `heir` the slot of the candidate that suits it best, or a new one.
    fn assign(
        &mut self,
        guarded: &Guarded,
        heir: u32,
        memberships: &[Membership],
        candidates: &[u32],
    ) {
        let (item, lifetime) = (
            Item::from(&guarded.buffers[heir as usize]),
            guarded.stretched_lifetime(heir as usize),
        );
        let suits = |&owner: &u32| {
            let slot = self.slot(owner);
            let is_alike = slot.item.alignment == item.alignment
                && slot.item.size.max(item.size) / SIZE_RATIO <= slot.item.size.min(item.size);
            slot.owner == owner
                && is_alike
                && guarded.is_movable(heir as usize)
                && guarded.may_inherit(heir as usize, owner as usize)
        };
        let agrees = |&owner: &u32| {
            let slot = self.slot_of[owner as usize];
            memberships.iter().all(|&(separation, set)| {
                self.sets
                    .get(&(slot, separation))
                    .is_none_or(|&own| own == set)
            })
        };
        let growth_then_size = |&owner: &u32| {
            (
                item.size.saturating_sub(self.slot(owner).item.size),
                self.slot(owner).item.size,
            )
        };
        let index = candidates
            .iter()
            .copied()
            .filter(suits)
            .filter(agrees)
            .min_by_key(growth_then_size)
            .map_or(self.slots.len(), |owner| self.slot_of[owner as usize]);
        self.slot_of[heir as usize] = index;
        self.sets.extend(
            memberships
                .iter()
                .map(|&(separation, set)| ((index, separation), set)),
        );
        match self.slots.get_mut(index) {
            Some(slot) => {
                (slot.item.size, slot.lifetime.end, slot.owner) = (
                    slot.item.size.max(item.size),
                    slot.lifetime.end.max(lifetime.end),
                    heir,
                )
            }
            None => self.slots.push(Slot {
                item,
                lifetime,
                owner: heir,
            }),
        }
    }

    /// The instance whose items are the slots.
    pub fn instance(&self) -> Instance {
        let times = self
            .slots
            .iter()
            .map(|slot| Some(slot.lifetime.clone()).filter(|lifetime| !lifetime.is_empty()));
        Instance::new(
            self.slots.iter().map(|slot| slot.item).collect(),
            &times.collect(),
        )
    }
}

fn keep_latest(estate: &mut Vec<u32>, guarded: &Guarded) {
    estate.sort_unstable_by_key(|&buffer| {
        std::cmp::Reverse((guarded.finals[buffer as usize][0], buffer))
    });
    estate.dedup();
    estate.truncate(ESTATE);
}
