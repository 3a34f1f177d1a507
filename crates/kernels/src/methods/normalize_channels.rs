//! Normalisation over the pixels of a channels-last image, for many channels side by side.

use super::normalize::{COST, Normalize};
use crate::error::Outcome;
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{WIDTH, vectorize};
use crate::team::{Block, Grid, Task};
use crate::tensor::Tensor;

/// The most channels of one task.
const CHANNELS: usize = 128;

/// What a [`Normalize`] of `f32[batch, channels, pixels]` subtracts from each channel, and then multiplies it by.
/// The result is `f32[batch, 2, channels]`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Moments(pub Normalize);

impl Kernel for Moments {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let x = &arguments.operands[0];
        share_channels(arguments, 2, &|mut task| {
            let start = first_position(x, &task);
            let mut block = task.block.cast::<f32>();
            let mut buffer = [0.0_f32; CHANNELS];
            let buffer = &mut buffer[..block.columns()];
            let mut sums = Sums::new(self.0);
            vectorize!(_ => for pixel in 0..x.shape[2] {
                let position = start + pixel as isize * x.strides[2];
                sums.add(x.source.run(position, x.strides[1], buffer));
            });
            for channel in 0..block.columns() {
                block.row(0)[channel] = sums.mean(channel) as f32;
                block.row(1)[channel] = sums.factor(channel) as f32;
            }
        })
    }
}

/// As [`Normalize`] does, for a result that is channels-last.
pub(super) fn normalize_channels(method: Normalize, arguments: Arguments<'_>) -> Outcome {
    let x = &arguments.operands[0];
    share_channels(arguments, x.shape[2], &|mut task| {
        let start = first_position(x, &task);
        let mut block = task.block.cast();
        if !x.in_result {
            for pixel in 0..block.rows() {
                let position = start + pixel as isize * x.strides[2];
                x.source.read(position, x.strides[1], block.row(pixel));
            }
        }
        vectorize!(_ => standardize(method, &mut block));
    })
}

/// Gives each task some channels of one image, in a result that has `rows` numbers for each.
fn share_channels(
    arguments: Arguments<'_>,
    rows: usize,
    task: &(dyn Fn(Task<'_>) + Sync),
) -> Outcome {
    let Arguments {
        operands,
        result,
        mut team,
    } = arguments;
    let shape = operands[0].shape;
    let work = COST.saturating_mul(shape.iter().product());
    let share = shape[1].div_ceil(team.threads_for(work));
    let grid = Grid {
        layers: shape[0],
        rows,
        columns: shape[1],
        element: size_of::<f32>(),
        block_rows: rows,
        block_columns: share.next_multiple_of(WIDTH).min(CHANNELS),
    };
    team.share(result.bytes, grid, work, &|next, _| {
        task(next);
        Ok(())
    })
}

/// Where the task's first channel starts in `x`.
fn first_position(x: &Tensor<'_>, task: &Task<'_>) -> isize {
    x.offset + task.layer as isize * x.strides[0] + task.column as isize * x.strides[1]
}

/// Each column of `block` is a channel.
#[inline(always)]
fn standardize(method: Normalize, block: &mut Block<'_, f32>) {
    let mut sums = Sums::new(method);
    for pixel in 0..block.rows() {
        sums.add(block.row(pixel));
    }
    let mut means = [0.0; CHANNELS];
    let mut factors = [0.0; CHANNELS];
    for channel in 0..block.columns() {
        means[channel] = sums.mean(channel);
        factors[channel] = sums.factor(channel);
    }

    // The last pixels are the likeliest to be in cache still.
    for pixel in (0..block.rows()).rev() {
        for ((x, mean), factor) in block.row(pixel).iter_mut().zip(&means).zip(&factors) {
            *x = ((f64::from(*x) - mean) * factor) as f32;
        }
    }
}

/// For each channel, the sums of the pixels' distances from the first and of their squares.
///
/// Those give both moments in one pass. In `f64` they lose nothing to a large mean, and a flat channel gives zeros.
struct Sums {
    method: Normalize,
    count: usize,
    origins: [f64; CHANNELS],
    distances: [f64; CHANNELS],
    squares: [f64; CHANNELS],
}

impl Sums {
    fn new(method: Normalize) -> Self {
        Self {
            method,
            count: 0,
            origins: [0.0; CHANNELS],
            distances: [0.0; CHANNELS],
            squares: [0.0; CHANNELS],
        }
    }

    #[inline(always)]
    fn add(&mut self, pixel: &[f32]) {
        if self.count == 0 && self.method.centered {
            for (origin, &x) in self.origins.iter_mut().zip(pixel) {
                *origin = f64::from(x);
            }
        }
        self.count += 1;
        let totals = self.distances.iter_mut().zip(&mut self.squares);
        for ((&x, origin), (sum, square)) in pixel.iter().zip(&self.origins).zip(totals) {
            let distance = f64::from(x) - origin;
            *sum += distance;
            *square += distance * distance;
        }
    }

    /// How far the number that is subtracted lies from the origin.
    fn shift(&self, channel: usize) -> f64 {
        if self.method.centered {
            self.distances[channel] / self.count as f64
        } else {
            0.0
        }
    }

    fn mean(&self, channel: usize) -> f64 {
        self.origins[channel] + self.shift(channel)
    }

    fn factor(&self, channel: usize) -> f64 {
        let shift = self.shift(channel);
        let variance = self.squares[channel] / self.count as f64 - shift * shift;
        (variance + f64::from(self.method.epsilon)).sqrt().recip()
    }
}
