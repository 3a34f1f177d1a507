//! Convolution of each channel with a filter of its own, vectorised over the channels.

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::window::{Image, Point, holds};
use crate::dtype::DType;
use crate::product::Finish;
use crate::simd::{Vector, WIDTH, load, splat, vectorize};
use crate::slices::{elements, pieces};
use crate::team::Block;
use crate::tensor::Source;

/// The channels that are summed at once.
const SPAN: usize = 512;
/// The most taps that are listed ahead.
const TAPS: usize = 128;

/// A tap that lies on the image.
#[derive(Clone, Copy)]
struct Tap {
    /// How far its pixel lies from the window's corner.
    pixel: isize,
    /// Where its weights start.
    weights: isize,
}

type Taps = ArrayVec<Tap, TAPS>;

/// Fills `out` with the pixels from `first` on, and the channels from `channel` on.
pub fn convolve(
    image: &Image<'_>,
    filters: Source<'_>,
    first: usize,
    channel: usize,
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    let has_whole_vectors = filters.dtype == DType::F32
        && image.channel_stride() == 1
        && image.tensor.shape[1] >= WIDTH;
    for part in pieces(out.columns(), SPAN) {
        let span = Span {
            image,
            filters,
            first,
            channel: channel + part.start,
            finish: finish.from(part.start),
        };
        if has_whole_vectors && image.windows.size() <= TAPS {
            vectorize!(simd => span.in_registers(simd, &mut out.part(part)));
        } else {
            span.in_buffers(&mut out.part(part));
        }
    }
}

/// At most [`SPAN`] channels of some pixels.
struct Span<'a> {
    image: &'a Image<'a>,
    filters: Source<'a>,
    first: usize,
    channel: usize,
    finish: Finish<'a>,
}

impl Span<'_> {
    /// Where the weights of a tap start.
    #[inline(always)]
    fn weights(&self, [z, y, x]: Point) -> usize {
        let [_, down, across] = &self.image.windows.0;
        ((z * down.size + y) * across.size + x) * self.image.tensor.shape[1] + self.channel
    }

    fn list(&self, place: Point, taps: &mut Taps) {
        taps.clear();
        self.image.windows.each_tap(place, |tap| {
            taps.push(Tap {
                pixel: self.image.tap_offset(tap),
                weights: self.weights(tap) as isize,
            });
        });
    }

    /// Adjacent `f32` channels.
    #[inline(always)]
    fn in_registers<S: Simd>(&self, simd: S, out: &mut Block<'_, f32>) {
        let windows = &self.image.windows;
        let values = elements::<f32>(self.image.tensor.source.bytes);
        let filters = elements::<f32>(self.filters.bytes);
        let mut biases = [[0.0; WIDTH]; SPAN / WIDTH];
        for (bias, part) in biases.iter_mut().zip(pieces(out.columns(), WIDTH)) {
            *bias = self.finish.bias(part);
        }

        let inside = windows.inside();
        let mut taps = Taps::new();
        let mut lists_all = false;
        for (row, (image, place)) in (0..out.rows()).zip(windows.walk(self.first)) {
            // All windows away from the border have the same list, so it is made again only near that.
            let is_inside = holds(&inside, place);
            if !(is_inside && lists_all) {
                self.list(place, &mut taps);
            }
            lists_all = is_inside;
            let corner = self.image.corner(image, self.channel, place);
            let (whole, rest) = out.row(row).as_chunks_mut();
            for (line, (out, bias)) in whole.iter_mut().zip(&biases).enumerate() {
                let sum = sum_taps(
                    simd,
                    values,
                    filters,
                    &taps,
                    corner,
                    (line * WIDTH) as isize,
                );
                self.finish.store(sum, load(simd, bias), out);
            }
            if !rest.is_empty() {
                // A whole vector that ends at the last channel, of which only the end is stored.
                let mut sums = [[0.0; WIDTH]; 2];
                let skipped = WIDTH - rest.len();
                let start = (whole.len() * WIDTH) as isize - skipped as isize;
                sum_taps(simd, values, filters, &taps, corner, start).store_array(&mut sums[0]);
                let sum = Vector::from_slice(simd, &sums.as_flattened()[skipped..][..WIDTH]);
                self.finish
                    .store_partly(sum, load(simd, &biases[whole.len()]), rest);
            }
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
                let weights =
                    self.filters
                        .run(self.weights(tap) as isize, 1, &mut weights[..count]);
                for ((sum, value), weight) in sums.iter_mut().zip(values).zip(weights) {
                    *sum += value * weight;
                }
            });
            self.finish
                .store_row(&sums[..count.next_multiple_of(WIDTH)], 0, out.row(row));
        }
    }
}

/// One vector of channels, `channel` past those at `corner`, under one window.
#[inline(always)]
fn sum_taps<S: Simd>(
    simd: S,
    values: &[f32],
    filters: &[f32],
    taps: &[Tap],
    corner: isize,
    channel: isize,
) -> Vector<S> {
    // Two sums take turns, so that a multiply-add need not wait for the one before.
    let mut sum = splat(simd, 0.0);
    let mut other = splat(simd, 0.0);
    for tap in taps {
        let pixel = Vector::from_slice(
            simd,
            &values[(corner + channel + tap.pixel) as usize..][..WIDTH],
        );
        let weights =
            Vector::from_slice(simd, &filters[(tap.weights + channel) as usize..][..WIDTH]);
        sum = pixel.mul_add(weights, sum);
        core::mem::swap(&mut sum, &mut other);
    }
    sum + other
}
