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
            Op::If(_) => {
                pass.branch_yields(node, 0);
                pass.branch_yields(node, 1);
            }
            Op::Loop(_) => {
                pass.loop_entries(node);
                pass.loop_yields(node);
            }
            _ => {}
        }
    }
    pass.outputs(graph);
    pass.states(graph);
    pass.edits
}

struct Pass<'a, 'g> {
    edits: Edits<'g>,
    uses: Uses<'g>,
    target: &'a dyn Target,
}

impl<'g> Pass<'_, 'g> {
    fn branch_yields(&mut self, node: Node<'g>, region: usize) {
        // A value's bytes can be given away once, so it leaves this set when they are.
        let mut local = made_in(node.graph(), &node.regions()[region]);
        for (index, (from, to)) in node.yields(region).enumerate() {
            let place = Use::Yield {
                node: node.id(),
                region,
                index,
            };
            // Nothing moves for a value that lies in a state, or for one without elements.
            if !to.is_root() || from.is_empty() && !to.is_counted() {
                continue;
            }
            let is_free = owns_bytes(from) && local.remove(&from.id());
            self.hand_over(place, from, to, usize::from(!is_free));
        }
    }

    fn loop_entries(&mut self, node: Node<'g>) {
        for (index, (from, to)) in node.entries().enumerate() {
            let place = Use::Operand(node.id(), index);
            let is_free = owns_bytes(from) && self.uses.sole_reader(from).is_some();
            self.hand_over(place, from, to, usize::from(!is_free));
        }
    }

    fn loop_yields(&mut self, node: Node<'g>) {
        let body = &node.regions()[0];
        let mut local = made_in(node.graph(), body);
        let last_reads = last_reads(node.graph(), body);
        for (index, (from, to)) in node.yields(0).enumerate() {
            if from == to {
                continue;
            }
            let last_read = last_reads.get(&to.id()).copied();
            let copies = if self.may_replace(from, to, last_read) && local.remove(&from.id()) {
                0
            } else if node.carried().any(|parameter| parameter == from.root()) {
                // The last copy overwrites a parameter, so what comes from one is first set aside.
                2
            } else {
                1
            };
            let place = Use::Yield {
                node: node.id(),
                region: 0,
                index,
            };
            self.hand_over(place, from, to, copies);
        }
    }

    /// Whether `next` can be computed right where `parameter` is.
    fn may_replace(
        &self,
        next: Value<'_>,
        parameter: Value<'_>,
        last_read: Option<LastRead>,
    ) -> bool {
        let Some(producer) = next.producer() else {
            return false;
        };
        if !owns_bytes(next) || !producer.is_kernel() {
            return false;
        }
        match last_read {
            None => true,
            Some(LastRead::Node(reader)) if reader == producer.id() => {
                producer.result(0) == next && self.may_overwrite(producer, parameter)
            }
            Some(read) => read < LastRead::Node(producer.id()),
        }
    }

    /// Whether `node` may write its result over every operand that is a view of `root`.
    fn may_overwrite(&self, node: Node<'_>, root: Value<'_>) -> bool {
        let mut operands = node.operands().enumerate();
        operands.all(|(index, it)| it.root() != root || node.may_overwrite(index, self.target))
    }

    fn hand_over(&mut self, place: Use, from: Value<'_>, to: Value<'_>, copies_if_planned: usize) {
        if to.is_counted() {
            let is_whole = from.is_counted() && from.is_root() && from.is_dense();
            if !is_whole {
                self.edits.convert(place, Duplicate::Counted);
            }
        } else if !to.is_empty() {
            for _ in 0..copies_if_planned {
                self.edits.convert(place, Duplicate::Fresh);
            }
        }
    }

    fn outputs(&mut self, graph: &'g Graph) {
        for (index, output) in graph.outputs().iter().enumerate() {
            let value = graph.value(output.value);
            // The caller's input is lent only for the run, and a state changes when the run ends.
            let is_lent = matches!(value.root().origin(), Origin::Input | Origin::State);
            if !value.is_empty() && (is_lent || !value.is_dense()) {
                self.edits.convert(Use::Output(index), Duplicate::Dense);
            }
        }
    }

    fn states(&mut self, graph: &'g Graph) {
        // The roots whose bytes belong to an output, or to an earlier state.
        let mut taken = HashSet::new();
        for output in graph.outputs() {
            taken.insert(graph.value(output.value).root().id());
        }

        for (index, state) in graph.states().iter().enumerate() {
            let after = graph.value(state.after.value);
            if after.lies_as(graph.value(state.before)) {
                continue;
            }
            let is_free = owns_bytes(after) && taken.insert(after.id());
            if !is_free {
                self.edits.convert(Use::State(index), Duplicate::Fresh);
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

/// The last read in `body` of each root, through any of its views.
fn last_reads(graph: &Graph, body: &Region) -> HashMap<ValueId, LastRead> {
    let mut last = HashMap::new();
    for node in graph.nodes_in(body) {
        if node.is_view() {
            continue;
        }
        let read = LastRead::Node(node.id());
        for operand in node.operands() {
            last.insert(operand.root().id(), read);
        }
        for region in node.regions() {
            for &value in &region.yields {
                last.insert(graph.value(value).root().id(), read);
            }
        }
    }
    for &value in &body.yields {
        last.insert(graph.value(value).root().id(), LastRead::Yield);
    }
    last
}

/// The results of the region's own nodes.
fn made_in(graph: &Graph, region: &Region) -> HashSet<ValueId> {
    let results = region.nodes.iter().flat_map(|&id| graph.node(id).results());
    results.map(Value::id).collect()
}

fn owns_bytes(value: Value<'_>) -> bool {
    value.producer().is_some()
        && value.is_root()
        && value.is_dense()
        && !value.is_constant()
        && !value.is_counted()
}
