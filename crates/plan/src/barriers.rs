//! Where a layout needs barriers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use tenure_graph::{Hazards, ValueId};
use tenure_liveness::Schedule;

use crate::{Buffer, BufferId, Home};

/// For each command, whether it depends on the current wave or has a hazard with it.
pub(crate) fn wave_starts(
    schedule: &Schedule<'_>,
    homes: &[Home],
    scratch: &[Option<BufferId>],
    buffers: &[Buffer],
    hazards: Hazards,
) -> Vec<bool> {
    let buffer_of = |owner: &ValueId| homes[owner.index()].buffer();
    let extent_of = |id: BufferId| Extent::of(&buffers[id.index()], hazards);

    let mut starts = Vec::with_capacity(schedule.commands().len());
    let mut wave = Wave::default();
    for (at, command) in (0..).zip(schedule.commands()) {
        let reads: Vec<_> = command
            .reads
            .iter()
            .filter_map(buffer_of)
            .map(extent_of)
            .collect();
        let results = command.writes.iter().filter_map(buffer_of);
        let writes: Vec<_> = results.chain(scratch[at as usize]).map(extent_of).collect();

        let depends = command.after.iter().any(|&earlier| earlier >= wave.start);
        let starts_wave = at == 0 || depends || wave.has_hazard(&reads, &writes);
        if starts_wave {
            wave = Wave {
                start: at,
                ..Wave::default()
            };
        }
        for extent in reads {
            wave.read.insert(extent);
        }
        for extent in writes {
            wave.written.insert(extent);
        }
        starts.push(starts_wave);
    }
    starts
}

/// The barriers between kernels that `schedule` needs with nothing shared.
pub(crate) fn floor(schedule: &Schedule<'_>) -> usize {
    let mut kernel_waves = BTreeSet::new();
    for (command, wave) in schedule.commands().iter().zip(schedule.waves()) {
        if !command.action.is_fence() {
            kernel_waves.insert(wave);
        }
    }
    kernel_waves.len().saturating_sub(1)
}

/// What the commands since the last barrier have touched.
#[derive(Default)]
struct Wave {
    start: u32,
    read: Extents,
    written: Extents,
}

impl Wave {
    fn has_hazard(&self, reads: &[Extent], writes: &[Extent]) -> bool {
        self.written.overlaps_any(reads)
            || self.written.overlaps_any(writes)
            || self.read.overlaps_any(writes)
    }
}

/// Bytes of an arena.
struct Extent {
    arena: usize,
    bytes: Range<u64>,
}

impl Extent {
    /// The bytes that the target takes a command to touch when it touches `buffer`.
    fn of(buffer: &Buffer, hazards: Hazards) -> Self {
        let bytes = match hazards {
            Hazards::ByArena => 0..u64::MAX,
            Hazards::ByRange => buffer.offset..buffer.offset + buffer.interval.size,
        };
        Self {
            arena: buffer.arena,
            bytes,
        }
    }
}

/// Disjoint extents, as a map from arena and start to end.
#[derive(Default)]
struct Extents(BTreeMap<(usize, u64), u64>);

impl Extents {
    fn overlaps_any(&self, extents: &[Extent]) -> bool {
        extents
            .iter()
            .any(|extent| self.last_overlap(extent).is_some())
    }

    fn last_overlap(&self, extent: &Extent) -> Option<Range<u64>> {
        let starts = (extent.arena, 0)..(extent.arena, extent.bytes.end);
        let (&(_, start), &end) = self.0.range(starts).next_back()?;
        (end > extent.bytes.start).then_some(start..end)
    }

    /// Adds `extent`, merged with all that it overlaps.
    fn insert(&mut self, mut extent: Extent) {
        while let Some(other) = self.last_overlap(&extent) {
            self.0.remove(&(extent.arena, other.start));
            extent.bytes.start = extent.bytes.start.min(other.start);
            extent.bytes.end = extent.bytes.end.max(other.end);
        }
        self.0
            .insert((extent.arena, extent.bytes.start), extent.bytes.end);
    }
}
