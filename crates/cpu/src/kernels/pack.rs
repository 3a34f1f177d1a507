//! Operands in the order in which a product reads them. No arrangement is larger than its source.

use tenure_graph::ops::Pack;
use tenure_graph::{AxisOrder, DType, Packing, Value};

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::product::Matrix;
use crate::simd::{Line, WIDTH};
use crate::tensor::{Axis, Tensor, Walk, elements_mut, pieces};
use crate::threads::Grid;

/// How a packed operand lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// The last two axes, in panels.
    Matrix,
    /// The filters of each group in panels, a column each. Down a column, channels or taps vary fastest.
    Filters { groups: usize, channels_inner: bool },
    /// For each tap, the weights of all channels.
    Depthwise,
    /// An image with the channels of each pixel together.
    ChannelsLast,
}

impl Arrangement {
    /// Asks for `value` to be arranged so, if its size has a bound.
    pub fn packing(self, value: Value<'_>, required: bool) -> Option<Packing> {
        let format = match self {
            Self::Matrix => 0,
            Self::Depthwise => 1,
            Self::ChannelsLast => 2,
            Self::Filters {
                groups,
                channels_inner,
            } => (groups as u64) << 2 | u64::from(channels_inner),
        };
        let bytes = value
            .tensor_type()
            .max_elements()?
            .checked_mul(value.dtype().bytes() as u64)?;
        Some(Packing {
            format,
            bytes,
            required,
        })
    }

    /// If each column of `x` is a run of adjacent `f32`, how many taps of a channel follow each other in it,
    /// to be moved apart. It is 1 where the order stays.
    fn taps_if_columns_lie_together(self, x: &Tensor<'_>) -> Option<usize> {
        let (axes, taps) = match self {
            Self::Matrix => (x.rank() - 2..x.rank() - 1, 1),
            Self::Filters {
                channels_inner: true,
                ..
            } => (1..x.rank(), x.shape[2..].iter().product()),
            Self::Filters { .. } => (1..x.rank(), 1),
            Self::Depthwise | Self::ChannelsLast => return None,
        };
        let column = Walk::new(0, x.axes(axes));
        let is_run = column.inner()
            == Axis {
                length: column.count(),
                stride: 1,
            };
        (is_run && x.source.dtype == DType::F32).then_some(taps)
    }

    /// The axis that its panels follow each other along, and their width, if they are all of one series.
    pub fn cut(self, rank: usize) -> Option<(usize, usize)> {
        match self {
            Self::Matrix => Some((rank - 1, WIDTH)),
            Self::Filters { groups: 1, .. } => Some((0, WIDTH)),
            Self::Filters { .. } | Self::Depthwise | Self::ChannelsLast => None,
        }
    }

    /// The reverse of [`Arrangement::packing`].
    pub fn of(packing: Packing) -> Self {
        match packing.format {
            0 => Self::Matrix,
            1 => Self::Depthwise,
            2 => Self::ChannelsLast,
            format => Self::Filters {
                groups: (format >> 2) as usize,
                channels_inner: format & 1 == 1,
            },
        }
    }
}

impl Kernel for Pack {
    fn run(&self, mut call: Call<'_>) -> Outcome {
        let (x, arrangement) = (call.operands.tensor(0), Arrangement::of(self.0));
        let (rank, size) = (x.rank(), x.source.dtype.bytes());
        let (across, down, groups) = match arrangement {
            Arrangement::ChannelsLast => {
                let image = x.along(x.axes(AxisOrder::ChannelsLast.axes(rank)));
                let result = &mut call.result.bytes[..image.walk.count() * size];
                return call.team.share_items(result, size, 8, &|first, out| {
                    image.copy(first, out);
                    Ok(())
                });
            }
            Arrangement::Matrix => (x.axis(rank - 1), Walk::new(x.offset, [x.axis(rank - 2)]), 1),
            Arrangement::Filters {
                groups,
                channels_inner: true,
            } => (
                x.axis(0),
                Walk::new(x.offset, x.axes((2..rank).chain([1]))),
                groups,
            ),
            Arrangement::Filters { groups, .. } => {
                (x.axis(0), Walk::new(x.offset, x.axes(1..rank)), groups)
            }
            Arrangement::Depthwise => (x.axis(0), Walk::new(x.offset, x.axes(1..rank)), 1),
        };
        let (columns, depth) = (across.length / groups, down.count());
        let taps = arrangement.taps_if_columns_lie_together(&x);
        let block_columns = if arrangement == Arrangement::Depthwise {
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
        call.team.share(
            call.result.bytes,
            grid,
            8 * depth * across.length,
            &|mut task, _| {
                let (first, panel) = (
                    (task.layer * columns + task.column) as isize * across.stride,
                    task.block.row(0),
                );
                if let Some(taps) = taps.filter(|_| panel.len() == depth * size_of::<Line>()) {
                    let offset = x.offset + first;
                    let matrix = Matrix {
                        source: x.source,
                        offset,
                        row_stride: 1,
                        column_stride: across.stride,
                    };
                    transpose(&matrix, taps, elements_mut(panel).as_chunks_mut().0);
                    return Ok(());
                }
                for (position, line) in down
                    .positions()
                    .zip(panel.chunks_exact_mut(panel.len() / depth))
                {
                    x.source.copy(first + position, across.stride, line);
                }
                Ok(())
            },
        )
    }
}

/// Fills a whole panel by vector transposes. Row `channel * taps + tap` of `matrix` goes with its tap's others.
fn transpose(matrix: &Matrix<'_>, taps: usize, panel: &mut [Line]) {
    let (mut buffer, channels) = ([[0.0; WIDTH]; 256], panel.len() / taps);
    let mut places =
        (0..channels).flat_map(|channel| (0..taps).map(move |tap| tap * channels + channel));
    for rows in pieces(panel.len(), buffer.len()) {
        let lines =
            matrix
                .from(rows.start, 0)
                .as_panel(rows.len(), WIDTH, buffer.as_flattened_mut());
        lines
            .iter()
            .zip(&mut places)
            .for_each(|(line, place)| panel[place] = *line);
    }
}
