//! Products with so few rows that the time goes to reading the right operand, which is never rearranged.

use fearless_simd::prelude::*;

use super::finish::Finish;
use super::left::Rows;
use super::matrix::{Matrix, Right};
use crate::dtype::DType;
use crate::simd::{Line, Vector, WIDTH, load, prefetch, splat, vectorize};
use crate::slices::{elements, pieces};
use crate::team::Block;
use crate::tensor::Source;

/// The most rows that do not repay making panels.
pub const THIN_ROWS: usize = 3;
/// The depth and the columns of one pass.
const SPAN: usize = 1024;
/// One core reads memory about half again as fast from this many distant places at once as from one.
const STREAMS: usize = 4;
/// How many cache lines ahead of its reads a stream is fetched.
const LEAD: usize = 4;

/// As [`multiply`](super::multiply()), and without scratch.
pub fn multiply_thin(
    left: &Rows<'_>,
    right: &Right<'_>,
    first: usize,
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    let mut factors = [0.0; SPAN];
    let mut sums = [0.0; SPAN];
    let mut streams = Streams(None);

    // Several rows take few columns at a time, so that only the first reads them from memory.
    let span = if out.rows() == 1 { SPAN } else { 4 * WIDTH };
    for columns in pieces(out.columns(), span) {
        for row in 0..out.rows() {
            let sums = &mut sums[..columns.len().next_multiple_of(WIDTH)];
            sums.fill(0.0);
            for depths in pieces(left.depth, SPAN) {
                let factors = left.run(row, depths.clone(), &mut factors);
                streams.add_products(
                    factors,
                    right,
                    depths.start,
                    first + columns.start,
                    &mut sums[..columns.len()],
                );
            }
            finish.store_row(sums, columns.start, &mut out.row(row)[columns.clone()]);
        }
    }
}

/// Reads several runs side by side. It has buffers only once some need converting.
struct Streams(Option<[[f32; SPAN]; STREAMS]>);

/// Which of `count` items each stream takes at `step`. A stream that has run out repeats the last.
#[inline(always)]
fn dealt(count: usize, step: usize) -> [usize; STREAMS] {
    core::array::from_fn(|stream| (stream * count.div_ceil(STREAMS) + step).min(count - 1))
}

impl Streams {
    #[inline(always)]
    fn read<'a>(
        &'a mut self,
        source: Source<'a>,
        positions: [isize; STREAMS],
        stride: isize,
        length: usize,
    ) -> [&'a [f32]; STREAMS] {
        let mut runs = [&[][..]; STREAMS];
        if source.dtype == DType::F32 && stride == 1 {
            for (run, position) in runs.iter_mut().zip(positions) {
                *run = &elements(source.bytes)[position as usize..][..length];
            }
        } else {
            #[allow(clippy::unnecessary_lazy_evaluations, reason = "it clears 16 KiB")]
            let buffers = self.0.get_or_insert_with(|| [[0.0; SPAN]; STREAMS]);
            for ((run, position), buffer) in runs.iter_mut().zip(positions).zip(buffers) {
                *run = source.run(position, stride, &mut buffer[..length]);
            }
        }
        runs
    }

    fn add_products(
        &mut self,
        factors: &[f32],
        right: &Right<'_>,
        row: usize,
        column: usize,
        sums: &mut [f32],
    ) {
        let matrix = match *right {
            Right::Strided(matrix) => matrix.from(row, column),
            Right::Packed { depth, .. } => {
                let end = column + sums.len();
                let (whole, rest) = sums.as_chunks_mut();
                let (first, _) = right.panel(row, column, end);
                vectorize!(simd => self.by_panels(simd, factors, &first, depth * WIDTH, whole));
                if !rest.is_empty() {
                    let (last, _) = right.panel(row, end - rest.len(), end);
                    vectorize!(simd => by_narrow_panel(simd, factors, &last, rest));
                }
                return;
            }
        };
        // Read along whichever axis lies closer together.
        if matrix.row_stride.unsigned_abs() < matrix.column_stride.unsigned_abs() {
            vectorize!(simd => self.by_columns(simd, factors, &matrix, sums));
        } else {
            vectorize!(simd => self.by_rows(simd, factors, &matrix, sums));
        }
    }

    /// A vector of sums for each panel. They lie `spacing` apart, from `first` on.
    #[inline(always)]
    fn by_panels<S: Simd>(
        &mut self,
        simd: S,
        factors: &[f32],
        first: &Matrix<'_>,
        spacing: usize,
        sums: &mut [Line],
    ) {
        let steps = sums.len().div_ceil(STREAMS);
        for step in 0..steps {
            let panels = dealt(sums.len(), step);
            let mut totals = [splat(simd, 0.0); STREAMS];
            for part in pieces(factors.len(), SPAN / WIDTH) {
                let starts =
                    panels.map(|panel| first.at(part.start, 0) + (panel * spacing) as isize);
                let runs = self.read(first.source, starts, 1, part.len() * WIDTH);
                for (index, &factor) in factors[part].iter().enumerate() {
                    for (total, run) in totals.iter_mut().zip(runs) {
                        *total = stream(simd, run, index).mul_add(factor, *total);
                    }
                }
            }
            // The streams that ran out have no panel here, so their repeated totals are dropped.
            for (total, panel) in totals.into_iter().zip((step..sums.len()).step_by(steps)) {
                (load(simd, &sums[panel]) + total).store_array(&mut sums[panel]);
            }
        }
    }

    /// A dot product for each column.
    #[inline(always)]
    fn by_columns<S: Simd>(
        &mut self,
        simd: S,
        factors: &[f32],
        matrix: &Matrix<'_>,
        sums: &mut [f32],
    ) {
        let (lines, rest) = factors.as_chunks();
        let steps = sums.len().div_ceil(STREAMS);
        for step in 0..steps {
            let starts = dealt(sums.len(), step).map(|column| matrix.at(0, column));
            let runs = self.read(matrix.source, starts, matrix.row_stride, factors.len());
            let mut totals = [splat(simd, 0.0); STREAMS];
            for (index, factors) in lines.iter().enumerate() {
                for (total, run) in totals.iter_mut().zip(runs) {
                    *total = stream(simd, run, index).mul_add(load(simd, factors), *total);
                }
            }
            for (stream, (total, run)) in totals.into_iter().zip(runs).enumerate() {
                if let Some(sum) = sums.get_mut(stream * steps + step) {
                    let last = run[lines.len() * WIDTH..].iter().zip(rest);
                    *sum += last.fold(total.reduce_sum(), |sum, (a, b)| sum + a * b);
                }
            }
        }
    }

    /// A multiple of each row.
    #[inline(always)]
    fn by_rows<S: Simd>(
        &mut self,
        simd: S,
        factors: &[f32],
        matrix: &Matrix<'_>,
        sums: &mut [f32],
    ) {
        let steps = factors.len().div_ceil(STREAMS);
        let length = sums.len();
        let (lines, rest) = sums.as_chunks_mut();
        for step in 0..steps {
            let rows = dealt(factors.len(), step);
            let runs = self.read(
                matrix.source,
                rows.map(|row| matrix.at(row, 0)),
                matrix.column_stride,
                length,
            );
            // A stream that has run out must not add its row again.
            let live = (0..STREAMS)
                .filter(|stream| stream * steps + step < factors.len())
                .count();
            let factors = rows.map(|row| factors[row]);

            // The streams are added up first, so that the large sum is rounded once for all of them.
            for (index, sums) in lines.iter_mut().enumerate() {
                let mut total = splat(simd, 0.0);
                for (run, factor) in runs.into_iter().zip(factors).take(live) {
                    total = stream(simd, run, index).mul_add(factor, total);
                }
                (load(simd, sums) + total).store_array(sums);
            }
            if !rest.is_empty() {
                let mut total = splat(simd, 0.0);
                for (run, factor) in runs.into_iter().zip(factors).take(live) {
                    total = padded(simd, &run[lines.len() * WIDTH..]).mul_add(factor, total);
                }
                let total = padded(simd, rest) + total;
                rest.copy_from_slice(&total.to_array()[..rest.len()]);
            }
        }
    }
}

/// The last columns, summed exactly as those of a whole panel are, so that equal columns give equal sums.
#[inline(always)]
fn by_narrow_panel<S: Simd>(simd: S, factors: &[f32], panel: &Matrix<'_>, sums: &mut [f32]) {
    let mut total = splat(simd, 0.0);
    let mut buffer = [0.0; WIDTH];
    for (row, &factor) in factors.iter().enumerate() {
        let run = panel
            .source
            .run(panel.at(row, 0), 1, &mut buffer[..sums.len()]);
        total = padded(simd, run).mul_add(factor, total);
    }
    for (sum, total) in sums.iter_mut().zip(total.to_array()) {
        *sum += total;
    }
}

/// Fewer elements than a vector holds, and then zeros.
#[inline(always)]
fn padded<S: Simd>(simd: S, elements: &[f32]) -> Vector<S> {
    let mut line = [0.0; WIDTH];
    line[..elements.len()].copy_from_slice(elements);
    load(simd, &line)
}

/// One vector of a run, whose later ones are fetched meanwhile.
#[inline(always)]
fn stream<S: Simd>(simd: S, run: &[f32], index: usize) -> Vector<S> {
    let line = &run.as_chunks().0[index];
    prefetch(core::ptr::from_ref(line).wrapping_add(LEAD));
    load(simd, line)
}
