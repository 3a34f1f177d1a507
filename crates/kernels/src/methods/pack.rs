//! Operands in the order in which a product reads them. No arrangement is larger than its source.

use crate::dtype::DType;
use crate::error::Outcome;
use crate::kernel::{Arguments, Kernel};
use crate::product::Matrix;
use crate::simd::{Line, WIDTH};
use crate::slices::{elements_mut, pieces};
use crate::team::Grid;
use crate::tensor::Tensor;
use crate::walk::PerAxis;

/// How a packed operand lies. A *panel* is [`WIDTH`] columns, row-major; the last of a matrix may be narrower.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub enum Arrangement {
    /// The last two axes, in panels.
    Matrix,
    /// The filters of each group in panels, a column each.
    Filters {
        /// How many matrices follow each other.
        groups: usize,
        /// Whether channels vary fastest down a column, and not taps.
        channels_inner: bool,
    },
    /// For each input of a group and each tap, the weights of all outputs.
    Depthwise,
    /// An image with the channels of each pixel together.
    ChannelsLast,
}

/// Rearranges its operand. The kernel that reads the result is given it under the operand's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "export", derive(serde::Serialize))]
pub struct Pack(pub Arrangement);

/// The multiply-adds that moving an element to a distant place takes as long as.
const COST: usize = 8;

impl Kernel for Pack {
    fn run(&self, arguments: Arguments<'_>) -> Outcome {
        let Arguments {
            operands,
            result,
            mut team,
        } = arguments;
        let x = &operands[0];
        let rank = x.rank();
        let size = x.source.dtype.bytes();

        let (across, down) = match self.0 {
            Arrangement::ChannelsLast => {
                let image = x.along(channels_last(rank));
                let bytes = &mut result.bytes[..image.walk.count() * size];
                return team.share_items(bytes, size, COST, &|first, out| {
                    image.copy(first, out);
                    Ok(())
                });
            }
            Arrangement::Matrix => (x.axis(rank - 1), x.walk([rank - 2])),
            Arrangement::Filters {
                channels_inner: true,
                ..
            } => (x.axis(0), x.walk((2..rank).chain([1]))),
            Arrangement::Filters { .. } | Arrangement::Depthwise => (x.axis(0), x.walk(1..rank)),
        };
        let groups = match self.0 {
            Arrangement::Filters { groups, .. } => groups,
            _ => 1,
        };
        let columns = across.length / groups;
        let depth = down.count();
        let taps = self.taps_if_columns_lie_together(x);

        // With a whole column as the element, each block is one panel.
        let block_columns = if self.0 == Arrangement::Depthwise {
            columns
        } else {
            WIDTH
        };
        let grid = Grid {
            layers: groups,
            rows: 1,
            columns,
            element: depth * size,
            block_rows: 1,
            block_columns,
        };
        team.share(
            result.bytes,
            grid,
            COST * depth * across.length,
            &|mut task, _| {
                let first = (task.layer * columns + task.column) as isize * across.stride;
                let panel = task.block.row(0);
                if let Some(taps) = taps
                    && panel.len() == depth * size_of::<Line>()
                {
                    let matrix = Matrix {
                        source: x.source,
                        offset: x.offset + first,
                        row_stride: 1,
                        column_stride: across.stride,
                    };
                    transpose(&matrix, taps, elements_mut(panel).as_chunks_mut().0);
                } else {
                    let lines = panel.chunks_exact_mut(panel.len() / depth);
                    for (position, line) in down.positions().zip(lines) {
                        x.source.copy(first + position, across.stride, line);
                    }
                }
                Ok(())
            },
        )
    }
}

impl Pack {
    /// If each column of `x` is a run of adjacent `f32`, how many taps of a channel follow each other in it,
    /// to be moved apart. It is 1 where the order stays.
    fn taps_if_columns_lie_together(self, x: &Tensor<'_>) -> Option<usize> {
        let rank = x.rank();
        let (column, taps) = match self.0 {
            Arrangement::Matrix => (x.walk([rank - 2]), 1),
            Arrangement::Filters {
                channels_inner: true,
                ..
            } => (x.walk(1..rank), x.shape[2..].iter().product()),
            Arrangement::Filters { .. } => (x.walk(1..rank), 1),
            Arrangement::Depthwise | Arrangement::ChannelsLast => return None,
        };
        let is_run = column.inner().length == column.count() && column.inner().stride == 1;
        (is_run && x.source.dtype == DType::F32).then_some(taps)
    }
}

/// The axes of a channels-last image, from the slowest to the fastest.
pub fn channels_last(rank: usize) -> impl DoubleEndedIterator<Item = usize> {
    [0].into_iter().chain(2..rank).chain([1])
}

/// The strides of an image in [`Arrangement::ChannelsLast`].
pub fn channels_last_strides(shape: &[usize]) -> PerAxis<isize> {
    let mut strides: PerAxis<isize> = core::iter::repeat_n(0, shape.len()).collect();
    let mut step = 1;
    for axis in channels_last(shape.len()).rev() {
        strides[axis] = step;
        step *= shape[axis] as isize;
    }
    strides
}

/// Fills a whole panel by vector transposes. Row `channel * taps + tap` of `matrix` goes with its tap's others.
fn transpose(matrix: &Matrix<'_>, taps: usize, panel: &mut [Line]) {
    // Few enough that they stay in the first-level cache while all columns are written.
    const ROWS: usize = 128;
    if taps == 1 {
        for rows in pieces(panel.len(), ROWS) {
            matrix
                .from(rows.start, 0)
                .transpose(WIDTH, &mut panel[rows]);
        }
        return;
    }

    let channels = panel.len() / taps;
    let mut buffer = [[0.0; WIDTH]; ROWS];
    let mut channel = 0;
    let mut tap = 0;
    for rows in pieces(panel.len(), ROWS) {
        let lines = &mut buffer[..rows.len()];
        matrix.from(rows.start, 0).transpose(WIDTH, lines);
        for line in lines {
            panel[tap * channels + channel] = *line;
            tap += 1;
            if tap == taps {
                tap = 0;
                channel += 1;
            }
        }
    }
}
