//! Copying the windows of an image of bytes into rows, in the way that suits its layout.

use core::ops::{Range, RangeInclusive};

use fearless_simd::{prelude::*, u8x16, u8x32, u16x16};

use super::super::window::{Image, Point, SPATIAL_AXES, Stretch};
use super::lanes::{ByteLine, QUAD, interleave, line};
use crate::simd::{IS_BARE_METAL, WIDTH, array_of, vectorize};
use crate::slices::{copy_ends, pieces};
use crate::tensor::Source;

/// The fewest bytes that are worth a call to copy.
const WORTH_A_RUN: usize = 8;
/// The lengths that two moves copy.
const SHORT_RUNS: RangeInclusive<usize> = 4..=32;
/// The most windows whose taps are interleaved at a time. They lie on the stack.
const STRETCH: usize = 4 * WIDTH;
/// The most pixels of a row whose channels are interleaved at a time.
const STRIP: usize = 256;
/// For each number of channels, the order that closes the gaps between four pixels that take a quad each.
const CLOSING: [ByteLine; QUAD] = [
    [0, 4, 8, 12, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
    [0, 1, 4, 5, 8, 9, 12, 13, 0, 0, 0, 0, 0, 0, 0, 0],
    [0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0],
    [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
];

/// The windows from `pixel` on, over the `inputs` channels from `channel` on.
pub struct Gather<'a> {
    pub image: &'a Image<'a>,
    pub pixel: usize,
    pub channel: usize,
    pub inputs: usize,
    /// The byte of the padding.
    pub zero: u8,
}

impl Gather<'_> {
    /// Puts the bytes at `depths` of each window at the start of a row of `out`, which are `pitch` apart.
    #[inline]
    pub fn run(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Self { image, inputs, .. } = self;
        let has_runs = image.channel_stride() == 1 && *inputs >= WORTH_A_RUN;
        let windows = (out.len() / pitch).min(image.windows.0[2].places);
        let has_short_runs = image.channel_stride() == 1 && SHORT_RUNS.contains(inputs);
        let is_whole = depths.len() == inputs * image.windows.size();
        if has_short_runs && windows >= QUAD && is_whole {
            self.gather_by_taps(out, pitch);
        } else if self.suits_strips() && windows >= QUAD && is_whole {
            vectorize!(simd => self.gather_by_strips(simd, out, pitch));
        } else if has_runs || windows < QUAD {
            self.gather_by_windows(depths, out, pitch);
        } else {
            self.gather_by_quads(depths, out, pitch);
        }
    }

    /// Whether it has a few channels in planes, as a picture may, and a row of a window is a short run.
    fn suits_strips(&self) -> bool {
        let across = &self.image.windows.0[2];
        !IS_BARE_METAL
            && self.inputs <= QUAD
            && self.image.tap_strides[2] == 1
            && across.dilation == 1
            && SHORT_RUNS.contains(&across.size.saturating_mul(self.inputs))
    }

    /// Interleaves the channels of a row of the image, in which each window then finds a run.
    #[inline(always)]
    fn gather_by_strips<S: Simd>(&self, simd: S, out: &mut [u8], pitch: usize) {
        let Self {
            image,
            inputs,
            zero,
            ..
        } = *self;
        let [planes, rows, across] = &image.windows.0;
        let run = across.size * inputs;
        let longest = (STRIP - across.size) / across.stride + 1;
        let mut strip = [0; QUAD * (STRIP + WIDTH)];
        for stretch in image
            .windows
            .short_stretches(self.pixel, out.len() / pitch, longest)
        {
            let [z, y, x] = stretch.place;
            let out = &mut out[stretch.rows.start * pitch..stretch.rows.end * pitch];
            let count = (stretch.rows.len() - 1) * across.stride + across.size;
            let corner = image.corner(stretch.image, self.channel, stretch.place);
            for row in 0..planes.size * rows.size {
                let tap = [row / rows.size, row % rows.size, 0];
                let mut pixels = 0..0;
                if planes.under(z, tap[0]) < planes.length && rows.under(y, tap[1]) < rows.length {
                    pixels = across.on_image(x, count);
                    let first = corner + image.tap_offset(tap) + pixels.start as isize;
                    self.interleave_planes(
                        simd,
                        first,
                        pixels.len(),
                        &mut strip[pixels.start * inputs..],
                    );
                }
                strip[..pixels.start * inputs].fill(zero);
                strip[pixels.end * inputs..count * inputs].fill(zero);
                for (window, out) in out.chunks_exact_mut(pitch).enumerate() {
                    let from = &strip[window * across.stride * inputs..][..run];
                    copy_short(from, &mut out[row * run..][..run]);
                }
            }
        }
    }

    /// Writes `count` pixels from `first` on, each with its channels together, and then up to a vector's worth more.
    #[inline(always)]
    fn interleave_planes<S: Simd>(&self, simd: S, first: isize, count: usize, out: &mut [u8]) {
        let inputs = self.inputs;
        let source = self.image.tensor.source;
        let closing = u8x16::load_array_ref(simd, &CLOSING[inputs - 1]);
        for part in pieces(count, WIDTH) {
            let planes: [ByteLine; QUAD] = array_of(
                #[inline(always)]
                |channel| {
                    let plane = channel.min(inputs - 1) as isize * self.image.channel_stride();
                    line(source, first + plane + part.start as isize, 1, part.len())
                },
            );
            let quads = interleave(simd, planes.each_ref()).to_array();
            for (index, four) in quads.as_chunks().0.iter().enumerate() {
                let closed = u8x16::load_array_ref(simd, four).swizzle_dyn(closing);
                closed.store_slice(&mut out[(part.start + index * QUAD) * inputs..][..WIDTH]);
            }
        }
    }

    /// Gathers one window after another, a run of channels at a time.
    fn gather_by_windows(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Self {
            image,
            inputs,
            zero,
            ..
        } = self;
        let [_, rows, across] = &image.windows.0;
        let source = image.tensor.source;
        // Where the bytes under a row of taps are evenly spaced, they are one run.
        let along = image.tap_strides[2];
        let stride = if *inputs == 1 {
            along
        } else {
            image.channel_stride()
        };
        let is_joined = stride.wrapping_mul(*inputs as isize) == along;
        let places = image.windows.walk(self.pixel);
        for ((number, place), out) in places.zip(out.chunks_exact_mut(pitch)) {
            let [planes, lines, columns] = image.windows.taps(place);
            if planes.len() * lines.len() * columns.len() < image.windows.size() {
                out.fill(*zero);
            }
            let corner = image.corner(number, self.channel, place);
            let taps = if is_joined { columns.len().max(1) } else { 1 };
            for z in planes {
                for y in lines.clone() {
                    for run in pieces(columns.len(), taps) {
                        let x = columns.start + run.start;
                        let depth = ((z * rows.size + y) * across.size + x) * inputs;
                        let start = depth.max(depths.start);
                        let end = (depth + taps * inputs).min(depths.end);
                        if start < end {
                            let first = corner
                                + image.tap_offset([z, y, x])
                                + (start - depth) as isize * stride;
                            copy_run(
                                source,
                                first,
                                stride,
                                &mut out[start - depths.start..end - depths.start],
                            );
                        }
                    }
                }
            }
        }
    }

    /// Gathers four depths at a time along the rows of the image, and interleaves them.
    fn gather_by_quads(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Self { image, inputs, .. } = self;
        let stretches = image
            .windows
            .short_stretches(self.pixel, out.len() / pitch, STRETCH);
        let mut strands = [[[0; WIDTH]; STRETCH / WIDTH]; QUAD];
        let out: &mut [[u8; QUAD]] = out.as_chunks_mut().0;
        let pitch = pitch / QUAD;
        for (quad, part) in pieces(depths.len(), QUAD).enumerate() {
            let mut taps = [([0; SPATIAL_AXES], 0); QUAD];
            for (tap, depth) in taps
                .iter_mut()
                .zip(depths.start + part.start..depths.start + part.end)
            {
                *tap = (
                    image.windows.tap(depth / inputs),
                    self.channel + depth % inputs,
                );
            }
            vectorize!(simd => for stretch in stretches.clone() {
                for (strand, &(tap, channel)) in strands.iter_mut().zip(&taps[..part.len()]) {
                    let strand = &mut strand.as_flattened_mut()[..stretch.rows.len()];
                    self.read_strand(simd, &stretch, tap, channel, strand);
                }
                let [a, b, c, d] = &strands;
                for (line, rows) in pieces(stretch.rows.len(), WIDTH).enumerate() {
                    let quads = interleave(simd, [&a[line], &b[line], &c[line], &d[line]]).to_array();
                    let first = (stretch.rows.start + rows.start) * pitch + quad;
                    for (row, quad) in quads.as_chunks().0[..rows.len()].iter().enumerate() {
                        out[first + row * pitch] = *quad;
                    }
                }
            });
        }
    }

    /// Gathers all of each window, one tap at a time, for adjacent channels that are too few to be worth a call.
    fn gather_by_taps(&self, out: &mut [u8], pitch: usize) {
        let Self {
            image,
            inputs,
            zero,
            ..
        } = self;
        let bytes = image.tensor.source.bytes;
        for stretch in image.windows.stretches(self.pixel, out.len() / pitch) {
            let out = &mut out[stretch.rows.start * pitch..stretch.rows.end * pitch];
            out.fill(*zero);
            let mut depth = 0;
            let [planes, rows, across] = &image.windows.0;
            for z in 0..planes.size {
                for y in 0..rows.size {
                    for x in 0..across.size {
                        let (rows, mut position) = self.on_image(&stretch, [z, y, x], self.channel);
                        for row in rows {
                            let from = &bytes[position as usize..][..*inputs];
                            copy_short(from, &mut out[row * pitch + depth..][..*inputs]);
                            position = position.wrapping_add(image.place_strides[2]);
                        }
                        depth += inputs;
                    }
                }
            }
        }
    }

    /// The windows of `stretch` whose `tap` is not padding, and where one channel lies under the first of those.
    #[inline(always)]
    fn on_image(&self, stretch: &Stretch, tap: Point, channel: usize) -> (Range<usize>, isize) {
        let image = self.image;
        let [planes, rows, across] = &image.windows.0;
        let [z, y, x] = stretch.place;
        let places = across.places_of(tap[2]);
        let start = places.start.saturating_sub(x);
        let end = places.end.saturating_sub(x).min(stretch.rows.len());
        let is_on_image =
            planes.under(z, tap[0]) < planes.length && rows.under(y, tap[1]) < rows.length;
        if !is_on_image || start >= end {
            return (0..0, 0);
        }
        let corner = image.corner(stretch.image, channel, [z, y, x + start]);
        (start..end, corner + image.tap_offset(tap))
    }

    /// Fills `out` with what lies in one channel under one tap of each window of `stretch`.
    #[inline(always)]
    fn read_strand<S: Simd>(
        &self,
        simd: S,
        stretch: &Stretch,
        tap: Point,
        channel: usize,
        out: &mut [u8],
    ) {
        let Self { image, zero, .. } = self;
        let (windows, first) = self.on_image(stretch, tap, channel);
        if windows.len() < out.len() {
            out.fill(*zero);
        }
        let out = &mut out[windows];
        if out.is_empty() {
            return;
        }

        let source = image.tensor.source;
        let step = image.place_strides[2];
        // A stride of 2 is so common in a first layer that it has a loop of vectors.
        let pairs = source.bytes[first as usize..].as_chunks::<2>().0;
        if step != 2 || out.len() < WIDTH || pairs.len() < out.len() {
            return source.copy(first, step, out);
        }
        let last = out.len() - WIDTH;
        for part in pieces(out.len(), WIDTH) {
            let at = part.start.min(last);
            let words = u8x32::from_slice(simd, pairs[at..][..WIDTH].as_flattened())
                .bitcast::<u16x16<S>>()
                .split();
            words.0.narrow(words.1).store_slice(&mut out[at..][..WIDTH]);
        }
    }
}

#[inline(always)]
fn copy_run(source: Source<'_>, first: isize, stride: isize, out: &mut [u8]) {
    if out.len() >= WORTH_A_RUN {
        return source.copy(first, stride, out);
    }
    for (index, out) in out.iter_mut().enumerate() {
        *out = source.bytes[(first + index as isize * stride) as usize];
    }
}

/// Copies a [short run](SHORT_RUNS) as two pieces that may overlap.
#[inline(always)]
fn copy_short(from: &[u8], out: &mut [u8]) {
    match from.len() {
        ..8 => copy_ends::<_, 4>(from, out),
        8..16 => copy_ends::<_, 8>(from, out),
        _ => copy_ends::<_, 16>(from, out),
    }
}
