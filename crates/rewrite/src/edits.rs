//! What a pass wants changed.

use std::collections::{HashMap, HashSet};

use tenure_graph::{Graph, Node, NodeId, Op, Output, State, Value, ValueId};

use crate::rebuild::Rebuild;
use crate::{Bound, Error};

pub(crate) type Built = Result<ValueId, tenure_graph::Error>;

type Build<'g> = dyn Fn(&mut Rebuild<'_>, &[ValueId]) -> Built + 'g;

/// Another way to compute the one result of a node.
pub(crate) struct Replacement<'g> {
    /// The values of the old graph that it reads. `build` gets their counterparts.
    pub operands: Vec<ValueId>,
    pub build: Box<Build<'g>>,
}

/// A place where a value is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Use {
    Operand(NodeId, usize),
    /// The node, its region, and the place among that region's yields.
    Yield(NodeId, usize, usize),
    Output(usize),
    State(usize),
}

/// The differences between a graph and the next. Ids are those of the old graph.
pub(crate) struct Edits<'g> {
    pub replacements: HashMap<NodeId, Replacement<'g>>,
    /// Operators that a value passes through, in order, on its way to one use.
    pub detours: HashMap<Use, Vec<Op>>,
    /// Constant nodes that are left to the run, with all that is computed from them.
    pub deferred: HashSet<NodeId>,
    /// By symbol.
    pub bounds: HashMap<usize, Bound>,
    pub outputs: Vec<Output>,
    /// An input that is among these becomes a state.
    pub states: Vec<State>,
    /// Whether an output is the result of an [unread](Node::is_unread) node.
    pub keeps_unread: bool,
}

impl<'g> Edits<'g> {
    pub fn none(graph: &Graph) -> Self {
        let (outputs, states) = (graph.outputs().into(), graph.states().into());
        Self {
            replacements: HashMap::new(),
            detours: HashMap::new(),
            deferred: HashSet::new(),
            bounds: HashMap::new(),
            outputs,
            states,
            keeps_unread: false,
        }
    }

    pub fn replace(
        &mut self,
        node: Node<'_>,
        operands: impl IntoIterator<Item = impl Into<ValueId>>,
        build: impl Fn(&mut Rebuild<'_>, &[ValueId]) -> Built + 'g,
    ) {
        let operands = operands.into_iter().map(Into::into).collect();
        self.replacements.insert(
            node.id(),
            Replacement {
                operands,
                build: Box::new(build),
            },
        );
    }

    /// Makes a node's result another name for `value`.
    pub fn bypass(&mut self, node: Node<'_>, value: Value<'_>) {
        self.replace(node, [value], |_, operands| Ok(operands[0]));
    }

    pub fn is_empty(&self) -> bool {
        self.replacements.is_empty() && self.detours.is_empty() && self.deferred.is_empty()
    }
}

/// The graph with the replacements and detours that `pass` asks for, and whether there were any.
pub(crate) fn run(
    graph: Graph,
    pass: impl for<'g> FnOnce(&'g Graph) -> Edits<'g>,
) -> Result<(Graph, bool), Error> {
    let rebuilt = {
        let edits = pass(&graph);
        (!edits.is_empty())
            .then(|| crate::rebuild::rebuild(&graph, &edits))
            .transpose()?
    };
    Ok(rebuilt.map_or((graph, false), |rebuilt| (rebuilt, true)))
}
