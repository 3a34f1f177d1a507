//! Attention a block of scores at a time, with a running maximum, sum and weighted mean for each query.

use std::ops::Range;

use smallvec::SmallVec;
use tenure_backend::View;
use tenure_graph::ops::Attention;
use tenure_graph::{Binary, DType, MAX_RANK, Node};

use super::{Kernel, Lengths, is_single, most, refuse_if};
use crate::Outcome;
use crate::call::Call;
use crate::lanes::{Lane, Real};
use crate::product::{
    DEPTH, Finish, Matrix, Right, Rows, THIN_ROWS, Workspace, multiply, multiply_thin,
};
use crate::simd::{WIDTH, vectorize};
use crate::tensor::{Axis, Reader, Source, Walk, pieces};
use crate::threads::{Block, Grid, Task, even_part};

/// The queries of one task.
const QUERIES: usize = 64;
/// The keys of one block of scores.
const KEYS: usize = 256;
/// The most columns of the values that are summed at once. Wider heads compute their scores again.
const COLUMNS: usize = 256;

impl Kernel for Attention {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let (heads, shape) = (Heads::new(self, &call), call.result.shape);
        let rank = shape.len();
        // The heads of a token lie together, so each is a block of columns.
        let across = if rank >= 4 { shape[rank - 3] } else { 1 };
        let (count, rows, width) = (heads.keys.starts.count(), heads.rows, heads.width);
        let work =
            (count * (rows + 8)).saturating_mul(heads.length * (heads.depth + width + WIDTH));
        let block_rows = even_part(
            rows,
            QUERIES.min(rows.div_ceil(call.team.threads_for(work).div_ceil(count))),
        );
        let element = call.result.dtype.bytes();
        let grid = Grid {
            layers: count / across,
            rows,
            columns: across * width,
            element,
            block_rows,
            block_columns: width,
        };
        call.team
            .share(call.result.bytes, grid, work, &|task, mut scratch| {
                let buffers = lengths(rows, heads.length, heads.depth, width)
                    .map(|length| scratch.take(length));
                heads.attend(task.layer * across + task.column / width, task, buffers);
                Ok(())
            })
    }

    fn supports(&self, node: Node<'_>) -> Result<(), String> {
        refuse_if(!is_single(node.operand(0).dtype()), "f64")
    }

    fn works_in_place(&self, node: Node<'_>, _: usize) -> bool {
        let queries = node.operand(0);
        most(&queries.dim(queries.rank() - 1)) <= COLUMNS
    }

    fn depth(&self, operands: &mut dyn Iterator<Item = View<'_>>) -> usize {
        operands
            .nth(1)
            .map_or(0, |keys| 2 * keys.shape[keys.shape.len() - 2])
    }

    fn scratch(&self, node: Node<'_>) -> Lengths {
        let from_end = |operand: usize, axis: usize| {
            let value = node.operand(operand);
            most(&value.dim(value.rank() - axis))
        };
        lengths(
            from_end(0, 2),
            from_end(1, 2),
            from_end(0, 1),
            from_end(2, 1),
        )
        .into()
    }
}

/// The scratch for queries, scores, weighted sums and a panel.
fn lengths(rows: usize, length: usize, depth: usize, width: usize) -> [usize; 4] {
    let panel = if rows > THIN_ROWS {
        depth.min(DEPTH).max(length.min(KEYS)) * WIDTH
    } else {
        0
    };
    let rows = rows.min(QUERIES);
    [
        rows * depth.min(DEPTH),
        rows * length.min(KEYS),
        rows * width.min(COLUMNS),
        panel,
    ]
}

/// The keys or the values of every head.
struct Stack<'a> {
    matrix: Matrix<'a>,
    starts: Walk,
}

impl<'a> Stack<'a> {
    fn head(&self, head: usize) -> Matrix<'a> {
        Matrix {
            offset: self.starts.at(head),
            ..self.matrix
        }
    }
}

struct Heads<'a> {
    op: &'a Attention,
    dtype: DType,
    rows: usize,
    length: usize,
    depth: usize,
    width: usize,
    /// Walks the starts of the queries of every head. `None` if they lie in the result.
    queries: Option<Reader<'a>>,
    query_stride: isize,
    keys: Stack<'a>,
    values: Stack<'a>,
    /// One of these is the scale and the other is 1, so that no sum is larger than its score.
    query_scale: f32,
    score_scale: f32,
    keep: Option<Reader<'a>>,
    bias: Option<Reader<'a>>,
}

/// What is known of one query's scores so far.
#[derive(Clone, Copy)]
struct Running {
    largest: f32,
    sum: f32,
}

impl<'a> Heads<'a> {
    fn new(op: &'a Attention, call: &Call<'a>) -> Self {
        let ([queries, keys, values], at) = (
            [0, 1, 2].map(|index| call.operands.tensor(index)),
            op.operands(),
        );
        let (shape, last) = (call.result.shape, call.result.shape.len() - 1);
        let length = keys.shape[keys.rank() - 2];
        let scores: SmallVec<[usize; MAX_RANK]> =
            shape[..last].iter().copied().chain([length]).collect();
        let over_scores = |index: usize| {
            let tensor = call.operands.tensor(index);
            tensor.along(tensor.broadcast(&scores, 0..=last))
        };
        let [keys, values] = [keys, values].map(|tensor| Stack {
            matrix: Matrix::last_axes_of(&tensor),
            starts: Walk::new(tensor.offset, tensor.broadcast(shape, 0..last - 1)),
        });
        let Axis {
            length: depth,
            stride: query_stride,
        } = queries.axis(queries.rank() - 1);
        let scale: f32 = at
            .scale
            .map_or(1.0, |index| call.operands.tensor(index).reader().get(0));
        let shrinks = scale.abs() < 1.0;
        Self {
            op,
            dtype: call.result.dtype,
            rows: shape[last - 1],
            length,
            depth,
            width: shape[last],
            queries: (!call.operands.tensor(0).is_in_result())
                .then(|| queries.along(queries.broadcast(shape, 0..last))),
            query_stride,
            keys: Stack {
                matrix: keys.matrix.transposed(),
                ..keys
            },
            values,
            query_scale: if shrinks { scale } else { 1.0 },
            score_scale: if shrinks { 1.0 } else { scale },
            keep: at.keep.map(over_scores),
            bias: at.bias.map(over_scores),
        }
    }

    fn attend(
        &self,
        head: usize,
        mut task: Task<'_>,
        [buffer, scores, sums, panel]: [&mut [f32]; 4],
    ) {
        let (rows, first, depth) = (task.block.rows(), head * self.rows + task.row, self.depth);
        let dense = row_starts(rows, depth);
        let (queries, buffer) = if let Some(Reader { source, walk }) = &self.queries {
            (
                Rows {
                    source: *source,
                    starts: walk,
                    first,
                    depth,
                    stride: self.query_stride,
                    scale: self.query_scale,
                },
                buffer,
            )
        } else {
            (0..rows).for_each(|row| {
                f32::widen(
                    self.dtype,
                    task.block.row(row),
                    &mut buffer[row * depth..][..depth],
                )
            });
            f32::rescale(&mut buffer[..rows * depth], 0.0, self.query_scale);
            (dense_rows(buffer, &dense, depth), &mut [][..])
        };
        let mut workspace = Workspace {
            rows: buffer,
            panel,
        };
        for columns in pieces(self.width, COLUMNS) {
            let mut sums = Block::new(sums, rows, columns.len());
            let mut running = [Running {
                largest: f32::NEG_INFINITY,
                sum: 0.0,
            }; QUERIES];
            for keys in pieces(self.length, KEYS) {
                let (mut block, right) = (
                    Block::new(scores, rows, keys.len()),
                    self.keys.head(head).from(0, keys.start),
                );
                self.multiply(
                    &queries,
                    right,
                    Finish {
                        scale: self.score_scale,
                        ..Finish::PLAIN
                    },
                    &mut block,
                    &mut workspace,
                );
                for (row, running) in running[..rows].iter_mut().enumerate() {
                    self.mask((first + row) * self.length + keys.start, block.row(row));
                    running.weigh(
                        block.row(row),
                        if keys.start == 0 {
                            &mut []
                        } else {
                            sums.row(row)
                        },
                    );
                }
                let (starts, right) = (
                    row_starts(rows, keys.len()),
                    self.values.head(head).from(keys.start, columns.start),
                );
                let finish = Finish {
                    accumulates: keys.start > 0,
                    ..Finish::PLAIN
                };
                self.multiply(
                    &dense_rows(scores, &starts, keys.len()),
                    right,
                    finish,
                    &mut sums,
                    &mut workspace,
                );
            }
            for (row, running) in running[..rows].iter().enumerate() {
                self.conclude(head, columns.clone(), running.sum, sums.row(row));
                let out = &mut task.block.row(row)
                    [columns.start * self.dtype.bytes()..columns.end * self.dtype.bytes()];
                f32::narrow(self.dtype, sums.row(row), out);
            }
        }
    }

    fn multiply(
        &self,
        left: &Rows<'_>,
        right: Matrix<'_>,
        finish: Finish<'_>,
        out: &mut Block<'_, f32>,
        workspace: &mut Workspace<'_>,
    ) {
        let right = (&Right::Strided(right), 0);
        if self.rows <= THIN_ROWS {
            multiply_thin(left, right, finish, out)
        } else {
            multiply(left, right, finish, out, workspace)
        }
    }

    /// Applies `keep` and `bias` to the scores from the `first` of them all on.
    fn mask(&self, first: usize, scores: &mut [f32]) {
        if let Some((keep, fill)) = self.keep.as_ref().zip(self.op.fill) {
            let kept = &mut [0; KEYS][..scores.len()];
            keep.copy(first, kept);
            vectorize!(_ => for (score, &kept) in scores.iter_mut().zip(&*kept) {
                *score = if kept == 0 { fill } else { *score };
            });
        }
        if let Some(bias) = &self.bias {
            match bias
                .adjacent(first, scores.len())
                .filter(|_| self.dtype == DType::F32)
            {
                Some(bias) => {
                    f32::accumulate(Binary::Add, self.dtype, bytemuck::cast_slice(bias), scores)
                }
                None => f32::accumulate(
                    Binary::Add,
                    self.dtype,
                    bias.run(first, &mut [0.0; KEYS][..scores.len()]),
                    scores,
                ),
            }
        }
    }

    /// Replaces one query's weighted means if its weights, whose sum is `total`, have no meaning.
    fn conclude(&self, head: usize, columns: Range<usize>, total: f32, sums: &mut [f32]) {
        if total > 0.0 {
            return;
        }
        // The softmax of this row is NaN throughout.
        if !self.op.nan_as_zero && self.length > 0 {
            return sums.fill(f32::NAN);
        }
        // Weights of zero still let a value that is not finite through, as NaN.
        let (values, mut buffer) = (self.values.head(head), [0.0_f32; COLUMNS]);
        sums.fill(0.0);
        for key in 0..self.length {
            let row = values.source.run(
                values.at(key, columns.start),
                values.column_stride,
                &mut buffer[..sums.len()],
            );
            sums.iter_mut()
                .zip(row)
                .for_each(|(sum, value)| *sum += 0.0 * value);
        }
    }
}

impl Running {
    /// Turns a block of scores into weights, and scales the `means` so far, so that all weights add up to 1.
    /// To divide only at the end would let the sum of large values overflow.
    fn weigh(&mut self, scores: &mut [f32], means: &mut [f32]) {
        let largest = f32::largest(scores, self.largest);
        // While every score is minus infinity, a later block may still give the row a meaning.
        let shift = if largest == f32::NEG_INFINITY {
            0.0
        } else {
            largest
        };
        let earlier = self.sum * (self.largest - shift).exp();
        let sum = earlier + f32::exponentiate(scores, shift) as f32;
        if sum > 0.0 {
            f32::rescale(scores, 0.0, sum.recip());
            f32::rescale(means, 0.0, earlier / sum);
        }
        *self = Self { largest, sum };
    }
}

fn row_starts(rows: usize, length: usize) -> Walk {
    Walk::new(
        0,
        [Axis {
            length: rows,
            stride: length as isize,
        }],
    )
}

fn dense_rows<'a>(values: &'a [f32], starts: &'a Walk, depth: usize) -> Rows<'a> {
    Rows {
        source: Source {
            dtype: DType::F32,
            bytes: bytemuck::cast_slice(values),
        },
        starts,
        first: 0,
        depth,
        stride: 1,
        scale: 1.0,
    }
}
