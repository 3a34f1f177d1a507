//! Reading operands through any strides, and as any element type.

use core::cmp::Reverse;

use crate::dtype::DType;
use crate::lanes::Lane;
use crate::slices::{elements, pieces};
use crate::walk::{Axis, PerAxis, Walk};

/// The storage of an operand.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// What the bytes hold.
    pub dtype: DType,
    /// Aligned for that type.
    pub bytes: &'a [u8],
}

impl<'a> Source<'a> {
    /// The bytes of `count` adjacent elements.
    #[inline(always)]
    pub(crate) fn slice(self, position: isize, count: usize) -> &'a [u8] {
        &self.bytes[position as usize * self.dtype.bytes()..][..count * self.dtype.bytes()]
    }

    /// Fills `out` with the bytes of evenly spaced elements.
    pub(crate) fn copy(self, position: isize, stride: isize, out: &mut [u8]) {
        match self.dtype.bytes() {
            // An empty run may start anywhere, even outside the storage.
            _ if out.is_empty() => {}
            size if stride == 1 => {
                out.copy_from_slice(&self.bytes[position as usize * size..][..out.len()])
            }
            1 => copy_spaced::<1>(self.bytes, position, stride, out),
            2 => copy_spaced::<2>(self.bytes, position, stride, out),
            4 => copy_spaced::<4>(self.bytes, position, stride, out),
            _ => copy_spaced::<8>(self.bytes, position, stride, out),
        }
    }

    /// Fills `out` with evenly spaced elements, converted.
    pub(crate) fn read<L: Lane>(self, position: isize, stride: isize, out: &mut [L]) {
        if self.dtype == L::DTYPE || out.is_empty() {
            return self.copy(position, stride, bytemuck::cast_slice_mut(out));
        }
        if stride == 1 {
            return L::widen(self.dtype, self.slice(position, out.len()), out);
        }

        // Gathering first leaves one conversion loop for each type, and that on adjacent elements.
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
    pub(crate) fn run<L: Lane>(
        self,
        position: isize,
        stride: isize,
        buffer: &'a mut [L],
    ) -> &'a [L] {
        if self.dtype == L::DTYPE && stride == 1 {
            return &elements(self.bytes)[position as usize..][..buffer.len()];
        }
        self.read(position, stride, buffer);
        buffer
    }

    /// One element, converted.
    #[inline(always)]
    pub(crate) fn get<L: Lane>(self, position: isize) -> L {
        self.run(position, 1, &mut [L::default()])[0]
    }
}

fn copy_spaced<const SIZE: usize>(bytes: &[u8], position: isize, stride: isize, out: &mut [u8]) {
    let elements = bytes.as_chunks::<SIZE>().0;
    let out = out.as_chunks_mut::<SIZE>().0;
    if stride == 0 {
        return out.fill(elements[position as usize]);
    }
    for (index, out) in out.iter_mut().enumerate() {
        *out = elements[(position + index as isize * stride) as usize];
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
        self.walk
            .each_batch(first, out.len() / size, |runs, start, pitch| {
                runs.copy(self.source, &mut out[start * size..], pitch);
            });
    }

    /// Fills `out` with the elements from `first` on, converted.
    pub fn read<L: Lane>(&self, first: usize, out: &mut [L]) {
        if self.source.dtype == L::DTYPE {
            return self.copy(first, bytemuck::cast_slice_mut(out));
        }
        let stride = self.walk.inner().stride;
        for (position, part) in self.walk.runs(first, out.len()) {
            self.source.read(position, stride, &mut out[part]);
        }
    }

    /// The bytes of `count` elements from `first` on, if they are adjacent.
    pub fn adjacent(&self, first: usize, count: usize) -> Option<&'a [u8]> {
        let (position, part) = self.walk.runs(first, count).next()?;
        let is_adjacent = part.len() == count && (self.walk.inner().stride == 1 || count == 1);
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

    /// One element, converted.
    pub fn get<L: Lane>(&self, index: usize) -> L {
        self.source.get(self.walk.at(index))
    }
}

/// An operand: a view with any strides of some storage. Strides and positions count elements.
#[derive(Clone, Copy, Debug)]
pub struct Tensor<'a> {
    /// Every position of the view must lie within it.
    pub source: Source<'a>,
    /// At most [`MAX_RANK`](crate::MAX_RANK) lengths.
    pub shape: &'a [usize],
    /// They may be negative, or zero to broadcast.
    pub strides: &'a [isize],
    /// The position of the first element.
    pub offset: isize,
    /// Whether the result holds this operand's elements, which the kernel overwrites. The source is then empty.
    /// Each method says which operands may.
    pub in_result: bool,
}

impl<'a> Tensor<'a> {
    /// A view that starts at the first of `bytes`.
    pub const fn new(
        dtype: DType,
        bytes: &'a [u8],
        shape: &'a [usize],
        strides: &'a [isize],
    ) -> Self {
        Self {
            source: Source { dtype, bytes },
            shape,
            strides,
            offset: 0,
            in_result: false,
        }
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    pub(crate) fn axis(&self, axis: usize) -> Axis {
        Axis {
            length: self.shape[axis],
            stride: self.strides[axis],
        }
    }

    pub(crate) fn axes(&self, axes: impl IntoIterator<Item = usize>) -> impl Iterator<Item = Axis> {
        axes.into_iter().map(|axis| self.axis(axis))
    }

    /// The positions along some axes, from the slowest to the fastest, with the others at their start.
    pub fn walk(&self, axes: impl IntoIterator<Item = usize>) -> Walk {
        Walk::new(self.offset, self.axes(axes))
    }

    /// As [`Tensor::walk`], along axes of a `shape` that this tensor broadcasts to.
    #[inline]
    pub fn broadcast(&self, shape: &[usize], axes: impl IntoIterator<Item = usize>) -> Walk {
        let broadcast = |axis: usize| {
            let stride = match (axis + self.rank()).checked_sub(shape.len()) {
                Some(own) if self.shape[own] != 1 => self.strides[own],
                _ => 0,
            };
            Axis {
                length: shape[axis],
                stride,
            }
        };
        Walk::new(self.offset, axes.into_iter().map(broadcast))
    }

    /// Reads along some axes.
    pub(crate) fn along(&self, axes: impl IntoIterator<Item = usize>) -> Reader<'a> {
        Reader {
            source: self.source,
            walk: self.walk(axes),
        }
    }

    /// Reads along axes of a `shape` that this tensor broadcasts to.
    pub(crate) fn broadcast_along(
        &self,
        shape: &[usize],
        axes: impl IntoIterator<Item = usize>,
    ) -> Reader<'a> {
        Reader {
            source: self.source,
            walk: self.broadcast(shape, axes),
        }
    }

    /// Reads in row-major order.
    pub(crate) fn reader(&self) -> Reader<'a> {
        self.along(0..self.rank())
    }

    /// A row-major reader, for an operand that must first be copied to the result.
    pub(crate) fn reader_unless_in_result(&self) -> Option<Reader<'a>> {
        if self.in_result {
            None
        } else {
            Some(self.reader())
        }
    }

    /// The first element, converted.
    pub(crate) fn scalar<L: Lane>(&self) -> L {
        self.source.get(self.offset)
    }
}

/// A result. It is dense and row-major, unless its method says otherwise. A convolution's is channels-last, and may
/// have gaps between its pixels.
#[derive(Debug)]
pub struct Output<'a> {
    /// What the bytes will hold.
    pub dtype: DType,
    /// No length is zero.
    pub shape: &'a [usize],
    /// In elements.
    pub strides: &'a [isize],
    /// From its first element to its last, aligned for their type.
    pub bytes: &'a mut [u8],
}

impl Output<'_> {
    /// Its axes, from the slowest to the fastest.
    pub fn order(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        let mut axes: PerAxis<usize> = (0..self.shape.len()).collect();
        axes.sort_unstable_by_key(|&axis| Reverse(self.strides[axis]));
        axes.into_iter()
    }

    /// The elements from one pixel of a channels-last image to the next. It is more than the channels where the result
    /// is some of the channels of a wider image.
    pub(crate) fn pixel_pitch(&self) -> usize {
        let mut axes = (2..self.shape.len()).rev().chain([0]);
        match axes.find(|&axis| self.shape[axis] > 1) {
            Some(axis) => self.strides[axis] as usize,
            None => self.shape[1],
        }
    }
}
