//! Attention a block of scores at a time, with a running maximum, sum and weighted mean for each query.

use core::ops::Range;

use crate::dtype::DType;
use crate::error::Outcome;
#[cfg(not(feature = "std"))]
#[allow(unused_imports, reason = "see the module")]
use crate::float::Float;
use crate::formula::Binary;
use crate::kernel::{Arguments, Kernel};
use crate::lanes::{Lane, Real};
use crate::product::{
    DEPTH, Finish, Matrix, Right, Rows, THIN_ROWS, Workspace, multiply, multiply_thin,
};
use crate::simd::{WIDTH, vectorize};
use crate::slices::{elements, even_part, pieces};
use crate::team::{Block, Grid, Scratch, ScratchSize, Task};
use crate::tensor::{Output, Reader, Source, Tensor};
use crate::walk::{Axis, PerAxis, Walk};

/// The queries of one task.
const QUERIES: usize = 64;
/// The keys of one block of scores.
const KEYS: usize = 256;
const COLUMNS: usize = Attention::WIDEST_IN_PLACE;

/// `softmax(where(keep, scale * queries · keysᵀ, fill) + bias) · values`, in the types computed in `f32`.
///
/// The first operands are queries `[..., m, d]`, keys `[..., n, d]` and values `[..., n, e]`, whose leading axes
/// broadcast. With four axes or more, the result has the heads of each token together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    /// The index of an operand of one element.
    pub scale: Option<usize>,
    /// The index of a bool operand that broadcasts to the scores.
    pub keep: Option<usize>,
    /// The score where that is false.
    pub fill: f32,
    /// The index of an operand that broadcasts to the scores.
    pub bias: Option<usize>,
    /// Whether weights that the softmax makes NaN, as in a fully masked row, count as zero.
    pub nan_as_zero: bool,
    /// The most that `m` can be. This and the next three size the scratch.
    pub max_queries: usize,
    /// The most that `n` can be.
    pub max_keys: usize,
    /// The most that `d` can be.
    pub max_depth: usize,
    /// The most that `e` can be.
    pub max_width: usize,
}

impl Attention {
    /// The most columns of the values that are summed at once. Wider heads compute their scores again, so their
    /// queries cannot lie in the result.
    pub const WIDEST_IN_PLACE: usize = 256;

    /// For queries, scores, weighted sums and a panel.
    fn buffer_lengths(&self) -> [usize; 4] {
        let rows = self.max_queries.min(QUERIES);
        let keys = self.max_keys.min(KEYS);
        let depth = self.max_depth.min(DEPTH);
        let panel = if rows > THIN_ROWS {
            depth.max(keys) * WIDTH
        } else {
            0
        };
        [
            rows * depth,
            rows * keys,
            rows * self.max_width.min(COLUMNS),
            panel,
        ]
    }
}

impl Kernel for Attention {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let heads = Heads::new(self, operands, &result);
        let Heads { rows, width, .. } = heads;
        let count = heads.keys.starts.count();
        // Reading the keys and values costs about as much as eight more queries.
        let work =
            (count * (rows + 8)).saturating_mul(heads.length * (heads.depth + width + WIDTH));

        // The heads of a token lie together, so each is a block of columns.
        let rank = result.shape.len();
        let across = if rank >= 4 { result.shape[rank - 3] } else { 1 };
        let bands = team.threads_for(work).div_ceil(count);
        let grid = Grid {
            layers: count / across,
            rows,
            columns: across * width,
            element: result.dtype.bytes(),
            block_rows: even_part(rows, QUERIES.min(rows.div_ceil(bands))),
            block_columns: width,
        };
        team.share(result.bytes, grid, work, &|task, scratch| {
            heads.attend(task.layer * across + task.column / width, task, scratch);
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        ScratchSize::of(&self.buffer_lengths())
    }
}

/// The keys or the values of every head.
struct Matrices<'a> {
    matrix: Matrix<'a>,
    starts: Walk,
}

impl<'a> Matrices<'a> {
    fn new(tensor: &Tensor<'a>, shape: &[usize]) -> Self {
        Self {
            matrix: Matrix::last_axes_of(tensor),
            starts: tensor.broadcast(shape, 0..shape.len() - 2),
        }
    }

    fn head(&self, head: usize) -> Matrix<'a> {
        Matrix {
            offset: self.starts.at(head),
            ..self.matrix
        }
    }
}

/// An [`Attention`] with its operands.
struct Heads<'a> {
    method: &'a Attention,
    dtype: DType,
    /// The queries and the keys of one head.
    rows: usize,
    length: usize,
    /// The elements of a key and of a value.
    depth: usize,
    width: usize,
    /// Walks the starts of the queries of every head. `None` if they lie in the result.
    queries: Option<Reader<'a>>,
    query_stride: isize,
    keys: Matrices<'a>,
    values: Matrices<'a>,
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
    fn new(method: &'a Attention, operands: &[Tensor<'a>], result: &Output<'_>) -> Self {
        let shape = result.shape;
        let last = shape.len() - 1;
        let queries = &operands[0];
        let features = queries.axis(queries.rank() - 1);
        let length = operands[1].shape[operands[1].rank() - 2];
        let mut keys = Matrices::new(&operands[1], shape);
        keys.matrix = keys.matrix.transposed();

        let mut scores: PerAxis<usize> = shape.iter().copied().collect();
        scores[last] = length;
        let over_scores = |index: usize| operands[index].broadcast_along(&scores, 0..=last);

        let scale: f32 = method.scale.map_or(1.0, |index| operands[index].scalar());
        let shrinks = scale.abs() < 1.0;
        Self {
            method,
            dtype: result.dtype,
            rows: shape[last - 1],
            length,
            depth: features.length,
            width: shape[last],
            queries: if queries.in_result {
                None
            } else {
                Some(queries.broadcast_along(shape, 0..last))
            },
            query_stride: features.stride,
            keys,
            values: Matrices::new(&operands[2], shape),
            query_scale: if shrinks { scale } else { 1.0 },
            score_scale: if shrinks { 1.0 } else { scale },
            keep: method.keep.map(over_scores),
            bias: method.bias.map(over_scores),
        }
    }

    /// Takes the queries of one task through all the keys.
    fn attend(&self, head: usize, mut task: Task<'_>, mut scratch: Scratch<'_>) {
        let [buffer, scores, sums, panel] = self
            .method
            .buffer_lengths()
            .map(|length| scratch.take(length));
        let rows = task.block.rows();
        let first = head * self.rows + task.row;
        let depth = self.depth;
        let size = self.dtype.bytes();

        let dense = row_starts(rows, depth);
        let mut workspace = Workspace {
            rows: &mut [],
            panel,
        };
        let queries = if let Some(Reader { source, walk }) = &self.queries {
            workspace.rows = buffer;
            Rows {
                source: *source,
                starts: walk,
                first,
                depth,
                stride: self.query_stride,
                scale: self.query_scale,
            }
        } else {
            // They are about to be overwritten, so they move to the buffer, and need no other.
            for row in 0..rows {
                f32::widen(
                    self.dtype,
                    task.block.row(row),
                    &mut buffer[row * depth..][..depth],
                );
            }
            f32::rescale(&mut buffer[..rows * depth], 0.0, self.query_scale);
            dense_rows(buffer, &dense, depth)
        };

        for columns in pieces(self.width, COLUMNS) {
            let mut sums = Block::new(sums, rows, columns.len());
            let mut running = [Running::START; QUERIES];
            for keys in pieces(self.length, KEYS) {
                let is_first = keys.start == 0;
                let mut block = Block::new(scores, rows, keys.len());
                let right = self.keys.head(head).from(0, keys.start);
                let finish = Finish {
                    scale: self.score_scale,
                    ..Finish::PLAIN
                };
                self.multiply(&queries, right, finish, &mut block, &mut workspace);

                for (row, running) in running[..rows].iter_mut().enumerate() {
                    self.mask((first + row) * self.length + keys.start, block.row(row));
                    let means = if is_first { &mut [] } else { sums.row(row) };
                    running.weigh(block.row(row), means);
                }

                let starts = row_starts(rows, keys.len());
                let weights = dense_rows(scores, &starts, keys.len());
                let right = self.values.head(head).from(keys.start, columns.start);
                let finish = Finish {
                    accumulates: !is_first,
                    ..Finish::PLAIN
                };
                self.multiply(&weights, right, finish, &mut sums, &mut workspace);
            }

            for (row, running) in running[..rows].iter().enumerate() {
                self.conclude(head, columns.clone(), running.sum, sums.row(row));
                let out = &mut task.block.row(row)[columns.start * size..columns.end * size];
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
        let right = Right::Strided(right);
        // By all of a head's queries and not by this task's, so that the bits do not depend on the threads.
        if self.rows <= THIN_ROWS {
            multiply_thin(left, &right, 0, finish, out);
        } else {
            multiply(left, &right, 0, finish, out, workspace);
        }
    }

    /// Applies `keep` and `bias` to the scores from the `first` of them all on.
    fn mask(&self, first: usize, scores: &mut [f32]) {
        if let Some(keep) = &self.keep {
            let fill = self.method.fill;
            let kept = &mut [0; KEYS][..scores.len()];
            keep.copy(first, kept);
            vectorize!(_ => for (score, &kept) in scores.iter_mut().zip(&*kept) {
                *score = if kept == 0 { fill } else { *score };
            });
        }
        let Some(bias) = &self.bias else { return };
        // This is what `run` would find, but it spares clearing a buffer for each row.
        if self.dtype == DType::F32
            && let Some(bias) = bias.adjacent(first, scores.len())
        {
            return f32::accumulate(Binary::Add, self.dtype, elements(bias), scores);
        }
        let buffer = &mut [0.0; KEYS][..scores.len()];
        f32::accumulate(Binary::Add, self.dtype, bias.run(first, buffer), scores);
    }

    /// Replaces one query's weighted means if its weights, whose sum is `total`, have no meaning.
    fn conclude(&self, head: usize, columns: Range<usize>, total: f32, sums: &mut [f32]) {
        if total > 0.0 {
            return;
        }
        // The softmax of this row is NaN throughout.
        if !self.method.nan_as_zero && self.length > 0 {
            return sums.fill(f32::NAN);
        }
        // Weights of zero still let a value that is not finite through, as NaN.
        let values = self.values.head(head);
        let mut buffer = [0.0_f32; COLUMNS];
        sums.fill(0.0);
        for key in 0..self.length {
            let row = values.source.run(
                values.at(key, columns.start),
                values.column_stride,
                &mut buffer[..sums.len()],
            );
            for (sum, value) in sums.iter_mut().zip(row) {
                *sum += 0.0 * value;
            }
        }
    }
}

impl Running {
    const START: Self = Self {
        largest: f32::NEG_INFINITY,
        sum: 0.0,
    };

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
