//! The right operand of a product, and how it becomes panels.

use fearless_simd::{f32x4, prelude::*};

use super::tile::Weight;
use crate::dtype::DType;
use crate::simd::{Line, WIDTH, transposed, vectorize};
use crate::slices::elements;
use crate::tensor::{Source, Tensor};

/// A matrix with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub source: Source<'a>,
    pub offset: isize,
    pub row_stride: isize,
    pub column_stride: isize,
}

impl<'a> Matrix<'a> {
    /// The first matrix of a stack.
    pub fn last_axes_of(tensor: &Tensor<'a>) -> Self {
        let row_stride = tensor.strides[tensor.rank() - 2];
        let column_stride = tensor.strides[tensor.rank() - 1];
        Self {
            source: tensor.source,
            offset: tensor.offset,
            row_stride,
            column_stride,
        }
    }

    /// The position of one element.
    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> isize {
        self.offset + row as isize * self.row_stride + column as isize * self.column_stride
    }

    /// The part that starts at this element.
    pub fn from(&self, row: usize, column: usize) -> Self {
        Self {
            offset: self.at(row, column),
            ..*self
        }
    }

    /// Whether its first `rows` rows lie as those of a panel do.
    fn lies_as_panel(&self, rows: usize) -> bool {
        // A narrow matrix with these strides may end before its last line does.
        let end = (self.offset as usize + rows * WIDTH) * self.source.dtype.bytes();
        self.column_stride == 1
            && self.row_stride == WIDTH as isize
            && end <= self.source.bytes.len()
    }

    /// Its first `rows` rows, if they are a panel as they lie.
    pub fn panel_in_place<W: Weight>(&self, rows: usize) -> Option<&'a [[W; WIDTH]]> {
        if self.source.dtype != W::DTYPE || !self.lies_as_panel(rows) {
            return None;
        }
        let values = elements::<W>(self.source.slice(self.offset, rows * WIDTH));
        Some(values.as_chunks().0)
    }

    /// Its first `rows` rows and `width` columns as a panel, copied to `buffer` unless they are one.
    pub fn as_panel(&self, rows: usize, width: usize, buffer: &'a mut [f32]) -> &'a [Line] {
        let source = self.source;
        if let Some(lines) = self.panel_in_place(rows) {
            return lines;
        }
        if self.lies_as_panel(rows) {
            let values = source.run(self.offset, 1, &mut buffer[..rows * WIDTH]);
            return values.as_chunks().0;
        }

        let panel = &mut buffer.as_chunks_mut().0[..rows];
        let has_adjacent_columns = source.dtype == DType::F32 && self.column_stride == 1;
        if width < WIDTH && !has_adjacent_columns {
            // Garbage in the unused columns could be subnormal, and so slow.
            panel.fill([0.0; WIDTH]);
        }
        if self.row_stride == 1 && self.column_stride != 1 {
            self.transpose(width, panel);
        } else if has_adjacent_columns {
            let values = elements::<f32>(source.bytes);
            for (row, line) in panel.iter_mut().enumerate() {
                // Past the last column lie other elements, whose products are never stored.
                let values = &values[self.at(row, 0) as usize..];
                match values.first_chunk() {
                    Some(whole) => *line = *whole,
                    None => {
                        *line = [0.0; WIDTH];
                        line[..width].copy_from_slice(&values[..width]);
                    }
                }
            }
        } else {
            for (row, line) in panel.iter_mut().enumerate() {
                source.read(self.at(row, 0), self.column_stride, &mut line[..width]);
            }
        }
        panel
    }

    /// Fills `panel` from a matrix whose columns lie together.
    pub(crate) fn transpose(&self, width: usize, panel: &mut [Line]) {
        const SPAN: usize = 64;
        // A last group of fewer than four repeats the last column.
        let column = |group: usize, index: usize| (4 * group + index).min(width - 1);
        if self.source.dtype == DType::F32 {
            let values = elements::<f32>(self.source.bytes);
            return vectorize!(simd => for group in 0..width.div_ceil(4) {
                let mut columns = [&[][..]; 4];
                for (index, run) in columns.iter_mut().enumerate() {
                    *run = &values[self.at(0, column(group, index)) as usize..][..panel.len()];
                }
                interleave(simd, columns, group, panel);
            });
        }
        let mut buffers = [[0.0; SPAN]; 4];
        for (first, panel) in (0..).step_by(SPAN).zip(panel.chunks_mut(SPAN)) {
            for group in 0..width.div_ceil(4) {
                for (index, buffer) in buffers.iter_mut().enumerate() {
                    self.source.read(
                        self.at(first, column(group, index)),
                        1,
                        &mut buffer[..panel.len()],
                    );
                }
                let columns = buffers.each_ref().map(<[f32; SPAN]>::as_slice);
                vectorize!(simd => interleave(simd, columns, group, panel));
            }
        }
    }
}

/// Writes four columns as the `group`th four of `panel`.
#[inline(always)]
fn interleave<S: Simd>(simd: S, columns: [&[f32]; 4], group: usize, panel: &mut [Line]) {
    let (squares, rest) = panel.as_chunks_mut::<4>();
    let whole = 4 * squares.len();
    let [a, b, c, d] = columns;
    for (index, [first, second, third, fourth]) in squares.iter_mut().enumerate() {
        // Iterators over these small arrays are not always unrolled, and then take ten times as long.
        let loaded = [
            f32x4::from_slice(simd, &a[4 * index..][..4]),
            f32x4::from_slice(simd, &b[4 * index..][..4]),
            f32x4::from_slice(simd, &c[4 * index..][..4]),
            f32x4::from_slice(simd, &d[4 * index..][..4]),
        ];
        let rows = transposed(loaded);
        rows[0].store_array(&mut first.as_chunks_mut().0[group]);
        rows[1].store_array(&mut second.as_chunks_mut().0[group]);
        rows[2].store_array(&mut third.as_chunks_mut().0[group]);
        rows[3].store_array(&mut fourth.as_chunks_mut().0[group]);
    }
    for (row, line) in (whole..).zip(rest) {
        line.as_chunks_mut().0[group] = columns.map(|column| column[row]);
    }
}

/// The right operand of a product.
#[derive(Clone, Copy, Debug)]
pub enum Right<'a> {
    /// As the graph has it.
    Strided(Matrix<'a>),
    /// Row-major panels of [`WIDTH`] columns, one after another. The last is narrower, so nothing is padded.
    Packed {
        source: Source<'a>,
        offset: usize,
        depth: usize,
        columns: usize,
    },
}

impl<'a> Right<'a> {
    pub(super) fn dtype(&self) -> DType {
        match self {
            Self::Strided(Matrix { source, .. }) | Self::Packed { source, .. } => source.dtype,
        }
    }

    /// What lies from `row` and `column` on, and how many of the columns before `end` are in that panel.
    pub fn panel(&self, row: usize, column: usize, end: usize) -> (Matrix<'a>, usize) {
        match *self {
            Self::Strided(matrix) => (matrix.from(row, column), WIDTH.min(end - column)),
            Self::Packed {
                source,
                offset,
                depth,
                columns,
            } => {
                let first = column / WIDTH * WIDTH;
                let width = WIDTH.min(columns - first);
                let offset = (offset + first * depth) as isize;
                let panel = Matrix {
                    source,
                    offset,
                    row_stride: width as isize,
                    column_stride: 1,
                };
                (
                    panel.from(row, column - first),
                    end.min(first + width) - column,
                )
            }
        }
    }

    /// Where the panel at `row` and `column` lies, if it is packed.
    pub(super) fn address<T>(&self, row: usize, column: usize) -> Option<*const T> {
        let Self::Packed {
            source,
            offset,
            depth,
            ..
        } = *self
        else {
            return None;
        };
        let position = offset + column * depth + row * WIDTH;
        Some(
            source
                .bytes
                .as_ptr()
                .wrapping_add(position * source.dtype.bytes())
                .cast(),
        )
    }
}
