//! Where a member's rows wait for their readers.

use crate::run::{Member, Reader};
use crate::span::round_up;

/// A reader that lags by no more rows than this shares the halo, whatever the step.
const NEAR_LAG: i64 = 4;

/// The storage of one member at one step. The estimate and the emitted graph both follow from it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Storage {
    /// The most rows of one part.
    pub rows: i64,
    /// Whether all rows stay, since they are read after the run. It then needs neither halo nor ring.
    pub is_whole: bool,
    /// The rows that are saved after each part, and put back in front of the next.
    pub halo: i64,
    /// The rows of a ring for the readers that lag far, for which a halo would be copied again and again.
    /// It is a multiple of `rows`, so that no part wraps as it is written.
    pub ring: i64,
}

impl Storage {
    /// `step` is the number of rows in a part of the sink.
    pub fn of(member: &Member, step: i64) -> Self {
        let mut storage = Self {
            rows: member.pace.rate.rows(step),
            is_whole: member.is_kept && member.kernel.is_some(),
            halo: 0,
            ring: 0,
        };
        if storage.is_whole {
            return storage;
        }
        for reader in &member.readers {
            let history = reader.history.min(member.length);
            if storage.is_far(reader) {
                let ring = round_up(history + storage.rows, storage.rows);
                storage.ring = storage.ring.max(ring);
            } else {
                storage.halo = storage.halo.max(history);
            }
        }
        storage
    }

    /// Whether `reader` takes its rows from the ring.
    pub fn is_far(&self, reader: &Reader) -> bool {
        !self.is_whole && reader.lag > NEAR_LAG && reader.lag >= 2 * self.rows
    }
}
