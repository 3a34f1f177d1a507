//! What is left of a buffer once time is set aside.

use crate::Buffer;
use crate::extents::Extent;

/// A buffer without its lifetime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Item {
    pub size: u64,
    pub alignment: u64,
    pub pin: Option<u64>,
}

impl Item {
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
        Self {
            size: buffer.size,
            alignment: buffer.alignment,
            pin: buffer.pin,
        }
    }
}
