//! Joins each group of elementwise nodes that has one result into one node.

use std::collections::HashMap;

use tenure_graph::ops::Map;
use tenure_graph::{Formula, Graph, Node, NodeId, Op, Target};

use super::gelu;
use super::patterns::{is_supported, literal};
use super::program::Program;
use crate::edits::Edits;
use crate::uses::Uses;

/// More would keep too many tensors alive at once, and pass what a GPU binds in one dispatch.
const MAX_OPERANDS: usize = 6;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let (mut edits, uses) = (Edits::none(graph), Uses::new(graph));
    // Each group lists its nodes from the last to the first.
    let mut groups: Vec<Vec<Node<'g>>> = Vec::new();
    let mut group_of: HashMap<NodeId, usize> = HashMap::new();
    for node in graph
        .nodes()
        .into_iter()
        .rev()
        .filter(|&node| may_join(node))
    {
        // Joining a larger result would compute this node again for each element that it is broadcast to.
        let fits = |&group: &usize| {
            let nodes = [&groups[group][..], &[node]].concat();
            nodes[0].result(0).shape() == node.result(0).shape() && join(&nodes).is_some()
        };
        let group = common_group(node, &uses, &group_of)
            .filter(fits)
            .unwrap_or(groups.len());
        groups.resize_with(groups.len().max(group + 1), Vec::new);
        groups[group].push(node);
        group_of.insert(node.id(), group);
    }
    for nodes in groups.iter().filter(|nodes| nodes.len() > 1) {
        let Some(Program {
            formula, operands, ..
        }) = join(nodes)
        else {
            continue;
        };
        let (op, result) = (Map(gelu::condense(formula)), nodes[0].result(0));
        if is_supported(
            target,
            op.clone(),
            operands.iter().map(|operand| operand.tensor_type()),
        ) {
            tracing::debug!(node = nodes[0].name(), nodes = nodes.len(), "fused a chain");
            edits.replace(nodes[0], operands, move |new, operands| {
                let joined = new.apply(op.clone(), operands)?;
                // A literal may have been what gave the result its leading axes.
                new.builder.reshape(joined, new.shape(result))
            });
        }
    }
    edits
}

fn may_join(node: Node<'_>) -> bool {
    let is_plain = |formula: &Formula| formula.steps().iter().all(|step| step.dtype.is_plain());
    let reads_tensor = node.operands().any(|operand| literal(operand).is_none());
    matches!(node.op(), Op::Map(map) if is_plain(&map.0)) && reads_tensor && !node.is_constant()
}

/// The group that every reader of the node's result is in.
fn common_group(
    node: Node<'_>,
    uses: &Uses<'_>,
    group_of: &HashMap<NodeId, usize>,
) -> Option<usize> {
    let mut groups = uses
        .local_readers(node.result(0))?
        .map(|reader| group_of.get(&reader.id()));
    let first = groups.next()?;
    first
        .copied()
        .filter(|_| groups.all(|group| group == first))
}

fn join<'g>(last_first: &[Node<'g>]) -> Option<Program<'g>> {
    let mut program = Program::default();
    last_first
        .iter()
        .rev()
        .try_for_each(|&node| program.push(node))?;
    (program.operands.len() <= MAX_OPERANDS).then_some(program)
}
