//! Who reads each value.

use smallvec::SmallVec;
use tenure_graph::{Graph, Node, NodeId, Region, Value};

pub(crate) struct Uses<'g> {
    graph: &'g Graph,
    /// By value: the nodes that take it as an operand, as often as they do, in order.
    readers: Vec<SmallVec<[NodeId; 2]>>,
    /// By value: how often it is an output, a state's next value, or yielded.
    exits: Vec<usize>,
    /// By node: a number for its region.
    regions: Vec<usize>,
}

impl<'g> Uses<'g> {
    pub fn new(graph: &'g Graph) -> Self {
        let values = graph.values().len();
        let mut uses = Self {
            graph,
            readers: vec![SmallVec::new(); values],
            exits: vec![0; values],
            regions: vec![0; graph.node_count()],
        };
        graph
            .results()
            .for_each(|result| uses.exits[result.id().index()] += 1);
        uses.visit(graph.body(), &mut 0);
        uses
    }

    fn visit(&mut self, region: &Region, regions: &mut usize) {
        let own = *regions;
        *regions += 1;
        for node in region.nodes.iter().map(|&id| self.graph.node(id)) {
            self.regions[node.id().index()] = own;
            node.operands()
                .for_each(|operand| self.readers[operand.id().index()].push(node.id()));
            node.regions()
                .iter()
                .for_each(|inner| self.visit(inner, regions));
        }
        region
            .yields
            .iter()
            .for_each(|value| self.exits[value.index()] += 1);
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
        let (graph, index) = (self.graph, value.id().index());
        (self.exits[index] == 0).then(|| self.readers[index].iter().map(move |&id| graph.node(id)))
    }

    /// The same, if they are all in the region that computes it.
    pub fn local_readers(
        &self,
        value: Value<'_>,
    ) -> Option<impl Iterator<Item = Node<'g>> + Clone + use<'_, 'g>> {
        let producer = value.producer()?;
        self.readers(value).filter(|readers| {
            readers
                .clone()
                .all(|reader| self.together(producer, reader))
        })
    }

    /// The one node that needs it, and needs it once, in the region that computes it.
    pub fn sole_reader(&self, value: Value<'_>) -> Option<Node<'g>> {
        (self.count(value) == 1).then(|| self.local_readers(value)?.next())?
    }

    /// The node that computes it, if one node of the same region is all that needs it.
    pub fn private_producer(&self, value: Value<'g>) -> Option<Node<'g>> {
        self.sole_reader(value).and(value.producer())
    }

    pub fn together(&self, a: Node<'_>, b: Node<'_>) -> bool {
        self.regions[a.id().index()] == self.regions[b.id().index()]
    }
}
