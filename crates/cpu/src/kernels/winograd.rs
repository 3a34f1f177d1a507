//! Convolution with filters three wide, at half the multiplications: Winograd's F(4, 3) along each row.
//!
//! Six pixels and three weights are each turned into six terms, whose products give four results. The sums
//! over channels and filter rows are six ordinary matrix products. Filters are transformed a panel at a time
//! as they are used, so they keep their size; that is why the second axis is left alone, where it would cost
//! about as much as it saves.
//!
//! Terms mix neighbours, and would spread an outlier or a NaN past the windows that hold it. So the pixels and
//! the filters of each pass are [looked at](peaks), and those that may not mix are multiplied directly.

use std::ops::Range;

use fearless_simd::prelude::*;
use smallvec::SmallVec;
use tenure_graph::ops::Conv;

use super::peaks::{self, Peak, Peaks};
use super::window::Image;
use crate::product::{Finish, Panel, sweep};
use crate::simd::{Line, Vector, WIDTH, load, splat, vectorize};
use crate::tensor::{elements, pieces};
use crate::threads::{Block, Grid, even_part};

/// The results of one tile, and its terms.
const TILE: usize = 4;
const TERMS: usize = 6;
/// The width of a filter, and its greatest height.
const TAPS: usize = 3;
/// The channels of one pass.
const CHANNELS: usize = 64;
/// The most tiles that are transformed at once, and the most in one row.
const TILES: usize = 84;
const STRIP: usize = 14;

/// The first and the last term of a filter are its outer weights. The others come in two pairs, which are
/// the sum and the difference of its outer weights and its middle one, in these shares.
const SHARES: [[f32; TAPS]; 2] = [[-1.0 / 6.0; TAPS], [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0]];

/// Whether the operator suits the method, with this many inputs and outputs.
pub fn suits(op: &Conv, channels: usize, outputs: usize) -> bool {
    let is_plain = op
        .windows
        .iter()
        .all(|window| window.stride == 1 && window.dilation == 1);
    let is_small = matches!(&op.windows[..], [.., last] if last.size == TAPS as i64)
        && op.windows.len() <= 2
        && op.windows[0].size <= TAPS as i64;
    let is_deep =
        channels >= WIDTH && outputs >= 2 * WIDTH && (channels | outputs).is_multiple_of(WIDTH);
    is_plain && is_small && is_deep && op.groups == 1 && op.pool.is_none()
}

/// The scratch for the terms of the pixels, two panels, and the sums, for a result of at most this size.
pub fn lengths(height: usize, width: usize, channels: usize) -> [usize; 3] {
    let tiles = height
        .saturating_add(TAPS - 1)
        .saturating_mul(width.div_ceil(TILE))
        .min(TILES);
    let channels = channels.min(CHANNELS);
    [
        TERMS * tiles * channels,
        2 * TAPS * channels * WIDTH,
        TERMS * tiles * WIDTH,
    ]
}

/// A convolution of adjacent `f32` channels that [`suits`] accepts.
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

/// Some tiles of some rows of one image.
struct Patch {
    image: usize,
    rows: Range<usize>,
    tiles: Range<usize>,
}

impl<'a> Winograd<'a> {
    /// `None` if the image is too small to repay transforming the filters.
    pub fn new(image: &'a Image<'a>, filters: &'a [u8]) -> Option<Self> {
        let ([_, height, width], tensor) = (image.windows.places(), &image.tensor);
        if width < TERMS || height * width < 10 * TILE {
            return None;
        }
        let (values, filters) = (
            elements::<f32>(tensor.source.bytes),
            elements(filters).as_chunks().0,
        );
        let (channels, filter_rows) = (tensor.shape[1], image.windows.0[1].size);
        Some(Self {
            image,
            values,
            filters,
            channels,
            height,
            width,
            filter_rows,
        })
    }

    /// The scratch that it takes.
    pub fn lengths(&self) -> [usize; 3] {
        lengths(self.height, self.width, self.channels)
    }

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
        let (rows, block_rows) = (self.height * self.width, band * self.width);
        Grid {
            layers: images,
            rows,
            columns,
            element: size_of::<f32>(),
            block_rows,
            block_columns,
        }
    }

    /// Fills `out`, a block of [`Winograd::grid`] that starts at this pixel and column of an image.
    pub fn compute(
        &self,
        [image, pixel, column]: [usize; 3],
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
        [terms, panel, sums]: [&mut [f32]; 3],
    ) {
        let rows = pixel / self.width..(pixel + out.rows()) / self.width;
        for tiles in pieces(self.width.div_ceil(TILE), self.strip()) {
            let patch = Patch {
                image,
                rows: rows.clone(),
                tiles,
            };
            for channels in pieces(self.channels, CHANNELS) {
                let mut table = SmallVec::<[&[f32]; TERMS * TILES * TAPS]>::new();
                let pixels_may_mix =
                    vectorize!(simd => self.pixels_may_mix(simd, &patch, channels.clone()));
                if pixels_may_mix {
                    vectorize!(simd => self.transform_pixels(simd, &patch, channels.clone(), terms.as_chunks_mut().0));
                    self.list(&patch, terms, channels.len(), &mut table);
                }
                let finish = finish.for_pass(channels.start == 0, channels.end == self.channels);
                for part in pieces(out.columns(), WIDTH) {
                    let next = if part.end < out.columns() {
                        (column + part.end, channels.start)
                    } else {
                        (column, channels.end)
                    };
                    let corners = [
                        self.line(column + part.start, channels.start),
                        self.line(next.0, next.1),
                    ];
                    let (bias, mut out) = (finish.bias(part.clone()), out.part(part));
                    if pixels_may_mix
                        && self.try_multiply(&table, corners, panel.as_chunks_mut().0, sums)
                    {
                        vectorize!(simd => self.store(&patch, sums.as_chunks().0, (&finish, load(simd, &bias)), &mut out));
                    } else {
                        self.multiply_directly(
                            &patch,
                            channels.clone(),
                            corners[0],
                            (&finish, &bias),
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
        finish: (&Finish<'_>, &Line),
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
            let mut table = SmallVec::<[&[f32]; STRIP * TILE * TAPS * TAPS]>::new();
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
        [first, next]: [usize; 2],
        panels: &mut [Line],
        sums: &mut [f32],
    ) -> bool {
        let (tiles, channels) = (table.len() / TERMS / self.filter_rows, table[0].len());
        let (filters, row_pitch) = (&self.filters[first..], TAPS * self.channels);
        let mut product = |term: usize, lines: &[Line], pitch: usize| {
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
                (&Finish::PLAIN, &[0.0; WIDTH]),
                &mut sums,
            );
        };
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
        (finish, bias): (&Finish<'_>, Vector<S>),
        out: &mut Block<'_, f32>,
    ) {
        let (tiles, mut index) = (patch.rows.len() * patch.tiles.len(), 0);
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

/// Writes a pair of terms for one row of the filters, and returns the peaks under each tap.
#[inline(always)]
fn transform_filters<S: Simd>(
    simd: S,
    [a, b, c]: [&[Line]; TAPS],
    shares: [f32; TAPS],
    out: &mut [Line],
) -> [Peaks<S>; TAPS] {
    let (sums, differences) = out.split_at_mut(a.len());
    let mut peaks = [Peaks::splat(simd, 0); TAPS];
    for (((sum, difference), b), (a, c)) in
        sums.iter_mut().zip(differences).zip(b).zip(a.iter().zip(c))
    {
        let [left, middle, right] = [load(simd, a), load(simd, b), load(simd, c)];
        let outer = right.mul_add(shares[2], left * shares[0]);
        middle.mul_add(shares[1], outer).store_array(sum);
        middle.mul_add(-shares[1], outer).store_array(difference);
        peaks::raise(&mut peaks[0], left);
        peaks::raise(&mut peaks[1], middle);
        peaks::raise(&mut peaks[2], right);
    }
    peaks
}

#[inline(always)]
fn terms_of<S: Simd>([a, b, c, d, e, f]: [Vector<S>; TERMS]) -> [Vector<S>; TERMS] {
    let (even, odd) = (c.mul_add(-4.0, e), b.mul_add(-4.0, d));
    let (outer, inner) = (e - c, d - b);
    [
        e.mul_add(0.25, c.mul_add(-1.25, a)),
        even + odd,
        even - odd,
        inner.mul_add(2.0, outer),
        inner.mul_add(-2.0, outer),
        b.mul_add(4.0, d.mul_add(-5.0, f)),
    ]
}

#[inline(always)]
fn results_of<S: Simd>([a, b, c, d, e, f]: [Vector<S>; TERMS]) -> [Vector<S>; TILE] {
    let (near_sum, near_gap, far_sum, far_gap) = (b + c, b - c, d + e, d - e);
    [
        a + near_sum + far_sum,
        far_gap.mul_add(2.0, near_gap),
        far_sum.mul_add(4.0, near_sum),
        far_gap.mul_add(8.0, near_gap) + f,
    ]
}
