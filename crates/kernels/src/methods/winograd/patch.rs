//! The tiles that are computed together, and the terms of the pixels under them.

use core::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::peaks::{self, Peak, Peaks};
use super::transforms::{TAPS, TERMS, TILE, terms_of};
use super::{CHANNELS, SOURCES, TILES};
use crate::methods::window::Image;
use crate::simd::{Register, WIDTH, array_of, lanes, prefetch, vectorize};
use crate::slices::elements;

/// What a tap on the padding reads.
static PADDING: [f32; CHANNELS] = [0.0; CHANNELS];

/// The tiles that cover a row of `width` results. Each `dilation` of them interleave.
pub fn tiles_across(width: usize, dilation: usize) -> usize {
    let span = dilation.saturating_mul(TILE);
    width / span * dilation + (width % span).min(dilation)
}

/// The rows of pixels under `rows` neighbouring rows of results.
pub fn source_rows(rows: usize, filter_rows: usize, dilation: usize) -> usize {
    rows + (filter_rows - 1) * dilation.min(rows)
}

/// Some tiles of some rows of one image.
pub struct Patch<'a> {
    image: &'a Image<'a>,
    values: &'a [f32],
    /// Which image of the batch.
    index: usize,
    pub rows: Range<usize>,
    /// The place of each tile's first result along a row.
    pub starts: ArrayVec<usize, TILES>,
    /// How many source rows lie from that under one row of the filter to that under the next.
    pub gap: usize,
}

impl<'a> Patch<'a> {
    pub fn new(
        image: &'a Image<'a>,
        index: usize,
        rows: Range<usize>,
        tiles: Range<usize>,
    ) -> Self {
        let [_, down, across] = &image.windows.0;
        let start =
            |tile: usize| tile / across.dilation * TILE * across.dilation + tile % across.dilation;
        Self {
            image,
            values: elements(image.tensor.source.bytes),
            index,
            gap: down.dilation.min(rows.len()),
            rows,
            starts: tiles.map(start).collect(),
        }
    }

    /// The tiles of results.
    pub fn tiles(&self) -> usize {
        self.rows.len() * self.starts.len()
    }

    /// The tiles of pixels.
    pub fn sources(&self) -> usize {
        let down = &self.image.windows.0[1];
        source_rows(self.rows.len(), down.size, down.dilation) * self.starts.len()
    }

    /// Some channels of the pixel under the first tap of the window at `y` and `x`, which may be past the last.
    #[inline(always)]
    pub fn pixel(&self, channels: &Range<usize>, y: usize, x: usize) -> &'a [f32] {
        self.pixel_in(self.row(channels, y), x, channels.len())
    }

    /// Where those channels lie under the first window of a row. `None` if the row is padding.
    #[inline(always)]
    fn row(&self, channels: &Range<usize>, y: usize) -> Option<isize> {
        let down = &self.image.windows.0[1];
        (down.under(y, 0) < down.length)
            .then(|| self.image.corner(self.index, channels.start, [0, y, 0]))
    }

    #[inline(always)]
    fn pixel_in(&self, row: Option<isize>, x: usize, channels: usize) -> &'a [f32] {
        let across = &self.image.windows.0[2];
        let values = match row {
            Some(row) if across.under(x, 0) < across.length => {
                &self.values[(row + x as isize * self.image.place_strides[2]) as usize..]
            }
            _ => &PADDING,
        };
        &values[..channels]
    }

    /// Writes the terms by source row, tile, term and channel. Returns whether each tile of results may use them.
    pub fn transform(&self, channels: Range<usize>, terms: &mut [f32]) -> ArrayVec<bool, TILES> {
        let [_, down, across] = &self.image.windows.0;
        let mut peaks = ArrayVec::<[Peak; TILE], SOURCES>::new();
        let mut terms = terms.chunks_exact_mut(TERMS * channels.len());
        vectorize!(simd => for row in 0..source_rows(self.rows.len(), down.size, down.dilation) {
            let y = self.rows.start + row / self.gap * down.dilation + row % self.gap;
            let row = self.row(&channels, y);
            for (&start, terms) in self.starts.iter().zip(&mut terms) {
                let mut pixels = [&[][..]; TERMS];
                for (index, pixel) in pixels.iter_mut().enumerate() {
                    *pixel = self.pixel_in(row, start + index * across.dilation, channels.len());
                }
                // The next row lies too far on for the processor to guess.
                for pixel in &pixels[TAPS - 1..] {
                    for line in 0..channels.len() / WIDTH {
                        prefetch(pixel.as_ptr().wrapping_offset(self.image.place_strides[1]).wrapping_add(line * WIDTH));
                    }
                }
                peaks.push(transform_tile(simd, pixels, terms));
            }
        });
        self.judge(&peaks)
    }

    /// Whether each window of each tile holds something nearly as large as the largest element under the tile.
    fn judge(&self, peaks: &[[Peak; TILE]]) -> ArrayVec<bool, TILES> {
        let [_, down, across] = &self.image.windows.0;
        let mut may_mix = ArrayVec::new();
        vectorize!(_ => for _ in self.rows.clone() {
            for &start in &self.starts {
                let mut windows = [0; TILE];
                for filter_row in 0..down.size {
                    let row = peaks[may_mix.len() + filter_row * self.gap * self.starts.len()];
                    for (window, peak) in windows.iter_mut().zip(row) {
                        *window = peak.max(*window);
                    }
                }
                let mut low = Peak::MAX;
                let mut high = 0;
                for (index, window) in windows.into_iter().enumerate() {
                    // Windows past the end of the row have no result.
                    if start + index * across.dilation < across.places {
                        low = low.min(window);
                        high = high.max(window);
                    }
                }
                may_mix.push(peaks::may_mix(low, high));
            }
        });
        may_mix
    }
}

/// Writes the terms of six pixels, and returns the peak of each three neighbours.
#[inline(always)]
#[allow(
    clippy::needless_range_loop,
    reason = "constant indices keep the pixels in registers"
)]
fn transform_tile<S: Simd>(simd: S, pixels: [&[f32]; TERMS], terms: &mut [f32]) -> [Peak; TILE] {
    let channels = pixels[0].len();
    let mut peaks = [Peaks::<S>::splat(simd, 0); TERMS];
    for register in 0..channels / lanes::<S>() {
        let part = register * lanes::<S>()..(register + 1) * lanes::<S>();
        let mut loaded = [Register::<S>::splat(simd, 0.0); TERMS];
        for index in 0..TERMS {
            loaded[index] = Register::<S>::from_slice(simd, &pixels[index][part.clone()]);
            peaks::raise::<S>(&mut peaks[index], loaded[index]);
        }
        let found = terms_of::<S>(loaded);
        for index in 0..TERMS {
            found[index].store_slice(&mut terms[index * channels..][..channels][part.clone()]);
        }
    }

    peaks::of_each::<S>(array_of(
        #[inline(always)]
        |index| peaks[index].max(peaks[index + 1]).max(peaks[index + 2]),
    ))
}
