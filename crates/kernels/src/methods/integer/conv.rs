//! Convolutions of bytes, as products whose rows are the windows.

use core::ops::Range;

use super::super::window::{Image, SPATIAL_AXES, Window, Windows, spatial};
use super::finish::Finish;
use super::gather::Gather;
use super::in_place::InPlace;
use super::lanes::{ByteLine, QUAD, QuadLine, channels};
use super::panel::HEADER;
use super::product::{Factors, Pass, Product, Rows};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::WIDTH;
use crate::team::{Grid, ScratchSize};
use crate::tensor::Tensor;
use crate::walk::Walk;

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
        let corner = |pixel: usize, channel: usize| Corner {
            convolution: &convolution,
            pixel,
            group: channel / convolution.outputs.max(1),
            channel,
        };
        let in_place = product
            .wide_unit()
            .and_then(|unit| {
                InPlace::new(
                    unit,
                    &convolution.image,
                    convolution.inputs,
                    convolution.zero,
                )
            })
            .filter(|_| product.takes_raw_rows(&corner(0, 0), columns));
        let [block_rows, block_columns] = match &in_place {
            Some(in_place) => in_place.block(team.threads_for(work), rows, columns),
            None => pass.block(&team, [1, rows, columns], work),
        };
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
            let factors = corner(task.row, task.column);
            match &in_place {
                Some(in_place) => in_place.run(&product, &factors, factors.group, &mut task),
                None => product.run(&factors, task.column, &mut task.block, scratch),
            }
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
    fn pixel_rows(&self) -> Option<Rows<'_>> {
        Some(Rows {
            source: self.image.tensor.source,
            starts: self.pixels.as_ref()?,
            stride: self.image.channel_stride(),
        })
    }

    fn depth(&self) -> usize {
        self.inputs * self.image.windows.size()
    }
}

/// The factors from where a task starts.
struct Corner<'a> {
    convolution: &'a Convolution<'a>,
    pixel: usize,
    group: usize,
    /// Counted over all groups.
    channel: usize,
}

impl Factors for Corner<'_> {
    fn gather(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Convolution { image, inputs, .. } = self.convolution;
        let first_input = self.group * inputs;
        if let Some(rows) = self.convolution.pixel_rows() {
            let shift = (first_input + depths.start) as isize * rows.stride;
            return rows.gather(self.pixel, shift, depths.len(), out, pitch);
        }
        let gather = Gather {
            image,
            pixel: self.pixel,
            channel: first_input,
            inputs: *inputs,
            zero: self.convolution.zero,
        };
        gather.run(depths, out, pitch);
    }

    fn adjacent_rows(&self, count: usize) -> Option<&[u8]> {
        let rows = self.convolution.pixel_rows().filter(|_| self.group == 0)?;
        rows.adjacent(self.pixel, count, self.convolution.inputs)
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
