//! Products with so few rows that the time goes to reading the right operand, which is never rearranged.

use fearless_simd::prelude::*;

use super::{Finish, Matrix, Right, Rows};
use crate::simd::{WIDTH, load, load_padded, prefetch, splat, vectorize};
use crate::tensor::pieces;
use crate::threads::Block;

/// The most rows that do not repay making panels.
pub const THIN_ROWS: usize = 4;
/// The depth and the columns of one pass.
const SPAN: usize = 1024;
/// How far ahead of its reads a stream is fetched, in elements.
const LEAD: usize = 512;

/// Whether [`multiply_thin`] is the faster for this many rows.
pub fn is_thin(rows: usize, is_packed: bool) -> bool {
    rows <= if is_packed { 1 } else { THIN_ROWS }
}

/// As [`multiply`](super::multiply), and without scratch.
pub fn multiply_thin(
    left: &Rows<'_>,
    (right, first): (&Right<'_>, usize),
    finish: Finish<'_>,
    out: &mut Block<'_, f32>,
) {
    let [mut factors, mut buffer, mut sums] = [[0.0; SPAN]; 3];
    // Several rows take few columns at a time, so that only the first reads them from memory.
    let span = if out.rows() == 1 { SPAN } else { 4 * WIDTH };
    for columns in pieces(out.columns(), span) {
        for row in 0..out.rows() {
            let sums = &mut sums[..columns.len().next_multiple_of(WIDTH)];
            sums.fill(0.0);
            for depths in pieces(left.depth, SPAN) {
                let position = left.starts.at(left.first + row) + depths.start as isize * left.stride;
                let factors = left.source.run(position, left.stride, &mut factors[..depths.len()]);
                let (corner, sums) = ((depths.start, first + columns.start), &mut sums[..columns.len()]);
                vectorize!(simd => add_products(simd, factors, right, corner, sums, &mut buffer));
            }
            finish.store_row(sums, columns.start, &mut out.row(row)[columns.clone()]);
        }
    }
}

#[inline(always)]
fn add_products<S: Simd>(
    simd: S,
    factors: &[f32],
    right: &Right<'_>,
    (row, column): (usize, usize),
    sums: &mut [f32],
    buffer: &mut [f32; SPAN],
) {
    let (mut done, end) = (0, column + sums.len());
    while done < sums.len() {
        let (matrix, width) = match right {
            Right::Strided(matrix) => (matrix.from(row, column), sums.len()),
            Right::Packed { .. } => right.panel(row, column + done, end),
        };
        let sums = &mut sums[done..][..width];
        if matches!(right, Right::Packed { .. }) && width == WIDTH {
            by_panel(simd, factors, &matrix, sums, buffer);
        } else if matrix.row_stride.unsigned_abs() < matrix.column_stride.unsigned_abs() {
            by_columns(simd, factors, &matrix, sums, buffer);
        } else {
            by_rows(simd, factors, &matrix, sums, buffer);
        }
        done += width;
    }
}

#[inline(always)]
fn by_panel<S: Simd>(
    simd: S,
    factors: &[f32],
    panel: &Matrix<'_>,
    sums: &mut [f32],
    buffer: &mut [f32; SPAN],
) {
    let mut totals = [splat(simd, 0.0); 4];
    for part in pieces(factors.len(), SPAN / WIDTH) {
        let lines =
            panel.source.run(panel.at(part.start, 0), 1, &mut buffer[..part.len() * WIDTH]).as_chunks().0;
        let ((groups, last_lines), (factors, last_factors)) =
            (lines.as_chunks::<4>(), factors[part].as_chunks::<4>());
        for (lines, factors) in groups.iter().zip(factors) {
            for ((total, line), &factor) in totals.iter_mut().zip(lines).zip(factors) {
                prefetch(line.as_ptr().wrapping_add(LEAD));
                *total = load(simd, line).mul_add(factor, *total);
            }
        }
        for (line, &factor) in last_lines.iter().zip(last_factors) {
            totals[0] = load(simd, line).mul_add(factor, totals[0]);
        }
    }
    (load_padded(simd, sums, 0.0) + ((totals[0] + totals[1]) + (totals[2] + totals[3]))).store_slice(sums);
}

/// A dot product for each column.
#[inline(always)]
fn by_columns<S: Simd>(
    simd: S,
    factors: &[f32],
    matrix: &Matrix<'_>,
    sums: &mut [f32],
    buffer: &mut [f32; SPAN],
) {
    for (index, sum) in sums.iter_mut().enumerate() {
        let column = matrix.source.run(matrix.at(0, index), matrix.row_stride, &mut buffer[..factors.len()]);
        let ((lines, last_values), (factors, last_factors)) = (column.as_chunks(), factors.as_chunks());
        let (mut total, mut other) = (splat(simd, 0.0), splat(simd, 0.0));
        for (line, factors) in lines.iter().zip(factors) {
            prefetch(line.as_ptr().wrapping_add(LEAD));
            (total, other) = (other, load(simd, line).mul_add(load(simd, factors), total));
        }
        *sum += last_values
            .iter()
            .zip(last_factors)
            .fold((total + other).reduce_sum(), |sum, (a, b)| sum + a * b);
    }
}

/// A multiple of each row.
#[inline(always)]
fn by_rows<S: Simd>(
    simd: S,
    factors: &[f32],
    matrix: &Matrix<'_>,
    sums: &mut [f32],
    buffer: &mut [f32; SPAN],
) {
    for (index, &factor) in factors.iter().enumerate() {
        let row = matrix.source.run(matrix.at(index, 0), matrix.column_stride, &mut buffer[..sums.len()]);
        let ((lines, last_values), (sums, last_sums)) = (row.as_chunks(), sums.as_chunks_mut());
        for (line, sums) in lines.iter().zip(sums) {
            prefetch(line.as_ptr().wrapping_offset(8 * matrix.row_stride));
            load(simd, line).mul_add(factor, load(simd, sums)).store_array(sums);
        }
        last_sums.iter_mut().zip(last_values).for_each(|(sum, value)| *sum += factor * value);
    }
}
