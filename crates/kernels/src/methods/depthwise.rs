//! Convolution of each channel with a filter of its own, vectorised over the channels.

use fearless_simd::{f32x8, prelude::*};

use super::taps::{self, ByTaps, TAPS, Tap, Taps, Tile};
use super::window::{Image, Point};
use crate::dtype::DType;
use crate::product::Finish;
use crate::simd::{Floats, Vector, WIDTH};
use crate::slices::{elements, pieces};
use crate::team::Block;
use crate::tensor::Source;

/// The channels that are summed at once.
const SPAN: usize = 512;
/// The vectors of channels that a lone pixel takes at once.
const LINES: usize = 4;
/// The channels of half a vector, which takes the last.
const HALF: usize = WIDTH / 2;

/// Fills `out` with the pixels from `first` on, and the channels from `channel` on.
pub fn convolve(
    image: &Image<'_>,
    filters: Source<'_>,
    first: usize,
    channel: usize,
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    let fills_vectors =
        filters.dtype == DType::F32 && image.channel_stride() == 1 && image.tensor.shape[1] >= HALF;
    for part in pieces(out.columns(), SPAN) {
        let span = Span {
            image,
            filters,
            first,
            channel: channel + part.start,
            finish: finish.from(part.start),
        };
        if fills_vectors && image.windows.size() <= TAPS {
            span.in_registers(&mut out.part(part));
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

/// At most [`SPAN`] channels of some pixels.
struct Span<'a> {
    image: &'a Image<'a>,
    filters: Source<'a>,
    first: usize,
    channel: usize,
    finish: Finish<'a>,
}

impl Span<'_> {
    /// Adjacent `f32` channels.
    fn in_registers(&self, out: &mut Block<'_, f32>) {
        // With room for a whole line from any channel on.
        let mut biases = [0.0; SPAN + WIDTH];
        if let Some(bias) = self.finish.bias {
            bias.read(self.finish.first_column, &mut biases[..out.columns()]);
        }
        let vectors = Vectors {
            image: self.image,
            first: self.channel,
            filters: elements(self.filters.bytes),
            biases: &biases,
            finish: self.finish,
        };
        taps::convolve(vectors, self.image, self.first, self.channel, out);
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
struct Vectors<'a> {
    image: &'a Image<'a>,
    /// Its first channel.
    first: usize,
    filters: &'a [f32],
    biases: &'a [f32],
    finish: Finish<'a>,
}

impl ByTaps for Vectors<'_> {
    fn list(&self, place: Point, taps: &mut Taps) {
        let image = self.image;
        image.windows.each_tap(place, |tap| {
            taps.push(Tap {
                pixel: image.tap_offset(tap),
                weights: weights_of(image, tap),
            });
        });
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
        // A lone pixel takes several vectors at once, so that each multiply-add need not wait for the one before.
        if const { PIXELS == 1 } {
            while line + LINES <= whole {
                self.store::<S, Vector<S>, 1, LINES>(simd, tile, line * WIDTH, out);
                line += LINES;
            }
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

impl Vectors<'_> {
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
        let filters = &self.filters[self.first.wrapping_add_signed(channel)..];
        for tap in tile.taps {
            let weights = &filters[tap.weights..][..ACROSS * V::LEN];
            let pixels = tile.pixels::<PIXELS>(tap.pixel + channel, ACROSS * V::LEN);
            for vector in 0..ACROSS {
                let weights = V::from_slice(simd, &weights[vector * V::LEN..][..V::LEN]);
                for (index, sums) in sums.iter_mut().enumerate() {
                    let pixel = V::from_slice(simd, &pixels[index][vector * V::LEN..][..V::LEN]);
                    sums[vector] = pixel.mul_add(weights, sums[vector]);
                }
            }
        }
        sums
    }
}
