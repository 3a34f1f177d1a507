//! Convolutions of bytes, as products whose rows are the windows.

use core::ops::Range;

use super::super::window::{Image, Point, SPATIAL_AXES, Window, Windows, spatial};
use super::finish::Finish;
use super::lanes::{ByteLine, QUAD, QuadLine, channels};
use super::panel::HEADER;
use super::product::{Factors, Pass, Product, Rows};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::WIDTH;
use crate::slices::pieces;
use crate::team::{Grid, ScratchSize};
use crate::tensor::Tensor;
use crate::walk::Walk;

/// The fewest adjacent channels that are quicker to copy pixel by pixel than channel by channel.
const WORTH_A_COPY: usize = 8;

/// An image of bytes convolved with filters that [`PackBytes::Filters`](super::PackBytes::Filters) has packed.
///
/// The image's zero point follows them, which is also its padding, and then that of the filters, for each or for all.
/// The other operands are those of an [`IntegerMatMul`](super::IntegerMatMul).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct IntegerConv {
    /// An image with fewer axes has [`Window::UNIT`] first.
    pub windows: [Window; SPATIAL_AXES],
    /// How many independent groups the channels form.
    pub groups: usize,
    /// The most windows that it takes at once. This and the depth size the scratch, and any values give the same
    /// result.
    pub max_rows: usize,
    /// The most bytes of one window that it takes at once.
    pub max_depth: usize,
}

impl Kernel for IntegerConv {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0];
        let windows = Windows::new(&self.windows, spatial(x.shape, 1));
        let is_pointwise = self.windows == [Window::UNIT; SPATIAL_AXES];
        let convolution = Convolution {
            image: Image::new(x, windows),
            pixels: is_pointwise.then(|| x.walk([0].into_iter().chain(2..x.rank()))),
            inputs: x.shape[1] / self.groups,
            outputs: result.shape[1] / self.groups,
            zero: operands[2].source.bytes[operands[2].offset as usize],
            filters: operands[1].source.bytes.as_chunks().0,
            filter_zeros: &operands[3],
        };
        let pass = Pass::new(self.max_rows, self.max_depth);
        let dtypes = [x.source.dtype, operands[1].source.dtype];
        let finish = Finish::new(operands, result.dtype);
        let product = Product::new(pass, convolution.depth(), dtypes, finish);

        let rows = result.shape[0] * windows.count();
        let columns = result.shape[1];
        let work = (rows * columns).saturating_mul(convolution.depth());
        let [block_rows, block_columns] = pass.block(&team, [1, rows, columns], work);
        let grid = Grid {
            layers: 1,
            rows,
            columns,
            element: result.dtype.bytes(),
            block_rows,
            block_columns: if self.groups > 1 {
                convolution.outputs
            } else {
                block_columns
            },
        };
        let pitch = result.pixel_pitch();
        team.share_pitched(result.bytes, grid, pitch, work, &|mut task, scratch| {
            let factors = Corner {
                convolution: &convolution,
                pixel: task.row,
                group: task.column / convolution.outputs,
                channel: task.column,
            };
            product.run(&factors, task.column, &mut task.block, scratch);
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        Pass::new(self.max_rows, self.max_depth).scratch()
    }
}

struct Convolution<'a> {
    image: Image<'a>,
    /// Where each pixel starts, if the windows are just the pixels.
    pixels: Option<Walk>,
    /// The channels of each group.
    inputs: usize,
    outputs: usize,
    zero: u8,
    filters: &'a [QuadLine],
    filter_zeros: &'a Tensor<'a>,
}

impl Convolution<'_> {
    fn depth(&self) -> usize {
        self.inputs * self.image.windows.size()
    }
}

/// Neighbouring windows along the last axis.
#[derive(Clone)]
pub struct Stretch {
    pub image: usize,
    /// That of the first.
    pub place: Point,
    /// Which they are among those that were asked for.
    pub rows: Range<usize>,
}

/// `count` windows from `first` on, in stretches of at most `limit`.
pub fn stretches(
    windows: &Windows,
    first: usize,
    count: usize,
    limit: usize,
) -> impl Iterator<Item = Stretch> + Clone + use<> {
    let [depth, height, width] = windows.places();
    let (mut image, mut place) = windows.walk(first).next().unwrap_or_default();
    let mut done = 0;
    core::iter::from_fn(move || {
        if done == count {
            return None;
        }
        let length = (width - place[2]).min(count - done).min(limit);
        let stretch = Stretch {
            image,
            place,
            rows: done..done + length,
        };
        done += length;
        place = match place {
            [z, y, x] if x + length < width => [z, y, x + length],
            [z, y, _] if y + 1 < height => [z, y + 1, 0],
            [z, ..] if z + 1 < depth => [z + 1, 0, 0],
            _ => {
                image += 1;
                [0; SPATIAL_AXES]
            }
        };
        Some(stretch)
    })
}

/// The factors from where a task starts.
struct Corner<'a> {
    convolution: &'a Convolution<'a>,
    pixel: usize,
    group: usize,
    /// Counted over all groups.
    channel: usize,
}

impl Corner<'_> {
    /// Fills `columns` of each row of `out` with the channels from `first` on that lie under one tap.
    fn gather_tap(
        &self,
        stretch: &Stretch,
        tap: Point,
        first: usize,
        columns: Range<usize>,
        out: &mut [u8],
        pitch: usize,
    ) {
        let image = &self.convolution.image;
        let [planes, rows, across] = &image.windows.0;
        let [z, y, x] = stretch.place;
        let count = stretch.rows.len();
        let is_on_image =
            planes.under(z, tap[0]) < planes.length && rows.under(y, tap[1]) < rows.length;
        let places = if is_on_image {
            across.places_of(tap[2])
        } else {
            0..0
        };
        let start = places.start.saturating_sub(x).min(count);
        let end = places.end.saturating_sub(x).clamp(start, count);
        for row in (0..start).chain(end..count) {
            out[row * pitch..][columns.clone()].fill(self.convolution.zero);
        }
        if start == end {
            return;
        }

        let source = image.tensor.source;
        let step = image.place_strides[2];
        let corner = image.corner(stretch.image, first, [z, y, x + start]) + image.tap_offset(tap);
        let out = &mut out[start * pitch..end * pitch];
        if image.channel_stride() == 1 && columns.len() >= WORTH_A_COPY {
            for (row, out) in out.chunks_exact_mut(pitch).enumerate() {
                source.copy(corner + row as isize * step, 1, &mut out[columns.clone()]);
            }
            return;
        }
        let count = end - start;
        for (channel, column) in columns.enumerate() {
            let first = corner + channel as isize * image.channel_stride();
            let out = &mut out[column..];
            // The usual steps have loops with fewer checks.
            match step {
                1 => scatter::<1>(&source.bytes[first as usize..][..count], out, pitch),
                2 => scatter::<2>(&source.bytes[first as usize..][..2 * count - 1], out, pitch),
                _ => {
                    for row in 0..count {
                        out[row * pitch] = source.bytes[(first + row as isize * step) as usize];
                    }
                }
            }
        }
    }
}

/// Copies every `STEP`th of `bytes`, of which the last is one, to every `pitch`th of `out`.
#[inline(always)]
fn scatter<const STEP: usize>(bytes: &[u8], out: &mut [u8], pitch: usize) {
    let mut at = 0;
    for &byte in bytes.iter().step_by(STEP) {
        out[at] = byte;
        at += pitch;
    }
}

impl Factors for Corner<'_> {
    fn gather(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Convolution { image, inputs, .. } = self.convolution;
        let first_input = self.group * inputs;
        if let Some(starts) = &self.convolution.pixels {
            let rows = Rows {
                source: image.tensor.source,
                starts,
                stride: image.channel_stride(),
            };
            let shift = (first_input + depths.start) as isize * rows.stride;
            return rows.gather(self.pixel, shift, depths.len(), out, pitch);
        }

        let stretches = stretches(&image.windows, self.pixel, out.len() / pitch, usize::MAX);
        for (index, under_tap) in pieces(depths.end, *inputs).enumerate() {
            if under_tap.end <= depths.start {
                continue;
            }
            let start = under_tap.start.max(depths.start);
            let first = first_input + start - under_tap.start;
            let columns = start - depths.start..under_tap.end - depths.start;
            let tap = image.windows.tap(index);
            for stretch in stretches.clone() {
                let out = &mut out[stretch.rows.start * pitch..stretch.rows.end * pitch];
                self.gather_tap(&stretch, tap, first, columns.clone(), out, pitch);
            }
        }
    }

    fn row_zero(&self, _: usize) -> u8 {
        self.convolution.zero
    }

    fn rows_share_zero(&self) -> bool {
        true
    }

    fn column_zeros(&self, columns: Range<usize>) -> ByteLine {
        let first = self.channel + columns.start;
        channels(self.convolution.filter_zeros, first, columns.len())
    }

    fn packed(&self, column: usize) -> Option<&[QuadLine]> {
        let outputs = self.convolution.outputs;
        let within = self.channel - self.group * outputs + column;
        let panel = self.group * outputs.div_ceil(WIDTH) + within / WIDTH;
        let lines = HEADER + self.convolution.depth().div_ceil(QUAD);
        Some(&self.convolution.filters[panel * lines..])
    }
}
