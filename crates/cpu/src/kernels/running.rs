//! Sums that run along an axis: over all earlier elements, or over a window of channels.

use std::ops::Range;

use tenure_graph::ops::{CumSum, LocalNorm};
use tenure_graph::{Binary, DType};

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Lane, Real};
use crate::tensor::pieces;
use crate::threads::Grid;

impl Kernel for CumSum {
    fn run(&self, call: Call<'_>) -> Outcome {
        match call.result.dtype {
            DType::F64 => cum_sum(*self, call, |a: f64, b| a + b),
            dtype if dtype.is_float() => cum_sum(*self, call, |a: f32, b| a + b),
            _ => cum_sum(*self, call, i64::wrapping_add),
        }
    }
}

fn cum_sum<L: Lane>(op: CumSum, mut call: Call<'_>, add: impl Fn(L, L) -> L + Sync) -> Outcome {
    let (x, dtype, shape) = (
        call.operands.tensor(0).reader(),
        call.result.dtype,
        call.result.shape,
    );
    let (layers, rows, columns): (usize, _, _) = (
        shape[..op.axis].iter().product(),
        shape[op.axis],
        shape[op.axis + 1..].iter().product(),
    );
    let step = |total: &mut L, x: &mut L| {
        let before = std::mem::replace(total, add(*total, *x));
        *x = if op.exclusive { before } else { *total };
    };
    let grid = Grid {
        layers,
        rows,
        columns,
        element: dtype.bytes(),
        block_rows: rows,
        block_columns: CHUNK,
    };
    call.team.share(
        call.result.bytes,
        grid,
        16 * layers * rows * columns,
        &|mut task, _| {
            let [mut totals, mut buffer] = [[L::default(); CHUNK]; 2];
            let (first, width) = (
                task.layer * rows * columns + task.column,
                task.block.columns() / dtype.bytes(),
            );
            // Rows that lie together are taken as one, so that narrow ones are not read singly.
            let (mut block, mut column) = (task.block.joined(), 0);
            for row in 0..block.rows() {
                for (part, out) in pieces_of_row(dtype, block.row(row)) {
                    let lanes = &mut buffer[..part.len()];
                    x.read(first + row * columns + part.start, lanes);
                    for lane in &mut *lanes {
                        step(&mut totals[column], lane);
                        column = if column + 1 == width { 0 } else { column + 1 };
                    }
                    L::narrow(dtype, lanes, out);
                }
            }
            Ok(())
        },
    )
}

impl Kernel for LocalNorm {
    fn run(&self, call: Call<'_>) -> Outcome {
        if call.result.dtype == DType::F64 {
            local_norm::<f64>(*self, call)
        } else {
            local_norm::<f32>(*self, call)
        }
    }
}

fn local_norm<L: Real>(op: LocalNorm, mut call: Call<'_>) -> Outcome {
    let (x, dtype) = (call.operands.tensor(0), call.result.dtype);
    let (channels, x) = (
        x.shape[1],
        x.along(x.axes([0].into_iter().chain(2..x.rank()).chain([1]))),
    );
    let [before, after] =
        [(op.size - 1) / 2, op.size / 2].map(|reach| reach.min(channels) as isize);
    let bytes = channels * dtype.bytes();
    call.team
        .share_items(call.result.bytes, bytes, 64 * channels, &|first, pixels| {
            let [mut sums, mut buffer, powers] =
                [0.0, 0.0, -op.power].map(|lane| [L::from(lane); CHUNK]);
            for (pixel, out) in (first..).zip(pixels.chunks_exact_mut(bytes)) {
                for (part, out) in pieces_of_row(dtype, out) {
                    let (sums, buffer) = (&mut sums[..part.len()], &mut buffer[..part.len()]);
                    sums.fill(L::from(op.bias));
                    for shift in -before..=after {
                        let [start, end] = [part.start, part.end]
                            .map(|at| at.saturating_add_signed(shift).min(channels));
                        let near = x.run(pixel * channels + start, &mut buffer[..end - start]);
                        let skipped = if shift < 0 {
                            part.len() - near.len()
                        } else {
                            0
                        };
                        sums[skipped..]
                            .iter_mut()
                            .zip(near)
                            .for_each(|(sum, &x)| *sum = *sum + x * x * L::from(op.scale));
                    }
                    L::binary(Binary::Pow, dtype, sums, &powers[..part.len()], buffer)?;
                    x.read(pixel * channels + part.start, sums);
                    L::accumulate(Binary::Mul, dtype, buffer, sums);
                    L::narrow(dtype, sums, out);
                }
            }
            Ok(())
        })
}

/// The elements of `row` a chunk at a time: which they are, and their bytes.
fn pieces_of_row(dtype: DType, row: &mut [u8]) -> impl Iterator<Item = (Range<usize>, &mut [u8])> {
    pieces(row.len() / dtype.bytes(), CHUNK).zip(row.chunks_mut(CHUNK * dtype.bytes()))
}
