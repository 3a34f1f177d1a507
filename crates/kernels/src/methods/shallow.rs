//! Convolution with windows of few elements in short runs, as in a first layer. To list or gather those runs for a
//! product would take as long as multiplying them.

use fearless_simd::prelude::*;

use super::taps::{self, ByTaps, Tap, Taps, Tile};
use super::window::{Image, Point};
use crate::product::{Finish, Right};
use crate::simd::{Floats, Line, Register, Vector, WIDTH, array_of, lanes, prefetch};
use crate::slices::pieces;
use crate::team::Block;

/// The most panels that a tile goes through before the next.
const PANELS: usize = 8;

/// An `f32` convolution of one group, whose windows have at most [`taps::TAPS`] elements.
pub struct Shallow<'a> {
    pub image: &'a Image<'a>,
    pub filters: Right<'a>,
    /// Whether channels vary fastest down a column of the filters, and not taps.
    pub channels_inner: bool,
}

impl Shallow<'_> {
    /// Fills `out` with the pixels from `first` on, and the outputs from `column` on. `buffer` takes a narrow panel.
    pub fn convolve(
        &self,
        first: usize,
        column: usize,
        finish: Finish<'_>,
        buffer: &mut [f32],
        out: &mut Block<'_, f32>,
    ) {
        let depth = self.image.tensor.shape[1] * self.image.windows.size();
        for part in pieces(out.columns(), PANELS * WIDTH) {
            let mut span = Span {
                shallow: self,
                panels: [&[]; PANELS],
                biases: [[0.0; WIDTH]; PANELS],
                finish,
            };
            let mut buffer = &mut *buffer;
            for (index, columns) in pieces(part.len(), WIDTH).enumerate() {
                let start = part.start + columns.start;
                let (matrix, width) = self.filters.panel(0, column + start, column + part.end);
                span.panels[index] = match matrix.panel_in_place(depth) {
                    Some(lines) => lines,
                    None => matrix.as_panel(depth, width, core::mem::take(&mut buffer)),
                };
                span.biases[index] = finish.bias(start..start + width);
            }
            taps::convolve(&span, self.image, first, 0, &mut out.part(part));
        }
    }
}

/// At most [`PANELS`] panels of outputs.
struct Span<'a> {
    shallow: &'a Shallow<'a>,
    panels: [&'a [Line]; PANELS],
    biases: [Line; PANELS],
    finish: Finish<'a>,
}

impl ByTaps for &Span<'_> {
    fn list(&self, place: Point, taps: &mut Taps) {
        let image = self.shallow.image;
        let channels = image.tensor.shape[1];
        let (tap_pitch, channel_pitch) = if self.shallow.channels_inner {
            (channels, 1)
        } else {
            (1, image.windows.size())
        };
        image.windows.each_tap(place, |tap| {
            let pixel = image.tap_offset(tap);
            let weights = image.windows.index_of(tap) * tap_pitch;
            for channel in 0..channels {
                taps.push(Tap {
                    pixel: pixel + channel as isize * image.channel_stride(),
                    weights: weights + channel * channel_pitch,
                });
            }
        });
    }

    #[inline(always)]
    fn compute<S: Simd, const PIXELS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        out: &mut Block<'_, f32>,
    ) {
        let mut column = 0;
        if const { lanes::<S>() == WIDTH } {
            column = self.store::<S, Vector<S>, PIXELS, 4>(simd, tile, column, out);
            column = self.store::<S, Vector<S>, PIXELS, 2>(simd, tile, column, out);
        }
        column = self.store::<S, Vector<S>, PIXELS, 1>(simd, tile, column, out);
        // A narrow panel takes only the register that holds it.
        if const { lanes::<S>() < WIDTH } {
            self.store::<S, Register<S>, PIXELS, 1>(simd, tile, column, out);
        }
    }
}

impl Span<'_> {
    /// Computes `ACROSS` vectors at a time from `column` on, while fewer would not do. Returns the column after them.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "constant indices keep the sums in registers"
    )]
    fn store<S: Simd, V: Floats<S>, const PIXELS: usize, const ACROSS: usize>(
        &self,
        simd: S,
        tile: &Tile<'_>,
        mut column: usize,
        out: &mut Block<'_, f32>,
    ) -> usize {
        // The most columns that are left to narrower shapes.
        let fewer = match ACROSS {
            1 if V::LEN == lanes::<S>() => 0,
            1 => lanes::<S>(),
            _ => (ACROSS - 1) * WIDTH,
        };
        let next_row = self.shallow.image.place_strides[1];
        while column + fewer < out.columns() {
            let first = column / WIDTH;
            let depth = self.panels[first].len();
            let panels: [_; ACROSS] = array_of(
                #[inline(always)]
                |index| &self.panels[first + index][..depth],
            );
            let mut sums = [[V::splat(simd, 0.0); ACROSS]; PIXELS];
            for tap in tile.taps {
                let weights: [_; ACROSS] = array_of(
                    #[inline(always)]
                    |index| V::from_slice(simd, &panels[index][tap.weights][..V::LEN]),
                );
                let pixels = tile.pixels::<PIXELS>(tap.pixel, 1);
                // The processor cannot guess this many short rows.
                prefetch(pixels[0].as_ptr().wrapping_offset(next_row));
                for row in 0..PIXELS {
                    for index in 0..ACROSS {
                        sums[row][index] = weights[index].mul_add(pixels[row][0], sums[row][index]);
                    }
                }
            }
            let end = out.columns().min(column + ACROSS * V::LEN);
            let biases = self.biases[first..].as_flattened();
            self.finish
                .store_tile(sums, biases, &mut out.part(column..end));
            column = end;
        }
        column
    }
}
