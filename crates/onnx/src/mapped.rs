//! Files mapped into memory.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::path::Path;

use memmap2::Mmap;
use tenure_graph::{Data, Source};

struct Mapped(Mmap);

impl Source for Mapped {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[cfg(unix)]
    fn release(&self, range: std::ops::Range<usize>) {
        use memmap2::UncheckedAdvice::DontNeed;
        // Reading a page maps its neighbours too, as far as a huge page reaches.
        const REACH: usize = 2 << 20;
        let range = range.start / REACH * REACH..range.end.next_multiple_of(REACH).min(self.0.len());
        if !range.is_empty() {
            // SAFETY: the range lies in a read-only mapping of a file, so its pages come back with the same
            // bytes when they are next read. If the hint fails, they only stay resident.
            let _ = unsafe { self.0.unchecked_advise_range(DontNeed, range.start, range.len()) };
        }
    }
}

/// The bytes of a regular file, none of which are read yet.
pub(crate) fn open(path: &Path) -> io::Result<Data> {
    // Opening a pipe could wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // SAFETY: the mapping is read-only, and `load` documents that the file must not change while it is mapped.
    let map = unsafe { Mmap::map(&File::open(path)?)? };
    Ok(Data::new(Mapped(map)))
}
