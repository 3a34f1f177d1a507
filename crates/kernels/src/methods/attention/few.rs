//! A few queries, as in a decoding step, where the time goes to reading the keys and values.
//!
//! The lanes of a vector hold neighbouring elements of one key or value.

use arrayvec::ArrayVec;
use fearless_simd::{f32x4, prelude::*};

use super::band::Band;
use super::masks::{Change, Changes, Query, blocks, hull};
use super::operand::{Ahead, Rows};
use super::{Buffers, FEW, KEYS, PASS};
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::lanes::Real;
use crate::simd::{Line, WIDTH, load, splat, vectorize};
use crate::slices::pieces;

/// The vectors of a query, or of its sums, that are in registers together.
const ABREAST: usize = 4;
/// The keys that each query takes in its turn. They are few, so that fetching the next block is spread over the work.
const TURN: usize = 16;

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
                let ahead = band.values.ahead(keys.start, keys.len(), columns.len());
                vectorize!(simd => add_scores(simd, elements, &block, scores, ahead));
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

            let ahead = band.keys.ahead(keys.end, KEYS, heads.depth.min(PASS));
            let block = band.values.rows(keys, columns.clone(), buffers.converted);
            vectorize!(simd => add_values(simd, scores, &block, means, ahead));
        }

        for (row, means) in means.chunks_mut(columns.len()).enumerate() {
            band.write(&queries[row], columns.start, running[row].sum, means);
        }
    }
}

/// Adds the product of each of `queries` with each of `keys` to a row of `scores`.
#[inline(always)]
fn add_scores<S: Simd>(
    simd: S,
    queries: &[f32],
    keys: &Rows<'_>,
    scores: &mut [f32],
    mut ahead: Ahead,
) {
    let count = queries.len() / keys.length;
    let share = TURN.div_ceil(count);
    for some in pieces(keys.count, TURN) {
        for row in 0..count {
            ahead.fetch(share);
            let query = &queries[row * keys.length..][..keys.length];
            let scores = &mut scores[row * keys.count..][some.clone()];
            let (lines, rest) = query.as_chunks::<WIDTH>();
            let (wide, narrow) = lines.as_chunks::<ABREAST>();
            let mut keys = keys.from(some.start);
            for lines in wide {
                add_products(simd, lines, &keys, scores);
                keys.skip(ABREAST * WIDTH);
            }
            for line in narrow {
                add_products(simd, core::array::from_ref(line), &keys, scores);
                keys.skip(WIDTH);
            }
            if !rest.is_empty() {
                for (key, score) in scores.iter_mut().enumerate() {
                    let pairs = rest.iter().zip(keys.row(key));
                    *score += pairs.map(|(a, b)| a * b).sum::<f32>();
                }
            }
        }
    }
}

/// Adds the products of some elements of a query with the first elements of each key to `scores`.
#[inline(always)]
fn add_products<S: Simd, const LINES: usize>(
    simd: S,
    query: &[Line; LINES],
    keys: &Rows<'_>,
    scores: &mut [f32],
) {
    let (groups, rest) = scores.as_chunks_mut::<4>();
    let mut key = 0;
    for scores in groups {
        let mut quads = [f32x4::splat(simd, 0.0); 4];
        for quad in &mut quads {
            *quad = products(simd, query, keys.part(key, 0, LINES * WIDTH));
            key += 1;
        }
        // Two rounds of interleaving add up the lanes of four keys at once.
        let even = quads[0].interleave(quads[2]);
        let odd = quads[1].interleave(quads[3]);
        let halves = (even.0 + even.1).interleave(odd.0 + odd.1);
        (f32x4::load_array_ref(simd, scores) + (halves.0 + halves.1)).store_array(scores);
    }
    for score in rest {
        let [a, b, c, d] = products(simd, query, keys.part(key, 0, LINES * WIDTH)).to_array();
        *score += (a + c) + (b + d);
        key += 1;
    }
}

/// Four numbers that add up to the dot product.
#[inline(always)]
fn products<S: Simd, const LINES: usize>(simd: S, query: &[Line; LINES], key: &[f32]) -> f32x4<S> {
    let key = key.as_chunks().0;
    let mut total = load(simd, &query[0]) * load(simd, &key[0]);
    for (query, key) in query[1..].iter().zip(&key[1..]) {
        total = load(simd, query).mul_add(load(simd, key), total);
    }
    let (low, high) = total.split();
    let (low, high) = (low + high).split();
    low + high
}

/// Adds `values`, weighed by each row of `weights`, to a row of `means`.
#[inline(always)]
fn add_values<S: Simd>(
    simd: S,
    weights: &[f32],
    values: &Rows<'_>,
    means: &mut [f32],
    mut ahead: Ahead,
) {
    let count = means.len() / values.length;
    let share = TURN.div_ceil(count);
    for some in pieces(values.count, TURN) {
        for row in 0..count {
            ahead.fetch(share);
            let weights = &weights[row * values.count..][some.clone()];
            let means = &mut means[row * values.length..][..values.length];
            let (lines, rest) = means.as_chunks_mut::<WIDTH>();
            let (wide, narrow) = lines.as_chunks_mut::<ABREAST>();
            let mut values = values.from(some.start);
            for lines in wide {
                add_lines(simd, weights, &values, lines);
                values.skip(ABREAST * WIDTH);
            }
            for line in narrow {
                add_lines(simd, weights, &values, core::array::from_mut(line));
                values.skip(WIDTH);
            }
            if !rest.is_empty() {
                for (key, weight) in weights.iter().enumerate() {
                    for (mean, value) in rest.iter_mut().zip(values.row(key)) {
                        *mean += weight * value;
                    }
                }
            }
        }
    }
}

/// Adds the first elements of each value, times its weight, to `means`.
#[inline(always)]
fn add_lines<S: Simd, const LINES: usize>(
    simd: S,
    weights: &[f32],
    values: &Rows<'_>,
    means: &mut [Line; LINES],
) {
    let mut totals = [splat(simd, 0.0); LINES];
    for (key, &weight) in weights.iter().enumerate() {
        let lines = values.part(key, 0, LINES * WIDTH).as_chunks().0;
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
