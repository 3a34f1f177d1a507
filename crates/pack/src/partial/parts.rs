//! Buffers with partial gaps, cut into rectangles.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::bounds::gcd;
use crate::extents::Extent;
use crate::greedy::{Occupancy, check_pins};
use crate::instance::Instance;
use crate::item::Item;
use crate::lists::Lists;
use crate::{Buffer, PackError};

/// One item for each range of a buffer's bytes that it holds at some time.
pub(crate) struct Parts {
    /// It lets the parts of a buffer move apart, so no layout of the buffers is lower than its lowest.
    pub instance: Instance,
    /// For each part, when it is held.
    pub times: Lists<Range<u64>>,
    /// For each part, its buffer.
    pub buffers: Vec<usize>,
    /// For each part, its bytes within that buffer.
    pub bytes: Vec<Extent>,
    /// For each buffer, its first part; and then the number of parts.
    firsts: Vec<usize>,
}

impl Parts {
    pub fn new(buffers: &[Buffer]) -> Self {
        let mut items = Vec::new();
        let mut times = Lists::default();
        let mut owners = Vec::new();
        let mut bytes = Vec::new();
        let mut firsts = vec![0];
        for (index, buffer) in buffers.iter().enumerate() {
            for (extent, held) in times_by_bytes(buffer) {
                let alignment = gcd(extent.start, buffer.alignment);
                let pin = buffer.pin.map(|pin| pin + extent.start);
                items.push(Item::new(extent.end - extent.start, alignment, pin));
                times.push(held);
                owners.push(index);
                bytes.push(extent);
            }
            firsts.push(items.len());
        }
        Self {
            instance: Instance::new(items, &times),
            times,
            buffers: owners,
            bytes,
            firsts,
        }
    }

    pub fn of(&self, buffer: usize) -> Range<usize> {
        self.firsts[buffer]..self.firsts[buffer + 1]
    }

    /// Confirms that no two pinned buffers hold the same byte at once.
    pub fn check_pins(&self) -> Result<(), PackError> {
        check_pins(&self.instance).map_err(|error| match error {
            PackError::CollidingPins { first, second } => PackError::CollidingPins {
                first: self.buffers[first],
                second: self.buffers[second],
            },
            other => other,
        })
    }

    /// Gives each buffer of `order` in turn the lowest offset at which all its parts are free.
    ///
    /// `go_on` is told the work so far, and may abandon the pass.
    pub fn first_fit(
        &self,
        whole: &Instance,
        order: &[u32],
        mut go_on: impl FnMut(u64) -> bool,
    ) -> Option<Vec<u64>> {
        let mut occupancy = Occupancy::new(&self.instance);
        let mut offsets = whole.pins();
        for buffer in order.iter().map(|&buffer| buffer as usize) {
            // Making room for one part may push another into something, so all are tried until none moves.
            let mut offset = 0;
            loop {
                let tried = offset;
                for part in self.of(buffer) {
                    let start = self.bytes[part].start;
                    let free = occupancy.lowest(part, offset + start..u64::MAX)?;
                    offset = whole.items[buffer].align(free - start);
                }
                if !go_on(occupancy.work) {
                    return None;
                }
                if offset == tried {
                    break;
                }
            }
            for part in self.of(buffer) {
                occupancy.place(part, offset + self.bytes[part].start);
            }
            offsets[buffer] = offset;
        }
        Some(offsets)
    }
}

fn times_by_bytes(buffer: &Buffer) -> BTreeMap<Extent, Vec<Range<u64>>> {
    // The whole buffer must lie within the arena, even if it never holds all its bytes.
    let mut times = BTreeMap::from([(
        Extent {
            start: 0,
            end: buffer.size,
        },
        Vec::new(),
    )]);
    for holding in buffer.holdings() {
        let bytes = Extent {
            start: holding.bytes.start,
            end: holding.bytes.end,
        };
        times.entry(bytes).or_default().push(holding.time);
    }
    times
}
