//! The positions of elements under any strides.

use core::ops::Range;

use arrayvec::ArrayVec;

use crate::runs::Runs;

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

    /// The first of [`Walk::runs`], with all the whole runs that follow it along the next axis.
    #[inline]
    pub(crate) fn even_runs(&self, first: usize, count: usize) -> Runs {
        let mut runs = Runs {
            start: self.at(first),
            step: 0,
            count: 1,
            length: count,
            stride: self.inner.stride,
        };
        let Some(next) = self.outer.last() else {
            return runs;
        };
        let length = self.inner.length;
        runs.length = count.min(length - first % length);
        if runs.length == length {
            runs.step = next.stride;
            runs.count = (count / length).min(next.length - first / length % next.length);
        }
        runs
    }

    /// The position of each element.
    pub fn positions(&self) -> impl Iterator<Item = isize> {
        let stride = self.inner.stride;
        self.runs(0, self.count()).flat_map(move |(start, part)| {
            (0..part.len() as isize).map(move |index| start + index * stride)
        })
    }
}
