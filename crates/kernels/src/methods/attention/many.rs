//! Many queries, in [strips](super::tiles) that take turns at each block of keys while it is in the cache.

use core::ops::Range;

use arrayvec::ArrayVec;

use super::band::Band;
use super::masks::{Change, Changes, Masks, Query, blocks, hull, overlap};
use super::tiles::{self, Pass, Running};
use super::{Buffers, PASS, QUERIES};
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::simd::{WIDTH, vectorize};
use crate::slices::pieces;

/// A score this far below the largest has a weight of exactly zero.
const VANISHES: f32 = -88.0;

/// Some of a task's queries, with their parts of the scratch.
struct Strip<'a> {
    queries: &'a [Query],
    /// The keys that any of them meets.
    span: Range<usize>,
    /// The elements of the queries from `loaded` on, with a row of lanes for each.
    elements: &'a mut [f32],
    loaded: Option<usize>,
    /// The largest sum of the magnitudes of a query's elements, once it has been needed.
    norm: Option<f32>,
    means: &'a mut [f32],
    running: Running,
}

/// A task, with what its strips use in turn.
struct Work<'a, 'b, 't> {
    band: Band<'a, 't>,
    lanes: usize,
    scores: &'b mut [f32],
    converted: &'b mut [f32],
    /// One query or one result.
    row: [f32; PASS],
    changes: Changes,
}

pub(super) fn attend(band: Band<'_, '_>, buffers: Buffers<'_>) {
    let heads = band.heads;
    let lanes = tiles::lanes();
    let queries: ArrayVec<Query, QUERIES> = band.queries().collect();
    let mut elements = buffers.queries;
    let mut means = buffers.means;
    let mut strips = ArrayVec::<_, { QUERIES / WIDTH }>::new();
    for some in pieces(band.rows(), lanes) {
        strips.push(Strip {
            span: hull(&queries[some.clone()]),
            queries: &queries[some],
            elements: take(&mut elements, lanes * heads.depth.min(PASS)),
            loaded: None,
            norm: None,
            means: take(&mut means, lanes * heads.width.min(PASS)),
            running: Running::START,
        });
    }
    let mut work = Work {
        band,
        lanes,
        scores: buffers.scores,
        converted: buffers.converted,
        row: [0.0; PASS],
        changes: Changes::NONE,
    };

    for columns in pieces(heads.width, PASS) {
        for strip in &mut strips {
            strip.means.fill(0.0);
            strip.running = Running::START;
        }
        for block in blocks(hull(&queries)) {
            work.take_block(&mut strips, block, &columns);
        }
        for strip in &strips {
            work.write(strip, &columns);
        }
    }
}

fn take<'a>(buffer: &mut &'a mut [f32], length: usize) -> &'a mut [f32] {
    let (taken, rest) = core::mem::take(buffer).split_at_mut(length);
    *buffer = rest;
    taken
}

impl Work<'_, '_, '_> {
    fn take_block(
        &mut self,
        strips: &mut [Strip<'_>],
        block: Range<usize>,
        columns: &Range<usize>,
    ) {
        let mut peak = None;
        for strip in strips {
            let keys = overlap(&block, &strip.span);
            if keys.is_empty() {
                continue;
            }
            let uniform = self.band.masks.uniform(strip.queries, &keys);
            if let Some(change) = uniform
                && change.term < VANISHES
            {
                let peak = *peak.get_or_insert_with(|| self.key_peak(&block, columns));
                if self.vanishes(strip, change, peak) {
                    continue;
                }
            }

            self.score(strip, &keys);
            let scores = &mut self.scores[..keys.len() * self.lanes];
            if uniform != Some(Change::NONE) {
                let masks = &self.band.masks;
                mask(masks, strip.queries, &keys, &mut self.changes, scores);
            }
            strip.running.weigh(scores);
            let values = self.band.values.rows(keys, columns.clone(), self.converted);
            let means = &mut strip.means[..columns.len() * self.lanes];
            strip.running.mix(scores, &values, means);
        }
    }

    /// The largest magnitude in a block of keys. It is infinite too if one of their values is not finite, since
    /// even a weight of zero would let that through.
    fn key_peak(&mut self, keys: &Range<usize>, columns: &Range<usize>) -> f32 {
        let band = &self.band;
        let values = band
            .values
            .rows(keys.clone(), columns.clone(), self.converted);
        if !values.peak().is_finite() {
            return f32::INFINITY;
        }
        let mut peak = 0.0_f32;
        for depths in pieces(band.heads.depth, PASS) {
            peak = peak.max(band.keys.rows(keys.clone(), depths, self.converted).peak());
        }
        peak
    }

    /// Whether `change` leaves every key whose elements are at most `peak` a weight of exactly zero.
    fn vanishes(&mut self, strip: &mut Strip<'_>, change: Change, peak: f32) -> bool {
        let norm = *strip.norm.get_or_insert_with(|| self.norm(strip.queries));
        // The factor leaves room for the rounding of the sums.
        let bound = 2.0 * norm * peak * self.band.heads.score_scale.abs();
        let ceiling = change.of(bound);
        let largest = &strip.running.largest[..strip.queries.len()];
        bound.is_finite()
            && (ceiling == f32::NEG_INFINITY
                || largest.iter().all(|largest| ceiling - largest < VANISHES))
    }

    /// The largest sum of the magnitudes of a query's elements, or infinity if one is NaN.
    fn norm(&mut self, queries: &[Query]) -> f32 {
        let mut largest = 0.0_f32;
        for query in queries {
            let mut norm = 0.0;
            for depths in pieces(self.band.heads.depth, PASS) {
                let row = &mut self.row[..depths.len()];
                self.band.read(query, depths.start, row);
                norm += row.iter().map(|element| element.abs()).sum::<f32>();
            }
            largest = if norm.is_nan() {
                f32::INFINITY
            } else {
                largest.max(norm)
            };
        }
        largest
    }

    fn score(&mut self, strip: &mut Strip<'_>, keys: &Range<usize>) {
        let heads = self.band.heads;
        let count = keys.len() * self.lanes;
        if heads.depth == 0 {
            self.scores[..count].fill(0.0);
        }
        let mut pass = Pass::First;
        for depths in pieces(heads.depth, PASS) {
            if strip.loaded.replace(depths.start) != Some(depths.start) {
                self.load(strip, &depths);
            }
            let elements = &strip.elements[..depths.len() * self.lanes];
            let keys = self.band.keys.rows(keys.clone(), depths, self.converted);
            tiles::score(elements, &keys, pass, &mut self.scores[..count]);
            pass = Pass::Later;
        }
        if heads.score_scale != 1.0 {
            for score in &mut self.scores[..count] {
                *score *= heads.score_scale;
            }
        }
    }

    /// Puts some elements of each query in its lane.
    fn load(&mut self, strip: &mut Strip<'_>, depths: &Range<usize>) {
        if strip.queries.len() < self.lanes {
            // Garbage in the unused lanes could be subnormal, and so slow.
            strip.elements.fill(0.0);
        }
        let row = &mut self.row[..depths.len()];
        for (lane, query) in strip.queries.iter().enumerate() {
            self.band.read(query, depths.start, row);
            for (lanes, &element) in strip.elements.chunks_exact_mut(self.lanes).zip(&*row) {
                lanes[lane] = element;
            }
        }
    }

    fn write(&mut self, strip: &Strip<'_>, columns: &Range<usize>) {
        let row = &mut self.row[..columns.len()];
        for (lane, query) in strip.queries.iter().enumerate() {
            for (mean, lanes) in row.iter_mut().zip(strip.means.chunks_exact(self.lanes)) {
                *mean = lanes[lane];
            }
            self.band
                .write(query, columns.start, strip.running.sums[lane], row);
        }
    }
}

/// Changes the scores of a strip as the masks say.
fn mask(
    masks: &Masks<'_>,
    queries: &[Query],
    keys: &Range<usize>,
    changes: &mut Changes,
    scores: &mut [f32],
) {
    let lanes = scores.len() / keys.len();
    if masks.are_one_row() {
        masks.read(&queries[0], keys, changes);
        return vectorize!(_ => for (scores, change) in scores.chunks_exact_mut(lanes).zip(changes.iter()) {
            for line in scores.as_chunks_mut::<WIDTH>().0 {
                for score in line {
                    *score = change.of(*score);
                }
            }
        });
    }
    for (lane, query) in queries.iter().enumerate() {
        masks.read(query, keys, changes);
        for (scores, change) in scores.chunks_exact_mut(lanes).zip(changes.iter()) {
            scores[lane] = change.of(scores[lane]);
        }
    }
}
