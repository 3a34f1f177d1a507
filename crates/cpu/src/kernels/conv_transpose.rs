//! Transposed convolution: pixels are multiplied by a line of taps at once, and the products added where they land.
//!
//! A *line* runs along the last axis. Each element of the result takes its terms line of taps by line of taps, and
//! within one from the last tap to the first, however the result is cut into tasks.

use std::ops::Range;

use smallvec::SmallVec;
use tenure_backend::View;
use tenure_graph::ops::ConvTranspose;
use tenure_graph::{DType, MAX_RANK, Node, Packing};

use super::conv::{channels_last, has_channels_together, repays_rearranging};
use super::pack::Arrangement;
use super::window::AXES;
use super::{Kernel, Lengths, is_single, most, most_of, refuse_if};
use crate::call::{Call, evaluate};
use crate::lanes::{CHUNK, Lane};
use crate::product::{DEPTH, Finish, Left, Right, Table, Workspace, multiply};
use crate::simd::{WIDTH, vectorize};
use crate::tensor::{Reader, Source, Tensor, elements, elements_mut, pieces};
use crate::threads::{Block, Grid, Scratch, Task, even_part};
use crate::{Fault, Outcome};

/// The most pixels and columns of one product.
const PIXELS: usize = 48;
const COLUMNS: usize = 128;

/// The sums of one task, which stay in the second-level cache while the taps go by.
const SUMS: usize = 1 << 16;
/// The same for a 16-bit result, whose sums lie in scratch.
const BUFFERED_SUMS: usize = 12 << 10;

impl Kernel for ConvTranspose {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let mut image = call.operands.tensor(0);
        let strides = call.operands.packing(0).map(|_| channels_last(image.shape));
        image.strides = strides
            .as_ref()
            .map_or(image.strides, |strides| &strides[..image.rank()]);
        let spreader = Spreader::new(self, image, &call)?;
        let layers = call.result.shape[0];
        let rows: usize = call.result.shape[2..].iter().product();
        let columns = spreader.outputs;
        let element = call.result.dtype.bytes();
        let filters: usize = call.operands.tensor(1).shape.iter().product();
        let work = filters
            .saturating_mul(spreader.pixels())
            .saturating_add(layers * rows * columns);
        let bands = call.team.threads_for(work).div_ceil(layers);
        let block_rows = even_part(
            rows,
            (spreader.sizes.most_sums() / columns).clamp(1, rows.div_ceil(bands)),
        );
        let grid = Grid {
            layers,
            rows,
            columns,
            element,
            block_rows,
            block_columns: columns,
        };
        call.team
            .share(call.result.bytes, grid, work, &|task, scratch| {
                spreader.produce(task, scratch);
                Ok(())
            })
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        let filters = node.operand(1);
        refuse_if(!is_single(filters.dtype()), "f64")?;
        refuse_if(self.spreads.len() > AXES, "more than three spatial axes")?;
        let is_sized =
            filters.tensor_type().max_elements().is_some() && !filters.elements().is_run_time();
        refuse_if(!is_sized, "filters whose size is not known before the run")
    }

    fn depth(&self, operands: &mut dyn Iterator<Item = View<'_>>) -> usize {
        let taps = self
            .spreads
            .iter()
            .map(|spread| spread.size as f64 / spread.stride as f64);
        operands.nth(1).map_or(0, |filters| {
            (filters.shape[1] as f64 * taps.product::<f64>()).ceil() as usize
        })
    }

    fn scratch(&self, node: Node<'_>) -> Lengths {
        let image = node.operand(0);
        let result = node.result(0).shape();
        let sizes = Sizes {
            dtype: image.dtype(),
            has_ready_pixels: image.dtype() == DType::F32 && has_channels_together(node),
            has_whole_panels: result[1]
                .as_const()
                .is_some_and(|outputs| has_whole_panels(self, outputs as usize)),
            pixels: most_of(&image.shape()[2..]),
            channels: most(&node.operand(1).dim(1)),
            columns: (most(&result[1]) / self.groups as usize).saturating_mul(joined_taps(self)),
            outputs: most(&result[1]),
            places: most_of(&result[2..]),
        };
        sizes.lengths().into_iter().collect()
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        if operand == 0 && repays_rearranging(node) {
            return Arrangement::ChannelsLast.packing(node.operand(0), true);
        }
        let taps: usize = self
            .spreads
            .iter()
            .map(|spread| spread.size as usize)
            .product();
        let matrices = (taps / joined_taps(self)).checked_mul(self.groups as usize)?;
        let arrangement = Arrangement::Filters {
            groups: matrices,
            channels_inner: false,
        };
        arrangement
            .packing(node.operand(1), true)
            .filter(|_| operand == 1)
    }
}

/// The taps that one packed matrix holds: a whole line, unless other groups' rows lie between them.
fn joined_taps(op: &ConvTranspose) -> usize {
    if op.groups == 1 {
        op.spreads[op.spreads.len() - 1].size as usize
    } else {
        1
    }
}

fn has_whole_panels(op: &ConvTranspose, outputs: usize) -> bool {
    (outputs / op.groups as usize * joined_taps(op)).is_multiple_of(WIDTH)
}

/// What scratch depends on.
struct Sizes {
    dtype: DType,
    /// Whether the channels of a pixel are adjacent `f32`.
    has_ready_pixels: bool,
    /// Whether the columns of a packed matrix fill its last panel.
    has_whole_panels: bool,
    /// The pixels of one image.
    pixels: usize,
    /// The rows and the columns of one packed matrix.
    channels: usize,
    columns: usize,
    /// The channels and the pixels of one image of the result.
    outputs: usize,
    places: usize,
}

impl Sizes {
    fn most_sums(&self) -> usize {
        if self.dtype == DType::F32 {
            SUMS
        } else {
            BUFFERED_SUMS
        }
    }

    /// For copied pixels, a panel and sums.
    fn lengths(&self) -> [usize; 3] {
        let is_single = self.dtype == DType::F32;
        let depth = self.channels.min(DEPTH);
        let sums = self
            .places
            .saturating_mul(self.outputs)
            .min(self.most_sums().max(self.outputs));
        [
            if self.has_ready_pixels {
                0
            } else {
                self.pixels.min(PIXELS) * depth
            },
            if is_single && self.has_whole_panels {
                0
            } else {
                depth * WIDTH
            },
            if is_single { 0 } else { sums },
        ]
    }
}

/// A spatial axis in one run.
#[derive(Clone, Copy)]
struct Way {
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

impl Way {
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

/// A pixel of the image, and where a line of taps takes it among the pixels of a task.
struct Pixel {
    /// Its position in the image.
    position: isize,
    /// Where the first tap lands.
    place: isize,
    /// The task's part of that line of the result. Taps that land outside it are dropped.
    line: Range<isize>,
}

impl Pixel {
    /// The sums that a tap at `distance` from the first adds to.
    #[inline(always)]
    fn target<'s>(
        &self,
        distance: isize,
        sums: &'s mut [f32],
        outputs: usize,
    ) -> Option<&'s mut [f32]> {
        let place = self.place + distance;
        self.line
            .contains(&place)
            .then(|| &mut sums[place as usize * outputs..][..outputs])
    }
}

/// Some channels of some pixels, as the rows of a product.
struct Pixels<'a> {
    source: Source<'a>,
    pixels: &'a [Pixel],
    channels: Range<usize>,
    channel_stride: isize,
}

impl Left for Pixels<'_> {
    fn depth(&self) -> usize {
        self.channels.len()
    }

    fn pass_end(&self, start: usize) -> usize {
        self.depth().min(start + even_part(self.depth(), DEPTH))
    }

    fn list<'a>(
        &'a self,
        rows: usize,
        depths: Range<usize>,
        buffer: &'a mut [f32],
        table: &mut Table<'a>,
    ) {
        let pixels = &self.pixels[..rows];
        let first = (self.channels.start + depths.start) as isize * self.channel_stride;
        let length = depths.len();
        if self.source.dtype != DType::F32 {
            for (pixel, row) in pixels.iter().zip(buffer.chunks_exact_mut(length)) {
                self.source
                    .read(pixel.position + first, self.channel_stride, row);
            }
            return table.extend(buffer.chunks_exact(length).take(rows));
        }
        let values = elements::<f32>(self.source.bytes);
        if self.channel_stride == 1 {
            return table.extend(
                pixels
                    .iter()
                    .map(|pixel| &values[(pixel.position + first) as usize..][..length]),
            );
        }
        // A channel at a time, since its pixels are then the neighbours in memory.
        for channel in 0..length {
            let plane = first + channel as isize * self.channel_stride;
            for (pixel, copy) in pixels
                .iter()
                .zip(buffer[channel..].iter_mut().step_by(length))
            {
                *copy = values[(pixel.position + plane) as usize];
            }
        }
        table.extend(buffer.chunks_exact(length).take(rows));
    }
}

struct Spreader<'a> {
    image: Tensor<'a>,
    filters: Source<'a>,
    bias: Option<Reader<'a>>,
    /// The axes across lines, and the one along them.
    outer: SmallVec<[Way; MAX_RANK]>,
    inner: Way,
    groups: usize,
    outputs: usize,
    joined_taps: usize,
    sizes: Sizes,
}

impl<'a> Spreader<'a> {
    fn new(op: &ConvTranspose, image: Tensor<'a>, call: &Call<'a>) -> Result<Self, Fault> {
        let filters = call.operands.tensor(1);
        let mut outer = SmallVec::new();
        for (axis, spread) in (2..).zip(&op.spreads) {
            outer.push(Way {
                size: spread.size as isize,
                stride: spread.stride as isize,
                dilation: spread.dilation as isize,
                before: evaluate(&spread.before, call.symbols)? as isize,
                from: image.shape[axis] as isize,
                to: call.result.shape[axis] as isize,
                step: image.strides[axis],
            });
        }
        let inner = outer.pop().expect("the shape rule requires a spatial axis");
        let groups = op.groups as usize;
        let outputs = call.result.shape[1];
        let sizes = Sizes {
            dtype: image.source.dtype,
            has_ready_pixels: image.source.dtype == DType::F32 && image.strides[1] == 1,
            has_whole_panels: has_whole_panels(op, outputs),
            pixels: image.shape[2..].iter().product(),
            channels: filters.shape[1],
            columns: outputs / groups * joined_taps(op),
            outputs,
            places: call.result.shape[2..].iter().product(),
        };
        let bias = op.bias.then(|| call.operands.tensor(2).reader());
        let joined_taps = joined_taps(op);
        Ok(Self {
            image,
            filters: filters.source,
            bias,
            outer,
            inner,
            groups,
            outputs,
            joined_taps,
            sizes,
        })
    }

    /// The pixels of all images.
    fn pixels(&self) -> usize {
        self.image.shape[0] * self.image.shape[2..].iter().product::<usize>()
    }

    fn produce(&self, mut task: Task<'_>, mut scratch: Scratch<'_>) {
        let [rows, panel, sums] = self.sizes.lengths().map(|length| scratch.take(length));
        let products = &mut [0.0; PIXELS * COLUMNS];
        let mut workspace = Workspace { rows, panel };
        let mut block = task.block.joined();
        let out = block.row(0);
        if self.sizes.dtype == DType::F32 {
            return self.spread(
                task.layer,
                task.row,
                elements_mut(out),
                products,
                &mut workspace,
            );
        }
        let sums = &mut sums[..out.len() / self.sizes.dtype.bytes()];
        self.spread(task.layer, task.row, sums, products, &mut workspace);
        f32::narrow(self.sizes.dtype, sums, out);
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
        let mut batch = SmallVec::<[Pixel; PIXELS]>::new();
        for tap_line in 0..self.outer.iter().map(|way| way.size).product() {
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
        for way in self.outer.iter().rev() {
            position += way.source(line % way.to, tap_line % way.size)? * way.step;
            line /= way.to;
            tap_line /= way.size;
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
        let Sizes {
            channels, columns, ..
        } = self.sizes;
        if pixels.is_empty() || channels == 0 {
            return;
        }
        if channels == 1 && columns == 1 {
            return self.add_depthwise(pixels, tap_line, sums);
        }
        let size = self.inner.size as usize;
        for first_tap in (0..size).step_by(self.joined_taps).rev() {
            for group in 0..self.groups {
                let matrix = (tap_line * size + first_tap) / self.joined_taps * self.groups + group;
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
                    multiply(&left, (&right, start), Finish::PLAIN, &mut block, workspace);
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
        let width = self.outputs / self.groups;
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
        let [mut weight_buffer, mut value_buffer] = [[0.0_f32; CHUNK]; 2];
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

/// Whole vectors first, so that a short run does not pay for the set-up of an unrolled loop.
#[inline(always)]
fn add_terms(sums: &mut [f32], terms: &[f32]) {
    let (whole_sums, last_sums) = sums.as_chunks_mut::<WIDTH>();
    let (whole_terms, last_terms) = terms.as_chunks::<WIDTH>();
    for (sums, terms) in whole_sums.iter_mut().zip(whole_terms) {
        *sums = std::array::from_fn(|lane| sums[lane] + terms[lane]);
    }
    for (sum, term) in last_sums.iter_mut().zip(last_terms) {
        *sum += term;
    }
}
