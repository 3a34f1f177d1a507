//! A node of a graph.

use std::fmt;

use crate::graph::{Graph, NodeEntry, Region};
use crate::ids::NodeId;
use crate::ops::Op;
use crate::value::Value;

/// A node and the graph that it belongs to.
#[derive(Clone, Copy)]
pub struct Node<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: NodeId,
}

impl<'g> Node<'g> {
    /// Valid in this graph only. A node's id is higher than those of the nodes that make its operands.
    pub fn id(self) -> NodeId {
        self.id
    }

    /// The graph in which its id is valid.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// What errors and reports call it. The nodes that stand for one node of a file share that node's name.
    pub fn name(self) -> &'g str {
        &self.entry().name
    }

    /// Its operator, whose shape rule accepted the operands when the node was built.
    pub fn op(self) -> &'g Op {
        &self.entry().op
    }

    /// The values that it reads, without those that its regions read.
    pub fn operands(
        self,
    ) -> impl ExactSizeIterator<Item = Value<'g>> + DoubleEndedIterator + Clone {
        self.entry()
            .operands
            .iter()
            .map(move |&id| self.graph.value(id))
    }

    /// One of its operands.
    ///
    /// # Panics
    ///
    /// If it has too few.
    pub fn operand(self, index: usize) -> Value<'g> {
        self.graph.value(self.entry().operands[index])
    }

    /// The values that it computes.
    pub fn results(self) -> impl ExactSizeIterator<Item = Value<'g>> + DoubleEndedIterator + Clone {
        self.entry()
            .results
            .iter()
            .map(move |&id| self.graph.value(id))
    }

    /// One of its results.
    ///
    /// # Panics
    ///
    /// If it has too few. `ReadDims`, `Require` and `Fail` have none.
    pub fn result(self, index: usize) -> Value<'g> {
        self.graph.value(self.entry().results[index])
    }

    /// Whether it was built as [work that no output depends on](crate::Builder::unread).
    pub fn is_unread(self) -> bool {
        self.entry().is_unread
    }

    /// Its branches or its body.
    pub fn regions(self) -> &'g [Region] {
        &self.entry().regions
    }

    /// For a loop, each operand with the parameter that it is handed to.
    pub fn entries(self) -> impl Iterator<Item = (Value<'g>, Value<'g>)> + Clone {
        self.operands().zip(self.carried())
    }

    /// Each value that a region yields, with the result of a branch or the parameter of a loop that it is
    /// handed to.
    pub fn yields(self, region: usize) -> impl Iterator<Item = (Value<'g>, Value<'g>)> + Clone {
        let yielded = self.regions()[region]
            .yields
            .iter()
            .map(move |&id| self.graph.value(id));
        yielded.zip(self.carried().chain(self.results()))
    }

    /// For a loop, each parameter with the result that it is handed to at the end.
    pub fn exits(self) -> impl Iterator<Item = (Value<'g>, Value<'g>)> + Clone {
        self.carried().zip(self.results())
    }

    /// For a loop, the parameters after the iteration's number.
    pub fn carried(self) -> impl Iterator<Item = Value<'g>> + Clone {
        let parameters = self.regions().iter().flat_map(|region| &region.parameters);
        parameters.skip(1).map(move |&id| self.graph.value(id))
    }

    /// For a loop, the parameter that holds the iteration's number.
    pub fn counter(self) -> Option<Value<'g>> {
        let body = self.regions().first()?;
        Some(self.graph.value(*body.parameters.first()?))
    }

    /// Whether it only names bytes that exist already, and so needs no command.
    pub fn is_view(self) -> bool {
        // Its result lies in the state's storage, but a kernel has to put it there.
        if matches!(self.op(), Op::Append(_)) {
            return false;
        }
        self.results()
            .next()
            .is_some_and(|result| !result.is_root())
    }

    /// Whether its results are the same in every run, so that it runs once, at compile time.
    pub fn is_constant(self) -> bool {
        self.results().next().is_some_and(Value::is_constant)
    }

    /// Whether a back end must run a kernel for it.
    pub fn is_kernel(self) -> bool {
        let has_work = self
            .results()
            .any(|result| !result.is_empty() || result.is_counted());
        has_work && !self.is_view() && !self.op().is_control()
    }

    fn entry(self) -> &'g NodeEntry {
        &self.graph.nodes[self.id.index()]
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} `{}`", self.op().name(), self.name())
    }
}
