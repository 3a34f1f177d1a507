//! A node of a graph.

use std::fmt;

use crate::graph::{Graph, NodeEntry, Region};
use crate::ids::NodeId;
use crate::ops::{Accumulation, Needs, Op};
use crate::table::ValueInfo;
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

    /// The window of a [`Room`](crate::ops::Room) that it was given to write its result to.
    pub fn window(self) -> Option<Value<'g>> {
        self.entry().window.map(|id| self.graph.value(id))
    }

    /// The value in whose storage its kernel writes, if the result has none of its own: its window, or a state
    /// that it grows.
    pub fn destination(self) -> Option<Value<'g>> {
        let grown = self
            .op()
            .definition()
            .destination()
            .map(|operand| self.operand(operand));
        self.window().or(grown)
    }

    /// What a range along `axis` of its result needs of each operand, if that can be computed alone.
    pub fn needs(self, axis: usize) -> Option<Needs> {
        self.op()
            .definition()
            .needs(&self.infos(), &self.result(0).shape(), axis)
    }

    /// The axes that it reduces, and can go through in parts.
    pub fn accumulations(self) -> Vec<Accumulation> {
        self.op().definition().accumulations(&self.infos())
    }

    /// The most multiply-adds of its products, for any shapes within the bounds.
    pub fn multiply_adds(self) -> f64 {
        let Some(result) = self.results().next() else {
            return 0.0;
        };
        self.op()
            .definition()
            .multiply_adds(&self.infos(), &result.shape())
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
    /// handed to. A result that is not a root lies in a state, where both sides have left it.
    pub fn yields(self, region: usize) -> impl Iterator<Item = (Value<'g>, Value<'g>)> + Clone {
        let yielded = self.regions()[region]
            .yields
            .iter()
            .map(move |&id| self.graph.value(id));
        // What tiles yield lies in their rooms already, and is handed to nothing.
        let is_receiver = |result: &Value<'_>| !result.root().is_room();
        yielded.zip(self.carried().chain(self.results().filter(is_receiver)))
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
        // These results lie in another value's storage, but commands have to put them there.
        if self.destination().is_some() || self.op().is_control() {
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
        has_work && !self.is_view() && !self.op().is_control() && !matches!(self.op(), Op::Room(_))
    }

    /// Its operands, as its operator's declarations take them.
    pub(crate) fn infos(self) -> Vec<ValueInfo<'g>> {
        let operands = self.entry().operands.iter();
        operands.map(|&id| self.graph.table.info(id)).collect()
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
