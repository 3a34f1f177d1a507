//! Sums that run along an axis: over all earlier elements, or over a window of channels.

use core::ops::Range;

use super::pack::channels_last;
use crate::dtype::DType;
use crate::error::Outcome;
use crate::formula::Binary;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Lane, Real};
use crate::slices::pieces;
use crate::team::Grid;

/// The running sum along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct CumSum {
    /// Sums run from its start to its end.
    pub axis: usize,
    /// Whether a sum leaves out the element at its own position.
    pub exclusive: bool,
}

impl Kernel for CumSum {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        match arguments.result.dtype {
            DType::F64 => self.run_with(arguments, |a: f64, b| a + b),
            dtype if dtype.is_float() => self.run_with(arguments, |a: f32, b| a + b),
            _ => self.run_with(arguments, i64::wrapping_add),
        }
    }
}

impl CumSum {
    fn run_with<L: Lane>(
        self,
        arguments: Arguments<'_>,
        add: impl Fn(L, L) -> L + Sync,
    ) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0].reader();
        let dtype = result.dtype;
        let grid = Grid::along_axis(result.shape, self.axis, dtype.bytes(), CHUNK);
        let work = 16 * grid.layers * grid.rows * grid.columns;

        team.share(result.bytes, grid, work, &|mut task, _| {
            let mut totals = [L::default(); CHUNK];
            let mut buffer = [L::default(); CHUNK];
            let first = task.layer * grid.rows * grid.columns + task.column;
            let width = task.block.columns() / dtype.bytes();

            // Rows that lie together are taken as one, so that narrow ones are not read singly.
            let mut block = task.block.joined();
            let mut column = 0;
            for row in 0..block.rows() {
                for (part, out) in pieces_of_row(dtype, block.row(row)) {
                    let lanes = &mut buffer[..part.len()];
                    x.read(first + row * grid.columns + part.start, lanes);
                    for lane in &mut *lanes {
                        let before = totals[column];
                        totals[column] = add(before, *lane);
                        *lane = if self.exclusive {
                            before
                        } else {
                            totals[column]
                        };
                        column = if column + 1 == width { 0 } else { column + 1 };
                    }
                    L::narrow(dtype, lanes, out);
                }
            }
            Ok(())
        })
    }
}

/// `x / (bias + scale * s) ^ power`, where `s` sums the squares in a window of channels. The result is channels-last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula explains the fields")]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct LocalNorm {
    /// The channels in a window. If they are even, more come after its own channel than before.
    pub size: usize,
    pub bias: f32,
    pub scale: f32,
    pub power: f32,
}

impl Kernel for LocalNorm {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        match arguments.result.dtype {
            DType::F64 => self.run_in::<f64>(arguments),
            _ => self.run_in::<f32>(arguments),
        }
    }
}

impl LocalNorm {
    fn run_in<L: Real>(self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0].along(channels_last(operands[0].rank()));
        let dtype = result.dtype;
        let channels = result.shape[1];
        let before = ((self.size - 1) / 2).min(channels) as isize;
        let after = (self.size / 2).min(channels) as isize;
        let bytes = channels * dtype.bytes();

        team.share_items(result.bytes, bytes, 64 * channels, &|first, pixels| {
            let mut sums = [L::default(); CHUNK];
            let mut buffer = [L::default(); CHUNK];
            let powers = [L::from(-self.power); CHUNK];
            for (pixel, out) in (first..).zip(pixels.chunks_exact_mut(bytes)) {
                for (part, out) in pieces_of_row(dtype, out) {
                    let sums = &mut sums[..part.len()];
                    let buffer = &mut buffer[..part.len()];
                    sums.fill(L::from(self.bias));
                    for shift in -before..=after {
                        let start = part.start.saturating_add_signed(shift).min(channels);
                        let end = part.end.saturating_add_signed(shift).min(channels);
                        let near = x.run(pixel * channels + start, &mut buffer[..end - start]);
                        // The first channels have no neighbour that far before them.
                        let skipped = if shift < 0 {
                            part.len() - near.len()
                        } else {
                            0
                        };
                        for (sum, &x) in sums[skipped..].iter_mut().zip(near) {
                            *sum = *sum + x * x * L::from(self.scale);
                        }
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
}

/// The elements of `row` a chunk at a time: which they are, and their bytes.
fn pieces_of_row(dtype: DType, row: &mut [u8]) -> impl Iterator<Item = (Range<usize>, &mut [u8])> {
    pieces(row.len() / dtype.bytes(), CHUNK).zip(row.chunks_mut(CHUNK * dtype.bytes()))
}
