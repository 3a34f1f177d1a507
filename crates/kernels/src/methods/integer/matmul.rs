//! Products of 8-bit matrices.

use core::ops::Range;

use super::finish::Finish;
use super::lanes::{ByteLine, QUAD, QuadLine, line};
use super::panel::{Columns, HEADER};
use super::product::{Factors, Pass, Product, Rows};
use super::thin::Thin;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::product::Stack;
use crate::simd::WIDTH;
use crate::team::{Grid, ScratchSize};
use crate::tensor::{Reader, Source};

/// `(a - a_zero) · (b - b_zero)` in `i32`, of those four operands: `a`, `b`, and a zero point that broadcasts to
/// the rows and one to the columns. Up to three more finish the sums:
///
/// | Operand | |
/// |---|---|
/// | Factors | For each column a [`Factor`](super::Factor): `f32[n]`, or `i32[n, 2]` with multipliers and shifts. Without a range, the result is `f32` |
/// | Bias | `i32[n]`, which is added before the factor, or `f32[n]`, which is added after a real one |
/// | Range | The three bytes of a [`ByteRange`](super::ByteRange), whose type the result has |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct IntegerMatMul {
    /// Whether `b` is one matrix, as [`PackBytes::Matrix`](super::PackBytes::Matrix) leaves it.
    pub packed: bool,
    /// The most rows that it takes at once. This and the depth size the scratch, and any values give the same result.
    pub max_rows: usize,
    /// The most products of one sum that it takes at once.
    pub max_depth: usize,
}

impl IntegerMatMul {
    fn pass(&self) -> Pass {
        let pass = Pass::new(self.max_rows, self.max_depth);
        if self.packed { pass } else { pass.with_panel() }
    }
}

impl Kernel for IntegerMatMul {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let shape = result.shape;
        let last = shape.len() - 1;
        let stack = Stack::new(&operands[0], &[operands[1], operands[3]], shape);
        let matrices = Matrices {
            stack: &stack,
            packed: self.packed.then_some(operands[1].source),
            row_zeros: operands[2].broadcast_along(shape, 0..last),
            column_zeros: operands[3].broadcast_along(shape, 0..last - 1),
            zero_stride: operands[3].broadcast(shape, [last]).inner().stride,
        };
        let dtypes = [operands[0].source.dtype, operands[1].source.dtype];
        let finish = Finish::new(operands, result.dtype);
        let product = Product::new(self.pass(), stack.depth, dtypes, finish);

        let lengths = [stack.layers, stack.rows, stack.columns];
        let work = (stack.layers * stack.rows * stack.columns).saturating_mul(stack.depth);
        let [block_rows, block_columns] = self.pass().block(&team, lengths, work);
        let grid = Grid {
            layers: stack.layers,
            rows: stack.rows,
            columns: stack.columns,
            element: result.dtype.bytes(),
            block_rows,
            block_columns,
        };
        team.share(result.bytes, grid, work, &|mut task, scratch| {
            let factors = Corner {
                matrices: &matrices,
                layer: task.layer,
                row: task.layer * stack.rows + task.row,
                column: task.column,
            };
            match factors.as_thin() {
                Some(thin) => thin.run(&factors, &product.finish, task.column, &mut task.block),
                None => product.run(&factors, task.column, &mut task.block, scratch),
            }
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        self.pass().scratch()
    }
}

struct Matrices<'a> {
    stack: &'a Stack<'a>,
    packed: Option<Source<'a>>,
    /// One for each row of every layer.
    row_zeros: Reader<'a>,
    /// The first of each layer, and the elements from one column's to the next.
    column_zeros: Reader<'a>,
    zero_stride: isize,
}

/// The factors from where a task starts.
struct Corner<'a> {
    matrices: &'a Matrices<'a>,
    layer: usize,
    /// Counted over all layers.
    row: usize,
    column: usize,
}

impl<'a> Corner<'a> {
    /// `None` unless it is one row of adjacent bytes, times unpacked weights with adjacent columns.
    fn as_thin(&self) -> Option<Thin<'a>> {
        let stack = self.matrices.stack;
        if stack.rows != 1 || stack.depth == 0 || self.matrices.packed.is_some() {
            return None;
        }
        let weights = stack.right(self.layer).from(0, self.column);
        let row = self.rows().adjacent(self.row, 1, stack.depth)?;
        (weights.column_stride == 1).then_some(Thin {
            row,
            row_dtype: stack.left.dtype,
            weights,
        })
    }

    fn rows(&self) -> Rows<'a> {
        let stack = self.matrices.stack;
        Rows {
            source: stack.left,
            starts: &stack.starts,
            stride: stack.stride,
        }
    }
}

impl Factors for Corner<'_> {
    fn gather(&self, depths: Range<usize>, out: &mut [u8], pitch: usize) {
        let rows = self.rows();
        let shift = depths.start as isize * rows.stride;
        rows.gather(self.row, shift, depths.len(), out, pitch);
    }

    fn adjacent_rows(&self, count: usize) -> Option<&[u8]> {
        self.rows()
            .adjacent(self.row, count, self.matrices.stack.depth)
    }

    fn row_zero(&self, row: usize) -> u8 {
        let zeros = &self.matrices.row_zeros;
        zeros.source.bytes[zeros.walk.at(self.row + row) as usize]
    }

    fn rows_share_zero(&self) -> bool {
        self.matrices.row_zeros.walk.is_uniform()
    }

    fn column_zeros(&self, columns: Range<usize>) -> ByteLine {
        let zeros = &self.matrices.column_zeros;
        let stride = self.matrices.zero_stride;
        let first = zeros.walk.at(self.layer) + (self.column + columns.start) as isize * stride;
        line(zeros.source, first, stride, columns.len())
    }

    fn packed(&self, column: usize) -> Option<&[QuadLine]> {
        let lines = HEADER + self.matrices.stack.depth.div_ceil(QUAD);
        let panels = self.matrices.packed?.bytes.as_chunks().0;
        Some(&panels[(self.column + column) / WIDTH * lines..])
    }

    fn pack(&self, columns: Range<usize>, depths: Range<usize>, panel: &mut [QuadLine]) {
        let right = self.matrices.stack.right(self.layer);
        let right = right.from(depths.start, self.column + columns.start);
        let columns = Columns {
            source: right.source,
            stride: right.column_stride,
            width: columns.len(),
        };
        columns.pack(|row| (row < depths.len()).then(|| right.at(row, 0)), panel);
    }
}
