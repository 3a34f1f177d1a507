//! Several panels of channels at once, where a register holds a whole line. A load then takes whole cache lines of
//! the image, and the sums never leave their registers.

#![allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]

use core::ops::Range;

use fearless_simd::{i32x16, prelude::*, u8x64, u16x32};

use super::Depthwise;
use crate::methods::integer::dot::{Dot, Job};
use crate::methods::integer::lanes::{QUAD, QuadLine};
use crate::methods::integer::wide::PANELS;
use crate::methods::integer::writer::RowWriter;
use crate::methods::window::Stretch;
use crate::simd::{WIDTH, array_of};
use crate::slices::pieces;
use crate::team::Block;

/// The interleaved pixels that lie on the stack at a time.
const PIXELS: usize = 64;
/// The windows of a tile.
const HEIGHT: usize = 4;

/// One pixel of four rows, for each panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Pixel([QuadLine; PANELS]);

pub type Pixels = [Pixel; PIXELS];

pub const NO_PIXELS: Pixels = [Pixel([[0; QUAD * WIDTH]; PANELS]); PIXELS];

/// Whether the layout of the image, the size of its windows and the finish allow it.
pub fn suits(depthwise: &Depthwise<'_>) -> bool {
    depthwise.repeats == 1
        && depthwise.image.channel_stride() == 1
        && depthwise.finish.is_real()
        && depthwise.extent <= PIXELS / depthwise.quads_down()
}

/// At most [`PANELS`] panels of filters, which have no zero points, over the windows from `first` on.
pub struct Channels<'a> {
    pub depthwise: &'a Depthwise<'a>,
    pub first: usize,
    pub outputs: Range<usize>,
    pub pixels: &'a mut Pixels,
    pub out: Block<'a, u8>,
}

impl Job for Channels<'_> {
    #[inline(always)]
    fn run<D: Dot>(self, dot: D) {
        match self.outputs.len().div_ceil(WIDTH) {
            1 => self.run_across::<D, 1>(dot),
            2 => self.run_across::<D, 2>(dot),
            3 => self.run_across::<D, 3>(dot),
            _ => self.run_across::<D, PANELS>(dot),
        }
    }
}

impl Channels<'_> {
    #[inline(always)]
    fn run_across<D: Dot, const ACROSS: usize>(mut self, dot: D) {
        let simd = dot.simd();
        let depthwise = self.depthwise;
        let across = depthwise.image.windows.0[2];
        let writer = RowWriter::new(
            simd,
            &depthwise.finish,
            self.outputs.start,
            self.out.columns(),
        );
        let mut filters = Filters {
            weights: [&[]; ACROSS],
            starts: [i32x16::splat(simd, 0); ACROSS],
            taps: across.size,
            stride: across.stride,
            dilation: across.dilation,
            pitch: PIXELS / depthwise.quads_down(),
        };
        for index in 0..ACROSS {
            let first = self.outputs.start + index * WIDTH;
            let outputs = first..self.outputs.end.min(first + WIDTH);
            filters.weights[index] = depthwise.panel(first).weights();
            filters.starts[index] = i32x16::load_array(simd, depthwise.start(&outputs, None));
        }

        let longest = (filters.pitch - depthwise.extent) / across.stride + 1;
        let windows = &depthwise.image.windows;
        for stretch in windows.short_stretches(self.first, self.out.rows(), longest) {
            let count = (stretch.rows.len() - 1) * across.stride + depthwise.extent;
            for (quad, rows) in pieces(depthwise.window_rows, QUAD).enumerate() {
                let pixels = &mut self.pixels[quad * filters.pitch..][..count];
                interleave_rows::<_, ACROSS>(
                    simd,
                    depthwise,
                    &stretch,
                    rows,
                    self.outputs.start,
                    pixels,
                );
            }
            let mut out = self.out.band(stretch.rows);
            let mut done = 0;
            while done + HEIGHT <= out.rows() {
                let sums = filters.multiply::<D, HEIGHT>(dot, self.pixels, done);
                writer.write(sums, &mut out.band(done..done + HEIGHT));
                done += HEIGHT;
            }
            for window in done..out.rows() {
                let sums = filters.multiply::<D, 1>(dot, self.pixels, window);
                writer.write(sums, &mut out.band(window..window + 1));
            }
        }
    }
}

/// The panels, and how their taps lie on the interleaved pixels.
struct Filters<'a, S: Simd, const ACROSS: usize> {
    weights: [&'a [QuadLine]; ACROSS],
    starts: [i32x16<S>; ACROSS],
    /// Along a row.
    taps: usize,
    stride: usize,
    dilation: usize,
    /// How far the pixels of the next four rows lie.
    pitch: usize,
}

impl<S: Simd, const ACROSS: usize> Filters<'_, S, ACROSS> {
    /// The sums of `COUNT` windows of a stretch, from `first` on.
    #[inline(always)]
    fn multiply<D: Dot<Simd = S>, const COUNT: usize>(
        &self,
        dot: D,
        pixels: &Pixels,
        first: usize,
    ) -> [[i32x16<S>; ACROSS]; COUNT] {
        let simd = dot.simd();
        let mut sums = [self.starts; COUNT];
        let mut line = 0;
        let mut corner = first * self.stride;
        while line < self.weights[0].len() {
            // A check inside the next loop would make the compiler spill the sums.
            let lines: [_; ACROSS] = array_of(
                #[inline(always)]
                |index| &self.weights[index][line..][..self.taps],
            );
            for tap in 0..self.taps {
                let weights: [_; ACROSS] = array_of(
                    #[inline(always)]
                    |index| u8x64::load_array_ref(simd, &lines[index][tap]),
                );
                for window in 0..COUNT {
                    // The remainder changes nothing, but spares a check.
                    let pixel =
                        &pixels[(corner + window * self.stride + tap * self.dilation) % PIXELS];
                    for index in 0..ACROSS {
                        let x = u8x64::load_array_ref(simd, &pixel.0[index]);
                        sums[window][index] = dot.add(sums[window][index], x, weights[index]);
                    }
                }
            }
            line += self.taps;
            corner += self.pitch;
        }
        sums
    }
}

/// Fills `pixels` with the channels from `channel` on, under some `rows` of the windows of `stretch`.
#[inline(always)]
fn interleave_rows<S: Simd, const ACROSS: usize>(
    simd: S,
    depthwise: &Depthwise<'_>,
    stretch: &Stretch,
    rows: Range<usize>,
    channel: usize,
    pixels: &mut [Pixel],
) {
    let padding = u8x64::splat(simd, depthwise.padding[0]);
    let flip = u8x64::splat(simd, depthwise.flip);
    let on_image = depthwise.image.windows.0[2].on_image(stretch.place[2], pixels.len());
    for at in (0..on_image.start).chain(on_image.end..pixels.len()) {
        pixels[at].0[..ACROSS].fill((padding ^ flip).to_array());
    }
    if on_image.is_empty() {
        return;
    }

    let bytes = depthwise.image.tensor.source.bytes;
    let step = depthwise.step();
    let starts = depthwise.row_starts(stretch, &rows, on_image.start);
    let mut offset = channel as isize;
    for pixel in &mut pixels[on_image] {
        let mut rows = [padding; QUAD];
        for row in 0..QUAD {
            if let Some(start) = starts[row] {
                rows[row] = first_bytes(simd, &bytes[(start + offset) as usize..]);
            }
        }
        let upper = rows[0].interleave(rows[1]);
        let lower = rows[2].interleave(rows[3]);
        let low = upper
            .0
            .bitcast::<u16x32<S>>()
            .interleave(lower.0.bitcast::<u16x32<S>>());
        let high = upper
            .1
            .bitcast::<u16x32<S>>()
            .interleave(lower.1.bitcast::<u16x32<S>>());
        let lines = [low.0, low.1, high.0, high.1];
        for index in 0..ACROSS {
            (lines[index].bitcast::<u8x64<S>>() ^ flip).store_array(&mut pixel.0[index]);
        }
        offset = offset.wrapping_add(step);
    }
}

/// The first of `bytes`, and zeros if there are too few.
#[inline(always)]
fn first_bytes<S: Simd>(simd: S, bytes: &[u8]) -> u8x64<S> {
    #[cold]
    fn padded(bytes: &[u8]) -> QuadLine {
        let mut line = [0; QUAD * WIDTH];
        line[..bytes.len()].copy_from_slice(bytes);
        line
    }
    match bytes.first_chunk() {
        Some(whole) => u8x64::load_array_ref(simd, whole),
        None => u8x64::load_array(simd, padded(bytes)),
    }
}
