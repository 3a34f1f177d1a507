//! The format of quantised rows, and reading them.

use core::ops::Range;

use bytemuck::Pod;

use crate::dtype::DType;
use crate::product::Matrix;
use crate::slices::elements;
use crate::tensor::Tensor;

/// The width of a code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Bits {
    /// Unsigned, and two to a `u8`. The first is the low half.
    Four,
    /// An `i8` or a `u8`.
    Eight,
}

impl Bits {
    pub(super) const fn per_byte(self) -> usize {
        match self {
            Self::Four => 2,
            Self::Eight => 1,
        }
    }
}

/// How three matrices with the same rows hold `(code - zero) * scale`: the codes, the scales and the zero points.
///
/// The codes of a row are adjacent. The other two have a column for each block, and any strides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Blocks {
    /// The width of the codes.
    pub bits: Bits,
    /// The codes that share a scale, at least 1. The last block of a row may be short.
    pub size: usize,
    /// Whether the zero points are stored as the codes are. Otherwise they are floats, `i8` or `u8`.
    pub packed_zeros: bool,
}

/// A matrix whose rows are runs of adjacent elements.
#[derive(Clone, Copy)]
pub(super) struct Table<'a, T> {
    elements: &'a [T],
    offset: isize,
    pitch: isize,
}

impl<'a, T: Pod> Table<'a, T> {
    fn of(matrix: Matrix<'a>) -> Self {
        Self {
            elements: elements(matrix.source.bytes),
            offset: matrix.offset,
            pitch: matrix.row_stride,
        }
    }

    /// All that lies from the start of a row on.
    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [T] {
        &self.elements[(self.offset + row as isize * self.pitch) as usize..]
    }
}

/// Quantised rows. Signed codes are read as unsigned ones, whose zero points are 128 higher.
pub(super) struct Weights<'a> {
    pub format: Blocks,
    /// The codes in a row, without padding.
    pub length: usize,
    /// What to XOR a byte of codes with.
    pub flip: u8,
    pub codes: Table<'a, u8>,
    scales: Matrix<'a>,
    zeros: Matrix<'a>,
}

impl<'a> Weights<'a> {
    pub fn new(format: Blocks, length: usize, operands: &[Tensor<'a>]) -> Self {
        let codes = Matrix::last_axes_of(&operands[0]);
        let is_signed = codes.source.dtype == DType::I8;
        Self {
            format,
            length,
            flip: if is_signed { 0x80 } else { 0 },
            codes: Table::of(codes),
            scales: Matrix::last_axes_of(&operands[1]),
            zeros: Matrix::last_axes_of(&operands[2]),
        }
    }

    /// The blocks that hold these positions of a row.
    pub fn blocks(&self, positions: &Range<usize>) -> Range<usize> {
        positions.start / self.format.size..positions.end.div_ceil(self.format.size)
    }

    /// The bytes that hold these positions of a row.
    pub fn bytes(&self, positions: &Range<usize>) -> Range<usize> {
        let per_byte = self.format.bits.per_byte();
        positions.start / per_byte..positions.end.div_ceil(per_byte)
    }

    #[inline(always)]
    pub fn codes(&self, row: usize, bytes: Range<usize>) -> &'a [u8] {
        &self.codes.row(row)[bytes]
    }

    /// The scales, if they can be read where they lie.
    pub fn adjacent_scales(&self) -> Option<Table<'a, f32>> {
        let scales = self.scales;
        let is_adjacent = scales.column_stride == 1 || self.length <= self.format.size;
        (scales.source.dtype == DType::F32 && is_adjacent).then(|| Table::of(scales))
    }

    /// As many scales as `buffer` has room for, from block `first` on. They are not copied if they need not be.
    #[inline(always)]
    pub fn scales<'b>(&'b self, row: usize, first: usize, buffer: &'b mut [f32]) -> &'b [f32] {
        let scales = &self.scales;
        (scales.source).run(scales.at(row, first), scales.column_stride, buffer)
    }

    /// Fills `out` with the scales from block `first` on.
    pub fn read_scales(&self, row: usize, first: usize, out: &mut [f32]) {
        let scales = &self.scales;
        (scales.source).read(scales.at(row, first), scales.column_stride, out);
    }

    /// Fills `out` with the zero points from block `first` on.
    pub fn read_zeros(&self, row: usize, first: usize, out: &mut [f32]) {
        let zeros = &self.zeros;
        let byte = |column: usize| zeros.source.bytes[zeros.at(row, column) as usize];
        let shift = f32::from(self.flip);
        if self.format.packed_zeros && self.format.bits == Bits::Four {
            for (block, out) in (first..).zip(out) {
                *out = f32::from(nibble(byte(block / 2), block));
            }
        } else if zeros.source.dtype.is_float() {
            (zeros.source).read(zeros.at(row, first), zeros.column_stride, out);
            for out in out {
                *out += shift;
            }
        } else if zeros.source.dtype == DType::I8 {
            for (block, out) in (first..).zip(out) {
                *out = f32::from(byte(block).cast_signed()) + shift;
            }
        } else {
            for (block, out) in (first..).zip(out) {
                *out = f32::from(byte(block)) + shift;
            }
        }
    }

    /// The zero point of every block, if the strides show that they all have the same.
    pub fn common_zero(&self) -> Option<f32> {
        let zeros = &self.zeros;
        if zeros.row_stride != 0 || zeros.column_stride != 0 || self.format.packed_zeros {
            return None;
        }
        let mut zero = [0.0];
        self.read_zeros(0, 0, &mut zero);
        Some(zero[0])
    }
}

/// The half of `byte` that holds the element at `position` of a row.
#[inline(always)]
pub(super) fn nibble(byte: u8, position: usize) -> u8 {
    (byte >> (4 * (position % 2))) & 0xF
}
