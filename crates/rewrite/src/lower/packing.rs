//! Packs the operands that kernels want in their own arrangement, unless that would hold a weight twice.

use std::collections::{HashMap, HashSet};

use tenure_graph::ops::Pack;
use tenure_graph::{Dim, Graph, Packing, Target, ValueId};

use crate::edits::{Edits, Use};

/// What is asked of one weight.
#[derive(Default)]
struct Demand {
    /// Whether a run reads it unpacked, so that a packed copy would come on top.
    is_read_plain: bool,
    /// The distinct copies that would be made: a view of the weight, and its packing.
    packed: HashSet<(ValueId, Packing)>,
    requests: Vec<(Use, Packing)>,
}

impl Demand {
    /// Whether the packed copies would take the weight's place, and have no more elements.
    fn can_replace(&self, graph: &Graph, weight: ValueId) -> bool {
        if self.is_read_plain || self.packed.is_empty() {
            return false;
        }
        let views = self.packed.iter().map(|&(view, _)| graph.value(view));
        let elements: Dim = views.map(|view| view.elements()).sum();
        elements.is_at_most(&graph.value(weight).elements())
    }
}

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut edits = Edits::none(graph);
    let mut demands: HashMap<ValueId, Demand> = HashMap::new();
    for node in graph.nodes() {
        if node.is_view() {
            continue;
        }
        for (index, operand) in node.operands().enumerate() {
            if operand.packing().is_some() {
                continue;
            }
            let place = Use::Operand(node.id(), index);
            let demand = demands.entry(operand.root().id()).or_default();
            let wanted = if node.is_kernel() {
                target.packing(node, index)
            } else {
                None
            };
            match wanted {
                Some(packing) if packing.required => edits.convert(place, Pack(packing)),
                // What is read only at compile time is dropped afterwards.
                _ if node.is_constant() => {}
                Some(packing) if operand.is_constant() => {
                    demand.packed.insert((operand.id(), packing));
                    demand.requests.push((place, packing));
                }
                _ => demand.is_read_plain = true,
            }
        }
    }
    for result in graph.results() {
        demands.entry(result.root().id()).or_default().is_read_plain = true;
    }

    for (weight, demand) in demands {
        if demand.can_replace(graph, weight) {
            for (place, packing) in demand.requests {
                edits.convert(place, Pack(packing));
            }
        }
    }
    edits
}
