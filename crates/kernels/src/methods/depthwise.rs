//! Convolution of each channel with a filter of its own, vectorised over the channels.
//!
//! Groups of two or four channels take the same path. Each member of a group is in turn spread over the lanes of all.

use core::ops::Range;

use fearless_simd::{f32x8, prelude::*};

use super::sliding::Sliding;
use super::taps::{self, ByTaps, TAPS, Tap, Taps, Tile};
use super::window::{Image, Point};
use crate::dtype::DType;
use crate::product::Finish;
use crate::simd::{Floats, IS_BARE_METAL, Line, Vector, WIDTH, lanes};
use crate::slices::{elements, pieces};
use crate::team::Block;
use crate::tensor::Source;

/// The channels that are summed at once.
const SPAN: usize = 512;
/// The most vectors of channels that a tile takes at once.
const LINES: usize = 4;
/// The channels of half a vector, which takes the last.
const HALF: usize = WIDTH / 2;

/// The most channels of a group: the `f32` within which every processor can shuffle.
const MEMBERS: usize = 4;

/// Whether `f32` groups of this many inputs, and as many outputs, can be computed in registers.
pub fn fills_vectors(image: &Image<'_>, members: usize) -> bool {
    MEMBERS.is_multiple_of(members)
        && image.channel_stride() == 1
        && image.tensor.shape[1] >= HALF
        && rows_at_once(image) > 0
}

/// How many rows of a window one list of taps holds.
fn rows_at_once(image: &Image<'_>) -> usize {
    let [planes, _, columns] = &image.windows.0;
    TAPS / (planes.size * columns.size)
}

/// Fills `out` with the pixels from `first` on, and the channels from `channel` on. Several `members` to a group
/// must [fill vectors](fills_vectors).
pub fn convolve(
    image: &Image<'_>,
    filters: Source<'_>,
    members: usize,
    first: usize,
    channel: usize,
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    for part in pieces(out.columns(), SPAN) {
        let span = Span {
            image,
            filters,
            members,
            first,
            channel: channel + part.start,
            finish: finish.from(part.start),
        };
        if members > 1 {
            span.in_registers::<true>(&mut out.part(part));
        } else if filters.dtype == DType::F32 && fills_vectors(image, 1) {
            span.in_registers::<false>(&mut out.part(part));
        } else {
            span.in_buffers(&mut out.part(part));
        }
    }
}

/// Where the weights of a tap start.
#[inline(always)]
fn weights_of(image: &Image<'_>, tap: Point) -> usize {
    image.windows.index_of(tap) * image.tensor.shape[1]
}

/// How far the weights for one member of each group lie from those for the next.
fn member_pitch(image: &Image<'_>) -> usize {
    image.windows.size() * image.tensor.shape[1]
}

/// For each member, the bytes that put it in every lane of its group.
fn spreads(members: usize) -> [[u8; size_of::<Line>()]; MEMBERS] {
    const SIZE: usize = size_of::<f32>();
    core::array::from_fn(|member| {
        core::array::from_fn(|byte| {
            let lane = byte / SIZE % MEMBERS;
            let first = lane & !(members - 1);
            ((first + member) * SIZE + byte % SIZE) as u8
        })
    })
}

/// At most [`SPAN`] channels of some pixels.
struct Span<'a> {
    image: &'a Image<'a>,
    filters: Source<'a>,
    members: usize,
    first: usize,
    channel: usize,
    finish: Finish<'a>,
}

impl Span<'_> {
    /// Adjacent `f32` channels.
    fn in_registers<const IS_GROUPED: bool>(&self, out: &mut Block<'_, f32>) {
        let spreads = IS_GROUPED.then(|| spreads(self.members));
        let height = self.image.windows.0[1].size;
        for rows in pieces(height, rows_at_once(self.image)) {
            let finish = self.finish.for_pass(&rows, height);
            // With room for a whole line from any channel on.
            let mut biases = [0.0; SPAN + WIDTH];
            if let Some(bias) = finish.bias {
                bias.read(finish.first_column, &mut biases[..out.columns()]);
            }
            let sliding = Sliding {
                image: self.image,
                filters: elements(self.filters.bytes),
                channel: self.channel,
                biases: &biases,
                finish,
            };
            if !IS_GROUPED
                && !IS_BARE_METAL
                && rows.len() == height
                && sliding.convolve(self.first, out)
            {
                return;
            }
            let vectors = Vectors::<IS_GROUPED> {
                image: self.image,
                rows: &rows,
                first: self.channel,
                filters: elements(self.filters.bytes),
                spreads: spreads.as_ref().map_or(&[], |all| &all[..self.members]),
                member_pitch: member_pitch(self.image),
                biases: &biases,
                finish,
            };
            taps::convolve(vectors, self.image, self.first, self.channel, out);
        }
    }

    /// Any type, strides and window.
    fn in_buffers(&self, out: &mut Block<'_, f32>) {
        let image = self.image;
        let count = out.columns();
        let mut sums = [0.0; SPAN];
        let mut values = [0.0; SPAN];
        let mut weights = [0.0; SPAN];
        for (row, (index, place)) in (0..out.rows()).zip(image.windows.walk(self.first)) {
            let corner = image.corner(index, self.channel, place);
            sums[..count].fill(0.0);
            image.windows.each_tap(place, |tap| {
                let values = image.tensor.source.run(
                    corner + image.tap_offset(tap),
                    image.channel_stride(),
                    &mut values[..count],
                );
                let weights = self.filters.run(
                    (weights_of(image, tap) + self.channel) as isize,
                    1,
                    &mut weights[..count],
                );
                for ((sum, value), weight) in sums.iter_mut().zip(values).zip(weights) {
                    *sum += value * weight;
                }
            });
            self.finish
                .store_row(&sums[..count.next_multiple_of(WIDTH)], 0, out.row(row));
        }
    }
}

/// A [`Span`] whose channels can be loaded as vectors.
#[derive(Clone, Copy)]
struct Vectors<'a, const IS_GROUPED: bool> {
    image: &'a Image<'a>,
    /// The rows of each window that this pass takes.
    rows: &'a Range<usize>,
    /// Its first channel.
    first: usize,
    filters: &'a [f32],
    /// The [`spreads`] of a group's members, and their [`member_pitch`].
    spreads: &'a [[u8; size_of::<Line>()]],
    member_pitch: usize,
    biases: &'a [f32],
    finish: Finish<'a>,
}

impl<const IS_GROUPED: bool> ByTaps for Vectors<'_, IS_GROUPED> {
    fn list(&self, place: Point, taps: &mut Taps) {
        let image = self.image;
        let [planes, rows, columns] = image.windows.taps(place);
        for z in planes {
            for y in rows.start.max(self.rows.start)..rows.end.min(self.rows.end) {
                taps.extend(columns.clone().map(|x| Tap {
                    pixel: image.tap_offset([z, y, x]),
                    weights: weights_of(image, [z, y, x]),
                }));
            }
        }
    }

    #[inline(always)]
    fn compute<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        out: &mut Block<'_, f32>,
    ) {
        let whole = out.columns() / WIDTH;
        let mut line = 0;
        // With the registers for it, several vectors share the work of finding each tap, and each multiply-add need
        // not wait for the one before.
        if const { PIXELS == 1 || lanes::<S>() == WIDTH } {
            while line + LINES <= whole {
                self.store::<S, Vector<S>, PIXELS, LINES>(simd, tile, line * WIDTH, out);
                line += LINES;
            }
        }
        if const { lanes::<S>() == WIDTH } && line + 2 <= whole {
            self.store::<S, Vector<S>, PIXELS, 2>(simd, tile, line * WIDTH, out);
            line += 2;
        }
        for line in line..whole {
            self.store::<S, Vector<S>, PIXELS, 1>(simd, tile, line * WIDTH, out);
        }
        let mut rest = whole * WIDTH..out.columns();
        if rest.len() >= HALF {
            self.store::<S, f32x8<S>, PIXELS, 1>(simd, tile, rest.start, out);
            rest.start += HALF;
        }

        if !rest.is_empty() {
            // Half a vector that ends at the last channel, of which only the end is stored.
            let mut sums =
                self.sum::<S, f32x8<S>, PIXELS, 1>(simd, tile, rest.end as isize - HALF as isize);
            for [sum] in &mut sums {
                let mut line = [0.0; WIDTH];
                sum.store_slice(&mut line[..HALF]);
                *sum = f32x8::from_slice(simd, &line[HALF - rest.len()..][..HALF]);
            }
            self.finish
                .store_tile(sums, &self.biases[rest.start..], &mut out.part(rest));
        }
    }
}

impl<const IS_GROUPED: bool> Vectors<'_, IS_GROUPED> {
    /// Computes `ACROSS` vectors of channels, from `channel` past the span's first.
    #[inline(always)]
    fn store<S: Simd, V: Floats<S>, const PIXELS: usize, const ACROSS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        channel: usize,
        out: &mut Block<'_, f32>,
    ) {
        let sums = self.sum::<S, V, PIXELS, ACROSS>(simd, tile, channel as isize);
        let mut out = out.part(channel..channel + ACROSS * V::LEN);
        self.finish
            .store_tile(sums, &self.biases[channel..], &mut out);
    }

    /// Those sums under each window.
    #[inline(always)]
    fn sum<S: Simd, V: Floats<S>, const PIXELS: usize, const ACROSS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        channel: isize,
    ) -> [[V; ACROSS]; PIXELS] {
        let mut sums = [[V::splat(simd, 0.0); ACROSS]; PIXELS];
        let members = if IS_GROUPED { self.spreads.len() } else { 1 };
        for member in 0..members {
            let first = self.first.wrapping_add_signed(channel) + member * self.member_pitch;
            let filters = &self.filters[first..];
            for tap in tile.taps {
                let weights = &filters[tap.weights..][..ACROSS * V::LEN];
                let pixels = tile.pixels::<PIXELS>(tap.pixel + channel, ACROSS * V::LEN);
                for vector in 0..ACROSS {
                    let weights = V::from_slice(simd, &weights[vector * V::LEN..][..V::LEN]);
                    for (index, sums) in sums.iter_mut().enumerate() {
                        let mut pixel =
                            V::from_slice(simd, &pixels[index][vector * V::LEN..][..V::LEN]);
                        if IS_GROUPED {
                            let spread = &self.spreads[member][..V::Bytes::LEN];
                            pixel =
                                pixel.swizzle_dyn_within_blocks(V::Bytes::from_slice(simd, spread));
                        }
                        sums[vector] = pixel.mul_add(weights, sums[vector]);
                    }
                }
            }
        }
        sums
    }
}
