//! Softmax and its logarithm, computed in the result.

use super::normalize::{COST, each_row};
use crate::dtype::DType;
use crate::error::Outcome;
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::formula::{Binary, Unary};
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Real, map, modify, zip};
use crate::team::{Block, Grid};

/// `exp(x)` over its sum along one axis. The operand may lie in the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Softmax {
    /// It is fastest where no longer axis follows this one.
    pub axis: usize,
    /// Whether the result is the logarithm of that.
    pub log: bool,
}

impl Kernel for Softmax {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        match arguments.result.dtype {
            DType::F64 => self.run_in::<f64>(arguments),
            _ => self.run_in::<f32>(arguments),
        }
    }
}

impl Softmax {
    fn run_in<L: Real>(self, arguments: Arguments<'_>) -> Outcome {
        let dtype = arguments.result.dtype;
        let grid = Grid::along_axis(arguments.result.shape, self.axis, dtype.bytes(), CHUNK);
        let Grid {
            layers,
            rows,
            columns,
            ..
        } = grid;
        if columns == 1 {
            return each_row::<L>(arguments, rows, |row, buffer| {
                self.along_row(dtype, row, buffer)
            });
        }

        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0].reader_unless_in_result();
        team.share(
            result.bytes,
            grid,
            COST * layers * rows * columns,
            &|mut task, _| {
                if let Some(x) = &x {
                    for row in 0..rows {
                        let first = (task.layer * rows + row) * columns + task.column;
                        x.copy(first, task.block.row(row));
                    }
                }
                self.down_columns::<L>(dtype, task.block);
                Ok(())
            },
        )
    }

    fn along_row<L: Real>(self, dtype: DType, row: &mut [u8], buffer: &mut [L]) {
        // With the largest subtracted, no exponential overflows.
        let mut largest = L::identity(Binary::Max, dtype);
        modify(dtype, row, |_, x| largest = L::largest(x, largest));

        if !self.log {
            let mut sum = 0.0;
            modify(dtype, row, |_, x| sum += L::exponentiate(x, largest));
            let factor = L::rounded(sum.recip());
            return modify(dtype, row, |_, x| L::rescale(x, L::default(), factor));
        }

        let mut excess = Excess::default();
        modify(dtype, row, |_, x| {
            let weights = &mut buffer[..x.len()];
            weights.copy_from_slice(x);
            L::exponentiate(weights, largest);
            excess.add(weights);
        });
        // Two subtractions, since a small logarithm would round away if it were added to the largest.
        let one = L::from(1.0);
        modify(dtype, row, |_, x| {
            L::rescale(x, largest, one);
            L::rescale(x, L::rounded(excess.log()), one);
        });
    }

    /// The softmax of each of at most [`CHUNK`] columns.
    fn down_columns<L: Real>(self, dtype: DType, mut block: Block<'_, u8>) {
        let width = block.columns() / dtype.bytes();
        let largest = &mut [L::identity(Binary::Max, dtype); CHUNK][..width];
        let sums = &mut [L::default(); CHUNK][..width];
        let weights = &mut [L::default(); CHUNK][..width];
        let shifted = &mut [L::default(); CHUNK][..width];
        let mut excesses = [Excess::default(); CHUNK];
        let mut pass = |change: &mut dyn FnMut(&mut [L])| {
            for row in 0..block.rows() {
                modify(dtype, block.row(row), |_, x| change(x));
            }
        };

        pass(&mut |x| L::accumulate(Binary::Max, dtype, x, largest));
        pass(&mut |x| {
            zip(x, largest, shifted, |x, largest| x - largest);
            L::unary(Unary::Exp, dtype, shifted, weights);
            if self.log {
                for (excess, &weight) in excesses.iter_mut().zip(&*weights) {
                    excess.add_one(weight.into());
                }
            } else {
                L::accumulate(Binary::Add, dtype, weights, sums);
                x.copy_from_slice(weights);
            }
        });

        if self.log {
            map(&excesses, sums, |excess| L::rounded(excess.log()));
            pass(&mut |x| {
                for ((x, &largest), &log) in x.iter_mut().zip(&*largest).zip(&*sums) {
                    *x = *x - largest - log;
                }
            });
        } else {
            pass(&mut |x| {
                for (x, &sum) in x.iter_mut().zip(&*sums) {
                    *x = *x / sum;
                }
            });
        }
    }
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
            ones += u32::from(is_one);
            *weight = if is_one { L::default() } else { *weight };
        }
        self.ones += f64::from(ones);
        self.rest += L::sum(weights);
    }

    fn add_one(&mut self, weight: f64) {
        if weight == 1.0 {
            self.ones += 1.0;
        } else {
            self.rest += weight;
        }
    }

    fn log(self) -> f64 {
        (self.ones - 1.0 + self.rest).ln_1p()
    }
}
