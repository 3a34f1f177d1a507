//! Depthwise convolution with the usual widths and strides. A row of weights stays in registers, and each pixel is
//! loaded once for all the windows of a tile that hold it.

#![allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the sums in registers"
)]

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::window::Image;
use crate::lattice::{self, Lattice};
use crate::product::Finish;
use crate::simd::{Register, array_of, lanes, register_lanes, registers, vectorize};
use crate::slices::{elements, pieces};
use crate::team::Block;

/// The windows of a tile. With a row of seven weights and a pixel, they fill 16 registers.
const PIXELS: usize = 7;

/// Some adjacent channels of an `f32` image, each with a filter of its own.
#[derive(Clone, Copy)]
pub struct Sliding<'a> {
    pub image: &'a Image<'a>,
    /// By tap and channel.
    pub filters: &'a [f32],
    /// The first of the channels.
    pub channel: usize,
    /// From that channel on, with room for a whole line from any.
    pub biases: &'a [f32],
    pub finish: Finish<'a>,
}

impl Sliding<'_> {
    /// Fills `out` with the windows from `first` on, or returns `false` if it has no loop for them.
    pub fn convolve(self, first: usize, out: &mut Block<'_, f32>) -> bool {
        let [planes, rows, across] = &self.image.windows.0;
        let lanes = register_lanes();
        // The last register overlaps the one before, which would add to some results twice.
        let can_overlap = out.columns() >= lanes && !self.finish.accumulates;
        let fills_registers = can_overlap || out.columns().is_multiple_of(lanes);
        if across.dilation != 1 || planes.size * rows.size > lattice::ROWS || !fills_registers {
            return false;
        }
        match (across.size, across.stride) {
            (3, 1) => self.convolve_by::<3, 1>(first, out),
            (3, 2) => self.convolve_by::<3, 2>(first, out),
            (5, 1) => self.convolve_by::<5, 1>(first, out),
            (5, 2) => self.convolve_by::<5, 2>(first, out),
            (7, 1) => self.convolve_by::<7, 1>(first, out),
            _ => return false,
        }
        true
    }

    #[inline(never)]
    fn convolve_by<const SIZE: usize, const STRIDE: usize>(
        self,
        first: usize,
        out: &mut Block<'_, f32>,
    ) {
        let image = self.image;
        let values = elements(image.tensor.source.bytes);
        let channels = image.tensor.shape[1];
        vectorize!(simd => for stretch in image.windows.stretches(first, out.rows()) {
            let mut out = out.band(stretch.rows.clone());
            let [planes, rows, _] = image.windows.taps(stretch.place);
            let mut weights = Lattice::new(self.filters, 0..SIZE, channels as isize, out.columns());
            let mut offsets = ArrayVec::<isize, { lattice::ROWS }>::new();
            for z in planes {
                for y in rows.clone() {
                    weights.push((image.windows.index_of([z, y, 0]) * channels + self.channel) as isize);
                    offsets.push(image.tap_offset([z, y, 0]));
                }
            }

            for windows in pieces(out.rows(), PIXELS) {
                let [z, y, x] = stretch.place;
                let x = x + windows.start;
                let on_image = image.windows.0[2].on_image(x, (windows.len() - 1) * STRIDE + SIZE);
                let mut pixels = Lattice::new(values, on_image, image.tap_strides[2], out.columns());
                let corner = image.corner(stretch.image, self.channel, [z, y, x]);
                for offset in &offsets {
                    pixels.push(corner + offset);
                }
                let tile = Tile::<SIZE, STRIDE> { pixels: &pixels, weights: &weights, biases: self.biases, finish: self.finish };
                tile.store_all(simd, &mut out.band(windows));
            }
        });
    }
}

/// At most [`PIXELS`] neighbouring windows, `SIZE` wide and `STRIDE` apart.
struct Tile<'a, const SIZE: usize, const STRIDE: usize> {
    /// For each row of the windows that lies on the image: its pixels that do too, and its weights.
    pixels: &'a Lattice<'a>,
    weights: &'a Lattice<'a>,
    biases: &'a [f32],
    finish: Finish<'a>,
}

impl<const SIZE: usize, const STRIDE: usize> Tile<'_, SIZE, STRIDE> {
    #[inline(always)]
    fn store_all<S: Simd>(&self, simd: S, out: &mut Block<'_, f32>) {
        let mut channel = 0;
        if const { registers::<S>() >= 32 } {
            while channel + 2 * lanes::<S>() <= out.columns() {
                self.store::<S, 2>(simd, channel, out);
                channel += 2 * lanes::<S>();
            }
        }
        while channel < out.columns() {
            self.store::<S, 1>(simd, channel.min(out.columns() - lanes::<S>()), out);
            channel += lanes::<S>();
        }
    }

    /// Computes `ACROSS` registers of channels, from `channel` past the first.
    #[inline(always)]
    fn store<S: Simd, const ACROSS: usize>(
        &self,
        simd: S,
        channel: usize,
        out: &mut Block<'_, f32>,
    ) {
        let part = channel..channel + ACROSS * lanes::<S>();
        let mut sums = [[Register::<S>::splat(simd, 0.0); ACROSS]; PIXELS];
        for (pixels, weights) in self
            .pixels
            .rows(part.clone())
            .zip(self.weights.rows(part.clone()))
        {
            let weights: [_; SIZE] = array_of(
                #[inline(always)]
                |tap| load::<S, ACROSS>(simd, weights.get(tap).expect("it has every tap")),
            );
            // A loop this long might not be unrolled.
            const { assert!((PIXELS - 1) * STRIDE + SIZE <= 17) };
            macro_rules! add_pixels {
                ($($at:literal)*) => {$(
                    if const { $at < (PIXELS - 1) * STRIDE + SIZE } && let Some(pixel) = pixels.get($at) {
                        let pixel = load::<S, ACROSS>(simd, pixel);
                        add_pixel::<S, SIZE, STRIDE, ACROSS>($at, pixel, &weights, &mut sums);
                    }
                )*};
            }
            add_pixels!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
        }
        self.finish
            .store_tile(sums, &self.biases[channel..], &mut out.part(part));
    }
}

#[inline(always)]
fn load<S: Simd, const ACROSS: usize>(simd: S, values: &[f32]) -> [Register<S>; ACROSS] {
    array_of(
        #[inline(always)]
        |index| Register::<S>::from_slice(simd, &values[index * lanes::<S>()..][..lanes::<S>()]),
    )
}

/// Adds pixel number `at` of a row to each window that holds it.
#[inline(always)]
fn add_pixel<S: Simd, const SIZE: usize, const STRIDE: usize, const ACROSS: usize>(
    at: usize,
    pixel: [Register<S>; ACROSS],
    weights: &[[Register<S>; ACROSS]; SIZE],
    sums: &mut [[Register<S>; ACROSS]; PIXELS],
) {
    for window in 0..PIXELS {
        let tap = at.wrapping_sub(window * STRIDE);
        if tap < SIZE {
            for index in 0..ACROSS {
                sums[window][index] =
                    pixel[index].mul_add(weights[tap][index], sums[window][index]);
            }
        }
    }
}
