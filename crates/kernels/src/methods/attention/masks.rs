//! What the masks, the bias and the spans of keys do to the scores.

use core::ops::Range;

use super::operand::Layer;
use super::{Attention, KEYS};
use crate::simd::vectorize;

/// One row of scores.
#[derive(Clone, Copy, Default)]
pub(super) struct Query {
    /// Counted from the first of its task.
    pub head: usize,
    pub token: usize,
    /// The keys that it meets.
    start: usize,
    end: usize,
}

impl Query {
    pub fn span(&self) -> Range<usize> {
        self.start..self.end
    }
}

/// The shortest range that holds every key that one of `queries` meets.
pub(super) fn hull(queries: &[Query]) -> Range<usize> {
    let spans = queries.iter().filter(|query| query.start < query.end);
    let start = spans.clone().map(|query| query.start).min();
    let end = spans.map(|query| query.end).max();
    start.unwrap_or(0)..end.unwrap_or(0)
}

pub(super) fn overlap(a: &Range<usize>, b: &Range<usize>) -> Range<usize> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// `keys` in blocks. They are cut at multiples of [`KEYS`], so that a query's sums do not depend on its neighbours.
pub(super) fn blocks(keys: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    (keys.start / KEYS..keys.end.div_ceil(KEYS))
        .map(move |index| overlap(&keys, &(index * KEYS..(index + 1) * KEYS)))
}

/// What happens to a score.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Change {
    /// Whether the term takes the score's place, and is not added to it.
    pub replaces: bool,
    pub term: f32,
}

impl Change {
    pub const NONE: Self = Self {
        replaces: false,
        term: 0.0,
    };

    #[inline(always)]
    pub fn of(self, score: f32) -> f32 {
        // Masking the bits leaves no branch to mispredict.
        let kept = u32::from(self.replaces).wrapping_sub(1);
        f32::from_bits(score.to_bits() & kept) + self.term
    }
}

/// A [`Change`] for each key of a block.
pub(super) struct Changes {
    replaces: [bool; KEYS],
    terms: [f32; KEYS],
}

impl Changes {
    pub const NONE: Self = Self {
        replaces: [false; KEYS],
        terms: [0.0; KEYS],
    };

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = Change> {
        let pairs = self.replaces.iter().zip(&self.terms);
        pairs.map(|(&replaces, &term)| Change { replaces, term })
    }
}

/// The optional operands, from the first head of a task on.
pub(super) struct Masks<'a> {
    pub method: &'a Attention,
    /// The number of keys.
    pub length: usize,
    pub keep: Option<Layer<'a>>,
    pub bias: Option<Layer<'a>>,
    pub starts: Option<Layer<'a>>,
    pub ends: Option<Layer<'a>>,
}

impl Masks<'_> {
    pub fn query(&self, head: usize, token: usize) -> Query {
        let key = |layer: Layer<'_>| {
            let key: i64 = layer.source.get(layer.at(head, token, 0));
            key.clamp(0, self.length as i64) as usize
        };
        let start = self.starts.map_or(0, key);
        let end = self.ends.map_or(self.length, key).max(start);
        Query {
            head,
            token,
            start,
            end,
        }
    }

    /// Whether every query's scores change alike.
    pub fn are_one_row(&self) -> bool {
        let layers = [self.keep, self.bias, self.starts, self.ends];
        layers.iter().flatten().all(Layer::is_one_row)
    }

    /// The change that all the scores of these queries and keys undergo, if it is the same for all.
    pub fn uniform(&self, queries: &[Query], keys: &Range<usize>) -> Option<Change> {
        let meets_all = |query: &Query| query.start <= keys.start && keys.end <= query.end;
        if !queries.iter().all(meets_all) {
            return None;
        }

        let mut change = Change::NONE;
        if let Some(keep) = &self.keep {
            let mut buffer = [0; KEYS];
            let kept = only_element(keep, queries, keys, |position| {
                only_byte(read_bools(keep, position, &mut buffer[..keys.len()]))
            })?;
            if kept == 0 {
                change.replaces = !self.method.adds_fill;
                change.term = self.method.fill;
            }
        }
        if let Some(bias) = &self.bias {
            let mut buffer = [0.0; KEYS];
            let bits = only_element(bias, queries, keys, |position| {
                let buffer = &mut buffer[..keys.len()];
                only_bits(bias.source.run(position, bias.column_stride, buffer))
            })?;
            change.term += f32::from_bits(bits);
        }
        Some(change)
    }

    /// Sets the first of `changes` to those of one query and `keys`.
    pub fn read(&self, query: &Query, keys: &Range<usize>, changes: &mut Changes) {
        let replaces = &mut changes.replaces[..keys.len()];
        let terms = &mut changes.terms[..keys.len()];
        match &self.bias {
            Some(bias) => {
                let position = bias.at(query.head, query.token, keys.start);
                bias.source.read(position, bias.column_stride, terms);
            }
            None => terms.fill(0.0),
        }

        if let Some(keep) = &self.keep {
            let position = keep.at(query.head, query.token, keys.start);
            let mut buffer = [0; KEYS];
            let kept = read_bools(keep, position, &mut buffer[..keys.len()]);
            let Attention {
                fill, adds_fill, ..
            } = *self.method;
            vectorize!(_ => for ((replaces, term), &kept) in replaces.iter_mut().zip(&mut *terms).zip(kept) {
                *replaces = (kept == 0) & !adds_fill;
                *term += if kept == 0 { fill } else { 0.0 };
            });
        } else {
            replaces.fill(false);
        }

        let before = query.start.clamp(keys.start, keys.end) - keys.start;
        let after = query.end.clamp(keys.start, keys.end) - keys.start;
        for outside in [0..before, after..keys.len()] {
            replaces[outside.clone()].fill(true);
            terms[outside].fill(f32::NEG_INFINITY);
        }
    }
}

/// What `only_in_row` finds at the start of `keys` in each query's row of `layer`, if that is the same for all.
fn only_element<T: PartialEq + Copy>(
    layer: &Layer<'_>,
    queries: &[Query],
    keys: &Range<usize>,
    mut only_in_row: impl FnMut(isize) -> Option<T>,
) -> Option<T> {
    let mut found = None;
    let mut previous = None;
    for query in queries {
        let position = layer.at(query.head, query.token, keys.start);
        // Queries often share a row.
        if previous.replace(position) == Some(position) {
            continue;
        }
        let element = only_in_row(position)?;
        if *found.get_or_insert(element) != element {
            return None;
        }
    }
    found
}

/// As many bools as `buffer` holds, in which they are only if they are not adjacent.
fn read_bools<'a>(layer: &Layer<'a>, position: isize, buffer: &'a mut [u8]) -> &'a [u8] {
    if layer.column_stride == 1 {
        return layer.source.slice(position, buffer.len());
    }
    layer.source.copy(position, layer.column_stride, buffer);
    buffer
}

fn only_byte(bytes: &[u8]) -> Option<u8> {
    let first = bytes[0];
    let differences = bytes.iter().fold(0, |found, byte| found | (byte ^ first));
    (differences == 0).then_some(first)
}

fn only_bits(numbers: &[f32]) -> Option<u32> {
    let first = numbers[0].to_bits();
    let differences = numbers
        .iter()
        .fold(0, |found, number| found | (number.to_bits() ^ first));
    (differences == 0).then_some(first)
}
