//! The values that a session keeps in its counted store.

use tenure_graph::DType;

use super::allowance::heap_bytes;
use super::{Allowance, ElementsMut, HostMemory, Object, Raw};
use crate::{Error, Kind, Store};

/// The most text whose blocks a freed tensor keeps for the next. They need not suit that one's strings, and
/// would then count against the budget for nothing.
const MAX_KEPT_TEXT: u64 = 4 << 10;

/// The storage of one tensor that no plan can place.
#[derive(Debug)]
pub(crate) enum Counted {
    Bytes(HostMemory),
    Strings(Items<String>),
    Objects(Items<Object>),
}

impl Counted {
    /// Storage for `elements`, charged to `allowance`, and recycled if the store has a block that is not much
    /// larger.
    pub fn obtain(
        store: &Store<Self>,
        allowance: &Allowance,
        dtype: DType,
        elements: usize,
    ) -> Result<Self, Error> {
        let bytes = bytes_of(elements, dtype.bytes());
        let room = allowance.room();
        let suits = |block: &Self| match (block, dtype) {
            (Self::Strings(strings), DType::String) => strings.is_exactly(elements),
            (Self::Objects(objects), DType::Object(_)) => objects.is_exactly(elements),
            (Self::Bytes(_), _) => {
                dtype.is_plain() && (bytes..=bytes.saturating_mul(2)).contains(&block.bytes())
            }
            _ => false,
        };
        if let Some(block) = store.recycle(|block| suits(block) && block.bytes() <= room) {
            allowance.charge(block.bytes())?;
            return Ok(block);
        }
        match dtype {
            DType::String => Items::new(allowance, elements).map(Self::Strings),
            DType::Object(_) => Items::new(allowance, elements).map(Self::Objects),
            _ => {
                allowance.charge(bytes)?;
                HostMemory::zeroed(bytes, 1).map(Self::Bytes)
            }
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

    /// Adds what a kernel has written to the size.
    pub fn measure(&mut self) {
        match self {
            Self::Bytes(_) => {}
            Self::Strings(strings) => strings.measure(),
            Self::Objects(objects) => objects.measure(),
        }
    }

    /// A pointer to the elements, which stay put when `self` moves.
    pub fn raw(&mut self) -> Raw {
        match self {
            Self::Bytes(memory) => memory.raw(0, memory.bytes().len() as u64),
            Self::Strings(strings) => Raw::unique(ElementsMut::Strings(&mut strings.items)),
            Self::Objects(objects) => Raw::unique(ElementsMut::Objects(&mut objects.items)),
        }
    }
}

impl Kind for Counted {
    fn bytes(&self) -> u64 {
        match self {
            Self::Bytes(memory) => memory.bytes().len() as u64,
            Self::Strings(strings) => strings.bytes(),
            Self::Objects(objects) => objects.bytes(),
        }
    }

    fn clear(&mut self) {
        match self {
            Self::Bytes(_) => {}
            Self::Strings(strings) if strings.held <= MAX_KEPT_TEXT => {
                strings.items.iter_mut().for_each(String::clear);
                strings.measured = 0;
            }
            Self::Strings(strings) => strings.clear(),
            Self::Objects(objects) => objects.clear(),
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

fn bytes_of(elements: usize, unit: usize) -> u64 {
    (elements as u64).saturating_mul(unit as u64)
}

/// An element that holds memory elsewhere.
pub(crate) trait Item: Default {
    fn held_bytes(&self) -> u64;
}

impl Item for String {
    fn held_bytes(&self) -> u64 {
        heap_bytes(self.capacity())
    }
}

impl Item for Object {
    fn held_bytes(&self) -> u64 {
        self.as_ref().map_or(0, |object| object.bytes())
    }
}

/// Strings or objects with a running total of their sizes, so that adding one takes constant time.
#[derive(Debug)]
pub(crate) struct Items<T> {
    items: Vec<T>,
    /// What the items held when they were last measured.
    held: u64,
    /// How many items no kernel will write again. Unless that is none, `held` is theirs alone.
    measured: usize,
}

impl<T: Item> Items<T> {
    fn new(allowance: &Allowance, elements: usize) -> Result<Self, Error> {
        let mut new = Self {
            items: Vec::new(),
            held: 0,
            measured: 0,
        };
        new.grow(allowance, 0, elements)?;
        Ok(new)
    }

    fn is_exactly(&self, elements: usize) -> bool {
        self.items.len() == elements && self.items.capacity() == elements
    }

    fn bytes(&self) -> u64 {
        bytes_of(self.items.capacity(), size_of::<T>()).saturating_add(self.held)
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

    fn measure(&mut self) {
        let earlier = if self.measured == 0 { 0 } else { self.held };
        self.held = earlier.saturating_add(held_by(&self.items[self.measured..]));
        self.measured = self.items.len();
    }

    fn clear(&mut self) {
        self.items.fill_with(T::default);
        self.held = 0;
        self.measured = 0;
    }
}

fn held_by<T: Item>(items: &[T]) -> u64 {
    items.iter().map(T::held_bytes).fold(0, u64::saturating_add)
}
