//! Copying many short runs of elements, where a call for each would cost more than its bytes.

use fearless_simd::{f32x4, prelude::*};
use half::f16;

use crate::dtype::DType;
use crate::halves;
use crate::simd::{WIDTH, array_of, lanes, register_lanes, transposed, vectorize};
use crate::slices::{elements, elements_mut, pieces};
use crate::tensor::Source;

/// The side of a square that is transposed in registers.
const SQUARE: usize = 4;
/// The greatest distance between its rows.
const FURTHEST: usize = 1 << 24;

/// Evenly spaced runs of evenly spaced elements. All distances count elements.
#[derive(Clone, Copy, Debug)]
pub struct Runs {
    pub start: isize,
    /// From one run to the next.
    pub step: isize,
    pub count: usize,
    /// The elements of each, and how far apart they lie.
    pub length: usize,
    pub stride: isize,
}

impl Runs {
    /// Converts each run to a place in `out`. The places start `pitch` apart.
    pub fn read(self, source: Source<'_>, out: &mut [f32], pitch: usize) {
        if source.dtype == DType::F32 {
            return self.copy(source, bytemuck::cast_slice_mut(out), pitch);
        }
        let are_lines = self.stride == 1 && self.length.is_multiple_of(WIDTH);
        if source.dtype == DType::F16 && are_lines && register_lanes() >= halves::LEAST_LANES {
            return vectorize!(simd => self.widen(simd, elements(source.bytes), out, pitch));
        }
        for run in 0..self.count {
            let out = &mut out[run * pitch..][..self.length];
            source.read(self.start + run as isize * self.step, self.stride, out);
        }
    }

    /// As [`Runs::read`], for whole registers of adjacent `f16`.
    #[inline(always)]
    fn widen<S: Simd>(self, simd: S, from: &[f16], to: &mut [f32], pitch: usize) {
        for run in 0..self.count {
            let from = &from[(self.start + run as isize * self.step) as usize..][..self.length];
            let to = to[run * pitch..].chunks_exact_mut(lanes::<S>());
            for (from, to) in from.chunks_exact(lanes::<S>()).zip(to) {
                halves::load(simd, from).store_slice(to);
            }
        }
    }

    /// As [`Runs::read`], for the bytes of the elements as they are.
    pub fn copy(self, source: Source<'_>, out: &mut [u8], pitch: usize) {
        match source.dtype.bytes() {
            1 => self.copy_elements::<1>(source, out, pitch),
            2 => self.copy_elements::<2>(source, out, pitch),
            4 if self.has_squares(pitch) => {
                self.transpose(source.bytes, out, pitch);
            }
            4 => self.copy_elements::<4>(source, out, pitch),
            _ => self.copy_elements::<8>(source, out, pitch),
        }
    }

    fn copy_elements<const SIZE: usize>(self, source: Source<'_>, out: &mut [u8], pitch: usize) {
        let from = source.bytes.as_chunks::<SIZE>().0;
        let to = out.as_chunks_mut::<SIZE>().0;
        match (self.length, self.stride) {
            (2..4, 1) => self.copy_ends::<_, 2>(from, to, pitch),
            (4..8, 1) => self.copy_ends::<_, 4>(from, to, pitch),
            (8..16, 1) => self.copy_ends::<_, 8>(from, to, pitch),
            (16..=32, 1) => self.copy_ends::<_, 16>(from, to, pitch),
            // The longer loop goes inside.
            (length, _) if length < self.count.min(16) => {
                for index in 0..length {
                    let start = self.start + index as isize * self.stride;
                    for run in 0..self.count {
                        to[run * pitch + index] = from[(start + run as isize * self.step) as usize];
                    }
                }
            }
            _ => {
                for run in 0..self.count {
                    let out = to[run * pitch..][..self.length].as_flattened_mut();
                    source.copy(self.start + run as isize * self.step, self.stride, out);
                }
            }
        }
    }

    /// Whether [`Runs::transpose`] can take them.
    fn has_squares(self, pitch: usize) -> bool {
        let are_near = (2..=FURTHEST as isize).contains(&self.stride) && pitch <= FURTHEST;
        self.step == 1 && are_near && self.count.min(self.length) >= SQUARE
    }

    /// Copies runs of 4-byte elements that start side by side, in squares. The last of each row and column overlap.
    fn transpose(self, from: &[u8], to: &mut [u8], pitch: usize) {
        let from = elements::<f32>(from);
        let to = elements_mut::<f32>(to);
        let stride = self.stride as usize;
        // A cache line of each run at a time, so that both sides use up the lines that they fetch.
        vectorize!(simd => for line in pieces(self.length, WIDTH) {
            for runs in pieces(self.count, SQUARE) {
                let run = runs.end - SQUARE;
                for part in pieces(line.len(), SQUARE) {
                    let first = line.start + part.end - SQUARE;
                    let from = &from[self.start as usize + first * stride + run..];
                    transpose_square(simd, from, stride, &mut to[run * pitch + first..], pitch);
                }
            }
        });
    }

    /// Copies each run as two pieces of `N` adjacent elements, which may overlap.
    #[inline(always)]
    fn copy_ends<T: Copy, const N: usize>(self, from: &[T], to: &mut [T], pitch: usize) {
        assert!(self.length >= N);
        let last = self.length - N;
        for run in 0..self.count {
            let from = &from[(self.start + run as isize * self.step) as usize..][..self.length];
            let to = &mut to[run * pitch..][..self.length];
            to[..N].copy_from_slice(&from[..N]);
            to[last..][..N].copy_from_slice(&from[last..][..N]);
        }
    }
}

/// Copies the square at the start of `from`, whose rows are `stride` apart, to columns that are `pitch` apart.
#[inline(always)]
fn transpose_square<S: Simd>(simd: S, from: &[f32], stride: usize, to: &mut [f32], pitch: usize) {
    // With these bounds the compiler sees that no index below overflows, and checks only their spans.
    let stride = stride.min(FURTHEST);
    let pitch = pitch.min(FURTHEST);
    let from = &from[..(SQUARE - 1) * stride + SQUARE];
    let to = &mut to[..(SQUARE - 1) * pitch + SQUARE];
    let rows = array_of(
        #[inline(always)]
        |row| f32x4::from_slice(simd, &from[row * stride..][..SQUARE]),
    );
    for (index, column) in transposed(rows).iter().enumerate() {
        column.store_slice(&mut to[index * pitch..][..SQUARE]);
    }
}
