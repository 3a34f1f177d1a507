//! Layer and RMS normalisation. A row is copied to the result and worked on there, while it is in cache.

use super::normalize_channels::NormalizeGroups;
use crate::dtype::DType;
use crate::error::Outcome;
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::formula::Binary;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Real, modify, sum_of};
use crate::simd::vectorize;
use crate::slices::{elements, elements_mut};
use crate::tensor::{Reader, Tensor};

/// The multiply-adds that an element takes as long as.
pub const COST: usize = 16;

/// Gives each row along the last axis unit variance. A second operand scales the columns, and a third is their
/// bias. The first may lie in the result.
///
/// Without those two, an `f32` result `[batch, channels, pixels]` may be channels-last.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Normalize {
    /// Whether the mean is subtracted first.
    pub centered: bool,
    /// Added to the variance, to keep the divisor from zero.
    pub epsilon: f32,
}

impl Kernel for Normalize {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        if let [_, channels, pixels] = *arguments.result.shape
            && channels > 1
            && pixels > 1
            && arguments.result.strides[1] == 1
        {
            let channels = NormalizeGroups {
                normalize: *self,
                members: 1,
            };
            return channels.run(arguments);
        }
        match arguments.result.dtype {
            DType::F64 => self.run_in::<f64>(arguments),
            _ => self.run_in::<f32>(arguments),
        }
    }
}

impl Normalize {
    fn run_in<L: Real>(self, arguments: Arguments<'_>) -> Outcome {
        let dtype = arguments.result.dtype;
        let shape = arguments.result.shape;
        let scale = arguments.operands.get(1).map(Tensor::reader);
        let bias = arguments.operands.get(2).map(Tensor::reader);

        let length = shape[shape.len() - 1];
        if dtype == DType::F32
            && let Some(scale) = adjacent_singles(scale.as_ref(), length)
            && let Some(bias) = adjacent_singles(bias.as_ref(), length)
        {
            return each_row::<f32>(arguments, length, |row, _| {
                vectorize!(_ => self.apply_to_singles(elements_mut(row), scale, bias));
            });
        }

        each_row::<L>(arguments, length, |row, buffer| {
            // All in `f64`, where the mean of a flat row is exact, and no square of an `f32` is out of range.
            let mean = self.center::<L>(dtype, row);
            let variance = mean_of::<L>(dtype, row, |x| (x - mean) * (x - mean));
            let factor = self.factor(variance);
            modify::<L>(dtype, row, |first, x| {
                vectorize!(_ => standardize(x, mean, factor));
                let buffer = &mut buffer[..x.len()];
                if let Some(scale) = &scale {
                    L::accumulate(Binary::Mul, dtype, scale.run(first, buffer), x);
                }
                if let Some(bias) = &bias {
                    L::accumulate(Binary::Add, dtype, bias.run(first, buffer), x);
                }
            });
        })
    }

    /// The same steps for the usual row, without a call for each. `scale` and `bias` are empty if there are none.
    #[inline(always)]
    fn apply_to_singles(self, row: &mut [f32], scale: &[f32], bias: &[f32]) {
        let length = row.len() as f64;
        let mean = if self.centered {
            sum_of(row, |x| x) / length
        } else {
            0.0
        };
        let variance = sum_of(row, |x| (x - mean) * (x - mean)) / length;
        standardize(row, mean, self.factor(variance));
        for (x, scale) in row.iter_mut().zip(scale) {
            *x *= scale;
        }
        for (x, bias) in row.iter_mut().zip(bias) {
            *x += bias;
        }
    }

    #[inline(always)]
    pub(super) fn factor(self, variance: f64) -> f64 {
        (variance + f64::from(self.epsilon)).sqrt().recip()
    }

    /// What is subtracted from each element of `row`.
    fn center<L: Real>(self, dtype: DType, row: &mut [u8]) -> f64 {
        if !self.centered {
            return 0.0;
        }
        let mean = mean_of::<L>(dtype, row, |x| x);
        if dtype != DType::F64 {
            return mean;
        }
        // Here the sum has rounded, and what is left over says by how much.
        mean + mean_of::<L>(dtype, row, |x| x - mean)
    }
}

#[inline(always)]
fn standardize<L: Real>(x: &mut [L], mean: f64, factor: f64) {
    for x in x {
        *x = L::rounded(((*x).into() - mean) * factor);
    }
}

/// Gives `change` each row of `length` in the result, once it holds the first operand's, and a buffer.
pub fn each_row<L: Real>(
    arguments: Arguments<'_>,
    length: usize,
    change: impl Fn(&mut [u8], &mut [L; CHUNK]) + Sync,
) -> Outcome {
    let Arguments {
        operands,
        result,
        mut team,
    } = arguments;
    let x = operands[0].reader_unless_in_result();
    let bytes = length * result.dtype.bytes();
    team.share_items(result.bytes, bytes, COST * length, &|first, rows| {
        let mut buffer = [L::default(); CHUNK];
        for (index, row) in (first..).zip(rows.chunks_exact_mut(bytes)) {
            if let Some(x) = &x {
                x.copy(index * length, row);
            }
            change(row, &mut buffer);
        }
        Ok(())
    })
}

/// The mean of `term` over the elements of `row`.
fn mean_of<L: Real>(dtype: DType, row: &mut [u8], term: impl Fn(f64) -> f64) -> f64 {
    let mut total = 0.0;
    modify::<L>(dtype, row, |_, x| {
        total += vectorize!(_ => sum_of(x, &term));
    });
    total / (row.len() / dtype.bytes()) as f64
}

/// The elements of a vector if they are adjacent `f32`, and none if there is no vector.
fn adjacent_singles<'a>(vector: Option<&Reader<'a>>, length: usize) -> Option<&'a [f32]> {
    match vector {
        None => Some(&[]),
        Some(vector) if vector.source.dtype == DType::F32 => {
            vector.adjacent(0, length).map(elements)
        }
        Some(_) => None,
    }
}
