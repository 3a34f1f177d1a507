//! Where a layout needs barriers.

use std::collections::BTreeMap;
use std::ops::Range;

use tenure_graph::{Hazards, ValueId};
use tenure_liveness::Schedule;

use crate::{Buffer, BufferId, Home};

/// Bytes of an arena.
type Extent = (usize, Range<u64>);

/// Disjoint extents, as a map from arena and start to end.
#[derive(Default)]
struct Extents(BTreeMap<(usize, u64), u64>);

impl Extents {
    fn last_overlap(&self, (arena, bytes): &Extent) -> Option<Range<u64>> {
        let (&(_, start), &end) = self.0.range((*arena, 0)..(*arena, bytes.end)).next_back()?;
        (end > bytes.start).then_some(start..end)
    }

    fn insert(&mut self, mut extent: Extent) {
        while let Some(other) = self.last_overlap(&extent) {
            self.0.remove(&(extent.0, other.start));
            extent.1 = extent.1.start.min(other.start)..extent.1.end.max(other.end);
        }
        self.0.insert((extent.0, extent.1.start), extent.1.end);
    }
}

/// For each command, whether it depends on the current wave or has a hazard with it.
pub(crate) fn wave_starts(
    schedule: &Schedule<'_>,
    homes: &[Home],
    scratch: &[Option<BufferId>],
    buffers: &[Buffer],
    hazards: Hazards,
) -> Vec<bool> {
    let extent = |id: BufferId| {
        let Buffer {
            interval,
            arena,
            offset,
        } = &buffers[id.index()];
        (
            *arena,
            if hazards == Hazards::ByArena {
                0..u64::MAX
            } else {
                *offset..offset + interval.size
            },
        )
    };
    let extents = |owners: &[ValueId]| -> Vec<Extent> {
        owners
            .iter()
            .filter_map(|owner| {
                if let Home::Arena(id) = homes[owner.index()] {
                    Some(extent(id))
                } else {
                    None
                }
            })
            .collect()
    };
    let (mut start, mut read, mut written) = (0, Extents::default(), Extents::default());
    let starts_wave = |(at, step): (u32, &tenure_liveness::Step)| {
        let (reads, mut writes) = (extents(&step.reads), extents(&step.writes));
        writes.extend(scratch[at as usize].map(extent));
        let starts = at == 0
            || step.after.iter().any(|&earlier| earlier >= start)
            || reads
                .iter()
                .chain(&writes)
                .any(|extent| written.last_overlap(extent).is_some())
            || writes
                .iter()
                .any(|extent| read.last_overlap(extent).is_some());
        if starts {
            (start, read, written) = (at, Extents::default(), Extents::default());
        }
        reads.into_iter().for_each(|extent| read.insert(extent));
        writes.into_iter().for_each(|extent| written.insert(extent));
        starts
    };
    (0..).zip(schedule.steps()).map(starts_wave).collect()
}
