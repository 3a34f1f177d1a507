//! The windows of a convolution as the rows of a product.

use std::ops::Range;

use smallvec::SmallVec;
use tenure_graph::DType;

use super::window::{Image, Point, holds};
use crate::product::{DEPTH, Left, SEGMENTS, Table};
use crate::simd::WIDTH;
use crate::tensor::elements;
use crate::threads::even_part;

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
}

/// Evenly spaced elements of a row: channels under one tap, or taps along the last axis.
struct Run {
    /// Where it starts in the part of the row that a pass takes.
    start: usize,
    length: usize,
    tap: Point,
    /// How far it lies from the window's corner.
    reach: isize,
}

impl Patches<'_> {
    /// Whether a row is worth reading tap by tap where it lies, given adjacent `f32` channels.
    pub fn is_direct(channels: usize, channels_inner: bool) -> bool {
        channels_inner && channels >= WIDTH
    }

    /// Whether rows must be copied before a tile can read them.
    pub fn need_buffer(&self) -> bool {
        let is_ready =
            self.image.tensor.source.dtype == DType::F32 && self.image.channel_stride() == 1;
        !(is_ready && Self::is_direct(self.channels, self.channels_inner))
    }

    fn runs(&self, depths: Range<usize>) -> impl Iterator<Item = Run> {
        let (windows, mut depth) = (&self.image.windows, depths.start);
        std::iter::from_fn(move || {
            let left = depths.end.checked_sub(depth).filter(|&left| left > 0)?;
            let (tap, channel, length) = if self.channels_inner {
                (
                    windows.tap(depth / self.channels),
                    depth % self.channels,
                    self.channels - depth % self.channels,
                )
            } else {
                let tap = windows.tap(depth % windows.size());
                (tap, depth / windows.size(), windows.0[2].size - tap[2])
            };
            let reach = self.image.reach(tap) + channel as isize * self.image.channel_stride();
            let run = Run {
                start: depth - depths.start,
                length: length.min(left),
                tap,
                reach,
            };
            depth += run.length;
            Some(run)
        })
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

    fn point<'a>(&'a self, rows: usize, depths: Range<usize>, table: &mut Table<'a>) {
        let runs: SmallVec<[Run; SEGMENTS]> = self.runs(depths).collect();
        let values = elements::<f32>(self.image.tensor.source.bytes);
        for (corner, taps) in self.windows(rows) {
            for run in &runs {
                let is_inside = taps.as_ref().is_none_or(|taps| holds(taps, run.tap));
                table.push(
                    &if is_inside {
                        &values[(corner + run.reach) as usize..]
                    } else {
                        &ZEROS
                    }[..run.length],
                );
            }
        }
    }

    fn copy(&self, rows: usize, depths: Range<usize>, buffer: &mut [f32]) {
        let (source, length) = (self.image.tensor.source, depths.len());
        let mut runs = SmallVec::<[Run; DEPTH]>::new();
        runs.extend(self.runs(depths));
        let stride = if self.channels_inner {
            self.image.channel_stride()
        } else {
            self.image.tap_strides[2]
        };
        let values: &[f32] = if source.dtype == DType::F32 && stride == 1 {
            elements(source.bytes)
        } else {
            &[]
        };
        let are_short = !values.is_empty() && runs.iter().all(|run| run.length <= SHORT);
        let reach = runs.iter().map(|run| run.reach).max().filter(|_| are_short);
        for (row, (corner, taps)) in self.windows(rows).enumerate() {
            let out = &mut buffer[row * length..];
            if taps.is_none()
                && reach
                    .is_some_and(|reach| corner + reach + SHORT as isize <= values.len() as isize)
            {
                for run in &runs {
                    out[run.start..run.start + SHORT]
                        .copy_from_slice(&values[(corner + run.reach) as usize..][..SHORT]);
                }
                continue;
            }
            for run in &runs {
                let (position, out) = (corner + run.reach, &mut out[run.start..]);
                let part = taps
                    .as_ref()
                    .map_or(0..run.length, |taps| self.part_inside(run, taps));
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
        let ([z, y, x], within) = (run.tap, |column: usize| {
            column.saturating_sub(run.tap[2]).min(run.length)
        });
        match self.channels_inner {
            _ if !planes.contains(&z) || !rows.contains(&y) => 0..0,
            true if columns.contains(&x) => 0..run.length,
            true => 0..0,
            false => within(columns.start)..within(columns.end),
        }
    }
}

impl Left for Patches<'_> {
    fn depth(&self) -> usize {
        self.channels * self.image.windows.size()
    }

    fn pass_end(&self, start: usize) -> usize {
        let (channels, taps) = (self.channels, self.image.windows.size());
        // Segments must be equally long, so a pass takes whole taps, or a part of one.
        let end = match channels {
            _ if self.need_buffer() => start + even_part(self.depth(), DEPTH),
            ..=DEPTH => start + channels * even_part(taps, SEGMENTS.min(DEPTH / channels)),
            _ => (start + even_part(channels, DEPTH).next_multiple_of(WIDTH))
                .min((start / channels + 1) * channels),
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
        if !self.need_buffer() {
            return self.point(rows, depths, table);
        }
        self.copy(rows, depths.clone(), buffer);
        table.extend(buffer.chunks_exact(depths.len()).take(rows));
    }
}
