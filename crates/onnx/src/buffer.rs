//! The bytes of a model that was handed over in memory.

#![allow(unsafe_code, reason = "it gives a part of a block back to the system")]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock};

use tenure_graph::{ReadError, Reader};

pub(crate) struct Buffer {
    size: usize,
    contents: RwLock<Contents>,
    is_given_up: AtomicBool,
}

struct Contents {
    bytes: Vec<u8>,
    /// What has been freed, in order and without overlaps.
    freed: Vec<Range<usize>>,
}

impl Buffer {
    pub fn new(bytes: Vec<u8>) -> Self {
        let size = bytes.len();
        let contents = RwLock::new(Contents {
            bytes,
            freed: Vec::new(),
        });
        Self {
            size,
            contents,
            is_given_up: AtomicBool::new(false),
        }
    }

    /// From now on, bytes are freed once they have been read for the last time.
    pub fn give_up(&self) {
        self.is_given_up.store(true, Relaxed);
    }
}

impl Contents {
    /// The places in `freed` of the ranges that overlap `range`.
    fn overlapping(&self, range: &Range<usize>) -> Range<usize> {
        let first = self.freed.partition_point(|freed| freed.end <= range.start);
        let end = self.freed.partition_point(|freed| freed.start < range.end);
        first..end.max(first)
    }
}

impl Reader for Buffer {
    fn size(&self) -> usize {
        self.size
    }

    fn read(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError> {
        let contents = self.contents.read().unwrap_or_else(PoisonError::into_inner);
        let range = start..start + into.len();
        if !contents.overlapping(&range).is_empty() {
            return Err(ReadError::Gone);
        }
        into.copy_from_slice(&contents.bytes[range]);
        Ok(())
    }

    fn is_external(&self) -> bool {
        false
    }

    fn finish(&self, mut range: Range<usize>) {
        if !self.is_given_up.load(Relaxed) || range.is_empty() {
            return;
        }
        let mut contents = self
            .contents
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        free_pages(&mut contents.bytes[range.clone()]);
        let overlapping = contents.overlapping(&range);
        for freed in &contents.freed[overlapping.clone()] {
            range = range.start.min(freed.start)..range.end.max(freed.end);
        }
        contents.freed.splice(overlapping, [range]);
    }
}

/// Gives back the memory of the whole pages within `bytes`, which may read as zeros afterwards.
#[cfg(unix)]
fn free_pages(bytes: &mut [u8]) {
    // SAFETY: it only reads a setting.
    let Ok(page) = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) else {
        return;
    };
    let Some(rest) = bytes.get_mut(bytes.as_ptr().align_offset(page)..) else {
        return;
    };
    let length = rest.len() / page * page;
    // SAFETY: the pages lie within a slice that is borrowed mutably, and at most turn to zeros. If the call fails,
    // they only stay resident.
    unsafe { libc::madvise(rest.as_mut_ptr().cast(), length, libc::MADV_DONTNEED) };
}

#[cfg(not(unix))]
fn free_pages(_: &mut [u8]) {}
