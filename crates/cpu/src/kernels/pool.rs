//! Pooling, alone or as a convolution produces its pixels.

use std::ops::Range;

use tenure_graph::ops::{Pool, Pooling};
use tenure_graph::{Binary, DType, Node};

use super::window::{AXES, Image, Point, Slide, Windows, spatial};
use super::{Kernel, refuse_if};
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Lane, with_lane};
use crate::tensor::pieces;
use crate::threads::Block;

impl Kernel for Pool {
    fn run(&self, call: Call<'_>) -> Outcome {
        with_lane!(call.result.dtype, L => pool::<L>(self, call))
    }

    fn supports(&self, _: Node<'_>) -> Result<(), String> {
        refuse_if(self.windows.len() > AXES, "more than three spatial axes")
    }
}

/// A [`Pool`] over an image of a known size.
#[derive(Clone, Copy, Debug)]
pub struct Pooler {
    pooling: Pooling,
    dtype: DType,
    pub windows: Windows,
    /// What an average takes of each element. It keeps the total in range, and as a power of two rounds nothing.
    share: f32,
}

fn pool<L: Lane>(op: &Pool, mut call: Call<'_>) -> Outcome {
    let (x, channels, dtype) = (
        call.operands.tensor(0),
        call.result.shape[1],
        call.result.dtype,
    );
    let pooler = Pooler::new(op, spatial(x.shape, 1), &call)?;
    let (image, [_, _, width]) = (Image::new(x, pooler.windows), pooler.windows.places());
    // A line is what lies together in the result: the channels of a pixel, or a row of one channel.
    let is_pixel = channels > 1 && call.result.strides[1] == 1;
    let (length, size) = (if is_pixel { channels } else { width }, dtype.bytes());
    call.team.share_items(
        call.result.bytes,
        length * size,
        4 * length * pooler.windows.size(),
        &|first, lines| {
            let [mut totals, mut buffer] = [[L::default(); CHUNK]; 2];
            let step = if is_pixel { 1 } else { width };
            for ((plane, place), line) in pooler
                .windows
                .walk(first * step)
                .step_by(step)
                .zip(lines.chunks_mut(length * size))
            {
                for part in pieces(length, CHUNK) {
                    let (totals, out) = (
                        &mut totals[..part.len()],
                        &mut line[part.start * size..part.end * size],
                    );
                    pooler.start(totals);
                    if is_pixel {
                        pooler.pixel(
                            &image,
                            image.corner(plane, part.start, place),
                            place,
                            totals,
                            &mut buffer,
                        );
                    } else {
                        let corner = image.corner(plane / channels, plane % channels, place);
                        pooler.row(&image, corner, (place, part), totals, &mut buffer);
                    }
                    L::narrow(dtype, totals, out);
                }
            }
            Ok(())
        },
    )
}

impl Pooler {
    /// Pools an image of these `lengths` to the result of `call`.
    pub fn new(op: &Pool, lengths: Point, call: &Call<'_>) -> Result<Self, crate::Fault> {
        let windows = Windows::new(
            &op.windows,
            lengths,
            Some(spatial(call.result.shape, 1)),
            call.symbols,
        )?;
        let most_taps: usize = windows
            .0
            .iter()
            .map(|slide| slide.size.min(slide.length))
            .product();
        let share = 1.0 / most_taps.next_power_of_two() as f32;
        Ok(Self {
            pooling: op.pooling,
            dtype: call.result.dtype,
            windows,
            share,
        })
    }

    fn start<L: Lane>(&self, totals: &mut [L]) {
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

    /// Turns the totals of the window at `place` into means, if it averages.
    fn finish<L: Lane>(&self, place: Point, totals: &mut [L]) {
        let slides = self.windows.0.iter().zip(place);
        let count: usize = match self.pooling {
            Pooling::Max => return,
            Pooling::Average => slides
                .map(|(slide, place)| slide.taps(place).len())
                .product(),
            Pooling::PaddedAverage => slides
                .map(|(slide, place)| slide.padded_taps(place).len())
                .product(),
        };
        let shares = count as f64 * f64::from(self.share);
        totals
            .iter_mut()
            .for_each(|total| *total = total.divided(self.dtype, shares));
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
                corner + image.reach(tap),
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
        ([z, y, _], part): (Point, Range<usize>),
        totals: &mut [L],
        buffer: &mut [L],
    ) {
        let ([planes, rows, _], across, stride) = (
            self.windows.taps([z, y, 0]),
            self.windows.0[2],
            image.place_strides[2],
        );
        for (plane, row) in planes.flat_map(|plane| rows.clone().map(move |row| (plane, row))) {
            for column in 0..across.size {
                let places = across.places_of(column);
                let places = places.start.max(part.start)..places.end.min(part.end);
                if !places.is_empty() {
                    let position =
                        corner + image.reach([plane, row, column]) + places.start as isize * stride;
                    let x = image
                        .tensor
                        .source
                        .run(position, stride, &mut buffer[..places.len()]);
                    self.add(x, &mut totals[places.start - part.start..]);
                }
            }
        }
        if self.pooling != Pooling::Max {
            part.zip(totals.chunks_mut(1))
                .for_each(|(x, total)| self.finish([z, y, x], total));
        }
    }

    /// Fills `out` with the windows of one image from `first` on, a row each.
    ///
    /// `produce` puts some of the image's pixels in a block, a row each. It is asked for at most `limit` at
    /// a time, and each pixel is added at once to every window that holds it, so no band is ever stored.
    pub fn consume(
        &self,
        (first, out): (usize, &mut Block<'_, f32>),
        (limit, buffer): (usize, &mut [f32]),
        produce: &mut dyn FnMut(usize, &mut Block<'_, f32>) -> Outcome,
    ) -> Outcome {
        (0..out.rows()).for_each(|row| self.start(out.row(row)));
        let ([planes, rows, columns], needed) = (
            &self.windows.0,
            self.pixels_under(first..first + out.rows()),
        );
        let pixels = Windows(self.windows.0.map(|slide| Slide {
            places: slide.length,
            ..slide
        }));
        for part in pieces(needed.len(), limit) {
            let mut block = Block::new(buffer, part.len(), out.columns());
            produce(needed.start + part.start, &mut block)?;
            for (index, (_, [z, y, x])) in
                (0..part.len()).zip(pixels.walk(needed.start + part.start))
            {
                for plane in planes.places_over(z) {
                    for row in rows.places_over(y) {
                        let start =
                            ((plane * rows.places + row) * columns.places).wrapping_sub(first);
                        for window in columns
                            .places_over(x)
                            .map(|column| start.wrapping_add(column))
                        {
                            if window < out.rows() {
                                self.add(block.row(index), out.row(window));
                            }
                        }
                    }
                }
            }
        }
        (0..out.rows())
            .zip(self.windows.walk(first))
            .for_each(|(row, (_, place))| self.finish(place, out.row(row)));
        Ok(())
    }

    /// From the first to the last pixel that some windows hold.
    fn pixels_under(&self, windows: Range<usize>) -> Range<usize> {
        let span = |(_, place): (usize, Point)| {
            let (mut first, mut last) = (0, 0);
            for (slide, place) in self.windows.0.iter().zip(place) {
                let mut taps = slide.taps(place);
                first = first * slide.length + slide.under(place, taps.clone().next()?);
                last = last * slide.length + slide.under(place, taps.next_back()?);
            }
            Some(first..last + 1)
        };
        let spans = self
            .windows
            .walk(windows.start)
            .take(windows.len())
            .filter_map(span);
        spans
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .unwrap_or(0..0)
    }
}
