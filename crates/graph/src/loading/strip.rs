//! Reads a slice of a stored weight without reading the rest.

use std::ops::Range;

use crate::constant::{Data, ReadError, Reader};

/// Reading a whole row of this length costs less than a call to the system.
const SHORT_ROW_BYTES: usize = 2 << 10;
const BATCH_BYTES: usize = 64 << 10;

/// The same bytes of each row of some data.
pub(super) struct Strip {
    pub data: Data,
    pub rows: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
    pub columns: Range<usize>,
}

impl Strip {
    /// Reads many whole rows at a time, and keeps its columns of each.
    fn read_short_rows(&self, mut start: usize, mut into: &mut [u8]) -> Result<(), ReadError> {
        let width = self.columns.len();
        let mut buffer = Vec::new();
        while !into.is_empty() {
            let first = start / width;
            let wanted = (start % width + into.len()).div_ceil(width);
            buffer.resize(wanted.min(BATCH_BYTES / self.stride) * self.stride, 0);
            self.data
                .read_unconfirmed(first * self.stride, &mut buffer)?;
            for row in buffer.chunks_exact(self.stride) {
                let columns = &row[self.columns.start + start % width..self.columns.end];
                let (run, rest) = into.split_at_mut(into.len().min(columns.len()));
                run.copy_from_slice(&columns[..run.len()]);
                start += run.len();
                into = rest;
            }
        }
        Ok(())
    }
}

impl Reader for Strip {
    fn size(&self) -> usize {
        self.rows * self.columns.len()
    }

    fn read(&self, mut start: usize, mut into: &mut [u8]) -> Result<(), ReadError> {
        let width = self.columns.len();
        if self.stride <= SHORT_ROW_BYTES {
            return self.read_short_rows(start, into);
        }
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
