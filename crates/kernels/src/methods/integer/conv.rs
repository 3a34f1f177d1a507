//! Convolutions of bytes, as products whose rows are the windows.

use core::ops::{Range, RangeInclusive};

use fearless_simd::{prelude::*, u8x32, u16x16};

use super::super::window::{Image, Point, SPATIAL_AXES, Window, Windows, spatial};
use super::finish::Finish;
use super::lanes::{ByteLine, QUAD, QuadLine, channels, interleave};
use super::panel::HEADER;
use super::product::{Factors, Pass, Product, Rows};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{WIDTH, vectorize};
use crate::slices::pieces;
use crate::team::{Grid, ScratchSize};
use crate::tensor::{Source, Tensor};
use crate::walk::Walk;

/// The fewest bytes that are worth a call to copy.
const WORTH_A_RUN: usize = 8;
/// The lengths that two moves copy.
const SHORT_RUNS: RangeInclusive<usize> = 4..=32;
/// The most windows whose taps are interleaved at a time. They lie on the stack.
const STRETCH: usize = 4 * WIDTH;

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
    /// Gathers one window after another, a run of channels at a time.
    fn gather_by_windows(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Convolution {
            image,
            inputs,
            zero,
            ..
        } = self.convolution;
        let [_, rows, across] = &image.windows.0;
        let source = image.tensor.source;
        // Where the bytes under a row of taps are evenly spaced, they are one run.
        let along = image.tap_strides[2];
        let stride = if *inputs == 1 {
            along
        } else {
            image.channel_stride()
        };
        let is_joined = stride.wrapping_mul(*inputs as isize) == along;
        let places = image.windows.walk(self.pixel);
        for ((number, place), out) in places.zip(out.chunks_exact_mut(pitch)) {
            let [planes, lines, columns] = image.windows.taps(place);
            if planes.len() * lines.len() * columns.len() < image.windows.size() {
                out.fill(*zero);
            }
            let corner = image.corner(number, self.group * inputs, place);
            let taps = if is_joined { columns.len().max(1) } else { 1 };
            for z in planes {
                for y in lines.clone() {
                    for run in pieces(columns.len(), taps) {
                        let x = columns.start + run.start;
                        let depth = ((z * rows.size + y) * across.size + x) * inputs;
                        let start = depth.max(depths.start);
                        let end = (depth + taps * inputs).min(depths.end);
                        if start < end {
                            let first = corner
                                + image.tap_offset([z, y, x])
                                + (start - depth) as isize * stride;
                            copy_run(
                                source,
                                first,
                                stride,
                                &mut out[start - depths.start..end - depths.start],
                            );
                        }
                    }
                }
            }
        }
    }

    /// Gathers four depths at a time along the rows of the image, and interleaves them.
    fn gather_by_quads(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Convolution { image, inputs, .. } = self.convolution;
        let stretches = stretches(&image.windows, self.pixel, out.len() / pitch, STRETCH);
        let mut strands = [[[0; WIDTH]; STRETCH / WIDTH]; QUAD];
        let out: &mut [[u8; QUAD]] = out.as_chunks_mut().0;
        let pitch = pitch / QUAD;
        for (quad, part) in pieces(depths.len(), QUAD).enumerate() {
            let mut taps = [([0; SPATIAL_AXES], 0); QUAD];
            for (tap, depth) in taps
                .iter_mut()
                .zip(depths.start + part.start..depths.start + part.end)
            {
                *tap = (
                    image.windows.tap(depth / inputs),
                    self.group * inputs + depth % inputs,
                );
            }
            vectorize!(simd => for stretch in stretches.clone() {
                for (strand, &(tap, channel)) in strands.iter_mut().zip(&taps[..part.len()]) {
                    let strand = &mut strand.as_flattened_mut()[..stretch.rows.len()];
                    self.read_strand(simd, &stretch, tap, channel, strand);
                }
                let [a, b, c, d] = &strands;
                for (line, rows) in pieces(stretch.rows.len(), WIDTH).enumerate() {
                    let quads = interleave(simd, [&a[line], &b[line], &c[line], &d[line]]).to_array();
                    let first = (stretch.rows.start + rows.start) * pitch + quad;
                    for (row, quad) in quads.as_chunks().0[..rows.len()].iter().enumerate() {
                        out[first + row * pitch] = *quad;
                    }
                }
            });
        }
    }

    /// Gathers all of each window, one tap at a time, for adjacent channels that are too few to be worth a call.
    fn gather_by_taps(&self, out: &mut [u8], pitch: usize) {
        let Convolution {
            image,
            inputs,
            zero,
            ..
        } = self.convolution;
        let bytes = image.tensor.source.bytes;
        for stretch in stretches(&image.windows, self.pixel, out.len() / pitch, usize::MAX) {
            let out = &mut out[stretch.rows.start * pitch..stretch.rows.end * pitch];
            out.fill(*zero);
            let mut depth = 0;
            let [planes, rows, across] = &image.windows.0;
            for z in 0..planes.size {
                for y in 0..rows.size {
                    for x in 0..across.size {
                        let (rows, mut position) =
                            self.on_image(&stretch, [z, y, x], self.group * inputs);
                        for row in rows {
                            let from = &bytes[position as usize..][..*inputs];
                            copy_short(from, &mut out[row * pitch + depth..][..*inputs]);
                            position = position.wrapping_add(image.place_strides[2]);
                        }
                        depth += inputs;
                    }
                }
            }
        }
    }

    /// The windows of `stretch` whose `tap` is not padding, and where one channel lies under the first of those.
    #[inline(always)]
    fn on_image(&self, stretch: &Stretch, tap: Point, channel: usize) -> (Range<usize>, isize) {
        let image = &self.convolution.image;
        let [planes, rows, across] = &image.windows.0;
        let [z, y, x] = stretch.place;
        let places = across.places_of(tap[2]);
        let start = places.start.saturating_sub(x);
        let end = places.end.saturating_sub(x).min(stretch.rows.len());
        let is_on_image =
            planes.under(z, tap[0]) < planes.length && rows.under(y, tap[1]) < rows.length;
        if !is_on_image || start >= end {
            return (0..0, 0);
        }
        let corner = image.corner(stretch.image, channel, [z, y, x + start]);
        (start..end, corner + image.tap_offset(tap))
    }

    /// Fills `out` with what lies in one channel under one tap of each window of `stretch`.
    #[inline(always)]
    fn read_strand<S: Simd>(
        &self,
        simd: S,
        stretch: &Stretch,
        tap: Point,
        channel: usize,
        out: &mut [u8],
    ) {
        let Convolution { image, zero, .. } = self.convolution;
        let (windows, first) = self.on_image(stretch, tap, channel);
        if windows.len() < out.len() {
            out.fill(*zero);
        }
        let out = &mut out[windows];
        if out.is_empty() {
            return;
        }

        let source = image.tensor.source;
        let step = image.place_strides[2];
        // A stride of 2 is so common in a first layer that it has a loop of vectors.
        let pairs = source.bytes[first as usize..].as_chunks::<2>().0;
        if step != 2 || out.len() < WIDTH || pairs.len() < out.len() {
            return source.copy(first, step, out);
        }
        let last = out.len() - WIDTH;
        for part in pieces(out.len(), WIDTH) {
            let at = part.start.min(last);
            let words = u8x32::from_slice(simd, pairs[at..][..WIDTH].as_flattened())
                .bitcast::<u16x16<S>>()
                .split();
            words.0.narrow(words.1).store_slice(&mut out[at..][..WIDTH]);
        }
    }
}

#[inline(always)]
fn copy_run(source: Source<'_>, first: isize, stride: isize, out: &mut [u8]) {
    if out.len() >= WORTH_A_RUN {
        return source.copy(first, stride, out);
    }
    for (index, out) in out.iter_mut().enumerate() {
        *out = source.bytes[(first + index as isize * stride) as usize];
    }
}

/// Copies a [short run](SHORT_RUNS) as two pieces that may overlap.
#[inline(always)]
fn copy_short(from: &[u8], out: &mut [u8]) {
    #[inline(always)]
    fn ends<const N: usize>(from: &[u8], out: &mut [u8]) {
        let last = from.len() - N;
        out[..N].copy_from_slice(&from[..N]);
        out[last..][..N].copy_from_slice(&from[last..][..N]);
    }
    match from.len() {
        ..8 => ends::<4>(from, out),
        8..16 => ends::<8>(from, out),
        _ => ends::<16>(from, out),
    }
}

impl Factors for Corner<'_> {
    fn gather(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let Convolution { image, inputs, .. } = self.convolution;
        let first_input = self.group * inputs;
        if let Some(rows) = self.convolution.pixel_rows() {
            let shift = (first_input + depths.start) as isize * rows.stride;
            return rows.gather(self.pixel, shift, depths.len(), out, pitch);
        }

        let has_runs = image.channel_stride() == 1 && *inputs >= WORTH_A_RUN;
        let windows = (out.len() / pitch).min(image.windows.0[2].places);
        let has_short_runs = image.channel_stride() == 1 && SHORT_RUNS.contains(inputs);
        if has_short_runs && windows >= QUAD && depths.len() == self.convolution.depth() {
            self.gather_by_taps(out, pitch);
        } else if has_runs || windows < QUAD {
            self.gather_by_windows(depths, out, pitch);
        } else {
            self.gather_by_quads(depths, out, pitch);
        }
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
