//! Sixteen channels side by side, and the ways to fill them.

use bytemuck::Pod;
use fearless_simd::{i32x16, prelude::*, u8x16, u8x64, u16x8, u32x16};

use crate::dtype::DType;
use crate::simd::{WIDTH, lanes};
use crate::slices::elements;
use crate::tensor::{Source, Tensor};

/// The bytes that one lane of a dot product takes from each operand.
pub const QUAD: usize = 4;

/// A byte for each lane.
pub type ByteLine = [u8; WIDTH];

/// A quad for each lane.
pub type QuadLine = [u8; QUAD * WIDTH];

/// A sum for each lane.
pub type Sums = [i32; WIDTH];

/// Whether a byte is read as `i8` or as `u8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

impl Sign {
    #[inline(always)]
    pub fn of(dtype: DType) -> Self {
        if dtype == DType::I8 {
            Self::Signed
        } else {
            Self::Unsigned
        }
    }

    /// The bits to flip in bytes of `dtype`, to give them this sign. That moves all by 128, their zero point too, so
    /// the differences stay.
    #[inline(always)]
    pub fn flip(self, dtype: DType) -> u8 {
        if self == Self::of(dtype) { 0 } else { 0x80 }
    }

    #[inline(always)]
    pub fn value(self, byte: u8) -> i32 {
        match self {
            Self::Signed => byte.cast_signed().into(),
            Self::Unsigned => byte.into(),
        }
    }

    /// The value of each byte.
    #[inline(always)]
    pub fn values<S: Simd>(self, simd: S, bytes: &ByteLine) -> i32x16<S> {
        let mut words = [0; WIDTH];
        for (word, &byte) in words.iter_mut().zip(bytes) {
            *word = i32::from(byte);
        }
        let top = if self == Self::Signed { 0x80 } else { 0 };
        (i32x16::load_array(simd, words) ^ top) - top
    }
}

/// `width` evenly spaced elements. The lanes after them hold anything.
#[inline(always)]
pub fn line<T: Pod>(
    source: Source<'_>,
    position: isize,
    stride: isize,
    width: usize,
) -> [T; WIDTH] {
    let all: &[T] = elements(source.bytes);
    let from = &all[position as usize..];
    match (stride, from.first_chunk()) {
        (1, Some(&whole)) => whole,
        (0, _) => [from[0]; WIDTH],
        _ => spaced(all, position, stride, width),
    }
}

fn spaced<T: Pod>(all: &[T], position: isize, stride: isize, width: usize) -> [T; WIDTH] {
    let mut line = [T::zeroed(); WIDTH];
    for (lane, element) in line[..width].iter_mut().enumerate() {
        *element = all[(position + lane as isize * stride) as usize];
    }
    line
}

/// How far the next channel's element lies, in a vector or in one element that serves all.
#[inline(always)]
pub fn channel_stride(vector: &Tensor<'_>) -> isize {
    match vector.shape {
        [] | [1, ..] => 0,
        _ => vector.strides[0],
    }
}

/// The elements for `width` channels from `first` on, of a vector or of one element that serves all.
#[inline(always)]
pub fn channels<T: Pod>(vector: &Tensor<'_>, first: usize, width: usize) -> [T; WIDTH] {
    let stride = channel_stride(vector);
    let position = vector.offset + first as isize * stride;
    line(vector.source, position, stride, width)
}

/// Whether every byte of `line` is `byte`. It needs no call of `memcmp`, which is slow on a microcontroller.
#[inline(always)]
pub fn is_all(line: &ByteLine, byte: u8) -> bool {
    u128::from_ne_bytes(*line) == u128::from(byte) * (u128::MAX / 0xff)
}

/// The same quad in every lane.
#[inline(always)]
pub fn repeat<S: Simd>(simd: S, quad: u32) -> u8x64<S> {
    u32x16::splat(simd, quad).bitcast()
}

/// Gives each lane its byte of all four lines.
#[inline(always)]
pub fn interleave<S: Simd>(simd: S, [a, b, c, d]: [&ByteLine; QUAD]) -> u8x64<S> {
    if const { lanes::<S>() == WIDTH } {
        // One instruction puts the bytes of a register in any order.
        const ORDER: QuadLine = {
            let mut order = [0; QUAD * WIDTH];
            let mut at = 0;
            while at < order.len() {
                order[at] = (at % QUAD * WIDTH + at / QUAD) as u8;
                at += 1;
            }
            order
        };
        let low = u8x16::load_array_ref(simd, a).combine(u8x16::load_array_ref(simd, b));
        let high = u8x16::load_array_ref(simd, c).combine(u8x16::load_array_ref(simd, d));
        return low
            .combine(high)
            .swizzle_dyn(u8x64::load_array(simd, ORDER));
    }
    let (first_low, first_high) = pairs(simd, a, b);
    let (second_low, second_high) = pairs(simd, c, d);
    let low = first_low.interleave(second_low);
    let high = first_high.interleave(second_high);
    let halves = (low.0.combine(low.1), high.0.combine(high.1));
    halves.0.combine(halves.1).bitcast()
}

/// As [`interleave`] without vectors, for at least the first `width` lanes. Each quad passes through `change`.
#[inline(always)]
pub fn interleave_words(
    lines: [&ByteLine; QUAD],
    width: usize,
    change: impl Fn(u32) -> u32,
    out: &mut QuadLine,
) {
    const EVEN: u32 = 0x00ff_00ff;
    const LOW: u32 = 0xffff;
    let squares = out
        .as_chunks_mut::<{ QUAD * QUAD }>()
        .0
        .iter_mut()
        .enumerate();
    for (index, out) in squares.take(width.div_ceil(QUAD)) {
        let word = |line: usize| u32::from_le_bytes(lines[line].as_chunks().0[index]);
        let even = |a: usize| (word(a) & EVEN) | (word(a + 1) & EVEN) << 8;
        let odd = |a: usize| (word(a) >> 8 & EVEN) | (word(a + 1) & !EVEN);
        let quads = [
            even(0) & LOW | even(2) << 16,
            odd(0) & LOW | odd(2) << 16,
            even(0) >> 16 | even(2) & !LOW,
            odd(0) >> 16 | odd(2) & !LOW,
        ];
        for (out, quad) in out.as_chunks_mut().0.iter_mut().zip(quads) {
            *out = change(quad).to_le_bytes();
        }
    }
}

#[inline(always)]
fn pairs<S: Simd>(simd: S, a: &ByteLine, b: &ByteLine) -> (u16x8<S>, u16x8<S>) {
    let (low, high) = u8x16::load_array_ref(simd, a).interleave(u8x16::load_array_ref(simd, b));
    (low.bitcast(), high.bitcast())
}

/// Stores as many of `bytes` as `out` has room for.
#[inline(always)]
pub fn store<const N: usize>(bytes: [u8; N], out: &mut [u8]) {
    match out.first_chunk_mut() {
        Some(whole) => *whole = bytes,
        None => {
            // Only this copy has its address taken, so whole vectors stay in registers.
            let copy = core::hint::black_box(bytes);
            out.copy_from_slice(&copy[..out.len()]);
        }
    }
}
