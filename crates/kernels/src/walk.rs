//! The positions of elements under any strides.

use core::ops::Range;

use arrayvec::ArrayVec;

use crate::runs::Runs;
use crate::slices::pieces;

/// The most axes of a tensor.
pub const MAX_RANK: usize = 12;

/// Something for each axis of a tensor.
pub type PerAxis<T> = ArrayVec<T, MAX_RANK>;

/// One axis of a tensor. The stride counts elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub length: usize,
    pub stride: isize,
}

/// The positions of a tensor's elements, in row-major order of some axes.
#[derive(Clone, Debug)]
pub struct Walk {
    /// The position of the first.
    pub offset: isize,
    outer: PerAxis<Axis>,
    inner: Axis,
}

impl Walk {
    /// Joins the axes that can be walked as one, so that runs are as long as they can be.
    pub(crate) fn new(offset: isize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut walk = Self {
            offset,
            outer: PerAxis::new(),
            inner: Axis {
                length: 1,
                stride: 1,
            },
        };
        for axis in axes {
            walk.push(axis);
        }
        walk
    }

    fn push(&mut self, axis: Axis) {
        if axis.length == 1 {
            return;
        }
        let last = self.inner;
        let continues = last.stride == axis.stride.wrapping_mul(axis.length as isize);
        if last.length == 1 || continues {
            self.inner = Axis {
                length: last.length.saturating_mul(axis.length),
                stride: axis.stride,
            };
        } else {
            self.outer.push(last);
            self.inner = axis;
        }
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        // An empty tensor's other axes may multiply past any integer.
        self.outer
            .iter()
            .map(|axis| axis.length)
            .fold(self.inner.length, usize::saturating_mul)
    }

    /// The axis that varies fastest.
    pub(crate) fn inner(&self) -> Axis {
        self.inner
    }

    /// Whether every element lies at the same position.
    pub(crate) fn is_uniform(&self) -> bool {
        self.outer.is_empty() && (self.inner.stride == 0 || self.inner.length == 1)
    }

    /// The position of one element.
    #[inline]
    pub fn at(&self, mut index: usize) -> isize {
        let mut position = self.offset;
        let mut axis = self.inner;
        for &next in self.outer.iter().rev() {
            position += (index % axis.length) as isize * axis.stride;
            index /= axis.length;
            axis = next;
        }
        // The slowest axis needs no division, so a dense tensor needs none at all.
        position + index as isize * axis.stride
    }

    /// Splits `count` elements from `first` on into runs along the inner axis: where each one starts, and
    /// which of the `count` it covers.
    pub(crate) fn runs(
        &self,
        first: usize,
        count: usize,
    ) -> impl Iterator<Item = (isize, Range<usize>)> {
        // Only the first run can start in the middle of the axis.
        let mut skipped = if self.outer.is_empty() || count == 0 {
            first
        } else {
            first % self.inner.length
        };
        let mut done = 0;
        core::iter::from_fn(move || {
            if done >= count {
                return None;
            }
            let start = done;
            done = count.min(start + self.inner.length - skipped);
            skipped = 0;
            Some((self.at(first + start), start..done))
        })
    }

    /// Covers `count` elements from `first` on by evenly spaced runs. `visit` is also told which of the `count` the
    /// first run starts at, and how much later each next one does.
    #[inline]
    pub(crate) fn each_batch(
        &self,
        first: usize,
        count: usize,
        mut visit: impl FnMut(Runs, usize, usize),
    ) {
        let Axis { length, stride } = self.inner;
        // Runs are best taken along an axis on which they lie side by side, as in a transpose.
        let adjacent = self
            .outer
            .iter()
            .rposition(|axis| axis.stride == 1 && stride > 1);
        let preferred = adjacent.into_iter().chain(self.outer.len().checked_sub(1));
        let mut done = 0;
        'batches: while done < count {
            let index = first + done;
            for axis in preferred.clone() {
                // The elements from one step along the axis to the next.
                let pitch = self.outer[axis + 1..]
                    .iter()
                    .fold(length, |pitch, axis| pitch * axis.length);
                if count - done < pitch || !index.is_multiple_of(pitch) {
                    continue;
                }
                let along = self.outer[axis];
                let steps =
                    ((count - done) / pitch).min(along.length - index / pitch % along.length);
                for part in pieces(pitch, length) {
                    let runs = Runs {
                        start: self.at(index + part.start),
                        step: along.stride,
                        count: steps,
                        length,
                        stride,
                    };
                    visit(runs, done + part.start, pitch);
                }
                done += steps * pitch;
                continue 'batches;
            }

            // The only run, or a part of one at either end.
            let length = (count - done).min(length - index % length);
            let runs = Runs {
                start: self.at(index),
                step: 0,
                count: 1,
                length,
                stride,
            };
            visit(runs, done, length);
            done += length;
        }
    }

    /// As many as are evenly spaced of `count` rows of `length` elements from `first` on. `None` if the first row
    /// does not lie within one run.
    #[inline]
    pub(crate) fn even_rows(&self, first: usize, length: usize, count: usize) -> Option<Runs> {
        let left = self.inner.length - first % self.inner.length;
        if left < length {
            return None;
        }
        let (step, most) = match self.outer.last() {
            Some(next) if length == self.inner.length => {
                (next.stride, next.length - first / length % next.length)
            }
            _ => (
                self.inner.stride.wrapping_mul(length as isize),
                left / length,
            ),
        };
        Some(Runs {
            start: self.at(first),
            step,
            count: count.min(most),
            length,
            stride: self.inner.stride,
        })
    }

    /// The position of each element.
    pub fn positions(&self) -> impl Iterator<Item = isize> {
        let stride = self.inner.stride;
        self.runs(0, self.count()).flat_map(move |(start, part)| {
            (0..part.len() as isize).map(move |index| start + index * stride)
        })
    }
}
