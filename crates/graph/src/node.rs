//! A node of a graph.

use std::fmt;

use crate::graph::NodeEntry;
use crate::{Graph, NodeId, Op, Region, Target, Value};

/// A node and the graph that it belongs to.
#[derive(Clone, Copy)]
pub struct Node<'g> {
    pub(crate) graph: &'g Graph,
    pub(crate) id: NodeId,
}

impl<'g> Node<'g> {
    /// Its id.
    pub fn id(self) -> NodeId {
        self.id
    }

    /// The graph.
    pub fn graph(self) -> &'g Graph {
        self.graph
    }

    /// Its name. The nodes that stand for one node of a file share that node's name.
    pub fn name(self) -> &'g str {
        &self.entry().name
    }

    /// Its operator.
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
        Some(
            self.graph
                .value(*self.regions().first()?.parameters.first()?),
        )
    }

    /// Whether it only names bytes that exist already, and so needs no command.
    pub fn is_view(self) -> bool {
        !matches!(self.op(), Op::Append(_))
            && self
                .results()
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

    /// Whether its first result may lie exactly where `operand` does, were nothing else to need those bytes.
    ///
    /// The operator and the target must allow it, the two must address the same elements, and every other
    /// operand with the same root must qualify too.
    pub fn may_overwrite(self, operand: usize, target: &dyn Target) -> bool {
        let Some(result) = self.results().next() else {
            return false;
        };
        let same_elements = |index: usize| {
            let value = self.operand(index);
            if !self.op().overwrites(index) || value.packing().is_some() {
                return false;
            }
            let (shape, layout) = (value.shape(), value.layout());
            target.works_in_place(self, index)
                && target.element_bytes(value.dtype()) == target.element_bytes(result.dtype())
                && shape == result.shape()
                && layout.offset == 0
                && layout.steps_like(&result.layout(), &shape)
        };
        let root = self.operand(operand).root();
        same_elements(operand)
            && (self.operands().enumerate()).all(|(index, other)| {
                index == operand || other.root() != root || same_elements(index)
            })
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
