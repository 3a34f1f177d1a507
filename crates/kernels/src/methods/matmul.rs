//! Stacks of matrix products.

use crate::dtype::DType;
use crate::error::Outcome;
use crate::evaluator::Evaluator;
use crate::formula::{Binary, Unary};
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{CHUNK, Lane};
use crate::product::{
    Activation, BoundEpilogue, Buffers, Epilogue, Right, Rows, Stack, THIN_ROWS, multiply,
    multiply_thin,
};
use crate::team::{Grid, ScratchSize, Task};
use crate::tensor::Tensor;

/// Reading a weight from memory takes as long as multiplying this many rows by it.
const ROWS_PER_FETCH: usize = 8;

/// The most rows that do not repay turning a large transposed matrix into panels.
const THIN_ROWS_BY_TRANSPOSED: usize = 16;

/// A matrix of this many elements comes from memory, and not from a cache.
const LARGE_MATRIX: usize = 1 << 21;

/// `[..., m, k]` times `[..., k, n]`, whose leading axes broadcast. Beside `f32`, the right may be 16-bit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct MatMul {
    /// Whether the right operand is one matrix in [`Arrangement::Matrix`](crate::Arrangement::Matrix). Only the
    /// types that are computed in `f32` may be.
    pub packed: bool,
    /// Its operands follow the two matrices.
    pub epilogue: Epilogue,
    /// A product of at most [`THIN_ROWS`] needs only the sums, and one of integers or `f64` none.
    pub buffers: Buffers,
}

impl Kernel for MatMul {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let operands = arguments.operands;
        let stack = Stack::new(&operands[0], &operands[1..2], arguments.result.shape);
        match arguments.result.dtype {
            dtype if dtype.is_single() => self.run_tiled(&stack, arguments),
            DType::F64 => self.run_by_rows::<f64>(&stack, arguments),
            _ => self.run_by_rows::<i64>(&stack, arguments),
        }
    }

    fn scratch(&self) -> ScratchSize {
        self.buffers.size()
    }
}

fn work(stack: &Stack<'_>) -> usize {
    (stack.layers * (stack.rows + ROWS_PER_FETCH) * stack.columns).saturating_mul(stack.depth)
}

impl MatMul {
    fn run_tiled(&self, stack: &Stack<'_>, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let epilogue = BoundEpilogue::new(&self.epilogue, operands, 0..result.shape.len());

        // Under bounded sizes, a product that has buffers may still turn out thin, as when a decoder takes one token.
        let is_thin = stack.rows <= self.most_thin_rows(stack);
        let buffers = if is_thin {
            Buffers {
                sums: self.buffers.sums,
                ..Buffers::NONE
            }
        } else {
            self.buffers
        };
        let work = work(stack);
        let grid = buffers.grid(
            stack.layers,
            stack.rows,
            stack.columns,
            result.dtype.bytes(),
            team.threads_for(work),
        );

        team.share(result.bytes, grid, work, &|task, scratch| {
            let (mut workspace, sums) = buffers.take(scratch);
            let left = Rows {
                source: stack.left,
                starts: &stack.starts,
                first: task.layer * stack.rows + task.row,
                depth: stack.depth,
                stride: stack.stride,
                scale: 1.0,
            };
            let right = self.right(stack, task.layer);
            let finish = epilogue.finish(task.column);
            let first = left.first * stack.columns + task.column;
            epilogue.produce(task.block, first, stack.columns, sums, &mut |out| {
                if is_thin {
                    multiply_thin(&left, &right, task.column, finish, out);
                } else {
                    multiply(&left, &right, task.column, finish, out, &mut workspace);
                }
            })
        })
    }

    /// A decoder's last product reads its embedding transposed, and cannot pack it without holding it twice.
    fn most_thin_rows(&self, stack: &Stack<'_>) -> usize {
        let is_transposed = !self.packed && stack.right(0).row_stride == 1;
        let is_large = stack.depth.saturating_mul(stack.columns) >= LARGE_MATRIX;
        if is_transposed && is_large && stack.left.dtype == DType::F32 {
            THIN_ROWS_BY_TRANSPOSED
        } else {
            THIN_ROWS
        }
    }

    fn right<'a>(&self, stack: &Stack<'a>, layer: usize) -> Right<'a> {
        let matrix = stack.right(layer);
        if !self.packed {
            return Right::Strided(matrix);
        }
        Right::Packed {
            source: matrix.source,
            offset: 0,
            depth: stack.depth,
            columns: stack.columns,
        }
    }

    /// Integers and `f64`, which are too rare in models to repay tiles of their own.
    fn run_by_rows<L: Lane>(&self, stack: &Stack<'_>, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let grid = Grid {
            layers: stack.layers,
            rows: stack.rows,
            columns: stack.columns,
            element: result.dtype.bytes(),
            block_rows: 1,
            block_columns: CHUNK,
        };
        team.share(
            result.bytes,
            grid,
            work(stack).saturating_mul(8),
            &|task, _| self.compute_row::<L>(stack, operands, task),
        )
    }

    fn compute_row<L: Lane>(
        &self,
        stack: &Stack<'_>,
        operands: &[Tensor<'_>],
        mut task: Task<'_>,
    ) -> Outcome {
        let dtype = stack.left.dtype;
        let row = task.layer * stack.rows + task.row;
        let right = stack.right(task.layer);
        let out = task.block.row(0);
        let width = out.len() / dtype.bytes();
        let sums = &mut [L::default(); CHUNK][..width];
        let terms = &mut [L::default(); CHUNK][..width];
        let factors = &mut [L::default(); CHUNK][..width];

        for depth in 0..stack.depth {
            // A stride of zero repeats the left element in every lane.
            stack.left.read(
                stack.starts.at(row) + depth as isize * stack.stride,
                0,
                factors,
            );
            right
                .source
                .read(right.at(depth, task.column), right.column_stride, terms);
            L::accumulate(Binary::Mul, dtype, factors, terms);
            L::accumulate(Binary::Add, dtype, terms, sums);
        }

        if let Some(scale) = self.epilogue.scale {
            factors.fill(operands[scale].scalar());
            L::accumulate(Binary::Mul, dtype, factors, sums);
        }
        if let Some(bias) = self.epilogue.bias {
            operands[bias].reader().read(task.column, terms);
            L::accumulate(Binary::Add, dtype, terms, sums);
        }
        if let Some(residual) = self.epilogue.residual {
            if let Some(residual) = operands[residual].reader_unless_in_result() {
                residual.copy(row * stack.columns + task.column, out);
            }
            L::widen(dtype, out, terms);
            L::accumulate(Binary::Add, dtype, terms, sums);
        }
        L::narrow(dtype, sums, out);

        // The activation reads the result back, so that integers have wrapped.
        match &self.epilogue.activation {
            Activation::Identity => return Ok(()),
            Activation::Relu => {
                L::widen(dtype, out, terms);
                L::unary(Unary::Relu, dtype, terms, sums);
            }
            Activation::Clamp { .. } | Activation::Curve(_) => {
                unreachable!("these are only for sums in `f32`")
            }
            Activation::Formula(formula) => {
                L::widen(dtype, out, sums);
                Evaluator::with(formula, width, &mut |evaluator| evaluator.apply(sums))?;
            }
        }
        L::narrow(dtype, sums, out);
        Ok(())
    }
}
