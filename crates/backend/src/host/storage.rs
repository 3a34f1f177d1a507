//! The elements of a tensor that owns them, and the memory that they take.

use super::{Elements, ElementsMut, HostMemory, Object, Raw};
use crate::Kind;

/// The most text whose blocks a freed tensor keeps for the next. They need not suit that one's strings, and
/// would then count against the budget for nothing.
const MAX_KEPT_TEXT: u64 = 4 << 10;

/// What an allocator keeps beside a block, and the step in which it rounds sizes up.
const BLOCK_OVERHEAD: u64 = 16;

/// From this size on, an allocator gives a block whole pages.
const PAGED_BLOCK: u64 = 128 << 10;
const PAGE: u64 = 4 << 10;

/// The elements of a caller's [`Tensor`](crate::Tensor), or of a counted value.
#[derive(Debug)]
pub(crate) enum Storage {
    Bytes(HostMemory),
    Strings(Items<String>),
    Objects(Items<Object>),
}

impl Storage {
    pub fn elements(&self) -> Elements<'_> {
        match self {
            Self::Bytes(memory) => Elements::Bytes(memory.bytes()),
            Self::Strings(strings) => Elements::Strings(&strings.items),
            Self::Objects(objects) => Elements::Objects(&objects.items),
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

impl Kind for Storage {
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
                for string in &mut strings.items {
                    string.clear();
                }
                strings.measured = 0;
            }
            Self::Strings(strings) => strings.clear(),
            Self::Objects(objects) => objects.clear(),
        }
    }
}

pub(super) fn bytes_of(elements: usize, unit: usize) -> u64 {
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
    pub(super) items: Vec<T>,
    /// What the items held when they were last measured.
    pub(super) held: u64,
    /// How many items no kernel will write again. Unless that is none, `held` is theirs alone.
    pub(super) measured: usize,
}

impl<T> From<Vec<T>> for Items<T> {
    /// What the items hold counts only once they are measured.
    fn from(items: Vec<T>) -> Self {
        Self {
            items,
            held: 0,
            measured: 0,
        }
    }
}

impl<T: Item> Items<T> {
    fn bytes(&self) -> u64 {
        bytes_of(self.items.capacity(), size_of::<T>()).saturating_add(self.held)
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

pub(super) fn held_by<T: Item>(items: &[T]) -> u64 {
    items.iter().map(T::held_bytes).fold(0, u64::saturating_add)
}

/// The memory that a string of this capacity takes from the system. For a short one it is mostly overhead.
pub(super) fn heap_bytes(capacity: usize) -> u64 {
    if capacity == 0 {
        return 0;
    }
    let bytes = (capacity as u64).saturating_add(BLOCK_OVERHEAD);
    let step = if bytes < PAGED_BLOCK {
        BLOCK_OVERHEAD
    } else {
        PAGE
    };
    bytes.checked_next_multiple_of(step).unwrap_or(u64::MAX)
}
