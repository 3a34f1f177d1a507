//! Methods for quantised rows.

use tenure_graph::{DType, Node, ops};
use tenure_kernels::{Activations, Bits, BlockMatMul, Blocks, Buffers, DequantizeBlocks};

use super::product::epilogue_after;
use crate::convert::{most, most_of};

pub fn dequantize(op: &ops::DequantizeBlocks) -> DequantizeBlocks {
    DequantizeBlocks(format(op.format))
}

pub fn matmul(op: &ops::BlockMatMul, node: Node<'_>) -> BlockMatMul {
    let left = node.operand(0);
    let codes = node.operand(1);
    let last = left.rank() - 1;
    let max_rows = most_of(&left.shape()[..last]);
    let stored_depth = codes.dim(1) * op.format.bits.per_byte();
    let max_depth = most(&left.dim(last)).min(most(&stored_depth));

    let mut buffers = Buffers::for_product(max_rows, max_depth, most(&codes.dim(0)));
    // The method makes whole panels of `f32` for itself.
    buffers.panel = 0;
    if left.dtype() == DType::F32 {
        buffers.sums = 0;
        if left.layout().strides[last] == 1 {
            buffers.rows = 0;
        }
    }
    BlockMatMul {
        format: format(op.format),
        activations: match op.activations {
            ops::Activations::Floats => Activations::Floats,
            ops::Activations::Bytes => Activations::Bytes,
        },
        epilogue: epilogue_after(&op.epilogue, ops::BlockMatMul::MULTIPLIED),
        buffers,
        max_rows,
        max_depth,
    }
}

fn format(format: ops::Blocks) -> Blocks {
    Blocks {
        bits: match format.bits {
            ops::Bits::Four => Bits::Four,
            ops::Bits::Eight => Bits::Eight,
        },
        size: format.size as usize,
        packed_zeros: format.packed_zeros,
    }
}
