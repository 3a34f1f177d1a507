//! Methods for convolutions and pooling.

use tenure_graph::{DType, Dim, Node, ops};
use tenure_kernels::{Arrangement, Buffers, Conv, ConvTranspose, Pool, Pooling, WIDTH};

use super::product::{epilogue, fills_panels};
use crate::convert::{most, most_of};
use crate::{packing, padding};

pub fn conv(op: &ops::Conv, node: Node<'_>) -> Conv {
    // Before lowering, the filters are not yet packed.
    let filters = match node.operand(1).packing() {
        Some(packing) => packing::decode(packing),
        None => packing::conv_filters(op, node),
    };
    let mut conv = Conv {
        windows: padding::windows(&op.windows),
        groups: op.groups as usize,
        packed_image: node.operand(0).packing().is_some(),
        filters,
        epilogue: epilogue(&op.epilogue),
        pool: op.pool.as_ref().map(pool),
        buffers: conv_buffers(op, node, filters),
        shallow: false,
        winograd: None,
    };
    let has_short_runs = conv.buffers.rows > 0 || most(&node.operand(1).dim(1)) < WIDTH;
    if has_short_runs && is_shallow(op, node) {
        conv.shallow = true;
        conv.buffers.rows = 0;
    }
    conv.winograd = winograd_buffers(&conv, op, node);
    conv
}

/// Whether the windows are small enough to be multiplied where they lie, tap by tap.
fn is_shallow(op: &ops::Conv, node: Node<'_>) -> bool {
    let filters = node.operand(1);
    op.groups == 1
        && node.operand(0).dtype() == DType::F32
        && filters.dtype() == DType::F32
        && filters.dim(1).lower_bound() > 0
        && most_of(&filters.shape()[1..]) <= Conv::SHALLOW
}

fn conv_buffers(op: &ops::Conv, node: Node<'_>, arrangement: Arrangement) -> Buffers {
    let filters = node.operand(1);
    let shape = filters.shape();
    let result = node.result(0).shape();
    // A pooled result does not tell how many pixels are computed.
    let pixels = if op.pool.is_some() {
        usize::MAX
    } else {
        most(&result[0]).saturating_mul(most_of(&result[2..]))
    };

    let is_depthwise = arrangement == Arrangement::Depthwise;
    // With fewer channels than fill half a vector, the run under each tap is too short to be worth a pointer.
    let reads_in_place = matches!(
        arrangement,
        Arrangement::Filters {
            channels_inner: true,
            ..
        }
    ) && has_adjacent_f32_channels(node)
        && shape[1].lower_bound() >= WIDTH as i64 / 2;

    let mut buffers = Buffers::for_product(pixels, most_of(&shape[1..]), most(&shape[0]));
    if is_depthwise || reads_in_place {
        buffers.rows = 0;
    }
    if is_depthwise || (filters.dtype() == DType::F32 && fills_panels(&shape[0], op.groups)) {
        buffers.panel = 0;
    } else if filters.dtype() == DType::BF16 && most(&shape[0]) > WIDTH {
        buffers = buffers.with_two_panels();
    }
    if node.operand(0).dtype() == DType::F32 && op.pool.is_none() {
        buffers.sums = 0;
    }
    buffers
}

/// `None` unless some run can use Winograd's method.
fn winograd_buffers(conv: &Conv, op: &ops::Conv, node: Node<'_>) -> Option<Buffers> {
    let filters = node.operand(1);
    let is_small = match &op.windows[..] {
        [across] => across.size == 3,
        [down, across] => down.size <= 3 && across.size == 3,
        _ => false,
    };
    let is_dense = op.windows.iter().all(|window| window.stride == 1);
    let is_plain = op.groups == 1 && op.pool.is_none() && filters.dtype() == DType::F32;
    if !(is_small && is_dense && is_plain && has_adjacent_f32_channels(node)) {
        return None;
    }

    // A count that is not fixed may turn out to suit.
    let count = |dim: Dim| dim.as_const().map_or(WIDTH, |count| count as usize);
    if !Conv::winograd_takes(count(filters.dim(1)), count(filters.dim(0))) {
        return None;
    }

    let result = node.result(0).shape();
    let last = result.len() - 1;
    Some(conv.winograd_buffers(
        [most_of(&result[2..last]), most(&result[last])],
        most(&filters.dim(1)),
        most(&filters.dim(0)),
    ))
}

pub fn conv_transpose(op: &ops::ConvTranspose, node: Node<'_>) -> ConvTranspose {
    let image = node.operand(0);
    let result = node.result(0).shape();
    let groups = op.groups as usize;
    let has_whole_panels = result[1].as_const().is_some_and(|outputs| {
        (outputs as usize / groups * packing::joined_taps(op)).is_multiple_of(WIDTH)
    });

    let mut buffers = ConvTranspose::buffers_for(
        most_of(&image.shape()[2..]),
        most(&node.operand(1).dim(1)),
        most_of(&result[2..]),
        most(&result[1]),
    );
    if has_adjacent_f32_channels(node) {
        buffers.rows = 0;
    }
    if node.operand(1).dtype() == DType::F32 && has_whole_panels {
        buffers.panel = 0;
    }
    if image.dtype() == DType::F32 {
        buffers.sums = 0;
    }
    ConvTranspose {
        spreads: padding::spreads(&op.spreads),
        groups,
        packed_image: image.packing().is_some(),
        buffers,
    }
}

pub fn pool(op: &ops::Pool) -> Pool {
    let pooling = match op.pooling {
        ops::Pooling::Max => Pooling::Max,
        ops::Pooling::Average => Pooling::Average,
        ops::Pooling::PaddedAverage => Pooling::PaddedAverage,
    };
    Pool {
        pooling,
        windows: padding::windows(&op.windows),
    }
}

/// Whether a product can read the pixels of the image where they lie, in every run.
fn has_adjacent_f32_channels(node: Node<'_>) -> bool {
    node.operand(0).dtype() == DType::F32 && packing::has_channels_together(node)
}
