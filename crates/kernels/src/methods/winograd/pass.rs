//! The products of some channels of a patch and the filters.

use core::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::patch::Patch;
use super::transforms::{SHARES, TAPS, TERMS, TILE, results_of, transform_filters};
use super::{PANELS, Winograd};
use crate::product::{Finish, Panel, Panels, Segments, sweep};
use crate::simd::{Line, Vector, WIDTH, load, vectorize};
use crate::team::Block;

const NO_BIASES: &[Line] = &[[0.0; WIDTH]; PANELS];

/// Some channels of a patch, whose pixels have been transformed.
pub struct Pass<'a> {
    pub winograd: &'a Winograd<'a>,
    pub patch: &'a Patch<'a>,
    /// What [`Patch::transform`] wrote for each tile of pixels, and what it returned.
    pub terms: &'a [&'a [f32]],
    pub may_mix: &'a [bool],
    pub channels: Range<usize>,
    /// The outputs of the task.
    pub columns: Range<usize>,
    pub finish: Finish<'a>,
}

/// One panel of filters.
struct Filters<'a> {
    /// From the pass's first channel on, and how far apart those of two taps start.
    lines: &'a [Line],
    tap_pitch: usize,
    /// The line at which the panel starts that will take its place.
    next: usize,
    may_mix: bool,
}

impl Pass<'_> {
    /// Adds its share to `part` of the columns of `out`, which is at most [`PANELS`] whole panels.
    pub fn compute_whole(
        &self,
        part: Range<usize>,
        buffer: &mut [Line],
        sums: &mut [f32],
        out: &mut Block<'_, f32>,
    ) {
        let start = self.columns.start + part.start;
        // After the last panels of this pass come the first of the next.
        let next = if start + part.len() < self.columns.end {
            self.winograd.line(start + part.len(), self.channels.start)
        } else {
            self.winograd.line(self.columns.start, self.channels.end)
        };
        let mut panels = ArrayVec::<Filters<'_>, PANELS>::new();
        for column in (0..part.len()).step_by(WIDTH) {
            panels.push(Filters {
                lines: &self.winograd.filters
                    [self.winograd.line(start + column, self.channels.start)..],
                tap_pitch: self.winograd.channels,
                next: next + self.winograd.line(column, 0),
                may_mix: true,
            });
        }
        self.compute(&mut panels, part, buffer, sums, out);
    }

    /// The same for the last panel, if that is narrower.
    pub fn compute_narrow(
        &self,
        part: Range<usize>,
        buffer: &mut [Line],
        sums: &mut [f32],
        out: &mut Block<'_, f32>,
    ) {
        let channels = self.channels.len();
        let (padded, buffer) = buffer.split_at_mut(self.winograd.filter_rows * TAPS * channels);
        for (tap, lines) in padded.chunks_exact_mut(channels).enumerate() {
            let row = tap * self.winograd.channels + self.channels.start;
            let (matrix, width) =
                self.winograd
                    .packed
                    .panel(row, self.columns.start + part.start, self.columns.end);
            matrix.as_panel(channels, width, lines.as_flattened_mut());
        }
        let filters = Filters {
            lines: padded,
            tap_pitch: channels,
            next: 0,
            may_mix: true,
        };
        self.compute(&mut [filters], part, buffer, sums, out);
    }

    fn compute(
        &self,
        panels: &mut [Filters<'_>],
        part: Range<usize>,
        buffer: &mut [Line],
        sums: &mut [f32],
        out: &mut Block<'_, f32>,
    ) {
        if self.may_mix.contains(&true) {
            self.multiply(panels, buffer, sums);
        }
        for (index, filters) in panels.iter().enumerate() {
            let column = part.start + index * WIDTH;
            let columns = column..part.end.min(column + WIDTH);
            let bias = self.finish.bias(columns.clone());
            let sums = &sums.as_chunks().0[index..];
            let mut out = out.part(columns);
            vectorize!(simd => self.store(simd, filters, sums, panels.len(), &bias, &mut out));
        }
    }

    /// Writes the six products to `sums`, by term, tile and panel, and finds which panels may not mix. That costs
    /// least to see as they are transformed.
    fn multiply(&self, panels: &mut [Filters<'_>], buffer: &mut [Line], sums: &mut [f32]) {
        let filter_rows = self.winograd.filter_rows;
        let tap_pitch = panels[0].tap_pitch;
        let channels = self.channels.len();
        let own = 2 * filter_rows * channels;

        // The outer terms are the weights themselves, and are read where they lie.
        let whole: ArrayVec<_, PANELS> = panels.iter().map(|panel| panel.lines).collect();
        let outer = |tap: usize| -> ArrayVec<_, PANELS> {
            whole
                .iter()
                .map(|lines| &lines[tap * tap_pitch..])
                .collect()
        };
        self.multiply_term(0, panels, &outer(0), TAPS * tap_pitch, sums);
        for (pair, shares) in SHARES.into_iter().enumerate() {
            for (panel, buffer) in panels.iter_mut().zip(buffer.chunks_exact_mut(own)) {
                for (row, lines) in buffer.chunks_exact_mut(2 * channels).enumerate() {
                    let first = row * TAPS * tap_pitch;
                    let taps =
                        [0, 1, 2].map(|tap| &panel.lines[first + tap * tap_pitch..][..channels]);
                    if pair == 0 {
                        panel.may_mix &=
                            vectorize!(simd => transform_filters(simd, taps, shares, lines));
                    } else {
                        // Unused, the verdict is not computed.
                        vectorize!(simd => _ = transform_filters(simd, taps, shares, lines));
                    }
                }
            }
            for half in 0..2 {
                let starts = (0..panels.len()).map(|index| index * own + half * channels);
                let lines: ArrayVec<_, PANELS> = starts.map(|start| &buffer[start..]).collect();
                self.multiply_term(1 + 2 * pair + half, panels, &lines, 2 * channels, sums);
            }
        }
        self.multiply_term(TERMS - 1, panels, &outer(2), TAPS * tap_pitch, sums);
    }

    /// The product of one term. `lines` has that term of each panel, with the rows of the filter `pitch` apart.
    fn multiply_term(
        &self,
        term: usize,
        filters: &[Filters<'_>],
        lines: &[&[Line]],
        pitch: usize,
        sums: &mut [f32],
    ) {
        let channels = self.channels.len();
        let tap_pitch = self.winograd.channels;
        let left = Segments {
            table: self.terms,
            pitch: self.patch.gap * self.patch.starts.len(),
            count: self.winograd.filter_rows,
            start: term * channels,
            length: channels,
        };

        // Each of the six products fetches half a tap of the next filters.
        let share = term / 2 * tap_pitch + term % 2 * channels / 2;
        let mut panels = ArrayVec::<Panel<'_>, PANELS>::new();
        for (panel, lines) in filters.iter().zip(lines) {
            let next = self
                .winograd
                .filters
                .as_ptr()
                .wrapping_add(panel.next + share);
            panels.push(Panel { lines, next });
        }
        let right = Panels {
            panels: &panels,
            biases: NO_BIASES,
            pitch,
            next_pitch: TAPS * tap_pitch,
        };

        let tiles = self.patch.tiles();
        let columns = panels.len() * WIDTH;
        let mut sums = Block::new(&mut sums[term * tiles * columns..], tiles, columns);
        sweep(&left, &right, &Finish::PLAIN, &mut sums);
    }

    /// Stores the results of one panel, whose sums lie `pitch` lines apart.
    #[inline(always)]
    fn store<S: Simd>(
        &self,
        simd: S,
        filters: &Filters<'_>,
        sums: &[Line],
        pitch: usize,
        bias: &Line,
        out: &mut Block<'_, f32>,
    ) {
        let finish = self.finish;
        let width = self.winograd.width;
        let dilation = self.winograd.image.windows.0[2].dilation;
        let tiles = self.patch.tiles();
        let mut tile = 0;
        for (row, y) in self.patch.rows.clone().enumerate() {
            let mut out = out.band(row * width..(row + 1) * width);
            for &start in &self.patch.starts {
                let mut out = out.spaced(start, dilation, TILE);
                if filters.may_mix && self.may_mix[tile] {
                    let mut products = [Vector::splat(simd, 0.0); TERMS];
                    for (term, product) in products.iter_mut().enumerate() {
                        *product = load(simd, &sums[(term * tiles + tile) * pitch]);
                    }
                    let [a, b, c, d] = results_of(products);
                    finish.store_tile([[a], [b], [c], [d]], bias, &mut out);
                } else {
                    self.multiply_directly(filters, y, start, bias, &mut out);
                }
                tile += 1;
            }
        }
    }

    /// The results of the tile at `y` and `start`, with each weight times the pixel under it.
    #[inline(never)]
    fn multiply_directly(
        &self,
        filters: &Filters<'_>,
        y: usize,
        start: usize,
        bias: &Line,
        out: &mut Block<'_, f32>,
    ) {
        let [_, down, across] = &self.winograd.image.windows.0;
        let mut table = ArrayVec::<&[f32], { TAPS * TAPS * TILE }>::new();
        for row in 0..down.size {
            for tap in 0..TAPS {
                for result in 0..out.rows() {
                    let x = start + (result + tap) * across.dilation;
                    table.push(self.patch.pixel(&self.channels, y + row * down.dilation, x));
                }
            }
        }
        let left = Segments {
            table: &table,
            pitch: out.rows(),
            count: down.size * TAPS,
            start: 0,
            length: self.channels.len(),
        };

        let lines = filters.lines;
        let right = Panels {
            panels: &[Panel {
                lines,
                next: lines.as_ptr(),
            }],
            biases: core::slice::from_ref(bias),
            pitch: filters.tap_pitch,
            next_pitch: 0,
        };
        sweep(&left, &right, &self.finish, out);
    }
}
