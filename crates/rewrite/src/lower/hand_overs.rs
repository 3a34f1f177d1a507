//! Copies what cannot be handed over as it is.
//!
//! The planner gives both ends of a hand-over the same bytes: a branch's yield and the result, a loop's
//! operand, parameter and next value, a state's next value and its second copy. So the giver must own
//! row-major bytes that nothing else will need. A counted value only has to be whole.

use std::collections::{HashMap, HashSet};

use tenure_graph::ops::Duplicate;
use tenure_graph::{Graph, Node, NodeId, Op, Origin, Region, Target, Value, ValueId};

use crate::edits::{Edits, Use};
use crate::uses::Uses;

pub(super) fn edits<'g>(graph: &'g Graph, target: &dyn Target) -> Edits<'g> {
    let mut pass = Pass {
        edits: Edits::none(graph),
        uses: Uses::new(graph),
        target,
    };
    for node in graph.nodes() {
        match node.op() {
            Op::If(_) => (0..2).for_each(|region| pass.branch(node, region)),
            Op::Loop(_) => pass.repeat(node),
            _ => {}
        }
    }
    pass.ports(graph);
    pass.edits
}

struct Pass<'a, 'g> {
    edits: Edits<'g>,
    uses: Uses<'g>,
    target: &'a dyn Target,
}

impl<'g> Pass<'_, 'g> {
    fn branch(&mut self, node: Node<'g>, region: usize) {
        let mut local: HashSet<ValueId> = made_in(node.graph(), &node.regions()[region]).collect();
        for (index, (from, to)) in node.yields(region).enumerate() {
            let is_free = owns_bytes(from) && local.remove(&from.id());
            self.hand_over(
                Use::Yield(node.id(), region, index),
                from,
                to,
                usize::from(!is_free),
            );
        }
    }

    fn repeat(&mut self, node: Node<'g>) {
        for (index, (from, to)) in node.entries().enumerate() {
            let is_free = owns_bytes(from) && self.uses.sole_reader(from).is_some();
            self.hand_over(
                Use::Operand(node.id(), index),
                from,
                to,
                usize::from(!is_free),
            );
        }
        let body = &node.regions()[0];
        let mut local: HashSet<ValueId> = made_in(node.graph(), body).collect();
        let last_reads = last_reads(node.graph(), body);
        for (index, (from, to)) in node
            .yields(0)
            .enumerate()
            .filter(|(_, (from, to))| from != to)
        {
            let last_read = last_reads.get(&to.id()).copied();
            let copies = if self.may_replace(from, to, last_read) && local.remove(&from.id()) {
                0
            } else {
                // The last copy overwrites a parameter, so what comes from one is first set aside.
                1 + usize::from(node.carried().any(|parameter| parameter == from.root()))
            };
            self.hand_over(Use::Yield(node.id(), 0, index), from, to, copies);
        }
    }

    /// Whether `next` can be computed right where `parameter` is.
    fn may_replace(
        &self,
        next: Value<'_>,
        parameter: Value<'_>,
        last_read: Option<LastRead>,
    ) -> bool {
        let Some(producer) = next
            .producer()
            .filter(|node| owns_bytes(next) && node.is_kernel())
        else {
            return false;
        };
        match last_read {
            None => true,
            Some(LastRead::Node(reader)) if reader == producer.id() => {
                let overwrites = |(index, operand): (usize, Value<'_>)| {
                    operand.root() != parameter || producer.may_overwrite(index, self.target)
                };
                producer.result(0) == next && producer.operands().enumerate().all(overwrites)
            }
            Some(read) => read < LastRead::Node(producer.id()),
        }
    }

    fn hand_over(&mut self, place: Use, from: Value<'_>, to: Value<'_>, copies_if_planned: usize) {
        let copies = if to.is_counted() {
            let is_whole = from.is_counted() && from.is_root() && from.is_dense();
            vec![Duplicate::Counted.into(); usize::from(!is_whole)]
        } else {
            vec![Duplicate::Fresh.into(); if to.is_empty() { 0 } else { copies_if_planned }]
        };
        self.edits
            .detours
            .extend((!copies.is_empty()).then_some((place, copies)));
    }

    fn ports(&mut self, graph: &'g Graph) {
        let mut taken = HashSet::new();
        for (index, value) in graph
            .outputs()
            .iter()
            .map(|output| graph.value(output.value))
            .enumerate()
        {
            taken.insert(value.root().id());
            // The caller's input is lent only for the run, and a state changes when the run ends.
            let is_lent = matches!(value.root().origin(), Origin::Input | Origin::State);
            if !value.is_empty() && (is_lent || !value.is_dense()) {
                self.edits
                    .detours
                    .insert(Use::Output(index), vec![Duplicate::Dense.into()]);
            }
        }
        for (index, state) in graph.states().iter().enumerate() {
            let after = graph.value(state.after.value);
            let appends = |node: Node<'_>| {
                matches!(node.op(), Op::Append(_)) && node.operand(0).id() == state.before
            };
            let stays = after.id() == state.before || after.producer().is_some_and(appends);
            if !(stays || owns_bytes(after) && taken.insert(after.id())) {
                self.edits
                    .detours
                    .insert(Use::State(index), vec![Duplicate::Fresh.into()]);
            }
        }
    }
}

/// Where in a body a value is last read. Nodes are numbered in order, each after those of its regions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LastRead {
    Node(NodeId),
    Yield,
}

/// By root.
fn last_reads(graph: &Graph, body: &Region) -> HashMap<ValueId, LastRead> {
    let root = |&value: &ValueId| graph.value(value).root().id();
    let mut last = HashMap::new();
    for node in graph
        .nodes_in(body)
        .into_iter()
        .filter(|node| !node.is_view())
    {
        let yielded = node
            .regions()
            .iter()
            .flat_map(|region| &region.yields)
            .map(root);
        last.extend(
            node.operands()
                .map(|operand| operand.root().id())
                .chain(yielded)
                .map(|root| (root, LastRead::Node(node.id()))),
        );
    }
    last.extend(
        body.yields
            .iter()
            .map(|value| (root(value), LastRead::Yield)),
    );
    last
}

fn made_in<'g>(graph: &'g Graph, region: &'g Region) -> impl Iterator<Item = ValueId> {
    region
        .nodes
        .iter()
        .flat_map(|&id| graph.node(id).results())
        .map(Value::id)
}

fn owns_bytes(value: Value<'_>) -> bool {
    value.producer().is_some()
        && value.is_root()
        && value.is_dense()
        && !value.is_constant()
        && !value.is_counted()
}
