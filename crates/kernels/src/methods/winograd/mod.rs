//! Convolution with filters three wide, at half the multiplications: Winograd's F(4, 3) along each row.
//!
//! Six pixels and three weights are each turned into six terms, whose products give four results. The sums
//! over channels and filter rows are six ordinary matrix products. Filters are transformed a panel at a time
//! as they are used, so they keep their size; that is why the second axis is left alone, where it would cost
//! about as much as it saves.
//!
//! Terms mix neighbours, and would spread an outlier or a NaN past the windows that hold it. So the pixels and
//! the filters of each pass are [looked at](peaks), and those that may not mix are multiplied directly.

mod peaks;
mod transforms;

use core::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::window::Image;
use crate::product::{Buffers, Finish, Panel, Workspace, sweep};
use crate::simd::{Line, Vector, WIDTH, load, splat, vectorize};
use crate::slices::{elements, even_part, pieces};
use crate::team::{Block, Grid};
use peaks::Peak;
use transforms::{SHARES, TAPS, TERMS, TILE, results_of, terms_of, transform_filters};

/// The channels of one pass.
const CHANNELS: usize = 64;
/// The most tiles that are transformed at once, and the most in one row.
const TILES: usize = 84;
const STRIP: usize = 14;

/// For the terms of the pixels, two panels, and the sums, for a result of at most this size.
pub fn buffers(height: usize, width: usize, channels: usize) -> Buffers {
    let tiles = height
        .saturating_add(TAPS - 1)
        .saturating_mul(width.div_ceil(TILE))
        .min(TILES);
    let channels = channels.min(CHANNELS);
    Buffers {
        rows: TERMS * tiles * channels,
        panel: 2 * TAPS * channels * WIDTH,
        sums: TERMS * tiles * WIDTH,
    }
}

/// A convolution that suits the method.
pub struct Winograd<'a> {
    image: &'a Image<'a>,
    values: &'a [f32],
    /// In panels, with channels varying fastest.
    filters: &'a [Line],
    channels: usize,
    height: usize,
    width: usize,
    filter_rows: usize,
}

/// What a tap on the padding reads.
const PADDING: &[Line] = &[[0.0; WIDTH]; CHANNELS / WIDTH];

/// Where a block of the result starts.
#[derive(Clone, Copy)]
pub struct Origin {
    pub image: usize,
    pub pixel: usize,
    pub column: usize,
}

/// Some tiles of some rows of one image.
struct Patch {
    image: usize,
    rows: Range<usize>,
    tiles: Range<usize>,
}

impl<'a> Winograd<'a> {
    /// `None` if the image is too small to repay transforming the filters.
    pub fn new(image: &'a Image<'a>, filters: &'a [u8]) -> Option<Self> {
        let [_, height, width] = image.windows.places();
        if width < TERMS || height * width < 10 * TILE {
            return None;
        }
        Some(Self {
            image,
            values: elements(image.tensor.source.bytes),
            filters: elements(filters).as_chunks().0,
            channels: image.tensor.shape[1],
            height,
            width,
            filter_rows: image.windows.0[1].size,
        })
    }

    /// The tiles of a patch in one row.
    fn strip(&self) -> usize {
        even_part(self.width.div_ceil(TILE), STRIP)
    }

    /// Cuts the result into bands of rows, and those by columns if there are too few.
    pub fn grid(&self, images: usize, columns: usize, threads: usize) -> Grid {
        let band = even_part(self.height, TILES / self.strip() + 1 - self.filter_rows);
        let bands = images * self.height.div_ceil(band);
        let across = if threads == 1 {
            1
        } else {
            (4 * threads)
                .div_ceil(bands)
                .min(columns.div_ceil(CHANNELS))
        };
        let block_columns = columns.div_ceil(across).next_multiple_of(WIDTH);
        Grid {
            layers: images,
            rows: self.height * self.width,
            columns,
            element: size_of::<f32>(),
            block_rows: band * self.width,
            block_columns,
        }
    }

    /// Fills `out`, a block of [`Winograd::grid`].
    pub fn compute(
        &self,
        origin: Origin,
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
        workspace: &mut Workspace<'_>,
        sums: &mut [f32],
    ) {
        let Origin {
            image,
            pixel,
            column,
        } = origin;
        let rows = pixel / self.width..(pixel + out.rows()) / self.width;
        let terms = &mut *workspace.rows;
        let panels = workspace.panel.as_chunks_mut().0;

        for tiles in pieces(self.width.div_ceil(TILE), self.strip()) {
            let patch = Patch {
                image,
                rows: rows.clone(),
                tiles,
            };
            for channels in pieces(self.channels, CHANNELS) {
                // The pixels are transformed once, for all the panels of filters.
                let mut table = ArrayVec::<&[f32], { TERMS * TILES * TAPS }>::new();
                let pixels_may_mix =
                    vectorize!(simd => self.pixels_may_mix(simd, &patch, channels.clone()));
                if pixels_may_mix {
                    let lines = terms.as_chunks_mut().0;
                    vectorize!(simd => self.transform_pixels(simd, &patch, channels.clone(), lines));
                    self.list(&patch, terms, channels.len(), &mut table);
                }

                let finish = finish.for_pass(&channels, self.channels);
                for part in pieces(out.columns(), WIDTH) {
                    let first = self.line(column + part.start, channels.start);
                    let next = if part.end < out.columns() {
                        self.line(column + part.end, channels.start)
                    } else {
                        self.line(column, channels.end)
                    };
                    let bias = finish.bias(part.clone());
                    let mut out = out.part(part);
                    if pixels_may_mix && self.try_multiply(&table, first, next, panels, sums) {
                        let sums = sums.as_chunks().0;
                        vectorize!(simd => self.store(&patch, sums, &finish, load(simd, &bias), &mut out));
                    } else {
                        self.multiply_directly(
                            &patch,
                            channels.clone(),
                            first,
                            &finish,
                            &bias,
                            &mut out,
                        );
                    }
                }
            }
        }
    }

    /// Where the first tap of a channel lies, in the panel of a column.
    fn line(&self, column: usize, channel: usize) -> usize {
        column / WIDTH * self.filter_rows * TAPS * self.channels + channel
    }

    /// Some channels of the pixel under the first tap of a window.
    #[inline(always)]
    fn pixel(&self, image: usize, channels: &Range<usize>, y: usize, x: usize) -> &'a [Line] {
        let [_, down, across] = &self.image.windows.0;
        let lines = if down.under(y, 0) < down.length && across.under(x, 0) < across.length {
            self.values[self.image.corner(image, channels.start, [0, y, x]) as usize..]
                .as_chunks()
                .0
        } else {
            PADDING
        };
        &lines[..channels.len() / WIDTH]
    }

    /// The columns of the result that a patch covers.
    fn columns(&self, patch: &Patch) -> Range<usize> {
        patch.tiles.start * TILE..self.width.min(patch.tiles.end * TILE)
    }

    /// Whether each window holds something nearly as large as the largest element under its tile.
    #[inline(always)]
    fn pixels_may_mix<S: Simd>(&self, simd: S, patch: &Patch, channels: Range<usize>) -> bool {
        const SPAN: usize = STRIP * TILE + TAPS - 1;
        let columns = self.columns(patch);
        // The peak of each pixel, in the rows that the filter covers.
        let mut rows: [[Peak; SPAN]; TAPS] = [[0; SPAN]; TAPS];
        for y in patch.rows.start..patch.rows.end + self.filter_rows - 1 {
            for (x, peak) in
                (columns.start..columns.end + TAPS - 1).zip(&mut rows[y % self.filter_rows])
            {
                *peak = peaks::of(simd, self.pixel(patch.image, &channels, y, x));
            }
            // The first row of windows is complete only once the filter's last row has been seen.
            if y + 1 < patch.rows.start + self.filter_rows {
                continue;
            }
            let mut windows = [0; STRIP * TILE];
            for row in &rows {
                for (x, window) in windows.iter_mut().enumerate() {
                    *window = row[x].max(row[x + 1]).max(row[x + 2]).max(*window);
                }
            }
            for tile in windows[..columns.len()].chunks(TILE) {
                let low = tile.iter().copied().fold(Peak::MAX, Peak::min);
                let high = tile.iter().copied().fold(0, Peak::max);
                if !peaks::may_mix(low, high) {
                    return false;
                }
            }
        }
        true
    }

    /// The weights under each tap of one row of the filters at line `first`.
    #[inline(always)]
    fn taps(&self, first: usize, row: usize, channels: usize) -> [&'a [Line]; TAPS] {
        [0, 1, 2].map(|tap| &self.filters[first + (row * TAPS + tap) * self.channels..][..channels])
    }

    /// One pass of the filters at line `first` over a patch, with each weight times the pixel under it.
    #[inline(never)]
    fn multiply_directly(
        &self,
        patch: &Patch,
        channels: Range<usize>,
        first: usize,
        finish: &Finish<'_>,
        bias: &Line,
        out: &mut Block<'_, f32>,
    ) {
        let lines = &self.filters[first..];
        let panel = Panel {
            lines,
            pitch: self.channels,
            next: lines.as_ptr(),
            next_pitch: self.channels,
        };
        let columns = self.columns(patch);
        for (row, y) in patch.rows.clone().enumerate() {
            let mut table = ArrayVec::<&[f32], { STRIP * TILE * TAPS * TAPS }>::new();
            for x in columns.clone() {
                for tap in 0..self.filter_rows * TAPS {
                    table.push(
                        self.pixel(patch.image, &channels, y + tap / TAPS, x + tap % TAPS)
                            .as_flattened(),
                    );
                }
            }
            let start = row * self.width;
            sweep(
                &table,
                panel,
                finish,
                bias,
                &mut out.band(start + columns.start..start + columns.end),
            );
        }
    }

    /// Writes the terms of each tile, by row of the image, tile, term and channel.
    #[inline(always)]
    fn transform_pixels<S: Simd>(
        &self,
        simd: S,
        patch: &Patch,
        channels: Range<usize>,
        terms: &mut [Line],
    ) {
        let lines = channels.len() / WIDTH;
        let mut terms = terms.chunks_exact_mut(TERMS * lines);
        for y in patch.rows.start..patch.rows.end + self.filter_rows - 1 {
            for (tile, terms) in patch.tiles.clone().zip(&mut terms) {
                let mut pixels = [PADDING; TERMS];
                for (x, pixel) in (tile * TILE..).zip(&mut pixels) {
                    *pixel = self.pixel(patch.image, &channels, y, x);
                }
                for line in 0..lines {
                    let mut loaded = [splat(simd, 0.0); TERMS];
                    for (loaded, pixel) in loaded.iter_mut().zip(pixels) {
                        *loaded = load(simd, &pixel[line]);
                    }
                    for (index, term) in terms_of(loaded).into_iter().enumerate() {
                        term.store_array(&mut terms[index * lines + line]);
                    }
                }
            }
        }
    }

    /// Lists the rows of the six products, each a segment for each row of the filter.
    fn list<'t>(
        &self,
        patch: &Patch,
        terms: &'t [f32],
        channels: usize,
        table: &mut impl Extend<&'t [f32]>,
    ) {
        let across = patch.tiles.len();
        for term in 0..TERMS {
            for tile in 0..patch.rows.len() * across {
                let segment =
                    |row| &terms[((tile + row * across) * TERMS + term) * channels..][..channels];
                table.extend((0..self.filter_rows).map(segment));
            }
        }
    }

    /// The six products for the filters at line `first`. Those at `next` are fetched meanwhile.
    ///
    /// False, with `sums` unfinished, if the filters may not mix. That costs least to see as they are transformed.
    fn try_multiply(
        &self,
        table: &[&[f32]],
        first: usize,
        next: usize,
        panels: &mut [Line],
        sums: &mut [f32],
    ) -> bool {
        let tiles = table.len() / TERMS / self.filter_rows;
        let channels = table[0].len();
        let filters = &self.filters[first..];
        let row_pitch = TAPS * self.channels;
        let mut product = |term: usize, lines: &[Line], pitch: usize| {
            // Each of the six products fetches half a tap of the next filters.
            let next = self
                .filters
                .as_ptr()
                .wrapping_add(next + term / 2 * self.channels + term % 2 * channels / 2);
            let table = &table[term * tiles * self.filter_rows..][..tiles * self.filter_rows];
            let mut sums = Block::new(&mut sums[term * tiles * WIDTH..], tiles, WIDTH);
            sweep(
                table,
                Panel {
                    lines,
                    pitch,
                    next,
                    next_pitch: row_pitch,
                },
                &Finish::PLAIN,
                &[0.0; WIDTH],
                &mut sums,
            );
        };

        // The outer terms are the weights themselves, and are read where they lie.
        product(0, filters, row_pitch);
        for (pair, shares) in SHARES.into_iter().enumerate() {
            for (row, lines) in panels
                .chunks_exact_mut(2 * channels)
                .take(self.filter_rows)
                .enumerate()
            {
                let taps = self.taps(first, row, channels);
                if pair > 0 {
                    vectorize!(simd => _ = transform_filters(simd, taps, shares, lines));
                } else if !vectorize!(simd => peaks::taps_may_mix(transform_filters(simd, taps, shares, lines)))
                {
                    return false;
                }
            }
            product(1 + 2 * pair, panels, 2 * channels);
            product(2 + 2 * pair, &panels[channels..], 2 * channels);
        }
        product(TERMS - 1, &filters[2 * self.channels..], row_pitch);
        true
    }

    #[inline(always)]
    fn store<S: Simd>(
        &self,
        patch: &Patch,
        sums: &[Line],
        finish: &Finish<'_>,
        bias: Vector<S>,
        out: &mut Block<'_, f32>,
    ) {
        let tiles = patch.rows.len() * patch.tiles.len();
        let mut index = 0;
        for y in 0..patch.rows.len() {
            for tile in patch.tiles.clone() {
                let mut products = [bias; TERMS];
                for (term, product) in products.iter_mut().enumerate() {
                    *product = load(bias.simd, &sums[term * tiles + index]);
                }
                for (x, sum) in (tile * TILE..).zip(results_of(products)) {
                    if x < self.width {
                        finish.store(
                            sum,
                            bias,
                            &mut out.row(y * self.width + x).as_chunks_mut().0[0],
                        );
                    }
                }
                index += 1;
            }
        }
    }
}
