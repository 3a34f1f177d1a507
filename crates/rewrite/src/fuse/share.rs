//! Computes once what layer after layer works out anew from the same integers: masks, positions and their rows of
//! a table.
//!
//! Nothing that follows a product or a floating-point input is shared. Such values are large, and equal only by
//! accident.

use std::collections::HashMap;

use tenure_graph::{Constant, DType, Data, Graph, Node, Target, TensorType, Value, ValueId};

use crate::edits::Edits;
use crate::uses::Uses;

/// The most nodes with the same operands that a later one is compared with, which keeps the pass linear.
const MAX_COMPARED: usize = 64;

pub(super) fn edits<'g>(graph: &'g Graph, _: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let uses = Uses::new(graph);
    let mut firsts = sources(graph);
    let mut by_operands: HashMap<Vec<ValueId>, Vec<Node<'g>>> = HashMap::new();

    for node in graph.body().nodes.iter().map(|&id| graph.node(id)) {
        let operands: Option<Vec<_>> = node.operands().map(|it| firsts[it.id().index()]).collect();
        let Some(operands) = operands.filter(|_| is_light(node)) else {
            continue;
        };
        let result = node.result(0);
        let alike = by_operands.entry(operands).or_default();
        let Some(first) = alike.iter().find(|first| first.op() == node.op()) else {
            firsts[result.id().index()] = Some(result.id());
            if alike.len() < MAX_COMPARED {
                alike.push(node);
            }
            continue;
        };

        firsts[result.id().index()] = Some(first.result(0).id());
        // What leaves the graph must own its bytes.
        if !node.is_view() && !node.is_constant() && uses.readers(result).is_some() {
            edits.bypass(node, first.result(0));
        }
    }
    edits
}

/// By value, for the weights and the inputs that count or mark things: the first value that is the same.
fn sources(graph: &Graph) -> Vec<Option<ValueId>> {
    let mut firsts = vec![None; graph.values().len()];
    for input in graph.inputs() {
        if matches!(input.dtype(), DType::I32 | DType::I64 | DType::Bool) {
            firsts[input.id().index()] = Some(input.id());
        }
    }
    let mut small: HashMap<(TensorType, &[u8]), ValueId> = HashMap::new();
    for weight in graph.values().filter(|value| value.weight().is_some()) {
        firsts[weight.id().index()] = Some(match small_bytes(weight) {
            Some(bytes) => *small
                .entry((weight.tensor_type(), bytes))
                .or_insert(weight.id()),
            None => weight.id(),
        });
    }
    firsts
}

fn small_bytes(weight: Value<'_>) -> Option<&[u8]> {
    match weight.weight()? {
        Constant::Bytes(data) if data.len() <= Data::SMALL_BYTES => Some(data.bytes()),
        _ => None,
    }
}

fn is_light(node: Node<'_>) -> bool {
    // Narrow weights that are widened in the run are meant to be so for each reader, and then freed.
    let widens_weight = !node.is_constant()
        && node.operands().all(Value::is_constant)
        && node.operands().any(is_large);
    node.results().len() == 1
        && node.op().is_pure()
        && !node.op().is_control()
        && node.destination().is_none()
        && node.multiply_adds() == 0.0
        && !widens_weight
}

fn is_large(value: Value<'_>) -> bool {
    value.root().weight().is_some() && small_bytes(value.root()).is_none()
}
