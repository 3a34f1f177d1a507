//! Stacks of matrix products.

use tenure_backend::View;
use tenure_graph::ops::MatMul;
use tenure_graph::{Binary, DType, Node, Packing};

use super::pack::Arrangement;
use super::{Kernel, Lengths, is_single, lies_ready, most, most_of};
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{CHUNK, Lane};
use crate::machine::Machine;
use crate::product::{
    Buffers, Epilogue, Matrix, Right, Rows, THIN_ROWS, Workspace, multiply, multiply_thin,
};
use crate::simd::WIDTH;
use crate::tensor::Walk;
use crate::threads::Grid;

/// Reading a weight from memory takes as long as multiplying this many rows by it.
const ROWS_PER_FETCH: usize = 8;

impl Kernel for MatMul {
    fn run(&self, call: Call<'_>) -> Outcome {
        let stack = Stack::new(&call);
        match call.result.dtype {
            dtype if is_single(dtype) => tiled(self, &stack, call),
            DType::F64 => plain::<f64>(self, &stack, call),
            _ => plain::<i64>(self, &stack, call),
        }
    }

    fn depth(&self, operands: &mut dyn Iterator<Item = View<'_>>) -> usize {
        operands.next().map_or(0, |a| a.shape[a.shape.len() - 1])
    }

    fn scratch(&self, node: Node<'_>) -> Lengths {
        let (a, b, shape) = (node.operand(0), node.operand(1), node.result(0).shape());
        let Some((columns, rows)) = shape.split_last().filter(|_| is_single(a.dtype())) else {
            return Lengths::new();
        };
        let (rows, is_packed) = (most_of(rows), b.packing().is_some());
        let is_whole = columns
            .as_const()
            .is_some_and(|columns| (columns as usize).is_multiple_of(WIDTH));
        let has_ready_panels = is_packed && is_whole && b.dtype() == DType::F32;
        let buffers = buffers(
            a.dtype(),
            rows <= THIN_ROWS,
            lies_ready(a, a.rank() - 1),
            has_ready_panels,
        );
        buffers
            .lengths(rows, most(&a.dim(a.rank() - 1)), most(columns))
            .into_iter()
            .collect()
    }

    fn packing(&self, node: Node<'_>, operand: usize) -> Option<Packing> {
        let b = node.operand(1);
        let shape = b
            .tensor_type()
            .fixed_shape()
            .filter(|_| operand == 1 && is_single(b.dtype()))?;
        let is_matrix = shape[..shape.len() - 2].iter().all(|&length| length == 1);
        let gains = shape[shape.len() - 1] > WIDTH;
        Arrangement::Matrix
            .packing(b, false)
            .filter(|_| is_matrix && gains)
    }
}

fn buffers(dtype: DType, is_thin: bool, has_ready_rows: bool, has_ready_panels: bool) -> Buffers {
    let sums = dtype != DType::F32;
    Buffers {
        rows: !is_thin && !has_ready_rows,
        panel: !is_thin && !has_ready_panels,
        sums,
    }
}

/// The operands as `layers` products. Those that share their right operand count as one.
struct Stack<'a> {
    layers: usize,
    rows: usize,
    depth: usize,
    columns: usize,
    /// Where each row of the left operand starts, over all layers, and the step along it.
    starts: Walk,
    stride: isize,
    /// The right operand, and where each of its layers starts.
    right: Matrix<'a>,
    corners: Walk,
}

impl<'a> Stack<'a> {
    fn new(call: &Call<'a>) -> Self {
        let (a, b, shape) = (
            call.operands.tensor(0),
            call.operands.tensor(1),
            call.result.shape,
        );
        let last = shape.len() - 1;
        let corners = Walk::new(b.offset, b.broadcast(shape, 0..last - 1));
        let starts = Walk::new(a.offset, a.broadcast(shape, 0..last));
        let layers = if corners.is_uniform() {
            1
        } else {
            corners.count()
        };
        let (depth, stride) = (a.shape[a.rank() - 1], a.strides[a.rank() - 1]);
        let (rows, right) = (starts.count() / layers, Matrix::last_axes_of(&b));
        Self {
            layers,
            rows,
            depth,
            columns: shape[last],
            starts,
            stride,
            right,
            corners,
        }
    }

    fn right(&self, layer: usize) -> Matrix<'a> {
        Matrix {
            offset: self.corners.at(layer),
            ..self.right
        }
    }

    fn work(&self) -> usize {
        (self.layers * (self.rows + ROWS_PER_FETCH) * self.columns).saturating_mul(self.depth)
    }
}

fn tiled(op: &MatMul, stack: &Stack<'_>, mut call: Call<'_>) -> Outcome {
    let &Stack {
        layers,
        rows,
        depth,
        columns,
        stride,
        ..
    } = stack;
    let (dtype, source, is_packed) = (
        call.result.dtype,
        call.operands.tensor(0).source,
        call.operands.packing(1).is_some(),
    );
    let left = Rows {
        source,
        starts: &stack.starts,
        first: 0,
        depth,
        stride,
        scale: 1.0,
    };
    let is_thin = rows <= THIN_ROWS;
    let has_ready_panels = is_packed
        && columns.is_multiple_of(WIDTH)
        && call.operands.tensor(1).source.dtype == DType::F32;
    let buffers = buffers(dtype, is_thin, !left.need_buffer(), has_ready_panels);
    let grid = buffers.grid(
        [layers, rows, columns],
        dtype.bytes(),
        call.team.threads_for(stack.work()),
    );
    let epilogue = Epilogue::new(&op.epilogue, &call.operands, 0..call.result.shape.len());
    call.team.share(
        call.result.bytes,
        grid,
        stack.work(),
        &|task, mut scratch| {
            let [row_buffer, panel, sums] = buffers
                .lengths(rows, depth, columns)
                .map(|length| scratch.take(length));
            let (left, matrix) = (
                Rows {
                    first: task.layer * rows + task.row,
                    ..left
                },
                stack.right(task.layer),
            );
            let packed = Right::Packed {
                source: matrix.source,
                offset: 0,
                depth,
                columns,
            };
            let right = (
                &if is_packed {
                    packed
                } else {
                    Right::Strided(matrix)
                },
                task.column,
            );
            let (finish, mut workspace) = (
                epilogue.finish(task.column),
                Workspace {
                    rows: row_buffer,
                    panel,
                },
            );
            epilogue.produce(
                task.block,
                (left.first * columns + task.column, columns),
                sums,
                &mut |out| {
                    if is_thin {
                        multiply_thin(&left, right, finish, out)
                    } else {
                        multiply(&left, right, finish, out, &mut workspace)
                    }
                },
            )
        },
    )
}

/// Integers and `f64`, a row at a time.
fn plain<L: Lane>(op: &MatMul, stack: &Stack<'_>, mut call: Call<'_>) -> Outcome {
    let (
        &Stack {
            layers,
            rows,
            columns,
            ..
        },
        dtype,
        operands,
    ) = (stack, call.result.dtype, &call.operands);
    let (a, at) = (operands.tensor(0).source, op.epilogue.operands());
    let [scale, bias] = [at.scale, at.bias].map(|index| Some(operands.tensor(index?).reader()));
    let residual = at
        .residual
        .map(|index| operands.reader_unless_in_result(index));
    let grid = Grid {
        layers,
        rows,
        columns,
        element: dtype.bytes(),
        block_rows: 1,
        block_columns: CHUNK,
    };
    call.team.share(
        call.result.bytes,
        grid,
        stack.work().saturating_mul(8),
        &|mut task, _| {
            let (row, right, out) = (
                task.layer * rows + task.row,
                stack.right(task.layer),
                task.block.row(0),
            );
            let mut buffers = [[L::default(); CHUNK]; 3];
            let [sums, terms, factors] = buffers
                .each_mut()
                .map(|buffer| &mut buffer[..out.len() / dtype.bytes()]);
            for depth in 0..stack.depth {
                a.read(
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
            if let Some(scale) = &scale {
                factors.fill(scale.get(0));
                L::accumulate(Binary::Mul, dtype, factors, sums);
            }
            if let Some(bias) = &bias {
                L::accumulate(Binary::Add, dtype, bias.run(task.column, terms), sums);
            }
            if let Some(residual) = &residual {
                residual
                    .iter()
                    .for_each(|residual| residual.copy(row * columns + task.column, out));
                L::widen(dtype, out, terms);
                L::accumulate(Binary::Add, dtype, terms, sums);
            }
            L::narrow(dtype, sums, out);
            let Some(activation) = &op.epilogue.activation else {
                return Ok(());
            };
            // By way of the result, so that integers have wrapped.
            L::widen(dtype, out, sums);
            Machine::with(activation, sums.len(), &mut |machine| machine.apply(sums))?;
            L::narrow(dtype, sums, out);
            Ok(())
        },
    )
}
