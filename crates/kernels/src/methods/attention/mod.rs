//! Attention a block of keys at a time, with a running maximum, sum and weighted mean for each query.
//!
//! A query's result depends only on the shapes, never on which other queries share its task.

mod band;
mod few;
mod many;
mod masks;
mod operand;
mod tiles;

use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::simd::WIDTH;
use crate::slices::even_part;
use crate::team::{Grid, Scratch, ScratchSize};
use band::{Band, Heads};

/// The most queries of one task.
const QUERIES: usize = 64;
/// The keys of one block of scores. With their values they fit the first-level cache.
const KEYS: usize = 96;
/// The most queries that are too few to fill the lanes of a vector.
const FEW: usize = 8;
/// The most elements of a key or a value that one pass takes.
const PASS: usize = Attention::WIDEST_IN_PLACE;

/// `softmax(where(keep, scale * queries · keysᵀ, fill) + bias) · values`, in the types computed in `f32`.
///
/// The first operands are queries `[..., m, d]`, keys `[..., n, d]` and values `[..., n, e]`, whose leading axes
/// broadcast. With four axes or more, the result has the heads of each token together.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Attention {
    /// The index of an operand of one element.
    pub scale: Option<usize>,
    /// The index of a bool operand that broadcasts to the scores.
    pub keep: Option<usize>,
    /// The score where that is false.
    pub fill: f32,
    /// Whether `fill` is added to the score, and does not replace it.
    pub adds_fill: bool,
    /// The index of an operand that broadcasts to the scores.
    pub bias: Option<usize>,
    /// The index of integers that broadcast to `[..., m, 1]`: the first key that each query meets.
    pub starts: Option<usize>,
    /// The same for the key after the last.
    pub ends: Option<usize>,
    /// How many neighbouring heads of the queries share one of the keys and values. Past 1 it takes four axes.
    pub group: usize,
    /// Whether a row whose scores are all minus infinity has weights of zero, and not NaN.
    pub masked_as_zero: bool,
    /// Whether weights that the softmax makes NaN, as in a fully masked row, count as zero.
    pub nan_as_zero: bool,
    /// Whether the rows of the keys or the values may be anything but adjacent `f32`. This and the next four
    /// size the scratch.
    pub converts: bool,
    /// The most that `m` can be.
    pub max_queries: usize,
    /// The most that `n` can be.
    pub max_keys: usize,
    /// The most that `d` can be.
    pub max_depth: usize,
    /// The most that `e` can be.
    pub max_width: usize,
}

/// One thread's scratch.
struct Buffers<'a> {
    queries: &'a mut [f32],
    scores: &'a mut [f32],
    /// The weighted mean of the values so far, for each query.
    means: &'a mut [f32],
    /// A block of keys or values that cannot be read where it lies.
    converted: &'a mut [f32],
}

impl Attention {
    /// The most columns of the values that are summed at once. Wider heads compute their scores again, so their
    /// queries cannot lie in the result.
    pub const WIDEST_IN_PLACE: usize = 512;

    /// The heads of one task. They share their keys and values, which are then read once for all.
    fn heads_together(&self) -> usize {
        (1..=WIDTH.min(self.group))
            .rfind(|&heads| self.group.is_multiple_of(heads))
            .unwrap_or(1)
    }

    /// For the fields of [`Buffers`].
    fn buffer_lengths(&self) -> [usize; 4] {
        let queries = self.max_queries.min(QUERIES) * self.heads_together();
        let (rows, scored) = if queries <= FEW {
            (queries, queries)
        } else {
            let rows = queries.min(QUERIES).next_multiple_of(tiles::MOST_LANES);
            (rows, tiles::MOST_LANES)
        };
        let keys = self.max_keys.min(KEYS);
        let depth = self.max_depth.min(PASS);
        let width = self.max_width.min(PASS);
        let converted = if self.converts { depth.max(width) } else { 0 };
        [rows * depth, scored * keys, rows * width, keys * converted]
    }

    fn buffers<'a>(&self, mut scratch: Scratch<'a>) -> Buffers<'a> {
        let [queries, scores, means, converted] =
            self.buffer_lengths().map(|length| scratch.take(length));
        Buffers {
            queries,
            scores,
            means,
            converted,
        }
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
        let count = heads.layers * heads.across;
        // Reading the keys and values costs about as much as eight more queries.
        let work = (count * (heads.tokens + 8))
            .saturating_mul(heads.length * (heads.depth + heads.width + WIDTH));

        // The heads of a token lie together, so each is a block of columns.
        let together = self.heads_together();
        let bands = team.threads_for(work).div_ceil(count / together);
        let tokens = even_part(heads.tokens, heads.tokens.div_ceil(bands));
        let grid = Grid {
            layers: heads.layers,
            rows: heads.tokens,
            columns: heads.across * heads.width,
            element: result.dtype.bytes(),
            block_rows: tokens.min(QUERIES / together),
            block_columns: together * heads.width,
        };
        team.share(result.bytes, grid, work, &|task, scratch| {
            let band = Band::new(&heads, together, task);
            if heads.tokens * together <= FEW {
                few::attend(band, self.buffers(scratch));
            } else {
                many::attend(band, self.buffers(scratch));
            }
            Ok(())
        })
    }

    fn scratch(&self) -> ScratchSize {
        ScratchSize::of(&self.buffer_lengths())
    }
}
