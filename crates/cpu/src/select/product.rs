//! Methods for matrix products and attention.

use tenure_graph::{DType, Dim, Node, Value, ops};
use tenure_kernels::{Activation, Attention, Buffers, Epilogue, MatMul, THIN_ROWS, WIDTH};

use super::activation::activation;
use crate::convert::{self, most, most_of};

pub fn matmul(op: &ops::MatMul, node: Node<'_>) -> MatMul {
    MatMul {
        packed: node.operand(1).packing().is_some(),
        epilogue: epilogue(&op.epilogue),
        buffers: matmul_buffers(node),
    }
}

fn matmul_buffers(node: Node<'_>) -> Buffers {
    let left = node.operand(0);
    let right = node.operand(1);
    if !convert::dtype(left.dtype()).is_single() {
        return Buffers::NONE;
    }

    let shape = node.result(0).shape();
    let columns = &shape[shape.len() - 1];
    let rows = most_of(&shape[..shape.len() - 1]);
    let is_thin = rows <= THIN_ROWS;

    let mut buffers = Buffers::for_product(rows, most_from_end(left, 1), most(columns));
    if is_thin || has_adjacent_f32_rows(left) {
        buffers.rows = 0;
    }
    let is_in_place = right.packing().is_some() && right.dtype() == DType::F32;
    if is_thin || (is_in_place && fills_panels(columns, 1)) {
        buffers.panel = 0;
    } else if is_always_copied(right) && most(columns) > WIDTH {
        buffers = buffers.with_two_panels();
    }
    if left.dtype() == DType::F32 {
        buffers.sums = 0;
    }
    buffers
}

/// Whether even a processor with wide tiles must copy the panels of `right`.
fn is_always_copied(right: Value<'_>) -> bool {
    right.packing().is_none() || right.dtype() == DType::BF16
}

/// Whether a product can read the rows of `value` where they lie, in every run.
fn has_adjacent_f32_rows(value: Value<'_>) -> bool {
    value.dtype() == DType::F32 && value.layout().strides[value.rank() - 1] == 1
}

/// Whether each of `groups` equal parts of `columns` is certain to be whole panels.
pub fn fills_panels(columns: &Dim, groups: i64) -> bool {
    columns
        .as_const()
        .is_some_and(|columns| ((columns / groups) as usize).is_multiple_of(WIDTH))
}

pub fn attention(op: &ops::Attention, node: Node<'_>) -> Attention {
    let at = op.operands();
    Attention {
        scale: at.scale,
        keep: at.keep,
        fill: op.fill.unwrap_or(0.0),
        adds_fill: op.adds_fill,
        bias: at.bias,
        starts: at.starts,
        ends: at.ends,
        group: op.group.unwrap_or(1),
        masked_as_zero: op.masked_as_zero,
        nan_as_zero: op.nan_as_zero,
        converts: !has_adjacent_f32_rows(node.operand(1))
            || !has_adjacent_f32_rows(node.operand(2)),
        max_queries: most_from_end(node.operand(0), 2),
        max_keys: most_from_end(node.operand(1), 2),
        max_depth: most_from_end(node.operand(0), 1),
        max_width: most_from_end(node.operand(2), 1),
    }
}

pub fn epilogue(epilogue: &ops::Epilogue) -> Epilogue {
    epilogue_after(epilogue, 2)
}

/// For a product of `count` operands.
pub fn epilogue_after(epilogue: &ops::Epilogue, count: usize) -> Epilogue {
    let at = epilogue.operands_after(count);
    Epilogue {
        scale: at.scale,
        bias: at.bias,
        residual: at.residual,
        activation: epilogue
            .activation
            .as_ref()
            .map_or(Activation::Identity, activation),
    }
}

/// The most that an axis can be long, where the last is number 1.
fn most_from_end(value: Value<'_>, axis: usize) -> usize {
    most(&value.dim(value.rank() - axis))
}
