//! Has products and lookups read quantised rows, in place of the floats that those stand for.

use tenure_graph::lowering::QuantizedRows;
use tenure_graph::ops::{Activations, DequantizeBlocks};
use tenure_graph::{Dim, Folding, Graph, Node, Op, Target, Value, ValueId};

use crate::edits::Edits;

pub(in crate::fuse) fn edits<'g>(graph: &'g Graph, _: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for node in graph.nodes() {
        match node.op() {
            Op::MatMul(op) if op.epilogue.is_at_most_bias() => multiply(node, &mut edits),
            Op::Gather(op) => look_up(node, op.axis, &mut edits),
            _ => None,
        };
    }
    edits
}

fn multiply<'g>(product: Node<'g>, edits: &mut Edits<'g>) -> Option<()> {
    let right = product.operand(1);
    let (source, op, axis) = dequantized(right)?;
    if axis + 2 != right.rank() || right.dim(axis + 1) != right.root().dim(0) {
        return None;
    }
    let operands = (source.operands())
        .chain([product.operand(0)])
        .chain(product.operands().skip(2));
    edits.replace(product, operands, move |new, given| {
        let bias = given.get(4).copied();
        let shape = new.shape(product.result(0));
        let b = &mut new.builder;
        let sums = b.multiply_rows(given[3], rows(op, given), Activations::Floats, bias)?;
        b.reshape(sums, shape)
    });
    Some(())
}

fn look_up<'g>(gather: Node<'g>, gathered: usize, edits: &mut Edits<'g>) -> Option<()> {
    let table = gather.operand(0);
    let (source, op, axis) = dequantized(table).filter(|found| found.2 != gathered)?;
    let operands = source.operands().chain([gather.operand(1)]);
    edits.replace(gather, operands, move |new, given| {
        let shape = new.shape(table);
        let b = &mut new.builder;
        b.set_folding(Folding::AtCompileTime);
        b.look_up_along(rows(op, given), op.dtype, &shape, axis, given[3], gathered)
    });
    Some(())
}

/// If `view` is all of some dequantised rows, in their order: the node that makes them, and the axis they run along.
fn dequantized(view: Value<'_>) -> Option<(Node<'_>, DequantizeBlocks, usize)> {
    let source = view.root().producer()?;
    let Op::DequantizeBlocks(op) = source.op() else {
        return None;
    };
    let layout = view.layout();
    if view.elements() != view.root().elements() || layout.offset != 0 {
        return None;
    }
    let is_row = |&axis: &usize| view.dim(axis) == op.length && layout.strides[axis] == 1;
    let axis = (0..view.rank()).find(is_row)?;

    let mut pitch = Dim::from(op.length);
    for other in (0..view.rank()).rev().filter(|&other| other != axis) {
        if view.dim(other) != 1 && layout.strides[other] != pitch {
            return None;
        }
        pitch = pitch * view.dim(other);
    }
    Some((source, *op, axis))
}

fn rows(op: DequantizeBlocks, given: &[ValueId]) -> QuantizedRows {
    QuantizedRows {
        matrices: [given[0], given[1], given[2]],
        format: op.format,
        length: op.length,
    }
}
