//! Casting and copying slices, and cutting ranges.

use core::ops::Range;

use bytemuck::Pod;

/// `bytes` as elements. They are aligned for `T`, unless there are none.
#[inline(always)]
pub fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    let whole = bytes.len() - bytes.len() % size_of::<T>();
    if whole == 0 {
        &[]
    } else {
        bytemuck::cast_slice(&bytes[..whole])
    }
}

/// As [`elements`], for writing.
#[inline(always)]
pub fn elements_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    let whole = bytes.len() - bytes.len() % size_of::<T>();
    if whole == 0 {
        &mut []
    } else {
        bytemuck::cast_slice_mut(&mut bytes[..whole])
    }
}

/// Copies from `N` to twice that many elements, as two pieces that may overlap.
#[inline(always)]
pub fn copy_ends<T: Copy, const N: usize>(from: &[T], to: &mut [T]) {
    let last = from.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[last..][..N].copy_from_slice(&from[last..][..N]);
}

/// `0..length` in pieces of at most `limit`.
#[inline]
pub fn pieces(length: usize, limit: usize) -> impl Iterator<Item = Range<usize>> {
    // Not `step_by`, which divides to count its steps.
    let mut start = 0;
    core::iter::from_fn(move || {
        if start >= length {
            return None;
        }
        let piece = start..length.min(start + limit);
        start = piece.end;
        Some(piece)
    })
}

/// The length of the fewest equal parts of `length` that are at most `limit` long.
pub fn even_part(length: usize, limit: usize) -> usize {
    let parts = length.div_ceil(limit).max(1);
    length.div_ceil(parts).max(1)
}
