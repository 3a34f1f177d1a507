//! Joins each group of elementwise nodes that has one result into one node.

use std::collections::HashMap;

use tenure_graph::ops::Map;
use tenure_graph::{Graph, Node, NodeId, Op, Target};

use super::gelu;
use super::joined::Joined;
use super::patterns::{is_supported, literal};
use crate::edits::Edits;
use crate::uses::Uses;

/// More would keep too many tensors alive at once, and pass what a GPU binds in one dispatch.
const MAX_OPERANDS: usize = 6;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    for nodes in groups(graph) {
        if nodes.len() == 1 {
            continue;
        }
        let Some(Joined {
            formula, operands, ..
        }) = join(&nodes)
        else {
            continue;
        };
        let op = Map(gelu::condense(formula));
        let types = operands.iter().map(|operand| operand.tensor_type());
        if !is_supported(target, op.clone(), types) {
            continue;
        }

        let last = nodes[0];
        tracing::debug!(node = last.name(), nodes = nodes.len(), "fused a chain");
        edits.replace(last, operands, move |new, operands| {
            let joined = new.apply(op.clone(), operands)?;
            // A literal may have been what gave the result its leading axes.
            new.builder.reshape(joined, new.shape(last.result(0)))
        });
    }
    edits
}

/// Each group lists its nodes from the last to the first. Only the last is read outside it.
fn groups(graph: &Graph) -> Vec<Vec<Node<'_>>> {
    let uses = Uses::new(graph);
    let mut groups: Vec<Vec<Node<'_>>> = Vec::new();
    let mut group_of = HashMap::new();
    for node in graph.nodes().into_iter().rev() {
        if !may_join(node) {
            continue;
        }
        let group = match common_group(node, &uses, &group_of) {
            Some(group) if fits(&groups[group], node) => group,
            _ => {
                groups.push(Vec::new());
                groups.len() - 1
            }
        };
        groups[group].push(node);
        group_of.insert(node.id(), group);
    }
    groups
}

fn fits<'g>(group: &[Node<'g>], node: Node<'g>) -> bool {
    // Joining a larger result would compute this node again for each element that it is broadcast to.
    group[0].result(0).shape() == node.result(0).shape()
        && join(&[group, &[node]].concat()).is_some()
}

fn may_join(node: Node<'_>) -> bool {
    let Op::Map(map) = node.op() else {
        return false;
    };
    let is_plain = map.0.steps().iter().all(|step| step.dtype.is_plain());
    let reads_tensor = node.operands().any(|operand| literal(operand).is_none());
    is_plain && reads_tensor && !node.is_constant()
}

/// The group that every reader of the node's result is in.
fn common_group(
    node: Node<'_>,
    uses: &Uses<'_>,
    group_of: &HashMap<NodeId, usize>,
) -> Option<usize> {
    let mut readers = uses.local_readers(node.result(0))?;
    let group = group_of.get(&readers.next()?.id())?;
    let is_common = readers.all(|reader| group_of.get(&reader.id()) == Some(group));
    is_common.then_some(*group)
}

/// `None` if the formula would have too many steps or operands.
fn join<'g>(last_first: &[Node<'g>]) -> Option<Joined<'g>> {
    let mut joined = Joined::default();
    for &node in last_first.iter().rev() {
        joined.push(node)?;
    }
    (joined.operands.len() <= MAX_OPERANDS).then_some(joined)
}
