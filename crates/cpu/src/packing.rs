//! How each kernel wants its operands arranged, and the codes by which a graph records that.

use tenure_graph::ops::{Conv, ConvTranspose};
use tenure_graph::{DType, Node, Op, Packing, Value};
use tenure_kernels::{Arrangement, WIDTH};

use crate::convert;
use crate::select::integer;

/// What the planner is asked for.
pub fn request(node: Node<'_>, operand: usize) -> Option<Packing> {
    let arrangement = match (node.op(), operand) {
        (Op::Conv(_) | Op::ConvTranspose(_), 0) if repays_rearranging(node) => {
            Arrangement::ChannelsLast
        }
        (Op::Conv(op), 1) => conv_filters(op, node),
        (Op::ConvTranspose(op), 1) => transposed_filters(op)?,
        (Op::MatMul(_), 1) => {
            let right = node.operand(1);
            // One panel lies as the matrix does already.
            if !convert::dtype(right.dtype()).is_single() || matrix_columns(right)? <= WIDTH {
                return None;
            }
            Arrangement::Matrix
        }
        (Op::IntegerMatMul(_) | Op::IntegerConv(_), 1) => return integer::packing(node),
        _ => return None,
    };

    let value = node.operand(operand);
    let elements = value.tensor_type().max_elements()?;
    Some(Packing {
        format: encode(arrangement),
        bytes: elements.checked_mul(value.dtype().bytes() as u64)?,
        // Products can read any strides, but convolutions cannot.
        required: arrangement != Arrangement::Matrix,
    })
}

/// Saved plans hold these codes, so they cannot change.
fn encode(arrangement: Arrangement) -> u64 {
    match arrangement {
        Arrangement::Matrix => 0,
        Arrangement::Depthwise => 1,
        Arrangement::ChannelsLast => 2,
        Arrangement::Filters {
            groups,
            channels_inner,
        } => (groups as u64) << 2 | u64::from(channels_inner),
    }
}

/// The arrangement that [`request`] asked for.
pub fn decode(packing: Packing) -> Arrangement {
    match packing.format {
        0 => Arrangement::Matrix,
        1 => Arrangement::Depthwise,
        2 => Arrangement::ChannelsLast,
        format => Arrangement::Filters {
            groups: (format >> 2) as usize,
            channels_inner: format & 1 == 1,
        },
    }
}

/// The axis that the panels follow each other along, and their width, if they are all of one series.
pub fn cut(packing: Packing, value: Value<'_>) -> Option<(usize, usize)> {
    match decode(packing) {
        Arrangement::Matrix => Some((value.rank() - 1, WIDTH)),
        Arrangement::Filters { groups: 1, .. } => Some((0, WIDTH)),
        // Where each group is whole panels, it makes no difference where the groups of a piece end.
        Arrangement::Filters { groups, .. } => {
            let columns = usize::try_from(value.dim(0).as_const()?).ok()?;
            let granule = WIDTH.checked_mul(groups)?;
            columns.is_multiple_of(granule).then_some((0, granule))
        }
        _ => None,
    }
}

/// The columns of `value`, if it is a single matrix of a fixed size.
fn matrix_columns(value: Value<'_>) -> Option<usize> {
    let shape = value.tensor_type().fixed_shape()?;
    let is_matrix = shape[..shape.len() - 2].iter().all(|&length| length == 1);
    is_matrix.then_some(shape[shape.len() - 1])
}

/// Lays the filters out as the image is, so that a window is read in long runs.
pub fn conv_filters(op: &Conv, node: Node<'_>) -> Arrangement {
    let filters = node.operand(1);
    let is_depthwise = filters.dim(0) == op.groups && filters.dim(1) == 1;
    let has_shape = |&[inputs, outputs]: &[usize; 2]| {
        filters.dim(1) == inputs as i64
            && filters.dim(0) == op.groups.saturating_mul(outputs as i64)
    };
    let is_narrow =
        filters.dtype() == DType::F32 && tenure_kernels::Conv::NARROW_GROUPS.iter().any(has_shape);
    if op.groups > 1 && (is_depthwise || is_narrow) {
        return Arrangement::Depthwise;
    }
    Arrangement::Filters {
        groups: op.groups as usize,
        channels_inner: has_channels_together(node) && filters.dim(1) != 1,
    }
}

fn transposed_filters(op: &ConvTranspose) -> Option<Arrangement> {
    let taps: usize = op
        .spreads
        .iter()
        .map(|spread| spread.size as usize)
        .product();
    let matrices = (taps / joined_taps(op)).checked_mul(op.groups as usize)?;
    Some(Arrangement::Filters {
        groups: matrices,
        channels_inner: false,
    })
}

/// The taps that one packed matrix holds.
pub fn joined_taps(op: &ConvTranspose) -> usize {
    let line = op.spreads[op.spreads.len() - 1].size;
    tenure_kernels::ConvTranspose::joined_taps(op.groups as usize, line as usize)
}

/// Whether the image should be made channels-last first, as after a reshape or a channel shuffle.
///
/// An input is left alone: its copy would add to the arena, where an activation's soon replaces its source.
fn repays_rearranging(node: Node<'_>) -> bool {
    let image = node.operand(0);
    let tensor = image.tensor_type();
    let is_planned = tensor.is_placeable() && tensor.max_elements().is_some();
    // Once the filters are packed, lowering has settled the matter.
    let is_open = node.operand(1).packing().is_none() && image.root().producer().is_some();
    is_planned
        && is_open
        && image.dim(1).lower_bound() >= WIDTH as i64
        && image.layout().strides[1] != 1
}

/// Whether the channels of each pixel are adjacent, or will be once the graph is lowered.
pub fn has_channels_together(node: Node<'_>) -> bool {
    let image = node.operand(0);
    image.packing().is_some() || image.layout().strides[1] == 1 || repays_rearranging(node)
}
