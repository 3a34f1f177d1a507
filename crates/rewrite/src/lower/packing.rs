//! Packs the operands that kernels want in their own arrangement, unless that would hold a weight twice.

use std::collections::{HashMap, HashSet};

use tenure_graph::ops::Pack;
use tenure_graph::{Dim, Graph, Packing, Target, ValueId};

use crate::edits::{Edits, Use};

/// What is asked of one weight.
#[derive(Default)]
struct Demand {
    is_read_plain: bool,
    packed: HashSet<(ValueId, Packing)>,
    requests: Vec<(Use, Packing)>,
}

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let mut demands: HashMap<ValueId, Demand> = HashMap::new();
    for node in graph.nodes().into_iter().filter(|node| !node.is_view()) {
        for (index, operand) in node
            .operands()
            .enumerate()
            .filter(|(_, operand)| operand.packing().is_none())
        {
            let (place, demand) = (
                Use::Operand(node.id(), index),
                demands.entry(operand.root().id()).or_default(),
            );
            match node
                .is_kernel()
                .then(|| target.packing(node, index))
                .flatten()
            {
                Some(packing) if packing.required => {
                    _ = edits.detours.insert(place, vec![Pack(packing).into()])
                }
                Some(packing) if operand.is_constant() && !node.is_constant() => {
                    demand.packed.insert((operand.id(), packing));
                    demand.requests.push((place, packing));
                }
                // What is read only at compile time is dropped afterwards.
                _ => demand.is_read_plain |= !node.is_constant(),
            }
        }
    }
    graph
        .results()
        .for_each(|result| demands.entry(result.root().id()).or_default().is_read_plain = true);
    for (root, demand) in demands
        .into_iter()
        .filter(|(_, demand)| !demand.is_read_plain && !demand.packed.is_empty())
    {
        let packed: Dim = demand
            .packed
            .iter()
            .map(|&(view, _)| graph.value(view).elements())
            .sum();
        if packed.is_at_most(&graph.value(root).elements()) {
            edits.detours.extend(
                demand
                    .requests
                    .into_iter()
                    .map(|(place, packing)| (place, vec![Pack(packing).into()])),
            );
        }
    }
    edits
}
