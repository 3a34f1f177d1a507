//! Reading operands through any strides, and as any element type.

use std::ops::Range;

use bytemuck::Pod;
use smallvec::SmallVec;
use tenure_backend::Elements;
use tenure_graph::{DType, MAX_RANK};

use crate::lanes::Lane;

/// `bytes` as elements. They are aligned for `T`, unless there are none.
#[inline(always)]
pub fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    let whole = bytes.len() - bytes.len() % size_of::<T>();
    if whole == 0 {
        &[]
    } else {
        bytemuck::cast_slice(&bytes[..whole])
    }
}

/// As [`elements`], for writing.
#[inline(always)]
pub fn elements_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    let whole = bytes.len() - bytes.len() % size_of::<T>();
    if whole == 0 {
        &mut []
    } else {
        bytemuck::cast_slice_mut(&mut bytes[..whole])
    }
}

/// `0..length` in pieces of at most `limit`.
pub fn pieces(length: usize, limit: usize) -> impl Iterator<Item = Range<usize>> {
    let piece = move |start: usize| (start < length).then(|| start..length.min(start + limit));
    std::iter::successors(piece(0), move |before| piece(before.end))
}

/// One axis of a tensor.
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
    outer: SmallVec<[Axis; MAX_RANK]>,
    inner: Axis,
}

impl Walk {
    /// Joins the axes that can be walked as one, so that runs are as long as they can be.
    pub fn new(offset: isize, axes: impl IntoIterator<Item = Axis>) -> Self {
        let mut walk = Self {
            offset,
            outer: SmallVec::new(),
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
        let last = self.inner;
        if axis.length == 1 {
        } else if last.length == 1 || last.stride == axis.stride.wrapping_mul(axis.length as isize)
        {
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
        self.outer.iter().fold(self.inner.length, |count, axis| {
            count.saturating_mul(axis.length)
        })
    }

    /// The axis that varies fastest.
    pub fn inner(&self) -> Axis {
        self.inner
    }

    /// Whether every element lies at the same position.
    pub fn is_uniform(&self) -> bool {
        self.outer.is_empty() && (self.inner.stride == 0 || self.inner.length == 1)
    }

    /// The position of one element.
    #[inline]
    pub fn at(&self, mut index: usize) -> isize {
        let (mut position, mut axis) = (self.offset, self.inner);
        for &next in self.outer.iter().rev() {
            position += (index % axis.length) as isize * axis.stride;
            (index, axis) = (index / axis.length, next);
        }
        position + index as isize * axis.stride
    }

    /// Splits `count` elements from `first` on into runs along the inner axis: where each one starts, and
    /// which of the `count` it covers.
    pub fn runs(&self, first: usize, count: usize) -> impl Iterator<Item = (isize, Range<usize>)> {
        let mut skipped = if self.outer.is_empty() || count == 0 {
            first
        } else {
            first % self.inner.length
        };
        let mut done = 0;
        std::iter::from_fn(move || {
            let start = (done < count).then_some(done)?;
            done = count.min(start + self.inner.length - std::mem::take(&mut skipped));
            Some((self.at(first + start), start..done))
        })
    }

    /// The position of each element.
    pub fn positions(&self) -> impl Iterator<Item = isize> {
        let run = move |(start, part): (isize, Range<usize>)| {
            (0..part.len() as isize).map(move |index| start + index * self.inner.stride)
        };
        self.runs(0, self.count()).flat_map(run)
    }
}

/// The storage of an operand.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    pub dtype: DType,
    pub bytes: &'a [u8],
}

impl<'a> Source<'a> {
    /// The bytes of `count` adjacent elements.
    #[inline(always)]
    pub fn slice(self, position: isize, count: usize) -> &'a [u8] {
        &self.bytes[position as usize * self.dtype.bytes()..][..count * self.dtype.bytes()]
    }

    /// Fills `out` with the bytes of evenly spaced elements.
    pub fn copy(self, position: isize, stride: isize, out: &mut [u8]) {
        fn spaced<const N: usize>(bytes: &[u8], position: isize, stride: isize, out: &mut [u8]) {
            let (elements, out) = (bytes.as_chunks::<N>().0, out.as_chunks_mut::<N>().0);
            if stride == 0 {
                return out.fill(elements[position as usize]);
            }
            for (index, out) in out.iter_mut().enumerate() {
                *out = elements[(position + index as isize * stride) as usize];
            }
        }
        match self.dtype.bytes() {
            _ if out.is_empty() => {}
            size if stride == 1 => {
                out.copy_from_slice(&self.bytes[position as usize * size..][..out.len()])
            }
            1 => spaced::<1>(self.bytes, position, stride, out),
            2 => spaced::<2>(self.bytes, position, stride, out),
            4 => spaced::<4>(self.bytes, position, stride, out),
            _ => spaced::<8>(self.bytes, position, stride, out),
        }
    }

    /// Fills `out` with evenly spaced elements, converted.
    pub fn read<L: Lane>(self, position: isize, stride: isize, out: &mut [L]) {
        if self.dtype == L::DTYPE || out.is_empty() {
            return self.copy(position, stride, bytemuck::cast_slice_mut(out));
        }
        if stride == 1 {
            return L::widen(self.dtype, self.slice(position, out.len()), out);
        }
        let mut words = [0_u64; 64];
        for part in pieces(out.len(), words.len()) {
            let bytes =
                &mut bytemuck::cast_slice_mut(&mut words)[..part.len() * self.dtype.bytes()];
            self.copy(position + part.start as isize * stride, stride, bytes);
            L::widen(self.dtype, bytes, &mut out[part]);
        }
    }

    /// As [`Source::read`], but elements that can be used where they lie are not copied.
    #[inline(always)]
    pub fn run<L: Lane>(self, position: isize, stride: isize, buffer: &'a mut [L]) -> &'a [L] {
        if self.dtype == L::DTYPE && stride == 1 {
            return &elements(self.bytes)[position as usize..][..buffer.len()];
        }
        self.read(position, stride, buffer);
        buffer
    }
}

/// An operand as one long sequence of elements.
#[derive(Clone, Debug)]
pub struct Reader<'a> {
    pub source: Source<'a>,
    pub walk: Walk,
}

impl<'a> Reader<'a> {
    /// Fills `out` with the bytes of the elements from `first` on.
    pub fn copy(&self, first: usize, out: &mut [u8]) {
        let size = self.source.dtype.bytes();
        for (position, part) in self.walk.runs(first, out.len() / size) {
            self.source.copy(
                position,
                self.walk.inner.stride,
                &mut out[part.start * size..part.end * size],
            );
        }
    }

    /// Fills `out` with the elements from `first` on, converted.
    pub fn read<L: Lane>(&self, first: usize, out: &mut [L]) {
        for (position, part) in self.walk.runs(first, out.len()) {
            self.source
                .read(position, self.walk.inner.stride, &mut out[part]);
        }
    }

    /// The bytes of `count` elements from `first` on, if they are adjacent.
    pub fn adjacent(&self, first: usize, count: usize) -> Option<&'a [u8]> {
        let (position, part) = self.walk.runs(first, count).next()?;
        let is_adjacent = part.len() == count && (self.walk.inner.stride == 1 || count == 1);
        is_adjacent.then(|| self.source.slice(position, count))
    }

    /// As [`Reader::read`], but elements that can be used where they lie are not copied.
    pub fn run<'b, L: Lane>(&'b self, first: usize, buffer: &'b mut [L]) -> &'b [L] {
        if self.source.dtype == L::DTYPE
            && let Some(bytes) = self.adjacent(first, buffer.len())
        {
            return elements(bytes);
        }
        self.read(first, buffer);
        buffer
    }

    /// One element.
    pub fn get<L: Lane>(&self, index: usize) -> L {
        self.source.run(self.walk.at(index), 1, &mut [L::default()])[0]
    }
}

/// An operand with its shape. It has no bytes if it holds strings or lies in the result.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    pub source: Source<'a>,
    pub data: Elements<'a>,
    pub shape: &'a [usize],
    pub strides: &'a [isize],
    pub offset: isize,
}

impl<'a> Tensor<'a> {
    /// Whether it lies where the result does.
    pub fn is_in_result(&self) -> bool {
        matches!(self.data, Elements::InResult)
    }

    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    /// One axis.
    pub fn axis(&self, axis: usize) -> Axis {
        Axis {
            length: self.shape[axis],
            stride: self.strides[axis],
        }
    }

    /// Some of its axes.
    pub fn axes(&self, axes: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Axis> {
        axes.into_iter().map(|axis| self.axis(axis))
    }

    /// Some axes of `shape`, with the strides that broadcast this tensor to it.
    pub fn broadcast(
        &self,
        shape: &[usize],
        axes: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = Axis> {
        axes.into_iter().map(move |axis| {
            let own = (axis + self.rank())
                .checked_sub(shape.len())
                .filter(|&own| self.shape[own] != 1);
            Axis {
                length: shape[axis],
                stride: own.map_or(0, |own| self.strides[own]),
            }
        })
    }

    /// Reads along `axes`.
    pub fn along(&self, axes: impl IntoIterator<Item = Axis>) -> Reader<'a> {
        Reader {
            source: self.source,
            walk: Walk::new(self.offset, axes),
        }
    }

    /// Reads in row-major order.
    pub fn reader(&self) -> Reader<'a> {
        self.along(self.axes(0..self.rank()))
    }
}
