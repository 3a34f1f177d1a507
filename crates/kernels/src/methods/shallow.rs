//! Convolution with windows of few elements in short runs, as in a first layer. To list or gather those runs for a
//! product would take as long as multiplying them.

use fearless_simd::prelude::*;

use super::taps::{self, ByTaps, Tap, Taps, Tile};
use super::window::{Image, Point};
use crate::product::{Finish, Right};
use crate::simd::{Floats, Line, Register, Vector, WIDTH, lanes};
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
        for (index, part) in pieces(out.columns(), WIDTH).enumerate() {
            let panel = self.panels[index];
            let bias = &self.biases[index];
            let mut out = out.part(part);
            // A narrow panel takes only the register that holds it.
            if lanes::<S>() < WIDTH && out.columns() <= lanes::<S>() {
                let sums = sum::<S, Register<S>, PIXELS>(simd, tile, panel);
                self.finish.store_tile(sums, bias, &mut out);
            } else {
                let sums = sum::<S, Vector<S>, PIXELS>(simd, tile, panel);
                self.finish.store_tile(sums, bias, &mut out);
            }
        }
    }
}

#[inline(always)]
fn sum<S: Simd, V: Floats<S>, const PIXELS: usize>(
    simd: S,
    tile: &Tile<'_>,
    panel: &[Line],
) -> [[V; 1]; PIXELS] {
    let mut sums = [[V::splat(simd, 0.0)]; PIXELS];
    for tap in tile.taps {
        let weights = V::from_slice(simd, &panel[tap.weights][..V::LEN]);
        let pixels = tile.pixels::<PIXELS>(tap.pixel, 1);
        for (index, [sum]) in sums.iter_mut().enumerate() {
            *sum = weights.mul_add(pixels[index][0], *sum);
        }
    }
    sums
}
