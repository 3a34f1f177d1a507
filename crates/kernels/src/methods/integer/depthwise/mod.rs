//! Convolutions of bytes in which each filter reads one channel.
//!
//! A lane is a channel. Four rows of the image are interleaved in scratch, so that one dot product takes a tap from
//! each, and every window that overlaps them reads the same lines.

mod wide;

use core::ops::Range;

use fearless_simd::prelude::*;

use super::super::window::{Image, SPATIAL_AXES, Stretch, Window, Windows, spatial};
use super::dot::{Magnitude, Unit, WideUnit};
use super::finish::Finish;
use super::lanes::{
    ByteLine, QUAD, QuadLine, Sign, Sums, channels, interleave, interleave_words, repeat,
};
use super::panel::Panel;
use super::sweep::{Slide, Start};
use super::wide::PANELS;
use super::zeros::{allow_for, signed_zeros};
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::{WIDTH, vectorize};
use crate::slices::pieces;
use crate::team::{Grid, ScratchSize, Task};
use crate::tensor::Tensor;

/// The windows of a task that needs no scratch.
const WIDE_ROWS: usize = 256;

/// An [`IntegerConv`](super::IntegerConv) with a group for each channel of the image, and filters that
/// [`PackBytes::Depthwise`](super::PackBytes::Depthwise) has packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct IntegerDepthwise {
    /// An image with fewer axes has [`Window::UNIT`] first.
    pub windows: [Window; SPATIAL_AXES],
    /// The most windows that it takes at once, which is positive. It sizes the scratch.
    pub max_rows: usize,
}

impl IntegerDepthwise {
    /// The pixels of a row that one window spans.
    fn extent(&self) -> usize {
        let [.., across] = self.windows;
        (across.size - 1)
            .saturating_mul(across.dilation)
            .saturating_add(1)
    }

    /// The words of the interleaved lines, and of the sums.
    fn lengths(&self) -> [usize; 2] {
        // No plan has room for this many, and the sizes that follow from it do not overflow.
        let lines = (self.max_rows - 1)
            .saturating_add(self.extent())
            .min(usize::MAX >> 20);
        [lines * WIDTH, self.max_rows * WIDTH]
    }
}

impl Kernel for IntegerDepthwise {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = operands[0];
        let windows = Windows::new(&self.windows, spatial(x.shape, 1));
        let [planes, rows, across] = windows.0;
        let unit = Unit::best();
        let depthwise = Depthwise {
            image: Image::new(x, windows),
            repeats: result.shape[1] / x.shape[1],
            window_rows: planes.size * rows.size,
            extent: self.extent(),
            longest_stretch: (self.max_rows - 1) / across.stride + 1,
            unit,
            flip: unit.sign().flip(x.source.dtype),
            padding: [operands[2].source.bytes[operands[2].offset as usize]; WIDTH],
            filters: &operands[1],
            filter_zeros: &operands[3],
            finish: Finish::new(operands, result.dtype),
        };

        let pixels = result.shape[0] * windows.count();
        let columns = result.shape[1];
        let work = (pixels * columns).saturating_mul(4 * windows.size());
        let wide_unit = depthwise.wide_unit(columns);
        let (max_rows, unit_columns) = match wide_unit {
            Some(_) => (WIDE_ROWS, PANELS * WIDTH),
            None => (self.max_rows, WIDTH),
        };
        // Whole rows of the result, if they fit, since a stretch ends with its row.
        let block_rows = match max_rows / across.places {
            0 => max_rows,
            rows => rows * across.places,
        };
        let threads = team.threads_for(work);
        let parts = if pixels >= 8 * threads * block_rows {
            1
        } else {
            threads
        };
        let grid = Grid {
            layers: 1,
            rows: pixels,
            columns,
            element: result.dtype.bytes(),
            block_rows,
            block_columns: columns.div_ceil(parts).next_multiple_of(unit_columns),
        };
        let pitch = result.pixel_pitch();
        team.share_pitched(result.bytes, grid, pitch, work, &|mut task, mut scratch| {
            if let Some(unit) = wide_unit {
                depthwise.run_wide(unit, &mut task);
                return Ok(());
            }
            let [lines, sums] = self.lengths().map(|length| scratch.take(length));
            let sums = &mut bytemuck::cast_slice_mut(sums)[..task.block.rows()];
            depthwise.run(&mut task, bytemuck::cast_slice_mut(lines), sums);
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        ScratchSize::of(&self.lengths())
    }
}

struct Depthwise<'a> {
    image: Image<'a>,
    /// The filters for each channel of the image.
    repeats: usize,
    /// The rows of a window, over all its planes.
    window_rows: usize,
    extent: usize,
    /// The most windows whose pixels fit the scratch.
    longest_stretch: usize,
    unit: Unit,
    flip: u8,
    padding: ByteLine,
    filters: &'a Tensor<'a>,
    filter_zeros: &'a Tensor<'a>,
    finish: Finish<'a>,
}

impl Depthwise<'_> {
    fn run(&self, task: &mut Task<'_>, lines: &mut [QuadLine], sums: &mut [Sums]) {
        let windows = &self.image.windows;
        let across = &windows.0[2];
        let size = self.finish.dtype.bytes();
        let stretches = windows.short_stretches(task.row, sums.len(), self.longest_stretch);

        for part in pieces(task.block.columns() / size, WIDTH) {
            let outputs = task.column + part.start..task.column + part.end;
            let panel = self.panel(outputs.start);
            let filter_zeros = self.filter_zeros(&outputs);
            let start = self.start(&outputs, filter_zeros);

            for stretch in stretches.clone() {
                let sums = &mut sums[stretch.rows.clone()];
                let lines = &mut lines[..(sums.len() - 1) * across.stride + self.extent];
                let mut start = Start::From(&start);
                for (quad, rows) in pieces(self.window_rows, QUAD).enumerate() {
                    vectorize!(simd => self.interleave_rows(simd, &stretch, &rows, &outputs, lines));
                    let slide = Slide {
                        lines,
                        weights: &panel.weights()[quad * across.size..][..across.size],
                        stride: across.stride,
                        dilation: across.dilation,
                        sums,
                        width: outputs.len(),
                        start,
                    };
                    self.unit.run(panel.magnitude(), slide);
                    start = Start::SoFar;
                    if let Some(zeros) = &filter_zeros {
                        self.take_off(zeros, rows.len(), lines, sums);
                    }
                }
            }
            let mut out = task.block.part(part.start * size..part.end * size);
            self.finish.write(outputs.start, sums, &mut out);
        }
    }

    /// `None` unless the processor and the first `outputs` filters suit [`Depthwise::run_wide`].
    fn wide_unit(&self, outputs: usize) -> Option<WideUnit> {
        let unit = self.unit.wide()?;
        let has_zeros = pieces(outputs, WIDTH).any(|part| self.filter_zeros(&part).is_some());
        (wide::suits(self) && !has_zeros).then_some(unit)
    }

    #[inline(never)]
    fn run_wide(&self, unit: WideUnit, task: &mut Task<'_>) {
        let size = self.finish.dtype.bytes();
        let mut pixels = wide::NO_PIXELS;
        for part in pieces(task.block.columns() / size, PANELS * WIDTH) {
            unit.run(wide::Channels {
                depthwise: self,
                first: task.row,
                outputs: task.column + part.start..task.column + part.end,
                pixels: &mut pixels,
                out: task.block.part(part.start * size..part.end * size),
            });
        }
    }

    /// How many times the rows of a window are taken, four at a time.
    fn quads_down(&self) -> usize {
        self.window_rows.div_ceil(QUAD)
    }

    /// The panel that starts at an output channel.
    #[inline(always)]
    fn panel(&self, output: usize) -> Panel<'_> {
        let quads = self.quads_down() * self.image.windows.0[2].size;
        Panel::at(self.filters.source.bytes, quads, output / WIDTH)
    }

    /// What the sums of a panel start from: the bias, less what the image's zero point will add.
    #[inline(always)]
    fn start(&self, outputs: &Range<usize>, filter_zeros: Option<ByteLine>) -> Sums {
        let taps = self.image.windows.size() as i32;
        let mut weights = self.panel(outputs.start).column_sums();
        for (sum, &zero) in weights.iter_mut().zip(filter_zeros.iter().flatten()) {
            *sum = sum.wrapping_sub(Sign::Signed.value(zero).wrapping_mul(taps));
        }
        let zero = self.unit.sign().value(self.padding[0] ^ self.flip);
        let mut start = self.finish.start(outputs.start, outputs.len());
        allow_for(zero, weights, &mut start);
        start
    }

    /// The zero points of some filters as signed bytes, unless those are all 0.
    fn filter_zeros(&self, outputs: &Range<usize>) -> Option<ByteLine> {
        let zeros = channels(self.filter_zeros, outputs.start, outputs.len());
        signed_zeros(zeros, outputs.len(), self.filters.source.dtype)
    }

    /// Subtracts the filters' zero points times the first `rows` of each line under each window.
    #[cold]
    fn take_off(&self, zeros: &ByteLine, rows: usize, lines: &[QuadLine], sums: &mut [Sums]) {
        let across = &self.image.windows.0[2];
        // The negative of -128 is no byte, so it is added in two halves.
        for half in 0..2 {
            let weights: QuadLine = core::array::from_fn(|at| {
                let negative = -Sign::Signed.value(zeros[at / QUAD]);
                if at % QUAD < rows {
                    ((negative + half) >> 1) as u8
                } else {
                    0
                }
            });
            for tap in 0..across.size {
                let slide = Slide {
                    lines: &lines[tap * across.dilation..],
                    weights: &[weights],
                    stride: across.stride,
                    dilation: across.dilation,
                    sums,
                    width: WIDTH,
                    start: Start::SoFar,
                };
                self.unit.run(Magnitude::Small, slide);
            }
        }
    }

    /// Fills `lines` with the pixels under some `rows` of the windows of `stretch`, padding included.
    #[inline(always)]
    fn interleave_rows<S: Simd>(
        &self,
        simd: S,
        stretch: &Stretch,
        rows: &Range<usize>,
        outputs: &Range<usize>,
        lines: &mut [QuadLine],
    ) {
        let Range { start, end } = self.image.windows.0[2].on_image(stretch.place[2], lines.len());
        let padding = [self.padding[0] ^ self.flip; QUAD * WIDTH];
        lines[..start].fill(padding);
        lines[end..].fill(padding);
        let lines = &mut lines[start..end];
        if lines.is_empty() {
            return;
        }

        let step = self.step();
        let starts = self.row_starts(stretch, rows, start);

        // The rows after the window's last meet weights of 0.
        let is_as_read = self.flip == 0 && starts[..rows.len()].iter().all(Option::is_some);
        let Some(rows) = self.adjacent(&starts, outputs.start, step, lines.len()) else {
            for (pixel, line) in lines.iter_mut().enumerate() {
                let bytes = self.spaced(&starts, pixel as isize * step, outputs);
                *line = (interleave(simd, bytes.each_ref()) ^ self.flip).to_array();
            }
            return;
        };

        // A row of padding reads another row, and is then masked out and given the zero point.
        let kept = u32::from_ne_bytes(starts.map(|start| start.map_or(0, |_| 0xff)));
        let added = (!kept & u32::from_ne_bytes([self.padding[0]; QUAD]))
            ^ u32::from_ne_bytes([self.flip; QUAD]);
        let step = step as usize;
        let width = outputs.len();
        if is_as_read {
            interleave_pixels(simd, rows, step, width, None, lines);
        } else {
            interleave_pixels(simd, rows, step, width, Some(Patch { kept, added }), lines);
        }
    }

    /// How far the next pixel of a row lies.
    #[inline(always)]
    fn step(&self) -> isize {
        spatial(self.image.tensor.strides, 0)[2]
    }

    /// Where one `pixel` along `stretch` lies in each of at most four `rows`, unless that row is padding.
    #[inline(always)]
    fn row_starts(
        &self,
        stretch: &Stretch,
        rows: &Range<usize>,
        pixel: usize,
    ) -> [Option<isize>; QUAD] {
        let corner =
            self.image.corner(stretch.image, 0, stretch.place) + pixel as isize * self.step();
        let mut starts = [None; QUAD];
        for (start, row) in starts.iter_mut().zip(rows.clone()) {
            *start = self.row_offset(stretch, row).map(|offset| corner + offset);
        }
        starts
    }

    /// How far a row of the first window of `stretch` lies from its corner, unless it is padding.
    #[inline(always)]
    fn row_offset(&self, stretch: &Stretch, row: usize) -> Option<isize> {
        let [planes, rows, _] = &self.image.windows.0;
        let [z, y, _] = stretch.place;
        let tap = if planes.size == 1 {
            [0, row, 0]
        } else {
            [row / rows.size, row % rows.size, 0]
        };
        let is_on_image =
            planes.under(z, tap[0]) < planes.length && rows.under(y, tap[1]) < rows.length;
        is_on_image.then(|| self.image.tap_offset(tap))
    }

    /// The rows from `channel` on, if a vector can be loaded from each of their `count` pixels.
    #[inline(always)]
    fn adjacent(
        &self,
        starts: &[Option<isize>; QUAD],
        channel: usize,
        step: isize,
        count: usize,
    ) -> Option<[&[u8]; QUAD]> {
        if self.repeats != 1 || self.image.channel_stride() != 1 {
            return None;
        }
        let length = (count - 1) * usize::try_from(step).ok()? + WIDTH;
        let any = starts.iter().find_map(|start| *start)?;
        let mut rows = [&[][..]; QUAD];
        for (row, start) in rows.iter_mut().zip(starts) {
            let start = start.unwrap_or(any) as usize + channel;
            *row = self.image.tensor.source.bytes[start..].get(..length)?;
        }
        Some(rows)
    }

    /// The channels that some filters read, of one pixel of each row, from any layout.
    fn spaced(
        &self,
        starts: &[Option<isize>; QUAD],
        offset: isize,
        outputs: &Range<usize>,
    ) -> [ByteLine; QUAD] {
        let mut rows = [self.padding; QUAD];
        for (lane, output) in outputs.clone().enumerate() {
            let offset = offset + (output / self.repeats) as isize * self.image.channel_stride();
            for (row, start) in rows.iter_mut().zip(starts) {
                if let Some(start) = start {
                    row[lane] = self.image.tensor.source.bytes[(start + offset) as usize];
                }
            }
        }
        rows
    }
}

/// Makes each quad `quad & kept ^ added`.
#[derive(Clone, Copy)]
struct Patch {
    kept: u32,
    added: u32,
}

/// Fills `lines` from the pixels of equally long `rows`, which are `step` apart.
#[inline(always)]
fn interleave_pixels<S: Simd>(
    simd: S,
    mut rows: [&[u8]; QUAD],
    step: usize,
    width: usize,
    patch: Option<Patch>,
    lines: &mut [QuadLine],
) {
    let Patch { kept, added } = patch.unwrap_or(Patch { kept: !0, added: 0 });
    let last = rows[0].len().checked_sub(WIDTH).expect("a vector fits");
    for row in &mut rows {
        *row = &row[..last + WIDTH];
    }
    for (pixel, line) in lines.iter_mut().enumerate() {
        // The limit changes nothing, but spares four checks.
        let at = (pixel * step).min(last);
        let mut bytes = [&[0; WIDTH]; QUAD];
        for (bytes, row) in bytes.iter_mut().zip(rows) {
            *bytes = row[at..at + WIDTH].try_into().expect("it is a vector long");
        }
        if simd.level().is_fallback() {
            interleave_words(bytes, width, |quad| (quad & kept) ^ added, line);
        } else {
            *line =
                ((interleave(simd, bytes) & repeat(simd, kept)) ^ repeat(simd, added)).to_array();
        }
    }
}
