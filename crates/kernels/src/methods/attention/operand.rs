//! Operands by head, row and column.

use core::ops::Range;

use crate::dtype::DType;
use crate::runs::Runs;
use crate::simd::{WIDTH, prefetch, vectorize};
use crate::slices::{elements, pieces};
use crate::tensor::{Source, Tensor};
use crate::walk::Walk;

/// The matrices of the heads that lie side by side in the result. An axis that broadcasts has a stride of zero.
#[derive(Clone, Copy)]
pub(super) struct Layer<'a> {
    pub source: Source<'a>,
    offset: isize,
    head_stride: isize,
    row_stride: isize,
    pub column_stride: isize,
}

/// An operand, as a [`Layer`] for each position of the result's other leading axes.
pub(super) struct Layers<'a> {
    first: Layer<'a>,
    starts: Walk,
}

impl<'a> Layers<'a> {
    /// The first `outer` axes of the result's `shape` count the layers.
    pub fn new(tensor: &Tensor<'a>, shape: &[usize], outer: usize) -> Self {
        let stride_from_end = |place: usize| match tensor.rank().checked_sub(place) {
            Some(axis) if tensor.shape[axis] != 1 => tensor.strides[axis],
            _ => 0,
        };
        let has_one_column = tensor.shape.last().is_none_or(|&columns| columns == 1);
        let first = Layer {
            source: tensor.source,
            offset: tensor.offset,
            head_stride: stride_from_end(3),
            row_stride: stride_from_end(2),
            column_stride: if has_one_column {
                0
            } else {
                stride_from_end(1)
            },
        };
        Self {
            first,
            starts: tensor.broadcast(shape, 0..outer),
        }
    }

    pub fn layer(&self, index: usize) -> Layer<'a> {
        Layer {
            offset: self.starts.at(index),
            ..self.first
        }
    }
}

impl<'a> Layer<'a> {
    /// The position of one element.
    #[inline(always)]
    pub fn at(&self, head: usize, row: usize, column: usize) -> isize {
        self.offset
            + head as isize * self.head_stride
            + row as isize * self.row_stride
            + column as isize * self.column_stride
    }

    /// Whether all its heads and rows are the same elements.
    pub fn is_one_row(&self) -> bool {
        self.head_stride == 0 && self.row_stride == 0
    }

    /// The layer whose first head is this one.
    pub fn head(&self, head: usize) -> Self {
        Self {
            offset: self.at(head, 0, 0),
            ..*self
        }
    }

    /// A part of its first head. It is copied to `buffer` unless its rows are adjacent `f32`.
    pub fn rows<'b>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        buffer: &'b mut [f32],
    ) -> Rows<'b>
    where
        'a: 'b,
    {
        let length = columns.len();
        if self.source.dtype == DType::F32 && (self.column_stride == 1 || length == 1) {
            return Rows {
                elements: elements(self.source.bytes),
                start: self.at(0, rows.start, columns.start),
                stride: self.row_stride,
                count: rows.len(),
                length,
            };
        }
        let runs = Runs {
            start: self.at(0, rows.start, columns.start),
            step: self.row_stride,
            count: rows.len(),
            length,
            stride: self.column_stride,
        };
        runs.read(self.source, buffer, length);
        Rows {
            elements: buffer,
            start: 0,
            stride: length as isize,
            count: rows.len(),
            length,
        }
    }

    /// The first `length` elements of `count` rows of its first head from `first` on. They need not exist.
    pub fn ahead(&self, first: usize, count: usize, length: usize) -> Ahead {
        let size = self.source.dtype.bytes() as isize;
        let offset = self.at(0, first, 0).wrapping_mul(size);
        Ahead {
            next: self.source.bytes.as_ptr().wrapping_offset(offset),
            stride: self.row_stride.wrapping_mul(size),
            bytes: length * size as usize,
            left: count,
        }
    }
}

/// Rows that are fetched from memory, a few at a time, while others are worked on.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    next: *const u8,
    stride: isize,
    bytes: usize,
    left: usize,
}

impl Ahead {
    #[inline(always)]
    pub fn fetch(&mut self, rows: usize) {
        const LINE: usize = WIDTH * size_of::<f32>();
        // A fixed number of lines at a time spares a loop, and rows are seldom shorter.
        const LINES: usize = 4;
        let rows = rows.min(self.left);
        self.left -= rows;
        for _ in 0..rows {
            for part in pieces(self.bytes, LINES * LINE) {
                for line in 0..LINES {
                    prefetch(self.next.wrapping_add(part.start + line * LINE));
                }
            }
            self.next = self.next.wrapping_offset(self.stride);
        }
    }
}

/// Evenly spaced rows of adjacent `f32`.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    elements: &'a [f32],
    start: isize,
    stride: isize,
    pub count: usize,
    pub length: usize,
}

impl<'a> Rows<'a> {
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [f32] {
        self.part(index, 0, self.length)
    }

    /// The rows from `first` on.
    #[inline(always)]
    pub fn from(&self, first: usize) -> Self {
        Self {
            start: self.start + first as isize * self.stride,
            count: self.count - first,
            ..*self
        }
    }

    /// Leaves out the first `columns`.
    #[inline(always)]
    pub fn skip(&mut self, columns: usize) {
        self.start += columns as isize;
        self.length -= columns;
    }

    /// `length` elements of a row, from `column` on.
    #[inline(always)]
    pub fn part(&self, index: usize, column: usize, length: usize) -> &'a [f32] {
        let start = (self.start + index as isize * self.stride) as usize + column;
        &self.elements[start..start + length]
    }

    /// The largest magnitude, or infinity if an element is NaN.
    pub fn peak(&self) -> f32 {
        // Without their signs, the bits of floats are in the order of their magnitudes, with NaN last.
        const MAGNITUDE: u32 = u32::MAX >> 1;
        let bits = vectorize!(_ => {
            let mut peaks = [0; WIDTH];
            for index in 0..self.count {
                let (lines, rest) = self.row(index).as_chunks::<WIDTH>();
                for line in lines {
                    for (peak, element) in peaks.iter_mut().zip(line) {
                        *peak = (element.to_bits() & MAGNITUDE).max(*peak);
                    }
                }
                for element in rest {
                    peaks = peaks.map(|peak| (element.to_bits() & MAGNITUDE).max(peak));
                }
            }
            peaks.into_iter().fold(0, u32::max)
        });
        f32::from_bits(bits.min(f32::INFINITY.to_bits()))
    }
}
