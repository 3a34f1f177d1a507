//! Operands in the order in which a product reads them. No arrangement is larger than its source.

use tenure_graph::ops::Pack;
use tenure_graph::{AxisOrder, Packing, Value};

use super::Kernel;
use crate::Outcome;
use crate::call::Call;
use crate::simd::WIDTH;
use crate::tensor::Walk;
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
            Self::Filters { groups, channels_inner } => (groups as u64) << 2 | u64::from(channels_inner),
        };
        let bytes = value.tensor_type().max_elements()?.checked_mul(value.dtype().bytes() as u64)?;
        Some(Packing { format, bytes, required })
    }

    /// The reverse of [`Arrangement::packing`].
    pub fn of(packing: Packing) -> Self {
        match packing.format {
            0 => Self::Matrix,
            1 => Self::Depthwise,
            2 => Self::ChannelsLast,
            format => Self::Filters { groups: (format >> 2) as usize, channels_inner: format & 1 == 1 },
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
            Arrangement::Filters { groups, channels_inner: true } => {
                (x.axis(0), Walk::new(x.offset, x.axes((2..rank).chain([1]))), groups)
            }
            Arrangement::Filters { groups, .. } => (x.axis(0), Walk::new(x.offset, x.axes(1..rank)), groups),
            Arrangement::Depthwise => (x.axis(0), Walk::new(x.offset, x.axes(1..rank)), 1),
        };
        let (columns, depth) = (across.length / groups, down.count());
        let block_columns = if arrangement == Arrangement::Depthwise { columns } else { WIDTH };
        let grid =
            Grid { layers: groups, rows: 1, columns, element: depth * size, block_rows: 1, block_columns };
        call.team.share(call.result.bytes, grid, 8 * depth * across.length, &|mut task, _| {
            let (first, panel) =
                ((task.layer * columns + task.column) as isize * across.stride, task.block.row(0));
            for (position, line) in down.positions().zip(panel.chunks_exact_mut(panel.len() / depth)) {
                x.source.copy(first + position, across.stride, line);
            }
            Ok(())
        })
    }
}
