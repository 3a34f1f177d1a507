//! The bytes that a run needs, and the time that it adds.

use tenure_graph::Costs;
use tenure_graph::ops::Combine;

use crate::profile::{Buffer, Profile};
use crate::run::{Kernel, Member};
use crate::span::ceil_div;
use crate::storage::Storage;

/// The bytes around a run, which do not depend on the size of its parts.
pub(crate) struct Surroundings {
    /// The most that is alive at the nodes that lie between its members, and now run before it.
    pub before: u64,
    /// The whole tensors that are alive all through it.
    pub during: u64,
}

impl Surroundings {
    pub fn of(profile: &Profile<'_>, members: &[Member]) -> Self {
        let sink = members[0].position;
        let first = members[members.len() - 1].position;

        // By position from `first` on, how the bytes alive change from what they are with whole tensors.
        let mut changes = vec![0_i64; sink - first + 2];
        let mut is_member = vec![false; sink - first + 1];
        for member in members {
            is_member[member.position - first] = true;
            if let Some(buffer) = member.kernel.as_ref().and_then(|kernel| kernel.buffer) {
                changes[buffer.first - first] -= buffer.bytes as i64;
                changes[buffer.last.min(sink) + 1 - first] += buffer.bytes as i64;
            }
        }
        let mut during = profile.stages[sink].after;
        for buffer in operands_that_die(members) {
            during += buffer.bytes;
            changes[buffer.last + 1 - first] += buffer.bytes as i64;
        }

        let mut before = 0;
        let mut change = 0;
        for (offset, stage) in profile.stages[first..sink].iter().enumerate() {
            change += changes[offset];
            if !is_member[offset] && !stage.node.is_view() {
                before = before.max(stage.during.saturating_add_signed(change));
            }
        }
        Self {
            before,
            during: during - bytes_summed_in_place(members),
        }
    }
}

/// The whole tensors that the run reads, and that nothing reads after it.
fn operands_that_die(members: &[Member]) -> Vec<Buffer> {
    let sink = members[0].position;
    let mut made: Vec<_> = members
        .iter()
        .filter_map(|member| member.kernel.as_ref()?.buffer)
        .collect();
    made.sort_unstable();

    let mut buffers = Vec::new();
    for operand in members.iter().flat_map(|member| &member.operands) {
        if let Some(buffer) = operand.buffer
            && buffer.last <= sink
            && made.binary_search(&buffer).is_err()
        {
            buffers.push(buffer);
        }
    }
    buffers.sort_unstable();
    buffers.dedup();
    buffers
}

/// The size of a residual that only the sink reads, and that the sums of its parts are added to where it lies.
fn bytes_summed_in_place(members: &[Member]) -> u64 {
    let sink = &members[0];
    if sink.direction.combine != Some(Combine::Residual) {
        return 0;
    }
    for residual in sink
        .operands
        .iter()
        .filter(|operand| operand.is_overwritable)
    {
        let operands = members.iter().flat_map(|member| &member.operands);
        let reads = operands.filter(|operand| operand.buffer == residual.buffer);
        match residual.buffer {
            Some(buffer) if buffer.last == sink.position && reads.count() == 1 => {
                return buffer.bytes;
            }
            _ => {}
        }
    }
    0
}

/// The bytes that the parts, halos and rings of a run take at their peak.
pub(crate) fn bytes_of_parts(members: &[Member], step: i64) -> u64 {
    let storages: Vec<_> = members
        .iter()
        .map(|member| Storage::of(member, step))
        .collect();
    let last_readers = last_readers(members, &storages);

    let mut lasting = 0;
    let mut live = 0;
    let mut peak = 0;
    // By member: the bytes that die at it, and those that it reads out of rings.
    let mut freed = vec![0; members.len()];
    let mut fetched = vec![0; members.len()];
    for (index, member) in members.iter().enumerate().rev() {
        let storage = storages[index];
        let bytes_of = |rows: i64| {
            member
                .row_bytes
                .saturating_mul(rows.min(member.length) as u64)
        };
        lasting += bytes_of(storage.halo) + member.row_bytes * storage.ring as u64;
        for reader in member
            .readers
            .iter()
            .filter(|reader| storage.is_far(reader))
        {
            fetched[reader.member] += bytes_of(storage.rows + reader.history - reader.lag);
        }

        let part = bytes_of(storage.rows);
        let band = bytes_of(storage.rows + storage.halo);
        let scratch = scratch_of_part(member, storage.rows);
        // What stays until its last reader, and what is needed only at this member.
        let (held, passing) = match &member.kernel {
            None if storage.halo > 0 => (band, 0),
            None => (0, 0),
            Some(kernel) => match member.direction.combine {
                Some(Combine::Residual) => (0, scratch),
                Some(_) => (0, scratch + 2 * bytes_of(member.length)),
                None if storage.is_whole => (0, scratch + staged(kernel, part)),
                None if storage.halo > 0 => (band, scratch + staged(kernel, part)),
                None => (part, scratch),
            },
        };
        let is_in_place =
            storage.halo == 0 && takes_an_operand(members, &storages, &last_readers, index);
        let shared = if is_in_place { held } else { 0 };

        live += held;
        peak = peak.max(live - shared + passing + fetched[index]);
        freed[last_readers[index]] += held;
        live -= freed[index];
    }
    lasting + peak
}

fn scratch_of_part(member: &Member, rows: i64) -> u64 {
    let Some(kernel) = &member.kernel else {
        return 0;
    };
    let Some(least) = kernel.costs.least_scratch else {
        return kernel.scratch;
    };
    let share = rows.min(member.length) as f64 / member.length as f64;
    least + (kernel.scratch.saturating_sub(least) as f64 * share) as u64
}

/// The bytes of a part that is computed apart and then copied to its place.
fn staged(kernel: &Kernel, part: u64) -> u64 {
    if kernel.writes_window { 0 } else { part }
}

/// By member: the last member of an iteration to read its newest part, or a view of that.
fn last_readers(members: &[Member], storages: &[Storage]) -> Vec<usize> {
    let mut last_readers: Vec<usize> = Vec::with_capacity(members.len());
    for (index, member) in members.iter().enumerate() {
        let mut last = index;
        for reader in member
            .readers
            .iter()
            .filter(|reader| !storages[index].is_far(reader))
        {
            let is_alias =
                members[reader.member].kernel.is_none() && storages[reader.member].halo == 0;
            last = last.min(if is_alias {
                last_readers[reader.member]
            } else {
                reader.member
            });
        }
        last_readers.push(last);
    }
    last_readers
}

/// Whether member `index` can write its part over that of an operand.
fn takes_an_operand(
    members: &[Member],
    storages: &[Storage],
    last_readers: &[usize],
    index: usize,
) -> bool {
    let operands = members[index].operands.iter();
    let mut sources = operands
        .filter(|operand| operand.is_overwritable)
        .filter_map(|operand| operand.member);
    sources.any(|source| {
        source < members.len()
            && last_readers[source] == index
            && storages[source].halo == 0
            && !storages[source].is_whole
    })
}

/// The nanoseconds that a run takes past those of its members on whole tensors. It is negative if it is faster.
pub(crate) fn extra_time(members: &[Member], step: i64) -> f64 {
    let Some(sink) = &members[0].kernel else {
        return 0.0;
    };
    let mut time = 0.0;
    for member in members {
        let storage = Storage::of(member, step);
        let parts = ceil_div(member.length, storage.rows) as f64;
        let costs = member
            .kernel
            .as_ref()
            .map_or(&sink.costs, |kernel| &kernel.costs);
        time += parts * copying_time(member, storage, costs);
        if let Some(kernel) = &member.kernel {
            time += (parts - 1.0) * costs.launch + rereading_time(kernel, parts);
            time -= time_saved_in_cache(member, storage, costs);
        }
    }
    time
}

/// The time that one iteration spends on moving a member's rows.
fn copying_time(member: &Member, storage: Storage, costs: &Costs) -> f64 {
    let copy =
        |rows: i64| costs.launch + 2.0 * costs.cached_byte * member.row_bytes as f64 * rows as f64;
    let mut time = 0.0;
    if member.direction.combine.is_some() {
        return copy(member.length);
    }
    if storage.halo > 0 {
        time += 2.0 * copy(storage.halo);
    }
    if storage.ring > 0 {
        time += 2.0 * copy(storage.rows);
    }
    let writes_window = member
        .kernel
        .as_ref()
        .is_some_and(|kernel| kernel.writes_window);
    if (storage.is_whole || storage.halo > 0) && !writes_window {
        time += copy(storage.rows);
    }
    time
}

/// The time to go through the shared operands once for each part, past what a whole run of the kernel spends so.
fn rereading_time(kernel: &Kernel, parts: f64) -> f64 {
    let costs = &kernel.costs;
    let bytes = kernel.shared_bytes as f64;
    if kernel.cuts_weights || kernel.shared_elements == 0 {
        return (parts - 1.0) * bytes * costs.per_byte(kernel.shared_bytes);
    }
    // The kernel takes rows in blocks, and reads its weights for each. A part mostly ends in a block that is not full.
    let blocks = kernel.multiply_adds / kernel.shared_elements as f64 / costs.block_rows;
    let extra_passes = (parts - blocks.max(1.0)).max((parts - 1.0) / 4.0);
    extra_passes * bytes * costs.weight_byte
}

/// A part that fits the cache is written and read faster than a whole tensor that does not.
fn time_saved_in_cache(member: &Member, storage: Storage, costs: &Costs) -> f64 {
    if storage.is_whole {
        return 0.0;
    }
    let whole = member.row_bytes * member.length as u64;
    let part = member.row_bytes.saturating_mul(storage.rows as u64);
    let passes = 1 + member.readers.len();
    (costs.per_byte(whole) - costs.per_byte(part)).max(0.0) * whole as f64 * passes as f64
}
