//! Where windows lie over an image. Images with fewer than three axes get leading ones of length 1.

use core::ops::Range;

use crate::tensor::Tensor;

/// The most spatial axes.
pub const SPATIAL_AXES: usize = 3;

/// How a window moves along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Window {
    /// The number of taps.
    pub size: usize,
    /// The distance between windows.
    pub stride: usize,
    /// The distance between taps.
    pub dilation: usize,
    /// The padding before the first element.
    pub before: usize,
    /// The padding after the last.
    pub after: usize,
}

impl Window {
    /// The window of an axis that the image does not have.
    pub const UNIT: Self = Self {
        size: 1,
        stride: 1,
        dilation: 1,
        before: 0,
        after: 0,
    };
}

/// A coordinate for each spatial axis.
pub type Point = [usize; SPATIAL_AXES];

/// The spatial part of an image's shape or strides, with `padding` before them if they are too few.
pub fn spatial<T: Copy>(values: &[T], padding: T) -> [T; SPATIAL_AXES] {
    let mut padded = [padding; SPATIAL_AXES];
    padded[SPATIAL_AXES + 2 - values.len()..].copy_from_slice(&values[2..]);
    padded
}

/// A [`Window`] on an axis of a known length.
#[derive(Clone, Copy, Debug)]
pub struct Slide {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
    /// The length of the axis.
    pub length: usize,
    /// How many places the window takes.
    pub places: usize,
}

impl Slide {
    /// It takes as many places as fit.
    fn new(window: Window, length: usize) -> Self {
        let Window {
            size,
            stride,
            dilation,
            before,
            after,
        } = window;
        let extent = (size - 1) * dilation + 1;
        let places = match (before + length + after).checked_sub(extent) {
            Some(travel) => travel / stride + 1,
            None => 0,
        };
        Self {
            size,
            stride,
            dilation,
            before,
            after,
            length,
            places,
        }
    }

    /// The coordinate under a tap. Outside the axis it is at least `length`, as it wraps below zero.
    #[inline(always)]
    pub fn under(&self, place: usize, tap: usize) -> usize {
        (place * self.stride + tap * self.dilation).wrapping_sub(self.before)
    }

    /// Which of `count` neighbouring coordinates, from the start of the window at `place` on, are not padding.
    #[inline(always)]
    pub fn on_image(&self, place: usize, count: usize) -> Range<usize> {
        let first = place * self.stride;
        let start = self.before.saturating_sub(first).min(count);
        let end = (self.before + self.length).saturating_sub(first);
        start..end.clamp(start, count)
    }

    /// The taps that lie on the axis.
    #[inline(always)]
    pub fn taps(&self, place: usize) -> Range<usize> {
        self.taps_on(place, 0..self.length)
    }

    /// The taps that lie on some `coordinates` of the axis.
    #[inline(always)]
    pub fn taps_on(&self, place: usize, coordinates: Range<usize>) -> Range<usize> {
        steps_within(
            self.before + coordinates.start..self.before + coordinates.end,
            place * self.stride,
            self.dilation,
            self.size,
        )
    }

    /// The taps that lie on the axis or its padding.
    pub fn padded_taps(&self, place: usize) -> Range<usize> {
        steps_within(
            0..self.before + self.length + self.after,
            place * self.stride,
            self.dilation,
            self.size,
        )
    }

    /// The places at which a tap lies on the axis.
    pub fn places_of(&self, tap: usize) -> Range<usize> {
        steps_within(
            self.before..self.before + self.length,
            tap * self.dilation,
            self.stride,
            self.places,
        )
    }

    /// The places at which some of `coordinates` lie between the first tap and the last.
    #[inline]
    pub fn places_reaching(&self, coordinates: Range<usize>) -> Range<usize> {
        let span = (self.size - 1) * self.dilation;
        let first = (coordinates.start + self.before).saturating_sub(span);
        steps_within(
            first..coordinates.end + self.before,
            0,
            self.stride,
            self.places,
        )
    }

    /// The places at which some tap lies on `coordinate`.
    #[inline]
    pub fn places_over(&self, coordinate: usize) -> impl Iterator<Item = usize> + Clone {
        let padded = coordinate + self.before;
        self.places_reaching(coordinate..coordinate + 1)
            .filter(move |place| {
                self.dilation == 1 || (padded - place * self.stride).is_multiple_of(self.dilation)
            })
    }
}

/// Which of `count` steps from `start` land in `range`.
#[inline(always)]
fn steps_within(range: Range<usize>, start: usize, step: usize, count: usize) -> Range<usize> {
    // This runs for each pixel, so the usual steps avoid a division.
    let to_reach = |goal: usize| match (goal.saturating_sub(start), step) {
        (distance, 1) => distance.min(count),
        (distance, 2) => distance.div_ceil(2).min(count),
        (distance, _) => distance.div_ceil(step).min(count),
    };
    to_reach(range.start)..to_reach(range.end)
}

/// Neighbouring windows along the last axis.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub image: usize,
    /// That of the first.
    pub place: Point,
    /// Which they are of the windows that were asked for.
    pub rows: Range<usize>,
}

impl Stretch {
    /// Which of its windows, counted from its first, have their place along the last axis in `places`.
    #[inline(always)]
    pub fn within(&self, places: &Range<usize>) -> Range<usize> {
        let index = |place: usize| place.saturating_sub(self.place[2]).min(self.rows.len());
        index(places.start)..index(places.end.max(places.start))
    }
}

/// A [`Slide`] for each spatial axis.
#[derive(Clone, Copy, Debug)]
pub struct Windows(pub [Slide; SPATIAL_AXES]);

impl Windows {
    /// `windows` over an image of these `lengths`.
    pub fn new(windows: &[Window; SPATIAL_AXES], lengths: Point) -> Self {
        Self(core::array::from_fn(|axis| {
            Slide::new(windows[axis], lengths[axis])
        }))
    }

    /// The same windows at these numbers of places, which may hang over the padded end.
    pub fn with_places(mut self, places: Point) -> Self {
        for (slide, places) in self.0.iter_mut().zip(places) {
            slide.places = places;
        }
        self
    }

    /// The number of taps.
    pub fn size(&self) -> usize {
        self.0.iter().map(|slide| slide.size).product()
    }

    /// How many places there are along each axis.
    pub fn places(&self) -> Point {
        self.0.map(|slide| slide.places)
    }

    /// How many places there are in one image.
    pub fn count(&self) -> usize {
        self.places().iter().product()
    }

    /// The coordinates of a tap from its index.
    pub fn tap(&self, index: usize) -> Point {
        let [_, height, width] = self.0.map(|slide| slide.size);
        [
            index / width / height,
            index / width % height,
            index % width,
        ]
    }

    /// The index of a tap from its coordinates.
    #[inline(always)]
    pub fn index_of(&self, [z, y, x]: Point) -> usize {
        (z * self.0[1].size + y) * self.0[2].size + x
    }

    /// The image and the place of each window, from the `first` of them all on.
    #[inline]
    pub fn walk(&self, first: usize) -> impl Iterator<Item = (usize, Point)> + use<> {
        let [depth, height, width] = self.places();
        let plane = first / width / height;
        let start = (
            plane / depth,
            [plane % depth, first / width % height, first % width],
        );
        core::iter::successors(Some(start), move |&(image, [z, y, x])| {
            let next = if x + 1 < width {
                (image, [z, y, x + 1])
            } else if y + 1 < height {
                (image, [z, y + 1, 0])
            } else if z + 1 < depth {
                (image, [z + 1, 0, 0])
            } else {
                (image + 1, [0; SPATIAL_AXES])
            };
            Some(next)
        })
    }

    /// `count` windows from the `first` of them all on, in stretches along the last axis.
    #[inline]
    pub fn stretches(
        &self,
        first: usize,
        count: usize,
    ) -> impl Iterator<Item = Stretch> + Clone + use<> {
        self.short_stretches(first, count, usize::MAX)
    }

    /// As [`Windows::stretches`], with at most `limit` windows in each.
    #[inline]
    pub fn short_stretches(
        &self,
        first: usize,
        count: usize,
        limit: usize,
    ) -> impl Iterator<Item = Stretch> + Clone + use<> {
        let [depth, height, width] = self.places();
        let (mut image, mut place) = self.walk(first).next().unwrap_or_default();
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

    /// The places along each axis at which every tap lies on the image.
    pub fn inside(&self) -> [Range<usize>; SPATIAL_AXES] {
        self.0
            .map(|slide| slide.places_of(0).start..slide.places_of(slide.size - 1).end)
    }

    /// The taps along each axis that lie on the image.
    #[inline(always)]
    pub fn taps(&self, [z, y, x]: Point) -> [Range<usize>; SPATIAL_AXES] {
        [self.0[0].taps(z), self.0[1].taps(y), self.0[2].taps(x)]
    }

    /// Visits the taps that lie on the image.
    #[inline(always)]
    pub fn each_tap(&self, place: Point, mut visit: impl FnMut(Point)) {
        let [planes, rows, columns] = self.taps(place);
        for z in planes {
            for y in rows.clone() {
                for x in columns.clone() {
                    visit([z, y, x]);
                }
            }
        }
    }
}

/// An operand under some windows.
#[derive(Clone, Copy, Debug)]
pub struct Image<'a> {
    pub tensor: Tensor<'a>,
    pub windows: Windows,
    /// How far the next place and the next tap lie along each axis.
    pub place_strides: [isize; SPATIAL_AXES],
    pub tap_strides: [isize; SPATIAL_AXES],
    /// Where the first tap of the first window would lie.
    origin: isize,
}

impl<'a> Image<'a> {
    pub fn new(tensor: Tensor<'a>, windows: Windows) -> Self {
        let strides = spatial(tensor.strides, 0);
        let mut image = Self {
            tensor,
            windows,
            place_strides: strides,
            tap_strides: strides,
            origin: tensor.offset,
        };
        for (axis, slide) in windows.0.iter().enumerate() {
            // A huge stride or dilation is valid where it is never taken.
            image.place_strides[axis] = strides[axis].wrapping_mul(slide.stride as isize);
            image.tap_strides[axis] = strides[axis].wrapping_mul(slide.dilation as isize);
            image.origin -= strides[axis].wrapping_mul(slide.before as isize);
        }
        image
    }

    /// How far the next channel lies.
    #[inline(always)]
    pub fn channel_stride(&self) -> isize {
        self.tensor.strides[1]
    }

    /// Where the first tap of a window would lie, were the image padded.
    #[inline(always)]
    pub fn corner(&self, image: usize, channel: usize, place: Point) -> isize {
        let plane =
            image as isize * self.tensor.strides[0] + channel as isize * self.channel_stride();
        self.origin + plane + dot(place, self.place_strides)
    }

    /// How far a tap lies from the corner.
    #[inline(always)]
    pub fn tap_offset(&self, tap: Point) -> isize {
        dot(tap, self.tap_strides)
    }
}

#[inline(always)]
fn dot([z, y, x]: Point, strides: [isize; SPATIAL_AXES]) -> isize {
    z as isize * strides[0] + y as isize * strides[1] + x as isize * strides[2]
}
