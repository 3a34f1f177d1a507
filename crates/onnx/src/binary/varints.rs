//! A long list of varints in a file, read as the elements of a tensor.

use std::ops::Range;
use std::sync::Arc;

use tenure_graph::{Data, ReadError, Reader};

use super::wire::{MAX_VARINT_BYTES, damaged, varint};
use crate::Result;

/// How many numbers are decoded together.
const BLOCK: usize = 1024;

struct Varints {
    encoded: Data,
    /// The bytes of an element, which are the lowest of its number.
    element_bytes: usize,
    count: usize,
    /// Where each block starts in `encoded`, and where the last ends.
    bounds: Vec<usize>,
}

/// The elements that `encoded` lists. It is read once to count them, and not kept.
pub(super) fn elements(encoded: Data, element_bytes: usize) -> Result<Data> {
    let mut bounds = vec![0];
    let mut count = 0_usize;
    let mut position = 0;
    let mut unfinished = 0;
    let mut longest = 0;
    encoded.scan(|bytes| {
        for &byte in bytes {
            position += 1;
            unfinished += 1;
            if byte < 0x80 {
                longest = longest.max(std::mem::take(&mut unfinished));
                count += 1;
                if count.is_multiple_of(BLOCK) {
                    bounds.push(position);
                }
            }
        }
    })?;
    if unfinished > 0 || longest > MAX_VARINT_BYTES {
        return Err(damaged("a number does not end"));
    }
    if !count.is_multiple_of(BLOCK) {
        bounds.push(position);
    }
    Ok(Data::from_reader(Arc::new(Varints {
        encoded,
        element_bytes,
        count,
        bounds,
    })))
}

impl Varints {
    fn block_bytes(&self) -> usize {
        BLOCK * self.element_bytes
    }

    fn encoded_blocks(&self, blocks: Range<usize>) -> Data {
        self.encoded
            .slice(self.bounds[blocks.start]..self.bounds[blocks.end])
            .expect("the bounds are its own")
    }
}

impl Reader for Varints {
    fn size(&self) -> usize {
        self.count * self.element_bytes
    }

    fn read(&self, mut start: usize, mut into: &mut [u8]) -> Result<(), ReadError> {
        // A run that streams these elements must not allocate.
        let mut encoded = [0; BLOCK * MAX_VARINT_BYTES];
        let mut decoded = [0; BLOCK * size_of::<u64>()];
        while !into.is_empty() {
            let block = start / self.block_bytes();
            let encoded = &mut encoded[..self.bounds[block + 1] - self.bounds[block]];
            self.encoded.read(self.bounds[block], encoded)?;
            let decoded = &mut decoded[..self.block_bytes()];
            let mut rest = &encoded[..];
            for element in decoded.chunks_mut(self.element_bytes) {
                // The last block may be short.
                let Some((number, length)) = varint(rest) else {
                    break;
                };
                element.copy_from_slice(&number.to_le_bytes()[..self.element_bytes]);
                rest = &rest[length..];
            }

            let wanted = &decoded[start % self.block_bytes()..];
            let (filled, unfilled) = into.split_at_mut(wanted.len().min(into.len()));
            filled.copy_from_slice(&wanted[..filled.len()]);
            start += filled.len();
            into = unfilled;
        }
        Ok(())
    }

    fn is_external(&self) -> bool {
        self.encoded.is_external()
    }

    fn finish(&self, range: Range<usize>) {
        let whole_blocks = range.start.div_ceil(self.block_bytes())..range.end / self.block_bytes();
        if !whole_blocks.is_empty() {
            self.encoded_blocks(whole_blocks).finish();
        }
    }
}
