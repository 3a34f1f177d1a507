//! Tensors of 4-bit integers, which a file holds two to a byte and a graph one to a byte.

use std::ops::Range;
use std::sync::Arc;

use tenure_graph::{DType, Data, ReadError, Reader};

struct Nibbles {
    packed: Data,
    count: usize,
    is_signed: bool,
}

/// The first `count` elements of `packed`, each read when it is needed. `None` unless they fill it.
pub(crate) fn elements(packed: Data, dtype: DType, count: usize) -> Option<Data> {
    if packed.len() != count.div_ceil(2) {
        return None;
    }
    Some(Data::from_reader(Arc::new(Nibbles {
        packed,
        count,
        is_signed: dtype == DType::I4,
    })))
}

impl Reader for Nibbles {
    fn size(&self) -> usize {
        self.count
    }

    fn read(&self, start: usize, into: &mut [u8]) -> Result<(), ReadError> {
        const PIECE: usize = 1 << 14;
        let mut buffer = [0; PIECE / 2 + 1];
        for (first, out) in (start..).step_by(PIECE).zip(into.chunks_mut(PIECE)) {
            let skipped = first % 2;
            let bytes = &mut buffer[..(skipped + out.len()).div_ceil(2)];
            self.packed.read(first / 2, bytes)?;
            for (position, out) in (skipped..).zip(out) {
                // At the top of a byte, its sign is the byte's.
                let raised = bytes[position / 2] << (4 * (1 - position % 2));
                *out = if self.is_signed {
                    (raised.cast_signed() >> 4).cast_unsigned()
                } else {
                    raised >> 4
                };
            }
        }
        Ok(())
    }

    fn is_external(&self) -> bool {
        self.packed.is_external()
    }

    fn finish(&self, range: Range<usize>) {
        if let Some(whole_bytes) = self.packed.slice(range.start.div_ceil(2)..range.end / 2) {
            whole_bytes.finish();
        }
    }
}
