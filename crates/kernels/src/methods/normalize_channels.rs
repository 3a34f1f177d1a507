//! Normalisation over the pixels of a channels-last image, for many channels side by side.

use arrayvec::ArrayVec;

use super::normalize::{COST, Normalize};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{WIDTH, vectorize};
use crate::slices::pieces;
use crate::team::{Block, Grid, Task};
use crate::tensor::Tensor;

/// The most channels that are worked on side by side. A task has more only if they are one group.
const CHANNELS: usize = 128;

/// What a [`Normalize`] of `f32[batch, channels, pixels]` subtracts from each channel, and then multiplies it by.
/// The result is `f32[batch, 2, channels]`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Moments(pub Normalize);

impl Kernel for Moments {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let x = &arguments.operands[0];
        share_channels(arguments, 2, 1, &|mut task| {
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
                let spread = sums.spread(channel);
                block.row(0)[channel] = spread.mean as f32;
                block.row(1)[channel] = self.0.factor(spread.variance) as f32;
            }
        })
    }
}

/// As [`Normalize`] does, over the pixels of neighbouring channels of `f32[batch, channels, pixels]`. The result is
/// channels-last, and the operand may lie in it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct NormalizeGroups {
    /// What is done to each group.
    pub normalize: Normalize,
    /// The channels of a group, at least one. The last may have fewer.
    pub members: usize,
}

impl Kernel for NormalizeGroups {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let x = &arguments.operands[0];
        share_channels(arguments, x.shape[2], self.members, &|mut task| {
            let start = first_position(x, &task);
            let mut block = task.block.cast();
            if !x.in_result {
                for pixel in 0..block.rows() {
                    let position = start + pixel as isize * x.strides[2];
                    x.source.read(position, x.strides[1], block.row(pixel));
                }
            }
            vectorize!(_ => {
                let groups = self.measure(&mut block);
                self.standardize(&groups, &mut block);
            });
        })
    }
}

impl NormalizeGroups {
    /// Each column of `block` is a channel.
    #[inline(always)]
    fn measure(self, block: &mut Block<'_, f32>) -> ArrayVec<Spread, CHANNELS> {
        let mut groups = ArrayVec::<Spread, CHANNELS>::new();
        for channels in pieces(block.columns(), CHANNELS) {
            let mut sums = Sums::new(self.normalize);
            for pixel in 0..block.rows() {
                sums.add(&block.row(pixel)[channels.clone()]);
            }
            for (index, channel) in channels.enumerate() {
                let spread = sums.spread(index);
                match channel % self.members {
                    0 => groups.push(spread),
                    earlier => groups[channel / self.members].join(earlier, spread),
                }
            }
        }
        groups
    }

    #[inline(always)]
    fn standardize(self, groups: &[Spread], block: &mut Block<'_, f32>) {
        for channels in pieces(block.columns(), CHANNELS) {
            let mut means = [0.0; CHANNELS];
            let mut factors = [0.0; CHANNELS];
            for (index, channel) in channels.clone().enumerate() {
                let group = groups[channel / self.members];
                means[index] = group.mean;
                factors[index] = self.normalize.factor(group.variance);
            }

            // The last pixels are the likeliest to be in cache still.
            for pixel in (0..block.rows()).rev() {
                let row = &mut block.row(pixel)[channels.clone()];
                for ((x, mean), factor) in row.iter_mut().zip(&means).zip(&factors) {
                    *x = ((f64::from(*x) - mean) * factor) as f32;
                }
            }
        }
    }
}

/// Gives each task whole groups of `members` channels of one image, in a result that has `rows` numbers for each channel.
fn share_channels(
    arguments: Arguments<'_>,
    rows: usize,
    members: usize,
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
    let groups = share.next_multiple_of(WIDTH).min(CHANNELS) / members;
    let grid = Grid {
        layers: shape[0],
        rows,
        columns: shape[1],
        element: size_of::<f32>(),
        block_rows: rows,
        block_columns: groups.max(1) * members,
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

/// What is subtracted from some numbers, and the mean of the squares that are left.
#[derive(Clone, Copy)]
struct Spread {
    mean: f64,
    variance: f64,
}

impl Spread {
    /// Adds a channel to the `earlier` ones that it stands for. Equal channels change nothing.
    fn join(&mut self, earlier: usize, channel: Self) {
        let share = 1.0 / (earlier + 1) as f64;
        let distance = channel.mean - self.mean;
        let between = (1.0 - share) * distance * distance;
        self.mean += share * distance;
        self.variance += share * (channel.variance - self.variance + between);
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

    fn spread(&self, channel: usize) -> Spread {
        // How far the number that is subtracted lies from the origin.
        let shift = if self.method.centered {
            self.distances[channel] / self.count as f64
        } else {
            0.0
        };
        Spread {
            mean: self.origins[channel] + shift,
            variance: self.squares[channel] / self.count as f64 - shift * shift,
        }
    }
}
