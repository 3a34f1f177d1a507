//! Pooling, alone or as a convolution produces its pixels.

use core::ops::Range;

use arrayvec::ArrayVec;
use fearless_simd::{f32x8, prelude::*};

use super::pool_rows::Rows;
use super::window::{Image, Point, SPATIAL_AXES, Window, Windows, spatial};
use crate::dtype::DType;
use crate::error::Outcome;
use crate::formula::Binary;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Lane, with_lane};
use crate::simd::{Floats, Vector, WIDTH, load_leading, splat, store_leading, vectorize};
use crate::slices::{elements, elements_mut, pieces};
use crate::team::Block;
use crate::tensor::Output;

/// The most taps that are listed ahead.
const TAPS: usize = 64;

/// What a [`Pool`] makes of each window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Pooling {
    /// The largest element. Padding never wins.
    Max,
    /// The mean of the elements.
    Average,
    /// The mean with the padding counted as zeros.
    PaddedAverage,
}

/// One number for each window of each channel. The result may be channels-last, and its shape says how many
/// places the windows take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Pool {
    /// Only floats can be averaged.
    pub pooling: Pooling,
    /// An image with fewer axes has [`Window::UNIT`] first.
    pub windows: [Window; SPATIAL_AXES],
}

impl Kernel for Pool {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        with_lane!(arguments.result.dtype, L => pool::<L>(self, arguments))
    }
}

/// A [`Pool`] over an image of a known size.
#[derive(Clone, Copy, Debug)]
pub struct Pooler {
    pub pooling: Pooling,
    dtype: DType,
    pub windows: Windows,
    /// What an average takes of each element. It keeps the total in range, and as a power of two rounds nothing.
    pub share: f32,
}

fn pool<L: Lane>(method: &Pool, arguments: Arguments<'_>) -> Outcome {
    let Arguments {
        operands,
        result,
        mut team,
    } = arguments;
    let pooler = Pooler::new(method, spatial(operands[0].shape, 1), &result);
    let image = Image::new(operands[0], pooler.windows);
    let channels = result.shape[1];
    let size = result.dtype.bytes();
    let [.., width] = pooler.windows.places();

    // A line is what lies together in the result: the channels of a pixel, or a row of one channel.
    let is_pixel = channels > 1 && result.strides[1] == 1;
    let length = if is_pixel { channels } else { width };
    let windows_per_line = if is_pixel { 1 } else { width };
    let work = 4 * length * pooler.windows.size();

    let are_plain = is_pixel
        && result.dtype == DType::F32
        && image.channel_stride() == 1
        && pooler.windows.size() <= TAPS;
    let rows = Rows::new(&pooler, &image).filter(|_| !is_pixel && result.dtype == DType::F32);

    team.share_items(result.bytes, length * size, work, &|first, lines| {
        if are_plain {
            pooler.plain_pixels(&image, first, elements_mut(lines));
            return Ok(());
        }
        if let Some(rows) = &rows {
            rows.pool(first, elements_mut(lines));
            return Ok(());
        }
        let mut totals = [L::default(); CHUNK];
        let mut buffer = [L::default(); CHUNK];
        let places = pooler
            .windows
            .walk(first * windows_per_line)
            .step_by(windows_per_line);
        for ((plane, place), line) in places.zip(lines.chunks_mut(length * size)) {
            for part in pieces(length, CHUNK) {
                let totals = &mut totals[..part.len()];
                let out = &mut line[part.start * size..part.end * size];
                pooler.start(totals);
                if is_pixel {
                    let corner = image.corner(plane, part.start, place);
                    pooler.pixel(&image, corner, place, totals, &mut buffer);
                } else {
                    let corner = image.corner(plane / channels, plane % channels, place);
                    pooler.row(&image, corner, place, part, totals, &mut buffer);
                }
                L::narrow(pooler.dtype, totals, out);
            }
        }
        Ok(())
    })
}

impl Pooler {
    /// Pools an image of these `lengths` to `result`.
    pub fn new(method: &Pool, lengths: Point, result: &Output<'_>) -> Self {
        let windows = Windows::new(&method.windows, lengths).with_places(spatial(result.shape, 1));
        let most_taps: usize = windows
            .0
            .iter()
            .map(|slide| slide.size.min(slide.length))
            .product();
        let share = 1.0 / most_taps.next_power_of_two() as f32;
        Self {
            pooling: method.pooling,
            dtype: result.dtype,
            windows,
            share,
        }
    }

    pub fn start<L: Lane>(&self, totals: &mut [L]) {
        let function = if self.pooling == Pooling::Max {
            Binary::Max
        } else {
            Binary::Add
        };
        totals.fill(L::identity(function, self.dtype));
    }

    #[inline]
    fn add<L: Lane>(&self, x: &[L], totals: &mut [L]) {
        if self.pooling == Pooling::Max {
            L::accumulate(Binary::Max, self.dtype, x, totals);
        } else {
            L::accumulate_share(self.share, x, totals);
        }
    }

    /// The taps along `axis` that an average divides by, at this place on it.
    #[inline(always)]
    pub fn counted_taps(&self, axis: usize, place: usize) -> usize {
        let slide = &self.windows.0[axis];
        match self.pooling {
            Pooling::PaddedAverage => slide.padded_taps(place).len(),
            Pooling::Max | Pooling::Average => slide.taps(place).len(),
        }
    }

    /// Turns the totals of the window at `place` into means, if it averages.
    #[inline(always)]
    fn finish<L: Lane>(&self, place: Point, totals: &mut [L]) {
        if self.pooling == Pooling::Max {
            return;
        }
        let counts = (0..SPATIAL_AXES).map(|axis| self.counted_taps(axis, place[axis]));
        let count: usize = counts.product();
        let shares = count as f64 * f64::from(self.share);
        for total in totals {
            *total = total.divided(self.dtype, shares);
        }
    }

    /// As [`Pooler::add`], in registers.
    #[inline(always)]
    pub fn added<S: Simd, V: Floats<S>>(&self, x: V, total: V) -> V {
        if self.pooling == Pooling::Max {
            (total.simd_gt(x) | total.is_nan()).select(total, x)
        } else {
            total + x * self.share
        }
    }

    /// Fills `out` with the windows from `first` on, of an image with adjacent `f32` channels.
    fn plain_pixels(&self, image: &Image<'_>, first: usize, out: &mut [f32]) {
        let values = elements::<f32>(image.tensor.source.bytes);
        let mut start = [0.0];
        self.start(&mut start);
        let mut taps = ArrayVec::<isize, TAPS>::new();
        let pixels = out.chunks_exact_mut(image.tensor.shape[1]);
        vectorize!(simd => for ((index, place), out) in self.windows.walk(first).zip(pixels) {
            let corner = image.corner(index, 0, place);
            taps.clear();
            self.windows.each_tap(place, |tap| taps.push(corner + image.tap_offset(tap)));
            for part in pieces(out.len(), WIDTH) {
                let mut total = splat(simd, start[0]);
                for &tap in &taps {
                    total = self.added(load_leading(simd, &values[tap as usize + part.start..]), total);
                }
                store_leading(total, &mut out[part]);
            }
            self.finish(place, out);
        });
    }

    /// Some channels of one window.
    fn pixel<L: Lane>(
        &self,
        image: &Image<'_>,
        corner: isize,
        place: Point,
        totals: &mut [L],
        buffer: &mut [L],
    ) {
        self.windows.each_tap(place, |tap| {
            let x = image.tensor.source.run(
                corner + image.tap_offset(tap),
                image.channel_stride(),
                &mut buffer[..totals.len()],
            );
            self.add(x, totals);
        });
        self.finish(place, totals);
    }

    /// Some windows of the row whose first lies at `corner`.
    fn row<L: Lane>(
        &self,
        image: &Image<'_>,
        corner: isize,
        [z, y, _]: Point,
        part: Range<usize>,
        totals: &mut [L],
        buffer: &mut [L],
    ) {
        let [planes, rows, _] = self.windows.taps([z, y, 0]);
        let across = self.windows.0[2];
        let stride = image.place_strides[2];
        // One tap at a time, for all windows at once, so that the inner loop runs along the row.
        for (plane, row) in planes.flat_map(|plane| rows.clone().map(move |row| (plane, row))) {
            for column in 0..across.size {
                let places = across.places_of(column);
                let places = places.start.max(part.start)..places.end.min(part.end);
                if !places.is_empty() {
                    let position = corner
                        + image.tap_offset([plane, row, column])
                        + places.start as isize * stride;
                    let x = image
                        .tensor
                        .source
                        .run(position, stride, &mut buffer[..places.len()]);
                    self.add(x, &mut totals[places.start - part.start..]);
                }
            }
        }
        if self.pooling != Pooling::Max {
            for (x, total) in part.zip(totals.chunks_mut(1)) {
                self.finish([z, y, x], total);
            }
        }
    }

    /// Fills `out` with the windows of one image from `first` on, a row each.
    ///
    /// `produce` puts some of the image's pixels in a block, a row each. It is asked for at most `limit` at
    /// a time, and each pixel is added at once to every window that holds it, so no band is ever stored.
    pub fn consume(
        &self,
        first: usize,
        out: &mut Block<'_, f32>,
        limit: usize,
        buffer: &mut [f32],
        produce: &mut dyn FnMut(usize, &mut Block<'_, f32>) -> Outcome,
    ) -> Outcome {
        for row in 0..out.rows() {
            self.start(out.row(row));
        }

        let needed = self.pixels_under(first..first + out.rows());
        // With a place for each pixel, a walk of the windows gives the pixels' coordinates.
        let pixels = self
            .windows
            .with_places(self.windows.0.map(|slide| slide.length));
        for part in pieces(needed.len(), limit) {
            let start = needed.start + part.start;
            let mut block = Block::new(buffer, part.len(), out.columns());
            produce(start, &mut block)?;
            for stretch in pixels.stretches(start, part.len()) {
                let mut block = block.band(stretch.rows);
                vectorize!(simd => self.add_to_windows(simd, stretch.place, &mut block, first, out));
            }
        }

        for (row, (_, place)) in (0..out.rows()).zip(self.windows.walk(first)) {
            self.finish(place, out.row(row));
        }
        Ok(())
    }

    /// Adds neighbouring `pixels`, of which the first is at `x`, to the windows that hold them. Of those, `out` has
    /// the ones from `first` on.
    #[inline(always)]
    fn add_to_windows<S: Simd>(
        &self,
        simd: S,
        [z, y, x]: Point,
        pixels: &mut Block<'_, f32>,
        first: usize,
        out: &mut Block<'_, f32>,
    ) {
        let [planes, rows, columns] = &self.windows.0;
        for plane in planes.places_over(z) {
            for row in rows.places_over(y) {
                let start = (plane * rows.places + row) * columns.places;
                for column in columns.places_reaching(x..x + pixels.rows()) {
                    // An earlier task's window wraps, and so fails the same test as a later one's.
                    let window = (start + column).wrapping_sub(first);
                    if window >= out.rows() {
                        continue;
                    }
                    let taps = columns.taps_on(column, x..x + pixels.rows());
                    let totals = out.row(window);
                    let first = (columns.under(column, taps.start)).wrapping_sub(x);
                    let pixels = &mut pixels.spaced(first, columns.dilation, taps.len());
                    let mut done = self.add_vectors::<S, Vector<S>>(simd, pixels, 0, totals);
                    done = self.add_vectors::<S, f32x8<S>>(simd, pixels, done, totals);
                    if done < totals.len() {
                        for row in 0..pixels.rows() {
                            self.add(&pixels.row(row)[done..], &mut totals[done..]);
                        }
                    }
                }
            }
        }
    }

    /// Adds each of `pixels` to `totals`, in whole vectors from channel `first` on. Returns where those end.
    #[inline(always)]
    fn add_vectors<S: Simd, V: Floats<S>>(
        &self,
        simd: S,
        pixels: &mut Block<'_, f32>,
        mut first: usize,
        totals: &mut [f32],
    ) -> usize {
        for totals in totals[first..].chunks_exact_mut(V::LEN) {
            let mut total = V::from_slice(simd, totals);
            for row in 0..pixels.rows() {
                total = self.added(
                    V::from_slice(simd, &pixels.row(row)[first..][..V::LEN]),
                    total,
                );
            }
            total.store_slice(totals);
            first += V::LEN;
        }
        first
    }

    /// From the first to the last pixel that some windows hold.
    fn pixels_under(&self, windows: Range<usize>) -> Range<usize> {
        let mut under: Option<Range<usize>> = None;
        for stretch in self.windows.stretches(windows.start, windows.len()) {
            let [z, y, x] = stretch.place;
            // Along a line, later windows start and end later, but for those that hang over its ends.
            let inside = stretch.within(&self.windows.inside()[2]);
            let between = if inside.len() > 2 {
                inside.start + 1..inside.end - 1
            } else {
                0..0
            };
            for index in (0..between.start).chain(between.end..stretch.rows.len()) {
                if let Some(span) = self.span([z, y, x + index]) {
                    let known = under.unwrap_or(span.clone());
                    under = Some(known.start.min(span.start)..known.end.max(span.end));
                }
            }
        }
        under.unwrap_or(0..0)
    }

    /// From the first to the last pixel of one window, unless it lies on the padding alone.
    fn span(&self, place: Point) -> Option<Range<usize>> {
        let mut first = 0;
        let mut last = 0;
        for (slide, place) in self.windows.0.iter().zip(place) {
            let taps = slide.taps(place);
            if taps.is_empty() {
                return None;
            }
            first = first * slide.length + slide.under(place, taps.start);
            last = last * slide.length + slide.under(place, taps.end - 1);
        }
        Some(first..last + 1)
    }
}
