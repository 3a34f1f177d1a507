//! Softmax and normalisation. Each copies a row to the result and works on it there, while it is in cache.

use tenure_graph::ops::{Normalize, Softmax};
use tenure_graph::{Binary, DType, Unary};

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Real, modify, zip};
use crate::simd::{WIDTH, vectorize};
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
    let (x, bytes) = (
        call.operands.reader_unless_in_result(0),
        length * call.result.dtype.bytes(),
    );
    call.team
        .share_items(call.result.bytes, bytes, COST * length, &|first, rows| {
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
    let (dtype, length) = (
        call.result.dtype,
        call.result.shape[call.result.shape.len() - 1],
    );
    let [scale, bias] = [1, 2]
        .map(|index| (index < call.operands.count()).then(|| call.operands.tensor(index).reader()));
    each_row::<L>(call, length, |row, [scales, biases]| {
        // All in `f64`, where the mean of a flat row is exact, and no square of an `f32` is out of range.
        let mut mean = 0.0;
        if op.centered {
            mean = mean_of::<L>(dtype, row, |x| x);
            if dtype == DType::F64 {
                // Here the sum has rounded, and what is left over says by how much.
                mean += mean_of::<L>(dtype, row, |x| x - mean);
            }
        }
        let variance = mean_of::<L>(dtype, row, |x| (x - mean) * (x - mean));
        let factor = (variance + f64::from(op.epsilon)).sqrt().recip();
        modify::<L>(dtype, row, |first, x| {
            vectorize!(_ => for x in &mut *x {
                *x = L::rounded(((*x).into() - mean) * factor);
            });
            if let Some(scale) = &scale {
                L::accumulate(
                    Binary::Mul,
                    dtype,
                    scale.run(first, &mut scales[..x.len()]),
                    x,
                );
            }
            if let Some(bias) = &bias {
                L::accumulate(
                    Binary::Add,
                    dtype,
                    bias.run(first, &mut biases[..x.len()]),
                    x,
                );
            }
        });
    })
}

/// The mean of `term` over the elements of `row`.
fn mean_of<L: Real>(dtype: DType, row: &mut [u8], term: impl Fn(f64) -> f64) -> f64 {
    let mut total = 0.0;
    modify::<L>(dtype, row, |_, x| {
        let (lines, rest) = x.as_chunks::<WIDTH>();
        let sums = vectorize!(_ => {
            let mut sums = [0.0; WIDTH];
            for line in lines {
                for (sum, &x) in sums.iter_mut().zip(line) {
                    *sum += term(x.into());
                }
            }
            sums
        });
        total += sums
            .into_iter()
            .chain(rest.iter().map(|&x| term(x.into())))
            .sum::<f64>();
    });
    total / (row.len() / dtype.bytes()) as f64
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
        return each_row::<L>(call, rows, |row, [buffer, _]| {
            along_row(op, dtype, row, buffer)
        });
    }
    let (layers, x): (usize, Option<Reader<'_>>) = (
        shape[..op.axis].iter().product(),
        call.operands.reader_unless_in_result(0),
    );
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
        COST * layers * rows * columns,
        &|mut task, _| {
            for row in 0..rows {
                x.iter().for_each(|x| {
                    x.copy(
                        (task.layer * rows + row) * columns + task.column,
                        task.block.row(row),
                    )
                });
            }
            down_columns::<L>(op, dtype, task.block);
            Ok(())
        },
    )
}

fn along_row<L: Real>(op: Softmax, dtype: DType, row: &mut [u8], buffer: &mut [L]) {
    let (mut largest, mut sum) = (L::identity(Binary::Max, dtype), 0.0);
    modify(dtype, row, |_, x| largest = L::largest(x, largest));
    let (zero, one) = (L::default(), L::from(1.0));
    if !op.log {
        modify(dtype, row, |_, x| sum += L::exponentiate(x, largest));
        return modify(dtype, row, |_, x| {
            L::rescale(x, zero, L::rounded(sum.recip()))
        });
    }
    let mut excess = Excess::default();
    modify(dtype, row, |_, x| {
        let weights = &mut buffer[..x.len()];
        weights.copy_from_slice(x);
        L::exponentiate(weights, largest);
        excess.add(weights);
    });
    modify(dtype, row, |_, x| {
        L::rescale(x, largest, one);
        L::rescale(x, L::rounded(excess.log()), one);
    });
}

/// A sum of weights, with those that are 1 counted apart. Beside them, small weights would round away, and
/// they are all there is to the logarithm of a probability near 1.
#[derive(Clone, Copy, Default)]
struct Excess {
    ones: f64,
    rest: f64,
}

impl Excess {
    fn add<L: Real>(&mut self, weights: &mut [L]) {
        let mut ones = 0_u32;
        for weight in &mut *weights {
            let is_one = *weight == L::from(1.0);
            (ones, *weight) = (
                ones + u32::from(is_one),
                if is_one { L::default() } else { *weight },
            );
        }
        (self.ones, self.rest) = (self.ones + f64::from(ones), self.rest + L::sum(weights));
    }

    fn add_one(&mut self, weight: impl Into<f64>) {
        let weight = weight.into();
        *(if weight == 1.0 {
            &mut self.ones
        } else {
            &mut self.rest
        }) += weight;
    }

    fn log(self) -> f64 {
        (self.ones - 1.0 + self.rest).ln_1p()
    }
}

/// The softmax of each of at most [`CHUNK`] columns.
fn down_columns<L: Real>(op: Softmax, dtype: DType, mut block: Block<'_, u8>) {
    let mut buffers =
        [L::identity(Binary::Max, dtype), L::default(), L::default()].map(|lane| [lane; CHUNK]);
    let [largest, sums, weights] = buffers
        .each_mut()
        .map(|buffer| &mut buffer[..block.columns() / dtype.bytes()]);
    let mut pass = |change: &mut dyn FnMut(&mut [L])| {
        (0..block.rows()).for_each(|row| modify(dtype, block.row(row), |_, x| change(x)));
    };
    pass(&mut |x| L::accumulate(Binary::Max, dtype, x, largest));
    let (mut shifted, mut excesses) = ([L::default(); CHUNK], [Excess::default(); CHUNK]);
    pass(&mut |x| {
        zip(x, largest, &mut shifted, |x, largest| x - largest);
        L::unary(Unary::Exp, dtype, &shifted[..x.len()], weights);
        if op.log {
            excesses
                .iter_mut()
                .zip(&*weights)
                .for_each(|(excess, &weight)| excess.add_one(weight));
        } else {
            L::accumulate(Binary::Add, dtype, weights, sums);
            x.copy_from_slice(weights);
        }
    });
    if !op.log {
        return pass(&mut |x| x.iter_mut().zip(&*sums).for_each(|(x, &sum)| *x = *x / sum));
    }
    weights
        .iter_mut()
        .zip(excesses)
        .for_each(|(log, excess)| *log = L::rounded(excess.log()));
    pass(&mut |x| {
        (x.iter_mut().zip(&*largest).zip(&*weights))
            .for_each(|((x, &largest), &log)| *x = *x - largest - log)
    });
}
