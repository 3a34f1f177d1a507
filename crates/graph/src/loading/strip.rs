//! Reads a slice of a stored weight without reading the rest.

use std::ops::Range;

use crate::constant::{Data, ReadError, Reader};

/// The same bytes of each row of some data.
pub(super) struct Strip {
    pub data: Data,
    pub rows: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
    pub columns: Range<usize>,
}

impl Reader for Strip {
    fn size(&self) -> usize {
        self.rows * self.columns.len()
    }

    fn read(&self, mut start: usize, mut into: &mut [u8]) -> Result<(), ReadError> {
        let width = self.columns.len();
        while !into.is_empty() {
            let row = start / width;
            let column = start % width;
            let (run, rest) = into.split_at_mut(into.len().min(width - column));
            self.data
                .read_unconfirmed(row * self.stride + self.columns.start + column, run)?;
            start += run.len();
            into = rest;
        }
        Ok(())
    }

    fn confirm(&self) -> Result<(), ReadError> {
        // The strip of a mapped file touches pages all over it.
        self.data.release();
        self.data.confirm()
    }
}
