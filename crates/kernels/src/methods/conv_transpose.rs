//! Transposed convolution: pixels are multiplied by a line of taps at once, and the products added where they land.
//!
//! A *line* runs along the last axis. Each element of the result takes its terms line of taps by line of taps, and
//! within one from the last tap to the first, however the result is cut into tasks.

use core::ops::Range;

use arrayvec::ArrayVec;

use super::pack::channels_last_strides;
use super::scatter_add::{Pixel, Pixels, add_terms};
use super::window::{SPATIAL_AXES, spatial};
use crate::dtype::DType;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Lane};
use crate::product::{Buffers, DEPTH, Finish, Right, Workspace, multiply};
use crate::simd::{WIDTH, vectorize};
use crate::slices::{elements_mut, even_part, pieces};
use crate::team::{Block, Grid, Scratch, ScratchSize, Task};
use crate::tensor::{Reader, Source, Tensor};

/// The most pixels and columns of one product.
const PIXELS: usize = 48;
const COLUMNS: usize = 128;

/// The sums of one task, which stay in the second-level cache while the taps go by.
const SUMS: usize = 1 << 16;
/// The same for a 16-bit result, whose sums lie in scratch.
const BUFFERED_SUMS: usize = 12 << 10;

/// How the elements along one axis are spread over the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Spread {
    /// The number of taps.
    pub size: usize,
    /// The distance between the windows of neighbouring elements.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// How much is cut off before the first element of the result.
    pub before: isize,
}

impl Spread {
    /// That of an axis that the image does not have.
    pub const UNIT: Self = Self {
        size: 1,
        stride: 1,
        dilation: 1,
        before: 0,
    };
}

/// Spreads an image to a channels-last result. A third operand is a bias for each output.
///
/// The filters are `[taps * outputs, channels / groups]`, in [`Arrangement::Filters`](crate::Arrangement::Filters)
/// with a matrix for each group of each [`ConvTranspose::joined_taps`] taps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct ConvTranspose {
    /// An image with fewer axes has [`Spread::UNIT`] first.
    pub spreads: [Spread; SPATIAL_AXES],
    /// How many independent groups the channels form.
    pub groups: usize,
    /// Whether the image is in [`Arrangement::ChannelsLast`](crate::Arrangement::ChannelsLast).
    pub packed_image: bool,
    /// Those of [`ConvTranspose::buffers_for`] that the types and strides need.
    pub buffers: Buffers,
}

impl ConvTranspose {
    /// The taps that one packed matrix holds: a whole `line`, unless other groups' rows lie between them.
    pub fn joined_taps(groups: usize, line: usize) -> usize {
        if groups == 1 { line } else { 1 }
    }

    /// All three buffers, for at most these `pixels` of one image and `channels` of one group, and these `places`
    /// and `outputs` of one image of the result.
    pub fn buffers_for(pixels: usize, channels: usize, places: usize, outputs: usize) -> Buffers {
        let depth = channels.min(DEPTH);
        Buffers {
            rows: pixels.min(PIXELS) * depth,
            panel: depth * WIDTH,
            // A task takes at least one whole pixel.
            sums: places
                .saturating_mul(outputs)
                .min(BUFFERED_SUMS.max(outputs)),
        }
    }
}

impl Kernel for ConvTranspose {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let mut image = operands[0];
        let strides;
        if self.packed_image {
            strides = channels_last_strides(image.shape);
            image.strides = &strides;
        }
        let spreader = Spreader::new(self, image, operands, result.shape);

        let layers = result.shape[0];
        let rows: usize = result.shape[2..].iter().product();
        let columns = spreader.outputs;
        let weights: usize = operands[1].shape.iter().product();
        let pixels = layers * image.shape[2..].iter().product::<usize>();
        let work = weights
            .saturating_mul(pixels)
            .saturating_add(layers * rows * columns);

        let bands = team.threads_for(work).div_ceil(layers);
        let most_sums = if result.dtype == DType::F32 {
            SUMS
        } else {
            BUFFERED_SUMS
        };
        let block_rows = even_part(rows, (most_sums / columns).clamp(1, rows.div_ceil(bands)));
        let grid = Grid {
            layers,
            rows,
            columns,
            element: result.dtype.bytes(),
            block_rows,
            block_columns: columns,
        };
        team.share(result.bytes, grid, work, &|task, scratch| {
            spreader.produce(task, scratch);
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        self.buffers.size()
    }
}

/// A [`Spread`] on an axis of a known length.
#[derive(Clone, Copy)]
struct SpatialAxis {
    size: isize,
    stride: isize,
    dilation: isize,
    before: isize,
    /// The lengths of the image and of the result.
    from: isize,
    to: isize,
    /// The distance between the image's elements.
    step: isize,
}

impl SpatialAxis {
    /// The element of the image whose `tap` lands on `place`.
    fn source(&self, place: isize, tap: isize) -> Option<isize> {
        let distance = place + self.before - tap * self.dilation;
        let element = distance / self.stride;
        (distance >= 0 && distance % self.stride == 0 && element < self.from).then_some(element)
    }

    /// The elements of the image whose windows overlap `places`.
    fn sources(&self, places: &Range<isize>) -> Range<isize> {
        let before_first = (places.start - 1 + self.before - (self.size - 1) * self.dilation)
            .div_euclid(self.stride);
        let last = (places.end - 1 + self.before).div_euclid(self.stride);
        (before_first + 1).max(0)..(last + 1).min(self.from)
    }
}

/// A [`ConvTranspose`] with its operands.
struct Spreader<'a> {
    method: &'a ConvTranspose,
    image: Tensor<'a>,
    filters: Source<'a>,
    bias: Option<Reader<'a>>,
    /// The axes across lines, and the one along them.
    outer: [SpatialAxis; SPATIAL_AXES - 1],
    inner: SpatialAxis,
    outputs: usize,
    joined_taps: usize,
    /// The rows and the columns of one packed matrix.
    channels: usize,
    columns: usize,
}

impl<'a> Spreader<'a> {
    fn new(
        method: &'a ConvTranspose,
        image: Tensor<'a>,
        operands: &[Tensor<'a>],
        shape: &[usize],
    ) -> Self {
        let [outer @ .., inner] = core::array::from_fn::<_, SPATIAL_AXES, _>(|axis| {
            let spread = method.spreads[axis];
            SpatialAxis {
                size: spread.size as isize,
                stride: spread.stride as isize,
                dilation: spread.dilation as isize,
                before: spread.before,
                from: spatial(image.shape, 1)[axis] as isize,
                to: spatial(shape, 1)[axis] as isize,
                step: spatial(image.strides, 0)[axis],
            }
        });
        let outputs = shape[1];
        let joined_taps = ConvTranspose::joined_taps(method.groups, inner.size as usize);
        Self {
            method,
            image,
            filters: operands[1].source,
            bias: operands.get(2).map(Tensor::reader),
            outer,
            inner,
            outputs,
            joined_taps,
            channels: operands[1].shape[1],
            columns: outputs / method.groups * joined_taps,
        }
    }

    fn produce(&self, mut task: Task<'_>, scratch: Scratch<'_>) {
        let dtype = self.image.source.dtype;
        let (mut workspace, sums) = self.method.buffers.take(scratch);
        let products = &mut [0.0; PIXELS * COLUMNS];
        let mut block = task.block.joined();
        let out = block.row(0);
        if dtype == DType::F32 {
            return self.spread(
                task.layer,
                task.row,
                elements_mut(out),
                products,
                &mut workspace,
            );
        }
        let sums = &mut sums[..out.len() / dtype.bytes()];
        self.spread(task.layer, task.row, sums, products, &mut workspace);
        f32::narrow(dtype, sums, out);
    }

    /// Fills `sums` with the result's pixels of one image, from `first` on.
    fn spread(
        &self,
        image: usize,
        first: usize,
        sums: &mut [f32],
        products: &mut [f32],
        workspace: &mut Workspace<'_>,
    ) {
        self.start_from_bias(sums);
        let places = first as isize..(first + sums.len() / self.outputs) as isize;
        let width = self.inner.to;
        // Pixels of several lines share a product, so that narrow images still fill its tiles.
        let mut batch = ArrayVec::<Pixel, PIXELS>::new();
        for tap_line in 0..self.outer.iter().map(|axis| axis.size).product() {
            for line in places.start / width..=(places.end - 1) / width {
                let Some(start) = self.source_line(image, line, tap_line) else {
                    continue;
                };
                let origin = line * width;
                let part = (places.start - origin).max(0)..(places.end - origin).min(width);
                let shift = origin - places.start;
                for element in self.inner.sources(&part) {
                    batch.push(Pixel {
                        position: start + element * self.inner.step,
                        place: shift + element * self.inner.stride - self.inner.before,
                        line: shift + part.start..shift + part.end,
                    });
                    if batch.len() == PIXELS {
                        self.add(&batch, tap_line as usize, sums, products, workspace);
                        batch.clear();
                    }
                }
            }
            self.add(&batch, tap_line as usize, sums, products, workspace);
            batch.clear();
        }
    }

    fn start_from_bias(&self, sums: &mut [f32]) {
        let Some(bias) = &self.bias else {
            return sums.fill(0.0);
        };
        bias.read(0, &mut sums[..self.outputs]);
        // Doubling takes few copies, however few outputs a pixel has.
        let mut filled = self.outputs;
        while filled < sums.len() {
            let count = filled.min(sums.len() - filled);
            sums.copy_within(..count, filled);
            filled += count;
        }
    }

    /// The position of the line of the image that a line of taps takes to a line of the result.
    fn source_line(&self, image: usize, mut line: isize, mut tap_line: isize) -> Option<isize> {
        let mut position = self.image.offset + image as isize * self.image.strides[0];
        for axis in self.outer.iter().rev() {
            position += axis.source(line % axis.to, tap_line % axis.size)? * axis.step;
            line /= axis.to;
            tap_line /= axis.size;
        }
        Some(position)
    }

    /// Adds the products of `pixels` and one line of taps to `sums`.
    fn add(
        &self,
        pixels: &[Pixel],
        tap_line: usize,
        sums: &mut [f32],
        products: &mut [f32],
        workspace: &mut Workspace<'_>,
    ) {
        let Self {
            channels, columns, ..
        } = *self;
        if pixels.is_empty() || channels == 0 {
            return;
        }
        if channels == 1 && columns == 1 {
            return self.add_depthwise(pixels, tap_line, sums);
        }
        let size = self.inner.size as usize;
        for first_tap in (0..size).step_by(self.joined_taps).rev() {
            for group in 0..self.method.groups {
                let matrix =
                    (tap_line * size + first_tap) / self.joined_taps * self.method.groups + group;
                let offset = matrix * columns * channels;
                let right = Right::Packed {
                    source: self.filters,
                    offset,
                    depth: channels,
                    columns,
                };
                let left = Pixels {
                    source: self.image.source,
                    pixels,
                    channels: group * channels..(group + 1) * channels,
                    channel_stride: self.image.strides[1],
                };
                for start in (0..columns).step_by(COLUMNS).rev() {
                    let part = start..columns.min(start + COLUMNS);
                    let mut block = Block::new(products, pixels.len(), part.len());
                    multiply(&left, &right, start, Finish::PLAIN, &mut block, workspace);
                    self.scatter(products, pixels, first_tap, group, part, sums);
                }
            }
        }
    }

    /// Adds to `sums` the `products` of `pixels` and some `columns` of a packed matrix.
    fn scatter(
        &self,
        products: &[f32],
        pixels: &[Pixel],
        first_tap: usize,
        group: usize,
        columns: Range<usize>,
        sums: &mut [f32],
    ) {
        let width = self.outputs / self.method.groups;
        vectorize!(_ => for tap in (columns.start / width..columns.end.div_ceil(width)).rev() {
            let own = columns.start.max(tap * width)..columns.end.min((tap + 1) * width);
            let first_output = group * width + own.start - tap * width;
            let distance = (first_tap + tap) as isize * self.inner.dilation;
            for (pixel, row) in pixels.iter().zip(products.chunks_exact(columns.len())) {
                let Some(target) = pixel.target(distance, sums, self.outputs) else { continue };
                let terms = &row[own.start - columns.start..own.end - columns.start];
                add_terms(&mut target[first_output..][..terms.len()], terms);
            }
        });
    }

    /// As [`Spreader::add`], where each output reads only the channel of its own number.
    fn add_depthwise(&self, pixels: &[Pixel], tap_line: usize, sums: &mut [f32]) {
        let size = self.inner.size as usize;
        let channel_stride = self.image.strides[1];
        let mut weight_buffer = [0.0_f32; CHUNK];
        let mut value_buffer = [0.0_f32; CHUNK];
        for tap in (0..size).rev() {
            for part in pieces(self.outputs, CHUNK) {
                let first_weight = (tap_line * size + tap) * self.outputs + part.start;
                let weights =
                    self.filters
                        .run(first_weight as isize, 1, &mut weight_buffer[..part.len()]);
                let distance = tap as isize * self.inner.dilation;
                vectorize!(_ => for pixel in pixels {
                    let Some(target) = pixel.target(distance, sums, self.outputs) else { continue };
                    let position = pixel.position + part.start as isize * channel_stride;
                    let values = self.image.source.run(position, channel_stride, &mut value_buffer[..part.len()]);
                    for ((sum, value), weight) in target[part.clone()].iter_mut().zip(values).zip(weights) {
                        *sum += value * weight;
                    }
                });
            }
        }
    }
}
