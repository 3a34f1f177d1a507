//! What is left of a buffer once time is set aside.

use crate::Buffer;
use crate::extents::Extent;

/// No pin is this high, since a problem's bytes are limited.
const UNPINNED: u64 = u64::MAX;

/// A buffer without its lifetime.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Item {
    pub size: u64,
    pub alignment: u64,
    /// An `Option` would make every item a third larger, and items are the largest table.
    pin: u64,
}

impl Item {
    pub fn new(size: u64, alignment: u64, pin: Option<u64>) -> Self {
        Self {
            size,
            alignment,
            pin: pin.unwrap_or(UNPINNED),
        }
    }

    /// The offset that it must have, if any.
    pub fn pin(&self) -> Option<u64> {
        (self.pin != UNPINNED).then_some(self.pin)
    }

    pub fn at(&self, offset: u64) -> Extent {
        Extent {
            start: offset,
            end: offset + self.size,
        }
    }

    /// The lowest aligned offset that is at least `offset`.
    pub fn align(&self, offset: u64) -> u64 {
        let mask = self.alignment - 1;
        if self.alignment & mask == 0 {
            (offset + mask) & !mask
        } else {
            offset.next_multiple_of(self.alignment)
        }
    }
}

impl From<&Buffer> for Item {
    fn from(buffer: &Buffer) -> Self {
        Self::new(buffer.size, buffer.alignment, buffer.pin)
    }
}
