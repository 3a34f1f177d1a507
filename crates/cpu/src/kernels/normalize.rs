//! Softmax and normalisation. Each copies a row to the result and works on it there, while it is in cache.

use tenure_graph::ops::{Normalize, Softmax};
use tenure_graph::{Binary, DType, Unary};

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Real, modify, zip};
use crate::tensor::Reader;
use crate::threads::{Block, Grid};

/// The multiply-adds that an element takes as long as.
const COST: usize = 16;

/// Gives `change` each row of `length` in the result, once it holds the first operand's, and two buffers.
fn each_row<L: Real>(
    mut call: Call<'_>,
    length: usize,
    change: impl Fn(&mut [u8], &mut [[L; CHUNK]; 2]) + Sync,
) -> Outcome {
    let (x, bytes) = (call.operands.reader_unless_in_result(0), length * call.result.dtype.bytes());
    call.team.share_items(call.result.bytes, bytes, COST * length, &|first, rows| {
        let mut buffers = [[L::default(); CHUNK]; 2];
        for (index, row) in (first..).zip(rows.chunks_exact_mut(bytes)) {
            x.iter().for_each(|x| x.copy(index * length, row));
            change(row, &mut buffers);
        }
        Ok(())
    })
}

impl Kernel for Normalize {
    fn run(&self, call: Call<'_>) -> Outcome {
        if call.result.dtype == DType::F64 {
            normalize::<f64>(*self, call)
        } else {
            normalize::<f32>(*self, call)
        }
    }
}

fn normalize<L: Real>(op: Normalize, call: Call<'_>) -> Outcome {
    let (dtype, length) = (call.result.dtype, call.result.shape[call.result.shape.len() - 1]);
    let [scale, bias] =
        [1, 2].map(|index| (index < call.operands.count()).then(|| call.operands.tensor(index).reader()));
    each_row::<L>(call, length, |row, [scales, biases]| {
        let (mut sum, mut squares) = (0.0, 0.0);
        if op.centered {
            modify(dtype, row, |_, x| sum += L::sum(x));
        }
        let mean = L::rounded(sum / length as f64);
        modify(dtype, row, |_, x| squares += L::squares(x, mean));
        let factor = L::rounded((squares / length as f64 + f64::from(op.epsilon)).sqrt().recip());
        modify(dtype, row, |first, x| {
            let scale = scale.as_ref().map(|scale| scale.run(first, &mut scales[..x.len()]));
            L::rescale(
                x,
                mean,
                factor,
                scale,
                bias.as_ref().map(|bias| bias.run(first, &mut biases[..x.len()])),
            );
        });
    })
}

impl Kernel for Softmax {
    fn run(&self, call: Call<'_>) -> Outcome {
        if call.result.dtype == DType::F64 {
            softmax::<f64>(*self, call)
        } else {
            softmax::<f32>(*self, call)
        }
    }
}

fn softmax<L: Real>(op: Softmax, mut call: Call<'_>) -> Outcome {
    let (dtype, shape) = (call.result.dtype, call.result.shape);
    let (rows, columns) = (shape[op.axis], shape[op.axis + 1..].iter().product());
    if columns == 1 {
        return each_row::<L>(call, rows, |row, [buffer, _]| along_row(op, dtype, row, buffer));
    }
    let (layers, x): (usize, Option<Reader<'_>>) =
        (shape[..op.axis].iter().product(), call.operands.reader_unless_in_result(0));
    let grid = Grid { layers, rows, columns, element: dtype.bytes(), block_rows: rows, block_columns: CHUNK };
    call.team.share(call.result.bytes, grid, COST * layers * rows * columns, &|mut task, _| {
        for row in 0..rows {
            x.iter()
                .for_each(|x| x.copy((task.layer * rows + row) * columns + task.column, task.block.row(row)));
        }
        down_columns::<L>(op, dtype, task.block);
        Ok(())
    })
}

fn along_row<L: Real>(op: Softmax, dtype: DType, row: &mut [u8], buffer: &mut [L]) {
    let (mut largest, mut sum) = (L::identity(Binary::Max, dtype), 0.0);
    modify(dtype, row, |_, x| largest = L::largest(x, largest));
    let (zero, one) = (L::default(), L::from(1.0));
    if !op.log {
        modify(dtype, row, |_, x| sum += L::exponentiate(x, largest));
        return modify(dtype, row, |_, x| L::rescale(x, zero, L::rounded(sum.recip()), None, None));
    }
    modify(dtype, row, |_, x| {
        buffer[..x.len()].copy_from_slice(x);
        sum += L::exponentiate(&mut buffer[..x.len()], largest);
    });
    modify(dtype, row, |_, x| {
        L::rescale(x, largest, one, None, None);
        L::rescale(x, L::rounded(sum.ln()), one, None, None);
    });
}

/// The softmax of each of at most [`CHUNK`] columns.
fn down_columns<L: Real>(op: Softmax, dtype: DType, mut block: Block<'_, u8>) {
    let mut buffers = [L::identity(Binary::Max, dtype), L::default(), L::default()].map(|lane| [lane; CHUNK]);
    let [largest, sums, weights] =
        buffers.each_mut().map(|buffer| &mut buffer[..block.columns() / dtype.bytes()]);
    let mut pass = |change: &mut dyn FnMut(&mut [L])| {
        (0..block.rows()).for_each(|row| modify(dtype, block.row(row), |_, x| change(x)));
    };
    pass(&mut |x| L::accumulate(Binary::Max, dtype, x, largest));
    let mut shifted = [L::default(); CHUNK];
    pass(&mut |x| {
        zip(x, largest, &mut shifted, |x, largest| x - largest);
        L::unary(Unary::Exp, dtype, &shifted[..x.len()], weights);
        L::accumulate(Binary::Add, dtype, weights, sums);
        if !op.log {
            x.copy_from_slice(weights);
        }
    });
    if !op.log {
        return pass(&mut |x| x.iter_mut().zip(&*sums).for_each(|(x, &sum)| *x = *x / sum));
    }
    L::unary(Unary::Log, dtype, sums, weights);
    pass(&mut |x| {
        (x.iter_mut().zip(&*largest).zip(&*weights)).for_each(|((x, &largest), &log)| *x = *x - largest - log)
    });
}
