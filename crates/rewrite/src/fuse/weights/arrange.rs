//! Replaces a spelled-out dequantisation by a `DequantizeBlocks` whose rows suit its readers.

use std::ops::Range;

use tenure_graph::lowering::Quantized;
use tenure_graph::ops::{Bits, Blocks, DequantizeBlocks};
use tenure_graph::{
    Builder, DType, Dim, Error, Folding, Graph, Node, Op, Target, TensorType, Value, ValueId,
};

use super::spelled::{Sharing, Spelled};
use crate::edits::Edits;
use crate::fuse::patterns::is_supported;
use crate::new_graph::{Built, NewGraph};
use crate::uses::Uses;

/// A weight with fewer elements is not worth a command in each run, unless a product or a lookup can take it.
pub(super) const LEAST_ELEMENTS: i64 = 256;

/// What the rows of a weight should run along.
#[derive(Clone, Copy)]
enum Rows {
    Along(usize),
    Anyhow,
}

pub(crate) fn arrange<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for (spelled, rows) in kept(graph, target) {
        let Some(last) = spelled.result.producer() else {
            continue;
        };
        tracing::debug!(weight = spelled.codes.name(), "stays quantised");
        edits.replace(last, spelled.operands(), move |new, given| {
            build(new, &spelled, rows, given)
        });
    }
    edits
}

/// Keeps the same weights small in a graph that is not fused, by leaving their dequantisation to the run as it is.
pub(crate) fn defer<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for (spelled, _) in kept(graph, target) {
        if spelled.widening.is_constant() {
            edits.deferred.insert(spelled.widening.id());
        }
    }
    edits
}

/// The weights that should stay quantised.
fn kept<'g>(graph: &'g Graph, target: &dyn Target) -> Vec<(Spelled<'g>, Rows)> {
    let mut kept = Vec::new();
    if !reads_rows(target) {
        return kept;
    }
    let uses = Uses::new(graph);
    for node in graph.nodes() {
        if let Some(spelled) = Spelled::of(node, &uses)
            && let Some(rows) = wanted_rows(spelled.result, &uses)
        {
            kept.push((spelled, rows));
        }
    }
    kept
}

/// A target that does not gets the floats, as a constant.
fn reads_rows(target: &dyn Target) -> bool {
    let op = DequantizeBlocks {
        format: Blocks {
            bits: Bits::Eight,
            size: 1,
            packed_zeros: false,
        },
        length: 1,
        dtype: DType::F32,
    };
    let types = [DType::U8, DType::F32, DType::U8].map(|dtype| TensorType::new(dtype, [1, 1]));
    is_supported(target, op, types)
}

/// What suits the readers of `weight` and of its views. `None` if they are better off with a constant of floats.
fn wanted_rows<'g>(weight: Value<'g>, uses: &Uses<'g>) -> Option<Rows> {
    let is_large = weight.elements().upper_bound() >= LEAST_ELEMENTS;
    let mut summed = None;
    let mut looked_up = None;
    let mut pending = vec![weight];
    while let Some(value) = pending.pop() {
        for reader in uses.readers(value)? {
            match reader.op() {
                _ if reader.is_view() => pending.push(reader.result(0)),
                // Nothing of the weight is left after compiling.
                _ if reader.is_constant() => return None,
                Op::MatMul(_) if reader.operand(1) == value => {
                    summed = summed.or(same_axis(value, value.rank() - 2, weight));
                }
                Op::Gather(gather) => looked_up = same_axis(value, gather.axis, weight),
                _ if is_depthwise(reader) && reader.operand(1) == value => return None,
                _ if is_large => {}
                _ => return None,
            }
        }
    }
    if let Some(axis) = summed {
        return Some(Rows::Along(axis));
    }
    if let Some(gathered) = looked_up {
        let axis = (0..weight.rank()).rfind(|&axis| axis != gathered)?;
        return Some(Rows::Along(axis));
    }
    is_large.then_some(Rows::Anyhow)
}

/// Depthwise filters are a few percent of a model's weights, and would be widened again for each pixel.
pub(super) fn is_depthwise(node: Node<'_>) -> bool {
    matches!(node.op(), Op::Conv(conv) if conv.groups > 1 && node.operand(1).dim(0) == conv.groups)
        && node.operand(1).dim(1) == 1
}

/// The axis of `weight` that `axis` of a view of it steps along.
fn same_axis(view: Value<'_>, axis: usize, weight: Value<'_>) -> Option<usize> {
    let stride = &view.layout().strides[axis];
    let strides = weight.layout().strides;
    (0..weight.rank()).find(|&own| strides[own] == *stride && weight.dim(own) == view.dim(axis))
}

fn build(new: &mut NewGraph<'_>, spelled: &Spelled<'_>, rows: Rows, given: &[ValueId]) -> Built {
    let whole = new.shape(spelled.result);
    let b = &mut new.builder;
    b.set_folding(Folding::AtCompileTime);
    let mut tensor = Quantized {
        codes: given[0],
        scales: given[1],
        zeros: match given.get(2) {
            Some(&zeros) => zeros,
            None => b.zero(DType::I8)?,
        },
        axis: 0,
        size: Blocks::MAX_SIZE,
    };
    let rank = spelled.codes.rank();
    match (spelled.sharing, rows) {
        (Sharing::Blocks { axis, size }, _) => {
            tensor.axis = axis;
            tensor.size = size;
        }
        (Sharing::SplitAxis(axis), _) => {
            tensor.size = spelled.codes.dim(axis + 1).upper_bound();
            join_axes(b, &mut tensor, axis..axis + 2)?;
        }
        (Sharing::Broadcast, Rows::Along(axis)) => tensor.axis = axis,
        (Sharing::Broadcast, Rows::Anyhow) => {
            // The last axes that share a scale make the longest rows that need not be moved.
            let varying = (0..rank).rfind(|&axis| !spelled.is_shared_along(axis));
            let first = varying.map_or(0, |axis| (axis + 1).min(rank - 1));
            join_axes(b, &mut tensor, first..rank)?;
        }
    }
    if spelled.sharing == Sharing::Broadcast && !spelled.is_shared_along(tensor.axis) {
        tensor.size = 1;
    }
    let rows = b.quantized_rows(tensor)?;

    // A reader that cannot take the rows gets floats that last only as long as it does.
    b.set_folding(Folding::Deferred);
    let shape = b.value(tensor.codes).shape();
    let floats = b.dequantize_along(rows, spelled.result.dtype(), &shape, tensor.axis)?;
    b.reshape(floats, whole)
}

/// Makes `axes` one axis, and the one that is cut into blocks.
fn join_axes(b: &mut Builder, tensor: &mut Quantized, axes: Range<usize>) -> Result<(), Error> {
    let rank = b.value(tensor.codes).rank();
    for part in [&mut tensor.codes, &mut tensor.scales, &mut tensor.zeros] {
        let mut shape = b.value(*part).shape();
        shape.insert_many(0, vec![Dim::ONE; rank - shape.len()]);
        let joined = shape.drain(axes.clone()).product();
        shape.insert(axes.start, joined);
        *part = b.reshape(*part, shape)?;
    }
    tensor.axis = axes.start;
    Ok(())
}
