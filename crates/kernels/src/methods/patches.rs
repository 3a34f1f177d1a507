//! The windows of a convolution as the rows of a product.

use core::ops::Range;

use arrayvec::ArrayVec;

use super::window::{Image, Point, holds};
use crate::dtype::DType;
use crate::product::{DEPTH, Left, SEGMENTS, Table};
use crate::simd::WIDTH;
use crate::slices::{elements, even_part};

/// What a tap on the padding reads.
static ZEROS: [f32; DEPTH] = [0.0; DEPTH];
/// Runs up to this long are copied as one vector, and the next run overwrites the excess.
const SHORT: usize = 8;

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

impl Patches<'_> {
    /// The runs that `depths` of any row consist of.
    fn runs(&self, depths: Range<usize>) -> impl Iterator<Item = Run> {
        let mut depth = depths.start;
        core::iter::from_fn(move || {
            if depth >= depths.end {
                return None;
            }
            let run = self.run_at(depth, &depths);
            depth += run.length;
            Some(run)
        })
    }

    #[inline]
    fn run_at(&self, depth: usize, depths: &Range<usize>) -> Run {
        let windows = &self.image.windows;
        let tap;
        let channel;
        let length;
        if self.channels_inner {
            tap = windows.tap(depth / self.channels);
            channel = depth % self.channels;
            length = self.channels - channel;
        } else {
            tap = windows.tap(depth % windows.size());
            channel = depth / windows.size();
            length = windows.0[2].size - tap[2];
        }
        Run {
            start: depth - depths.start,
            length: length.min(depths.end - depth),
            tap,
            offset: self.image.tap_offset(tap) + channel as isize * self.image.channel_stride(),
        }
    }

    /// For each row, the corner of its window, and its taps on the image unless that is all of them.
    #[inline(always)]
    fn windows(&self, rows: usize) -> impl Iterator<Item = (isize, Option<[Range<usize>; 3]>)> {
        let windows = &self.image.windows;
        let inside = windows.inside();
        windows
            .walk(self.first)
            .take(rows)
            .map(move |(image, place)| {
                let taps = (!holds(&inside, place)).then(|| windows.taps(place));
                (self.image.corner(image, self.first_channel, place), taps)
            })
    }

    /// Lists the pixels under each tap where they lie.
    fn point<'a>(&'a self, rows: usize, depths: Range<usize>, table: &mut Table<'a>) {
        let runs: ArrayVec<Run, SEGMENTS> = self.runs(depths).collect();
        let values = elements::<f32>(self.image.tensor.source.bytes);
        for (corner, taps) in self.windows(rows) {
            for run in &runs {
                let is_inside = taps.as_ref().is_none_or(|taps| holds(taps, run.tap));
                let pixel = if is_inside {
                    &values[(corner + run.offset) as usize..]
                } else {
                    &ZEROS
                };
                table.push(&pixel[..run.length]);
            }
        }
    }

    /// Copies the rows to `buffer`, which has [`SHORT`] elements to spare.
    fn gather(&self, rows: usize, depths: Range<usize>, buffer: &mut [f32]) {
        let source = self.image.tensor.source;
        let length = depths.len();
        let mut runs = ArrayVec::<Run, DEPTH>::new();
        runs.extend(self.runs(depths));
        let stride = if self.channels_inner {
            self.image.channel_stride()
        } else {
            self.image.tap_strides[2]
        };
        // Empty unless runs can be copied as they are.
        let values: &[f32] = if source.dtype == DType::F32 && stride == 1 {
            elements(source.bytes)
        } else {
            &[]
        };
        let are_short = !values.is_empty() && runs.iter().all(|run| run.length <= SHORT);
        let furthest = runs.iter().map(|run| run.offset).max().unwrap_or(0);

        for (row, (corner, taps)) in self.windows(rows).enumerate() {
            let out = &mut buffer[row * length..];
            // Nearly every window of a first layer: away from the padding, and from the end of the storage.
            if are_short
                && taps.is_none()
                && corner + furthest + SHORT as isize <= values.len() as isize
            {
                for run in &runs {
                    out[run.start..run.start + SHORT]
                        .copy_from_slice(&values[(corner + run.offset) as usize..][..SHORT]);
                }
                continue;
            }
            for run in &runs {
                let position = corner + run.offset;
                let out = &mut out[run.start..];
                let part = match &taps {
                    Some(taps) => self.part_inside(run, taps),
                    None => 0..run.length,
                };
                match values
                    .get(position as usize..)
                    .and_then(<[f32]>::first_chunk::<SHORT>)
                {
                    Some(values) if run.length <= SHORT => out[..SHORT].copy_from_slice(values),
                    _ => source.read(
                        position + part.start as isize * stride,
                        stride,
                        &mut out[part.clone()],
                    ),
                }
                if part.len() < run.length {
                    out[..part.start].fill(0.0);
                    out[part.end..run.length].fill(0.0);
                }
            }
        }
    }

    /// Which elements of `run` lie on the image.
    fn part_inside(&self, run: &Run, [planes, rows, columns]: &[Range<usize>; 3]) -> Range<usize> {
        let [z, y, x] = run.tap;
        if !planes.contains(&z) || !rows.contains(&y) {
            return 0..0;
        }
        if self.channels_inner {
            return if columns.contains(&x) {
                0..run.length
            } else {
                0..0
            };
        }
        let start = columns.start.saturating_sub(x).min(run.length);
        let end = columns.end.saturating_sub(x).min(run.length);
        start..end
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
        table.extend(buffer.chunks_exact(depths.len()).take(rows));
    }
}
