//! Who reads each value.

use std::collections::HashMap;

use smallvec::SmallVec;
use tenure_graph::{Graph, Node, NodeId, Region, Value, ValueId};

pub(crate) struct Uses<'g> {
    graph: &'g Graph,
    /// By value: the nodes that take it as an operand, as often as they do, in order.
    readers: Vec<SmallVec<[NodeId; 2]>>,
    /// By value: how often it is an output, a state's next value, or yielded.
    exits: Vec<usize>,
    /// By node: a number for its region.
    regions: Vec<usize>,
    /// By value: the first node after its own that writes over a state that it was computed from. Its
    /// computation cannot move past that.
    deadlines: Vec<Option<NodeId>>,
}

impl<'g> Uses<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let values = graph.values().len();
        let mut uses = Self {
            graph,
            readers: vec![SmallVec::new(); values],
            exits: vec![0; values],
            regions: vec![0; graph.node_count()],
            deadlines: deadlines(graph),
        };
        for result in graph.results() {
            uses.exits[result.id().index()] += 1;
        }
        uses.visit(graph.body(), &mut 0);
        uses
    }

    fn visit(&mut self, region: &Region, regions_seen: &mut usize) {
        let number = *regions_seen;
        *regions_seen += 1;

        for &id in &region.nodes {
            let node = self.graph.node(id);
            self.regions[id.index()] = number;
            for operand in node.operands() {
                self.readers[operand.id().index()].push(id);
            }
            for inner in node.regions() {
                self.visit(inner, regions_seen);
            }
        }
        for value in &region.yields {
            self.exits[value.index()] += 1;
        }
    }

    /// How often it is read or leaves its region. Reads through views count for those views.
    pub fn count(&self, value: Value<'_>) -> usize {
        self.readers[value.id().index()].len() + self.exits[value.id().index()]
    }

    /// The nodes that read it, if nothing else needs it.
    pub fn readers(
        &self,
        value: Value<'_>,
    ) -> Option<impl Iterator<Item = Node<'g>> + Clone + use<'_, 'g>> {
        let index = value.id().index();
        if self.exits[index] > 0 {
            return None;
        }
        Some(self.readers[index].iter().map(|&id| self.graph.node(id)))
    }

    /// The same, if they are all in the region that computes it, where they could compute it themselves.
    pub fn local_readers(
        &self,
        value: Value<'_>,
    ) -> Option<impl Iterator<Item = Node<'g>> + Clone + use<'_, 'g>> {
        let region = self.region_of(value.producer()?);
        let readers = self.readers(value)?;
        let deadline = self.deadlines[value.id().index()];
        let is_in_time = |reader: Node<'_>| deadline.is_none_or(|write| reader.id() <= write);
        let are_local = readers
            .clone()
            .all(|it| self.region_of(it) == region && is_in_time(it));
        are_local.then_some(readers)
    }

    /// The one node that needs it, and needs it once, in the region that computes it.
    pub fn sole_reader(&self, value: Value<'_>) -> Option<Node<'g>> {
        if self.count(value) != 1 {
            return None;
        }
        self.local_readers(value)?.next()
    }

    /// The node that computes it, if one node of the same region is all that needs it.
    pub fn private_producer(&self, value: Value<'g>) -> Option<Node<'g>> {
        self.sole_reader(value).and(value.producer())
    }

    fn region_of(&self, node: Node<'_>) -> usize {
        self.regions[node.id().index()]
    }
}

/// Finds [`Uses::deadlines`].
fn deadlines(graph: &Graph) -> Vec<Option<NodeId>> {
    let mut deadlines = vec![None; graph.values().len()];
    if graph.states().is_empty() {
        return deadlines;
    }
    let nodes = graph.nodes();
    let mut writes: HashMap<ValueId, Vec<NodeId>> = HashMap::new();
    for node in nodes.iter().filter(|node| node.overwrites_state()) {
        let state = node.operand(0).root().id();
        writes.entry(state).or_default().push(node.id());
    }

    for node in nodes {
        let mut candidates = Vec::new();
        for operand in node.operands() {
            candidates.extend(deadlines[operand.id().index()]);
            candidates.extend(writes.get(&operand.root().id()).into_iter().flatten());
        }
        let deadline = candidates
            .into_iter()
            .filter(|&write| write > node.id())
            .min();
        for result in node.results() {
            deadlines[result.id().index()] = deadline;
        }
    }
    deadlines
}
