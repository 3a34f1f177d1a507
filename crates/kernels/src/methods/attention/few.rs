//! A few queries, as in a decoding step, where the time goes to reading the keys and values.
//!
//! The lanes of a vector hold neighbouring elements of one key or value.

use arrayvec::ArrayVec;
use fearless_simd::prelude::*;

use super::band::Band;
use super::masks::{Change, Changes, Query, blocks, hull};
use super::operand::{Layer, Rows};
use super::{Buffers, FEW, PASS};
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::lanes::Real;
use crate::simd::{Line, WIDTH, load, splat, vectorize};
use crate::slices::pieces;

/// The keys, or the vectors of a value, whose sums are in registers together.
const ABREAST: usize = 4;

pub(super) fn attend(mut band: Band<'_, '_>, buffers: Buffers<'_>) {
    let heads = band.heads;
    let queries: ArrayVec<Query, FEW> = band.queries().collect();
    let mut changes = Changes::NONE;
    // The first element of the queries that are in their buffer.
    let mut loaded = None;

    for columns in pieces(heads.width, PASS) {
        let means = &mut buffers.means[..queries.len() * columns.len()];
        means.fill(0.0);
        let mut running = [Running::START; FEW];

        for keys in blocks(hull(&queries)) {
            let scores = &mut buffers.scores[..queries.len() * keys.len()];
            scores.fill(0.0);
            for depths in pieces(heads.depth, PASS) {
                let elements = &mut buffers.queries[..queries.len() * depths.len()];
                if loaded.replace(depths.start) != Some(depths.start) {
                    for (query, out) in queries.iter().zip(elements.chunks_mut(depths.len())) {
                        band.read(query, depths.start, out);
                    }
                }
                let block = band.keys.rows(keys.clone(), depths, buffers.converted);
                let ahead = Ahead {
                    layer: band.values,
                    first: keys.start,
                    length: columns.len(),
                };
                vectorize!(simd => add_scores(simd, elements, &block, scores, &ahead));
            }
            if heads.score_scale != 1.0 {
                f32::rescale(scores, 0.0, heads.score_scale);
            }

            let is_masked = band.masks.uniform(&queries, &keys) != Some(Change::NONE);
            for (row, scores) in scores.chunks_mut(keys.len()).enumerate() {
                if is_masked {
                    band.masks.read(&queries[row], &keys, &mut changes);
                    for (score, change) in scores.iter_mut().zip(changes.iter()) {
                        *score = change.of(*score);
                    }
                }
                running[row].weigh(scores, &mut means[row * columns.len()..][..columns.len()]);
            }

            let ahead = Ahead {
                layer: band.keys,
                first: keys.end,
                length: heads.depth.min(PASS),
            };
            let block = band.values.rows(keys, columns.clone(), buffers.converted);
            vectorize!(simd => add_values(simd, scores, &block, means, &ahead));
        }

        for (row, means) in means.chunks_mut(columns.len()).enumerate() {
            band.write(&queries[row], columns.start, running[row].sum, means);
        }
    }
}

/// The block that is read next, which is fetched from memory row by row while this one is worked on.
struct Ahead<'a> {
    layer: Layer<'a>,
    first: usize,
    length: usize,
}

impl Ahead<'_> {
    #[inline(always)]
    fn fetch(&self, row: usize) {
        self.layer.fetch(self.first + row, self.length);
    }
}

/// Adds the product of each of `queries` with each of `keys` to a row of `scores`.
#[inline(always)]
fn add_scores<S: Simd>(
    simd: S,
    queries: &[f32],
    keys: &Rows<'_>,
    scores: &mut [f32],
    ahead: &Ahead<'_>,
) {
    let whole = keys.length / WIDTH;
    for some in pieces(keys.count, ABREAST) {
        // A last group that is short repeats the last key.
        let mut rows = [&[][..]; ABREAST];
        for (index, row) in rows.iter_mut().enumerate() {
            *row = keys.row((some.start + index).min(some.end - 1));
            ahead.fetch(some.start + index);
        }

        let mut first = some.start;
        for query in queries.chunks(keys.length) {
            let mut totals = [splat(simd, 0.0); ABREAST];
            for (index, line) in query.as_chunks().0[..whole].iter().enumerate() {
                let line = load(simd, line);
                for (total, row) in totals.iter_mut().zip(rows) {
                    *total = line.mul_add(load(simd, &row.as_chunks().0[index]), *total);
                }
            }
            let mut sums = [0.0; ABREAST];
            for (sum, total) in sums.iter_mut().zip(totals) {
                *sum = total.reduce_sum();
            }
            for index in whole * WIDTH..keys.length {
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum += query[index] * row[index];
                }
            }
            for (score, sum) in scores[first..][..some.len()].iter_mut().zip(sums) {
                *score += sum;
            }
            first += keys.count;
        }
    }
}

/// Adds `values`, weighed by each row of `weights`, to a row of `means`.
#[inline(always)]
fn add_values<S: Simd>(
    simd: S,
    weights: &[f32],
    values: &Rows<'_>,
    means: &mut [f32],
    ahead: &Ahead<'_>,
) {
    // Few keys at a time, so that the fetches are spread evenly over the work.
    for some in pieces(values.count, 2 * ABREAST) {
        for key in some.clone() {
            ahead.fetch(key);
        }
        let mut first = some.start;
        for means in means.chunks_mut(values.length) {
            let weights = &weights[first..][..some.len()];
            let (lines, rest) = means.as_chunks_mut::<WIDTH>();
            let (wide, narrow) = lines.as_chunks_mut::<ABREAST>();
            let mut column = 0;
            for lines in wide {
                add_lines(simd, weights, values, some.start, column, lines);
                column += ABREAST * WIDTH;
            }
            for line in narrow {
                let lines = core::array::from_mut(line);
                add_lines(simd, weights, values, some.start, column, lines);
                column += WIDTH;
            }
            if !rest.is_empty() {
                for (key, weight) in some.clone().zip(weights) {
                    for (mean, value) in rest.iter_mut().zip(&values.row(key)[column..]) {
                        *mean += weight * value;
                    }
                }
            }
            first += values.count;
        }
    }
}

/// Adds the weighted elements of the values from `key` and `column` on to `means`.
#[inline(always)]
fn add_lines<S: Simd, const LINES: usize>(
    simd: S,
    weights: &[f32],
    values: &Rows<'_>,
    key: usize,
    column: usize,
    means: &mut [Line; LINES],
) {
    let mut totals = [splat(simd, 0.0); LINES];
    for (index, &weight) in weights.iter().enumerate() {
        let lines = values
            .part(key + index, column, LINES * WIDTH)
            .as_chunks()
            .0;
        for (total, line) in totals.iter_mut().zip(lines) {
            *total = load(simd, line).mul_add(weight, *total);
        }
    }
    for (total, mean) in totals.into_iter().zip(means) {
        (total + load(simd, mean)).store_array(mean);
    }
}

/// What is known of one query's scores so far.
#[derive(Clone, Copy)]
struct Running {
    largest: f32,
    sum: f32,
}

impl Running {
    const START: Self = Self {
        largest: f32::NEG_INFINITY,
        sum: 0.0,
    };

    /// Turns a block of scores into weights, and scales the `means` so far, so that all weights add up to 1.
    /// To divide only at the end would let the sum of large values overflow.
    fn weigh(&mut self, scores: &mut [f32], means: &mut [f32]) {
        let largest = f32::largest(scores, self.largest);
        // While every score is minus infinity, a later block may still give the row a meaning.
        let shift = if largest == f32::NEG_INFINITY {
            0.0
        } else {
            largest
        };
        let earlier = self.sum * (self.largest - shift).exp();
        let sum = earlier + f32::exponentiate(scores, shift) as f32;
        if sum > 0.0 {
            f32::rescale(scores, 0.0, sum.recip());
            f32::rescale(means, 0.0, earlier / sum);
        }
        *self = Self { largest, sum };
    }
}
