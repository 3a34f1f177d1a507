//! Files mapped into memory.

#![allow(unsafe_code, reason = "a mapping changes with its file")]

use std::path::Path;

use memmap2::Mmap;
use tenure_graph::{Data, Source};

use crate::{ModelFile, file};

struct Mapped(Mmap);

impl Source for Mapped {
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[cfg(unix)]
    fn release(&self, range: std::ops::Range<usize>) {
        use memmap2::UncheckedAdvice::DontNeed;
        // Reading a page maps its neighbours too, as far as a huge page reaches.
        const HUGE_PAGE: usize = 2 << 20;
        let start = range.start / HUGE_PAGE * HUGE_PAGE;
        let end = range.end.next_multiple_of(HUGE_PAGE).min(self.0.len());
        let range = start..end;
        if !range.is_empty() {
            // SAFETY: the range lies in a read-only mapping of a file, so its pages come back with the same
            // bytes when they are next read. If the hint fails, they only stay resident.
            let _ = unsafe {
                self.0
                    .unchecked_advise_range(DontNeed, range.start, range.len())
            };
        }
    }
}

impl ModelFile {
    /// As [`ModelFile::open`], but maps the file and its external data. Large weights that need no packing are then
    /// used where they lie: processes share their pages, and those that are never read take no memory.
    ///
    /// # Safety
    ///
    /// None of the files may be written to or truncated while this, a graph from it or anything compiled from that
    /// is alive.
    pub unsafe fn map(path: impl AsRef<Path>) -> crate::Result<Self> {
        Self::open_with(path.as_ref(), |path| {
            // SAFETY: the mapping is read-only, and the caller keeps the file from changing.
            let map = unsafe { Mmap::map(&file::open_regular(path)?)? };
            Ok(Data::new(Mapped(map)))
        })
    }
}
