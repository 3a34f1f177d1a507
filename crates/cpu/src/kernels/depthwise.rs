//! Convolution of each channel with a filter of its own, vectorised over the channels.

use fearless_simd::prelude::*;
use smallvec::SmallVec;
use tenure_graph::DType;

use super::window::{Image, Point, holds};
use crate::product::Finish;
use crate::simd::{Vector, WIDTH, load, splat, vectorize};
use crate::tensor::{Source, elements, pieces};
use crate::threads::Block;

/// The channels that are summed at once.
const SPAN: usize = 512;
/// The most taps that are listed ahead.
const TAPS: usize = 128;

/// For each tap, how far its pixel lies from the window's corner, and where its weights start.
type Taps = SmallVec<[[isize; 2]; TAPS]>;

/// Fills `out` with the pixels from `first` on, and the channels from `channel` on.
pub fn convolve(
    image: &Image<'_>,
    filters: Source<'_>,
    (first, channel): (usize, usize),
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    let is_ready = filters.dtype == DType::F32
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
        if is_ready && image.windows.size() <= TAPS {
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
            taps.push([self.image.reach(tap), self.weights(tap) as isize])
        });
    }

    /// Adjacent `f32` channels.
    #[inline(always)]
    fn in_registers<S: Simd>(&self, simd: S, out: &mut Block<'_, f32>) {
        let (windows, values) = (
            &self.image.windows,
            elements::<f32>(self.image.tensor.source.bytes),
        );
        let filters = elements::<f32>(self.filters.bytes);
        let mut biases = [[0.0; WIDTH]; SPAN / WIDTH];
        biases
            .iter_mut()
            .zip(pieces(out.columns(), WIDTH))
            .for_each(|(bias, part)| *bias = self.finish.bias(part));
        let (inside, mut taps, mut lists_all) = (windows.inside(), Taps::new(), false);
        for (row, (image, place)) in (0..out.rows()).zip(windows.walk(self.first)) {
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
                    [values, filters],
                    &taps,
                    corner,
                    (line * WIDTH) as isize,
                );
                self.finish.store(sum, load(simd, bias), out);
            }
            if !rest.is_empty() {
                // A whole vector that ends at the last channel, of which only the end is stored.
                let (mut sums, skipped) = ([[0.0; WIDTH]; 2], WIDTH - rest.len());
                let start = (whole.len() * WIDTH) as isize - skipped as isize;
                sum_taps(simd, [values, filters], &taps, corner, start).store_array(&mut sums[0]);
                let sum = Vector::from_slice(simd, &sums.as_flattened()[skipped..][..WIDTH]);
                self.finish
                    .store_partly(sum, load(simd, &biases[whole.len()]), rest);
            }
        }
    }

    /// Any type, strides and window.
    fn in_buffers(&self, out: &mut Block<'_, f32>) {
        let ([mut sums, mut values, mut weights], image, count) =
            ([[0.0; SPAN]; 3], self.image, out.columns());
        for (row, (index, place)) in (0..out.rows()).zip(image.windows.walk(self.first)) {
            let corner = image.corner(index, self.channel, place);
            sums[..count].fill(0.0);
            image.windows.each_tap(place, |tap| {
                let values = image.tensor.source.run(
                    corner + image.reach(tap),
                    image.channel_stride(),
                    &mut values[..count],
                );
                let weights =
                    self.filters
                        .run(self.weights(tap) as isize, 1, &mut weights[..count]);
                sums.iter_mut()
                    .zip(values)
                    .zip(weights)
                    .for_each(|((sum, value), weight)| *sum += value * weight);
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
    [values, filters]: [&[f32]; 2],
    taps: &[[isize; 2]],
    corner: isize,
    channel: isize,
) -> Vector<S> {
    let (mut sum, mut other) = (splat(simd, 0.0), splat(simd, 0.0));
    for [reach, weights] in taps {
        let pixel = Vector::from_slice(
            simd,
            &values[(corner + channel + reach) as usize..][..WIDTH],
        );
        let weights = Vector::from_slice(simd, &filters[(weights + channel) as usize..][..WIDTH]);
        (sum, other) = (other, pixel.mul_add(weights, sum));
    }
    sum + other
}
