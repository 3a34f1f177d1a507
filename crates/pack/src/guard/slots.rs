//! Sharing within parallel branches, for graphs too wide to list their conflicts.
//!
//! Stretching each lifetime to its release shares nothing until the branches join. So buffers that
//! follow one another along a branch are first strung into a *slot*, which is packed as one item.
//! Ancestry is transitive, so each buffer need only be an heir of the one before it.

use std::collections::HashMap;
use std::ops::Range;

use super::guarded::Guarded;
use crate::arenas::Membership;
use crate::instance::Instance;
use crate::item::Item;
use crate::lists::Lists;

/// How many dead buffers each step passes on to its children as candidates.
const MAX_CANDIDATES: usize = 16;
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
        let buffers = guarded.buffers;
        let steps = guarded.guard.steps;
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

        let mut passed_on = Lists::<u32>::default();
        let mut candidates = Vec::<u32>::new();
        for step in 0..steps {
            for &parent in &parents[step] {
                candidates.extend(&passed_on[parent as usize]);
            }
            // Once a buffer is released, the packer can give its bytes to anything, with no slot.
            candidates.retain(|&buffer| {
                slots.slot(buffer).owner == buffer
                    && guarded.releases[buffer as usize] > step as u64
            });
            keep_latest(&mut candidates, guarded);
            for &heir in &births[step] {
                slots.assign(guarded, heir, &memberships[heir as usize], &candidates);
            }
            candidates.extend(&deaths[step]);
            keep_latest(&mut candidates, guarded);
            passed_on.push(candidates.drain(..));
        }
        slots
    }

    fn slot(&self, buffer: u32) -> &Slot {
        &self.slots[self.slot_of[buffer as usize]]
    }

    /// Whether `owner` still has its slot, and that is near enough to `item` to waste little.
    fn is_on_offer(&self, owner: u32, item: Item) -> bool {
        let slot = self.slot(owner);
        slot.owner == owner
            && slot.item.alignment == item.alignment
            && slot.item.size.max(item.size) / SIZE_RATIO <= slot.item.size.min(item.size)
    }

    /// Whether a buffer of these sets may lie in the same arena as all that `slot` has held.
    fn admits(&self, slot: usize, memberships: &[Membership]) -> bool {
        memberships.iter().all(|&Membership { separation, set }| {
            self.sets
                .get(&(slot, separation))
                .is_none_or(|&own| own == set)
        })
    }

    /// Gives `heir` the slot of the candidate that suits it best, or a new one.
    fn assign(
        &mut self,
        guarded: &Guarded,
        heir: u32,
        memberships: &[Membership],
        candidates: &[u32],
    ) {
        let item = Item::from(&guarded.buffers[heir as usize]);
        let lifetime = guarded.stretched_lifetime(heir as usize);
        let is_movable = guarded.is_movable(heir as usize);
        let best = candidates
            .iter()
            .copied()
            .filter(|&owner| is_movable && self.is_on_offer(owner, item))
            .filter(|&owner| guarded.may_inherit(heir as usize, owner as usize))
            .map(|owner| self.slot_of[owner as usize])
            .filter(|&slot| self.admits(slot, memberships))
            .min_by_key(|&slot| {
                // The slot that grows least, and of those the smallest.
                let size = self.slots[slot].item.size;
                (item.size.saturating_sub(size), size)
            });

        let index = best.unwrap_or(self.slots.len());
        self.slot_of[heir as usize] = index;
        for &Membership { separation, set } in memberships {
            self.sets.insert((index, separation), set);
        }
        match self.slots.get_mut(index) {
            Some(slot) => {
                slot.item.size = slot.item.size.max(item.size);
                slot.lifetime.end = slot.lifetime.end.max(lifetime.end);
                slot.owner = heir;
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

fn keep_latest(candidates: &mut Vec<u32>, guarded: &Guarded) {
    candidates.sort_unstable_by_key(|&buffer| {
        std::cmp::Reverse((guarded.finals[buffer as usize][0], buffer))
    });
    candidates.dedup();
    candidates.truncate(MAX_CANDIDATES);
}
