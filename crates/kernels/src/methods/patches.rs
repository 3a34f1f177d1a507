//! The windows of a convolution as the rows of a product.

use core::ops::Range;

use super::window::{Image, Point, SPATIAL_AXES, Stretch};
use crate::product::{DEPTH, Left, SEGMENTS, Table, list_zeros, point_at};
use crate::runs::Runs;
use crate::simd::WIDTH;
use crate::slices::{elements, even_part};

/// A row for each window from `first` on, over the channels of one group.
#[derive(Clone, Copy, Debug)]
pub struct Patches<'a> {
    pub image: &'a Image<'a>,
    pub first: usize,
    pub first_channel: usize,
    pub channels: usize,
    /// Whether channels vary fastest along a row, and not taps.
    pub channels_inner: bool,
    /// Whether rows are copied to a buffer, and not read tap by tap where they lie.
    pub gathers: bool,
}

/// Evenly spaced elements of a row: channels under one tap, or taps along the last axis.
struct Run {
    /// Where it starts in the part of the row that a pass takes.
    start: usize,
    length: usize,
    tap: Point,
    /// How far it lies from the window's corner.
    offset: isize,
}

impl<'a> Patches<'a> {
    /// The runs that `depths` of any row consist of.
    fn runs(&self, depths: Range<usize>) -> impl Iterator<Item = Run> {
        let windows = &self.image.windows;
        let (mut channel, tap) = if self.channels_inner {
            (depths.start % self.channels, depths.start / self.channels)
        } else {
            (depths.start / windows.size(), depths.start % windows.size())
        };
        let mut tap = windows.tap(tap);
        let mut start = 0;
        core::iter::from_fn(move || {
            if start >= depths.len() {
                return None;
            }
            let length = if self.channels_inner {
                self.channels - channel
            } else {
                windows.0[2].size - tap[2]
            };
            let run = Run {
                start,
                length: length.min(depths.len() - start),
                tap,
                offset: self.image.tap_offset(tap) + channel as isize * self.image.channel_stride(),
            };
            start += length;
            self.step(&mut channel, &mut tap);
            Some(run)
        })
    }

    /// Moves to the start of the next run, without the divisions that finding it afresh would take.
    #[inline(always)]
    fn step(&self, channel: &mut usize, tap: &mut Point) {
        let [planes, rows, columns] = &self.image.windows.0;
        let [z, y, x] = *tap;
        if self.channels_inner {
            *channel = 0;
        }
        if self.channels_inner && x + 1 < columns.size {
            *tap = [z, y, x + 1];
        } else if y + 1 < rows.size {
            *tap = [z, y + 1, 0];
        } else if z + 1 < planes.size {
            *tap = [z + 1, 0, 0];
        } else {
            *tap = [0; SPATIAL_AXES];
            *channel += 1;
        }
    }

    /// The places along the last axis at which all of `run` lies on the image.
    #[inline(always)]
    fn places_of(&self, run: &Run) -> Range<usize> {
        let across = &self.image.windows.0[2];
        let places = across.places_of(run.tap[2]);
        if self.channels_inner {
            return places;
        }
        places.start..across.places_of(run.tap[2] + run.length - 1).end
    }

    /// Where `run` would start for the first window of `stretch`. `None` if its line is padding.
    #[inline(always)]
    fn start_of(&self, run: &Run, stretch: &Stretch) -> Option<isize> {
        let [planes, rows, _] = &self.image.windows.0;
        let [z, y, _] = stretch.place;
        let is_inside =
            planes.under(z, run.tap[0]) < planes.length && rows.under(y, run.tap[1]) < rows.length;
        is_inside.then(|| {
            self.image
                .corner(stretch.image, self.first_channel, stretch.place)
                + run.offset
        })
    }

    /// Lists the pixels under each tap where they lie.
    pub fn point(&self, rows: usize, depths: Range<usize>, table: &mut Table<'a>) {
        let values = elements::<f32>(self.image.tensor.source.bytes);
        let step = self.image.place_strides[2];
        let stretches = self.image.windows.stretches(self.first, rows);
        for run in self.runs(depths) {
            let places = self.places_of(&run);
            let entries = list_zeros(rows, table);
            for stretch in stretches.clone() {
                if let Some(start) = self.start_of(&run, &stretch) {
                    let inside = stretch.within(&places);
                    let start = start.wrapping_add(step.wrapping_mul(inside.start as isize));
                    point_at(values, start, step, &mut entries[stretch.rows][inside]);
                }
            }
        }
    }

    /// Copies the rows to `buffer`, a run of many windows at a time.
    fn gather(&self, rows: usize, depths: Range<usize>, buffer: &mut [f32]) {
        let pitch = depths.len();
        let step = self.image.place_strides[2];
        let stretches = self.image.windows.stretches(self.first, rows);
        for run in self.runs(depths) {
            let places = self.places_of(&run);
            for stretch in stretches.clone() {
                let count = stretch.rows.len();
                let out = &mut buffer[stretch.rows.start * pitch + run.start..];
                let Some(start) = self.start_of(&run, &stretch) else {
                    for row in 0..count {
                        out[row * pitch..][..run.length].fill(0.0);
                    }
                    continue;
                };
                let position = |row: usize| start.wrapping_add(step.wrapping_mul(row as isize));

                let inside = stretch.within(&places);
                if !inside.is_empty() {
                    let runs = Runs {
                        start: position(inside.start),
                        step,
                        count: inside.len(),
                        length: run.length,
                        stride: self.run_stride(),
                    };
                    runs.read(
                        self.image.tensor.source,
                        &mut out[inside.start * pitch..],
                        pitch,
                    );
                }
                for row in (0..inside.start).chain(inside.end..count) {
                    let out = &mut out[row * pitch..][..run.length];
                    self.gather_at_edge(&run, stretch.place[2] + row, position(row), out);
                }
            }
        }
    }

    /// How far apart the elements of a run lie.
    fn run_stride(&self) -> isize {
        if self.channels_inner {
            self.image.channel_stride()
        } else {
            self.image.tap_strides[2]
        }
    }

    /// Copies a run of the window at `place` on the last axis, of which some or all is padding.
    fn gather_at_edge(&self, run: &Run, place: usize, position: isize, out: &mut [f32]) {
        out.fill(0.0);
        if self.channels_inner {
            return;
        }
        let taps = self.image.windows.0[2].taps(place);
        let start = taps.start.saturating_sub(run.tap[2]).min(run.length);
        let end = taps.end.saturating_sub(run.tap[2]).min(run.length);
        if start < end {
            let stride = self.run_stride();
            let position = position + start as isize * stride;
            self.image
                .tensor
                .source
                .read(position, stride, &mut out[start..end]);
        }
    }
}

impl Left for Patches<'_> {
    fn depth(&self) -> usize {
        self.channels * self.image.windows.size()
    }

    fn pass_end(&self, start: usize) -> usize {
        let channels = self.channels;
        // Segments must be equally long, so a pass that does not gather takes whole taps, or a part of one.
        let end = if self.gathers {
            start + even_part(self.depth(), DEPTH)
        } else if channels <= DEPTH {
            let taps = even_part(self.image.windows.size(), SEGMENTS.min(DEPTH / channels));
            start + channels * taps
        } else {
            let end_of_tap = (start / channels + 1) * channels;
            end_of_tap.min(start + even_part(channels, DEPTH).next_multiple_of(WIDTH))
        };
        end.min(self.depth())
    }

    /// Under a wide dilation most taps lie on the padding. Whole lines are judged, so that what is left out of a sum
    /// does not depend on where its task starts.
    fn next_occupied(&self, rows: Range<usize>, depths: Range<usize>) -> Range<usize> {
        let slides = &self.image.windows.0;
        if self.gathers || slides.iter().all(|slide| slide.dilation == 1) {
            return rows;
        }
        let mut occupied = rows.end..rows.end;
        for stretch in self
            .image
            .windows
            .stretches(self.first + rows.start, rows.len())
        {
            let is_on_image = |run: Run| {
                self.start_of(&run, &stretch).is_some() && !self.places_of(&run).is_empty()
            };
            if self.runs(depths.clone()).any(is_on_image) {
                occupied.start = occupied.start.min(rows.start + stretch.rows.start);
                occupied.end = rows.start + stretch.rows.end;
            } else if !occupied.is_empty() {
                break;
            }
        }
        occupied
    }

    fn list<'a>(
        &'a self,
        rows: usize,
        depths: Range<usize>,
        buffer: &'a mut [f32],
        table: &mut Table<'a>,
    ) {
        if !self.gathers {
            return self.point(rows, depths, table);
        }
        self.gather(rows, depths.clone(), buffer);
        point_at(buffer, 0, depths.len() as isize, list_zeros(rows, table));
    }
}
