//! Makes and grows the storage of counted values, within the budget.

use tenure_graph::DType;

use super::storage::{Item, Items, Storage, bytes_of, held_by};
use super::{Allowance, HostMemory};
use crate::{Error, Kind, Store};

impl Storage {
    /// Storage for `elements`, charged to `allowance`, and recycled if the store has a block that is not much
    /// larger.
    pub fn obtain(
        store: &Store<Self>,
        allowance: &Allowance,
        dtype: DType,
        elements: usize,
    ) -> Result<Self, Error> {
        let room = allowance.room();
        if let Some(block) =
            store.recycle(|block| block.suits(dtype, elements) && block.bytes() <= room)
        {
            allowance.charge(block.bytes())?;
            return Ok(block);
        }
        match dtype {
            DType::String => Items::new(allowance, elements).map(Self::Strings),
            DType::Object(_) => Items::new(allowance, elements).map(Self::Objects),
            _ => {
                let bytes = bytes_of(elements, dtype.bytes());
                allowance.charge(bytes)?;
                HostMemory::zeroed(bytes, 1).map(Self::Bytes)
            }
        }
    }

    /// Whether freed storage can take `elements` without much of it counting against the budget for nothing.
    fn suits(&self, dtype: DType, elements: usize) -> bool {
        match (self, dtype) {
            (Self::Strings(strings), DType::String) => strings.is_exactly(elements),
            (Self::Objects(objects), DType::Object(_)) => objects.is_exactly(elements),
            (Self::Bytes(_), _) if dtype.is_plain() => {
                let needed = bytes_of(elements, dtype.bytes());
                (needed..=needed.saturating_mul(2)).contains(&self.bytes())
            }
            _ => false,
        }
    }

    /// Makes room for `elements`, of which the first `kept` stay as they are. The block must have been charged.
    pub fn grow(
        &mut self,
        allowance: &Allowance,
        dtype: DType,
        kept: usize,
        elements: usize,
    ) -> Result<(), Error> {
        match self {
            Self::Bytes(memory) => grow_bytes(memory, allowance, bytes_of(elements, dtype.bytes())),
            Self::Strings(strings) => strings.grow(allowance, kept, elements),
            Self::Objects(objects) => objects.grow(allowance, kept, elements),
        }
    }
}

fn grow_bytes(memory: &mut HostMemory, allowance: &Allowance, needed: u64) -> Result<(), Error> {
    let held = memory.bytes().len();
    if held as u64 >= needed {
        return Ok(());
    }
    let bytes = grown_size(held as u64, needed, allowance.room());
    allowance.charge(bytes)?;
    let mut grown = HostMemory::zeroed(bytes, 1)?;
    grown.bytes_mut().unwrap_or_default()[..held].copy_from_slice(memory.bytes());
    *memory = grown;
    allowance.refund(held as u64);
    Ok(())
}

/// The size of the block that replaces one of `held`, when `room` is left beside that one.
///
/// Doubling keeps a growing value linear. Near the budget, taking half of what is spare does the same.
fn grown_size(held: u64, needed: u64, room: u64) -> u64 {
    let doubled = needed.max(held.saturating_mul(2));
    if doubled <= room {
        doubled
    } else {
        needed + room.saturating_sub(needed) / 2
    }
}

impl<T: Item> Items<T> {
    fn new(allowance: &Allowance, elements: usize) -> Result<Self, Error> {
        let mut new = Self::from(Vec::new());
        new.grow(allowance, 0, elements)?;
        Ok(new)
    }

    fn is_exactly(&self, elements: usize) -> bool {
        self.items.len() == elements && self.items.capacity() == elements
    }

    fn grow(&mut self, allowance: &Allowance, kept: usize, elements: usize) -> Result<(), Error> {
        let kept = kept.min(self.items.len());
        let dropped = held_by(&self.items[kept..]);
        self.items.truncate(kept);
        self.held = self.held.saturating_sub(dropped);
        self.measured = kept;
        allowance.refund(dropped);

        let unit = size_of::<T>();
        let old = self.items.capacity();
        if old < elements {
            // The old list may exist beside the new one while it is copied.
            let capacity =
                grown_size(old as u64, elements as u64, allowance.room() / unit as u64) as usize;
            let bytes = bytes_of(capacity, unit);
            allowance.charge(bytes)?;
            self.items
                .try_reserve_exact(capacity - kept)
                .map_err(|_| Error::OutOfMemory { bytes })?;
            allowance.refund(bytes_of(old, unit));
        }
        self.items.resize_with(elements, T::default);
        Ok(())
    }
}
