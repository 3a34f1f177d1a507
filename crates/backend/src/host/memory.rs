//! Blocks of the host's memory.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use tenure_graph::Data;

use super::Raw;
use crate::Error;

/// A cache line, and enough for any vector.
const MIN_ALIGNMENT: u64 = 64;

/// A block of the host's memory, at an address that stays put.
#[derive(Debug)]
pub struct HostMemory {
    start: NonNull<u8>,
    len: usize,
    owner: Owner,
}

#[derive(Debug)]
enum Owner {
    Allocation(NonNull<u8>, Layout),
    Weight(Data),
    Caller,
}

// SAFETY: it is a `Box<[u8]>`, a `&mut [u8]` or a `Data` in all but name, and each of those is `Send`.
unsafe impl Send for HostMemory {}
// SAFETY: as above. Writes need `&mut self`, or go through a `Raw` while a session borrows the block mutably.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub(crate) fn zeroed(bytes: u64, alignment: u64) -> Result<Self, Error> {
        let (layout, alignment) =
            padded_layout(bytes, alignment).ok_or(Error::OutOfMemory { bytes })?;
        // SAFETY: the layout's size is at least `alignment`, so not zero.
        let base = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })
            .ok_or(Error::OutOfMemory { bytes })?;
        // SAFETY: the step is less than `alignment`, which was allocated beyond `bytes`.
        let start = unsafe { base.add(base.addr().get().wrapping_neg() % alignment) };
        Ok(Self {
            start,
            len: bytes as usize,
            owner: Owner::Allocation(base, layout),
        })
    }

    /// A weight where it lies. It cannot be written.
    pub(crate) fn weight(data: Data) -> Self {
        Self {
            start: NonNull::dangling(),
            len: data.bytes().len(),
            owner: Owner::Weight(data),
        }
    }

    /// The caller's bytes.
    ///
    /// # Safety
    ///
    /// The block must not be used once the borrow has ended.
    pub(crate) unsafe fn lent(bytes: &mut [u8]) -> Self {
        Self {
            len: bytes.len(),
            start: NonNull::from(bytes).cast(),
            owner: Owner::Caller,
        }
    }

    pub(crate) fn is_lent(&self) -> bool {
        matches!(self.owner, Owner::Caller)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        match &self.owner {
            Owner::Weight(data) => data.bytes(),
            // SAFETY: `start` points to `len` initialised bytes that live as long as `self` is used.
            _ => unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) },
        }
    }

    pub(crate) fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match self.owner {
            Owner::Weight(_) => None,
            // SAFETY: as in `bytes`, and `&mut self` makes the borrow unique.
            _ => Some(unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }),
        }
    }

    /// Tells the system that all of the block is about to be written. Huge pages then cost no further memory, and
    /// save most of the time that its page faults would take.
    #[cfg(all(target_os = "linux", not(miri)))]
    pub(crate) fn prefer_huge_pages(&self) {
        const HUGE_PAGE: usize = 2 << 20;
        let skipped = self.start.addr().get().wrapping_neg() % HUGE_PAGE;
        let bytes = self.len.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if bytes > 0 {
            // SAFETY: the range lies within the block, and this advice changes no byte. A refusal does no harm.
            unsafe {
                libc::madvise(
                    self.start.add(skipped).as_ptr().cast(),
                    bytes,
                    libc::MADV_HUGEPAGE,
                )
            };
        }
    }

    #[cfg(not(all(target_os = "linux", not(miri))))]
    pub(crate) fn prefer_huge_pages(&self) {}

    /// A pointer to `len` bytes at `offset`, which later borrows of the block do not invalidate.
    pub(crate) fn raw(&self, offset: u64, len: u64) -> Raw {
        let is_inside = offset
            .checked_add(len)
            .is_some_and(|end| end <= self.len as u64);
        assert!(is_inside, "a tensor lies within its block");
        let range = offset as usize..(offset + len) as usize;
        match &self.owner {
            Owner::Weight(data) => Raw::bytes(&data.bytes()[range]),
            // SAFETY: the offset is within the block.
            _ => Raw::writable_bytes(unsafe { self.start.add(range.start) }, range.len()),
        }
    }
}

/// A layout with room to align `bytes` by hand, and that alignment. A target may ask for any.
///
/// Aligning by hand keeps `alloc_zeroed` lazy: with a large alignment it writes every page.
fn padded_layout(bytes: u64, alignment: u64) -> Option<(Layout, usize)> {
    let alignment = alignment.max(MIN_ALIGNMENT).checked_next_power_of_two()?;
    let size = usize::try_from(bytes.checked_add(alignment)?).ok()?;
    Some((Layout::array::<u8>(size).ok()?, alignment as usize))
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if let Owner::Allocation(base, layout) = self.owner {
            // SAFETY: `zeroed` allocated it with this layout.
            unsafe { alloc::dealloc(base.as_ptr(), layout) }
        }
    }
}
