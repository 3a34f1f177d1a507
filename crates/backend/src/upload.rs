//! Turns a stored weight into a back end's memory.

use tenure_graph::{DType, Data};

use crate::{Backend, Error, HostMemory};

/// A weight is copied this much at a time, so that it is never held twice.
const CHUNK_BYTES: usize = 1 << 18;

/// A weight in memory that is at least this large is used where it lies. A smaller one of a mapped file would keep
/// the pages around it.
const MIN_IN_PLACE_BYTES: usize = 1 << 20;

/// A weight's data as the back end's memory: where it lies, if that is the host's, aligned and large. Otherwise it
/// is copied, and `let_go` is given each part that is done.
pub(crate) fn weight<B: Backend>(
    backend: &B,
    dtype: DType,
    data: &Data,
    let_go: fn(&Data),
) -> Result<B::Memory, Error> {
    if is_usable_in_place(data, dtype)
        && let Some(memory) = B::from_host(HostMemory::weight(data.clone()))
    {
        return Ok(memory);
    }

    let on_device =
        |host_bytes: usize| (host_bytes / dtype.bytes()) as u64 * backend.element_bytes(dtype);
    let mut memory = allocate(backend, on_device(data.len()))?;
    let mut buffer = vec![0; CHUNK_BYTES.min(data.len())];
    for start in (0..data.len()).step_by(CHUNK_BYTES) {
        let chunk = &mut buffer[..CHUNK_BYTES.min(data.len() - start)];
        data.read(start, chunk)?;
        backend.write(&mut memory, on_device(start), dtype, chunk)?;

        // Only whole pages are let go of, so this reaches back over the one that two chunks share.
        if let Some(done) = data.slice(start.saturating_sub(CHUNK_BYTES)..start + chunk.len()) {
            let_go(&done);
        }
    }
    Ok(memory)
}

/// A block for a constant, all of which is about to be written.
pub(crate) fn allocate<B: Backend>(backend: &B, bytes: u64) -> Result<B::Memory, Error> {
    let memory = backend.allocate(bytes)?;
    if let Some(host) = B::as_host(&memory) {
        host.prefer_huge_pages();
    }
    Ok(memory)
}

fn is_usable_in_place(data: &Data, dtype: DType) -> bool {
    let Some(bytes) = data.in_memory() else {
        return false;
    };
    bytes.len() >= MIN_IN_PLACE_BYTES && bytes.as_ptr().addr().is_multiple_of(dtype.bytes())
}
