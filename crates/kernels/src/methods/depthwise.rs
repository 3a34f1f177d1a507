//! Convolution of each channel with a filter of its own, vectorised over the channels.

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::window::{Image, Point};
use crate::dtype::DType;
use crate::product::Finish;
use crate::simd::{Line, Vector, WIDTH, splat, vectorize};
use crate::slices::{elements, pieces};
use crate::team::Block;
use crate::tensor::Source;

/// The channels that are summed at once.
const SPAN: usize = 512;
/// The most taps that are listed ahead.
const TAPS: usize = 128;
/// The greatest distance between the windows of a tile.
const MOST_STEP: usize = 1 << 24;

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
        && image.tensor.shape[1] >= WIDTH
        && (0..=MOST_STEP as isize).contains(&image.place_strides[2]);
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
        let mut biases = [0.0; SPAN];
        if let Some(bias) = self.finish.bias {
            bias.read(self.finish.first_column, &mut biases[..out.columns()]);
        }

        let windows = &self.image.windows;
        let [.., places] = windows.inside();
        let mut taps = Taps::new();
        for stretch in windows.stretches(self.first, out.rows()) {
            let [z, y, first] = stretch.place;
            let inside = stretch.within(&places);
            let mut index = 0;
            while index < stretch.rows.len() {
                let place = [z, y, first + index];
                // Away from the ends of a line, all its windows have the same list.
                if index <= inside.start || index >= inside.end {
                    self.list(place, &mut taps);
                }
                let alike = if inside.contains(&index) {
                    inside.end - index
                } else {
                    1
                };
                let tile = Tile {
                    values: elements(self.image.tensor.source.bytes),
                    filters: elements(self.filters.bytes),
                    taps: &taps,
                    corner: self.image.corner(stretch.image, self.channel, place),
                    step: self.image.place_strides[2] as usize,
                    biases: biases.as_chunks().0,
                    finish: self.finish,
                };
                let row = stretch.rows.start + index;
                index += match alike {
                    1 => tile.compute::<S, 1>(simd, row, out),
                    2 | 3 => tile.compute::<S, 2>(simd, row, out),
                    4 | 5 => tile.compute::<S, 4>(simd, row, out),
                    _ => tile.compute::<S, 6>(simd, row, out),
                };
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

/// Neighbouring windows with the same taps, which share each load of a weight.
struct Tile<'a> {
    values: &'a [f32],
    filters: &'a [f32],
    taps: &'a [Tap],
    /// Where the first window's corner lies, and how much further each next one's.
    corner: isize,
    step: usize,
    biases: &'a [Line],
    finish: Finish<'a>,
}

impl Tile<'_> {
    /// Fills `PIXELS` rows of `out` from `first` on, and returns that number.
    #[inline(always)]
    fn compute<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        first: usize,
        out: &mut Block<'_, f32>,
    ) -> usize {
        let mut out = out.band(first..first + PIXELS);
        let whole = out.columns() / WIDTH;
        for (line, bias) in self.biases[..whole].iter().enumerate() {
            let channel = line * WIDTH;
            let sums = self.sum::<S, PIXELS>(simd, channel as isize);
            self.finish
                .store_tile(sums, bias, &mut out.part(channel..channel + WIDTH));
        }

        let rest = whole * WIDTH..out.columns();
        if !rest.is_empty() {
            // A whole vector that ends at the last channel, of which only the end is stored.
            let mut sums = self.sum::<S, PIXELS>(simd, rest.end as isize - WIDTH as isize);
            for [sum] in &mut sums {
                let mut lines = [[0.0; WIDTH]; 2];
                sum.store_array(&mut lines[0]);
                *sum =
                    Vector::from_slice(simd, &lines.as_flattened()[WIDTH - rest.len()..][..WIDTH]);
            }
            self.finish
                .store_tile(sums, &self.biases[whole], &mut out.part(rest));
        }
        PIXELS
    }

    /// One vector of channels, `channel` past those at the corner, under each window.
    #[inline(always)]
    fn sum<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        channel: isize,
    ) -> [[Vector<S>; 1]; PIXELS] {
        // With this bound the compiler sees that no offset below overflows, and checks only their span.
        let step = self.step.min(MOST_STEP);
        let span = (PIXELS - 1) * step + WIDTH;
        let mut sums = [[splat(simd, 0.0)]; PIXELS];
        for tap in self.taps {
            let weights = &self.filters[(tap.weights + channel) as usize..][..WIDTH];
            let weights = Vector::from_slice(simd, weights);
            let pixels = &self.values[(self.corner + channel + tap.pixel) as usize..][..span];
            for (index, [sum]) in sums.iter_mut().enumerate() {
                let pixel = Vector::from_slice(simd, &pixels[index * step..][..WIDTH]);
                *sum = pixel.mul_add(weights, *sum);
            }
        }
        sums
    }
}
